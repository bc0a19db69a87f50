"""Results of the likelihood fit, on our own workspace or on anyone's."""

import abc
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.errors import AnalysisError
from analysis.support.text import safe_name
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import Blindable
from tasks.core import terminal
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.fit_options import checked_level, json_file, listed, number, pairs
from tasks.toys import TOYS_PER_JOB, ThrowToys, WithCalculator, WithToys, toy_progress, without_range_warnings

BANDS = ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"]
Table = tuple[str, list[str], list[Any]]
"""A title, a header and rows."""


class FitTask(BinnedTask, Blindable):
    """Its step takes a `FitInput` and the `arguments`, and returns the `record` of `analysis.records.fit`."""

    workspace = luigi.Parameter(default="", description="a pyhf workspace to fit instead of the analysis' own")
    inject = luigi.Parameter(default="", description="fit Asimov data with this signal strength instead of the data")
    fix = luigi.Parameter(default="", description="parameters to hold, such as mu=0,jes=1")
    mask = luigi.Parameter(default="", description="channels to leave out, separated by commas")

    step: Step
    file_name: str
    record: str
    exclude_index = True

    @property
    def label(self) -> str:
        return safe_name(Path(self.workspace).stem) if self.workspace else super().label

    def arguments(self) -> dict[str, Any]:
        return {}

    def edits(self) -> dict[str, Any]:
        return {
            "injected": number(self.inject, "--inject") if self.inject != "" else None,
            "fixed": {name: number(value, "--fix") for name, value in pairs(self.fix, "--fix", "mu=0,jes=1")},
            "masked": listed(self.mask),
        }

    def options(self) -> dict[str, Any]:
        return super().options() | self.arguments() | self.edits()

    def requires(self) -> Any:
        return [] if self.workspace else BuildHistograms.req(self)

    def input(self) -> dict[str, Any]:
        return {"workspace": self._foreign} if self.workspace else self._own

    @property
    def _own(self) -> dict[str, Output]:
        outputs = self.requires().output()
        return {name: outputs[name] for name in ("histograms", "workspace")}

    @cached_property
    def _foreign(self) -> Input:
        return json_file(self.workspace)

    def output(self) -> Output:
        return self.target(self.file_name, f"analysis.records.fit:{self.record}")

    def run(self, **more: Any) -> Any:
        from analysis.steps.fits.fit import FitInput

        inputs = self.input()
        fitted = FitInput(**{name: each.load() for name, each in inputs.items()}, **self.edits())
        try:
            with without_range_warnings():
                result = self.step(fitted, **self.arguments(), **more)
        except AnalysisError as error:
            raise AnalysisError(f"{self.workspace or inputs['workspace'].abspath}: {error}") from error
        self.output().dump(result)

    @abc.abstractmethod
    def table(self, result: Any) -> Table:
        """What to print of the record."""

    def show(self) -> None:
        result = self.output().load()
        for warning in result.warnings:
            terminal.say(f"warning: {warning}")
        title, header, rows = self.table(result)
        notes = [self.label] if result.data == "observed" else [self.label, result.data]
        notes += [f"{name} = {value:g}" for name, value in result.fixed.items()]
        notes += [f"without {name}" for name in result.masked]
        if isinstance(self, WithToys):
            notes.append(f"{result.toys.total:,} toys" if result.toys else "asymptotic")
        terminal.show_table(f"{title} ({', '.join(notes)})", header, rows)
        super().show()


class ToyFitTask(FitTask, WithToys):
    """A fit that may take toys. Its result is the same however many jobs share them."""

    jobs = luigi.IntParameter(
        default=0, significant=False, description=f"jobs that share the --toys; default: one for each {TOYS_PER_JOB:,}"
    )

    exclude_index = True

    def arguments(self) -> dict[str, Any]:
        if self.jobs and not self.toys:
            raise AnalysisError("--jobs needs a fixed number of --toys to share")
        return self.toy_arguments()

    def run(self, **more: Any) -> Iterator[ThrowToys]:
        from analysis.inference import ToyRun
        from analysis.inference.engine.toys.settings import ToySettings
        from analysis.steps.fits.fit import read_toys

        ToySettings(**self.toy_arguments())  # refuses bad ones before any job is sent
        run, jobs = ToyRun(toy_progress(self.title)), self.jobs or math.ceil(self.toys / TOYS_PER_JOB)
        if jobs != 1 and self.toys:
            shares = ThrowToys.req(self, order=self.fingerprint, jobs=jobs)
            fitted = {"workspace": self.input()["workspace"].load(), **self.edits()}
            shares.order_file.dump({"step": self.step.step.function, "fitted": fitted, "arguments": self.arguments()})
            yield shares
            run.fits = read_toys(output["fits"].load() for _, output in shares.branch_outputs())
        super().run(run=run)


class WithLevel(ToyFitTask):
    confidence_level = luigi.FloatParameter(default=0.0, description="such as 0.9; default: fit.confidence_level, 0.95")

    exclude_index = True

    def arguments(self) -> dict[str, Any]:
        level = self.confidence_level or (0.95 if self.workspace else self.analysis.fit.confidence_level)
        return super().arguments() | {"confidence_level": checked_level(level)}


def _with_errors(result: Any, values: list[Any], errors: list[float]) -> list[list[Any]]:
    rows = [["blind" if value is None else value for value in values]]
    if result.toys:
        rows.append(["" if value is None else f"± {error:.2g}" for value, error in zip(values, errors, strict=True)])
    return rows


class ComputeLimit(WithLevel, WithCalculator):
    """The CLs upper limit on the signal strength."""

    backend = luigi.ChoiceParameter(
        default="native", choices=["native", "pyhf"], description="pyhf is the slow reference; default: native"
    )

    step = Step("analysis.steps.fits.fit:compute_limit")
    file_name, record = "limit.json", "LimitRecord"

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"backend": self.backend}

    def table(self, result: Any) -> Table:
        rows = _with_errors(
            result, [result.observed, *result.expected], [result.observed_error, *result.expected_errors]
        )
        return f"{100 * result.confidence_level:g}% CL upper limit on mu", ["observed", *BANDS], rows


class ComputeInterval(WithLevel):
    """The Feldman-Cousins interval of the signal strength."""

    step = Step("analysis.steps.fits.fit:compute_interval")
    file_name, record = "interval.json", "IntervalRecord"

    def table(self, result: Any) -> Table:
        rows = _with_errors(result, [result.low, result.high], [result.low_error, result.high_error])
        return f"{100 * result.confidence_level:g}% CL interval around mu = {result.mu:.4g}", ["from", "to"], rows


class ComputeSignificance(ToyFitTask, WithCalculator):
    """The discovery significance: observed, and expected for mu = 1."""

    step = Step("analysis.steps.fits.fit:compute_significance")
    file_name, record = "significance.json", "SignificanceRecord"

    def arguments(self) -> dict[str, Any]:
        scan = None if self.workspace else self.analysis.hypotheses
        return super().arguments() | {"local": scan is not None and len(scan.points) > 1}

    def table(self, result: Any) -> Table:
        rows = _with_errors(result, [result.observed, result.expected], [result.observed_error, result.expected_error])
        title = "Local significance; ScanHypotheses gives the global one" if result.local else "Discovery significance"
        return title, ["observed", "expected for mu = 1"], rows


class FitSignalStrength(FitTask):
    """The best-fit signal strength, its 68% interval and the likelihood scan."""

    step = Step("analysis.steps.fits.fit:fit_signal_strength")
    file_name, record = "best_fit.json", "BestFitRecord"

    def table(self, result: Any) -> Table:
        return "Signal strength", ["mu", "68% from", "to"], [[result.mu, result.low, result.high]]


class ComputeImpacts(FitTask):
    """The pull of each nuisance parameter, and its impact on the signal strength."""

    step = Step("analysis.steps.fits.fit:compute_impacts")
    file_name, record = "impacts.json", "ImpactsRecord"

    def table(self, result: Any) -> Table:
        rows = [[p.name, p.value, p.error, p.postfit_up, p.postfit_down] for p in result.parameters[:20]]
        return "Largest impacts", ["parameter", "value", "error", "impact up", "impact down"], rows


class ComputePostfit(FitTask):
    """The yields after the fit."""

    step = Step("analysis.steps.fits.fit:compute_postfit")
    file_name, record = "postfit.json", "PostfitRecord"

    def table(self, result: Any) -> Table:
        rows = [(each.name, name, sum(yields)) for each in result.channels for name, yields in each.samples.items()]
        return "Post-fit yields", ["channel", "process", "yield"], rows


class GoodnessOfFit(ToyFitTask, WithCalculator):
    """The fit against the saturated model."""

    step = Step("analysis.steps.fits.fit:judge_fit")
    file_name, record = "goodness_of_fit.json", "GoodnessOfFitRecord"

    def table(self, result: Any) -> Table:
        row = [result.statistic, result.degrees_of_freedom, result.p_value, result.p_value_error]
        return "Goodness of fit", ["statistic", "degrees of freedom", "p-value", "its error"], [row]


class WriteDatacard(BinnedTask, Blindable):
    """Export the workspace as a shape datacard for CMS Combine."""

    step = Step("analysis.steps.fits.fit:export_datacard")

    def requires(self) -> BuildHistograms:
        return BuildHistograms.req(self)

    def output(self) -> Outputs:
        return {"shapes": self.target("shapes.root"), "datacard": self.target("datacard.txt")}

    def run(self) -> None:
        files = self.step(self.input()["workspace"].load())
        for target in self.output().values():
            target.dump(files[target.basename])
