"""The best fit and closer looks at it, on our own workspace or on anyone's."""

import abc
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.errors import AnalysisError
from analysis.support.text import safe_name
from tasks.bins import BinnedTask, BuildHistograms
from tasks.blinding import UNBLIND, Blindable, check_has_data
from tasks.core import terminal
from tasks.core.fit_options import SEED, json_file, parse_list, parse_number, parse_pairs, without_range_warnings
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.core.workflow import Outputs

Table = tuple[str, list[str], list[Any]]
"""A title, a header and rows."""


class FitTask(BinnedTask):
    """Its step takes a `FitInput` and the `arguments`, and returns the `record` of `analysis.records.fit`."""

    workspace = luigi.Parameter(default="", description="a pyhf workspace to fit instead of the analysis' own")
    inject = luigi.Parameter(default="", description="fit Asimov data with this signal strength instead of the data")
    fix = luigi.Parameter(default="", description="parameters to hold, such as mu=0,jes=1")
    mask = luigi.Parameter(default="", description="channels to leave out, separated by commas")
    unblind = UNBLIND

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
            "injected": parse_number(self.inject, "--inject") if self.inject != "" else None,
            "fixed": {
                name: parse_number(value, "--fix") for name, value in parse_pairs(self.fix, "--fix", "mu=0,jes=1")
            },
            "masked": parse_list(self.mask),
        }

    def options(self) -> dict[str, Any]:
        if self.unblind and not self.workspace:
            check_has_data(self)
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

    def notes(self, result: Any) -> list[str]:
        """Return what the title of the table says about how the result was obtained."""
        notes = [self.label]
        if result.data != "observed":
            notes.append(result.data)
        for name, value in result.fixed.items():
            notes.append(f"{name} = {value:g}")
        for name in result.masked:
            notes.append(f"without {name}")
        return notes

    def show(self) -> None:
        result = self.output().load()
        for warning in result.warnings:
            terminal.say(f"warning: {warning}")
        title, header, rows = self.table(result)
        notes = ", ".join(self.notes(result))
        terminal.show_table(f"{title} ({notes})", header, rows)
        super().show()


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


class FitParameters(FitTask):
    """Every parameter's best value and error, and the correlation matrix."""

    step = Step("analysis.steps.fits.diagnostics:fit_parameters")
    file_name, record = "parameters.json", "ParametersRecord"

    def table(self, result: Any) -> Table:
        rows = []
        for name, correlations in zip(result.values, result.correlation, strict=True):
            others = [pair for pair in zip(result.values, correlations, strict=True) if pair[0] != name and pair[1]]
            strongest = max(others, key=lambda pair: abs(pair[1]), default=("", ""))
            rows.append([name, result.values[name], result.errors[name], *strongest])
        return "Parameters", ["parameter", "value", "error", "most correlated with", "by"], rows


class ComputeBreakdown(FitTask):
    """The error of the signal strength by group of uncertainties, MC statistics and data statistics."""

    groups = luigi.Parameter(default="", description="such as jets=JET_*,jets=JER,b=FT_*; default: the configuration's")

    step = Step(
        "analysis.steps.fits.diagnostics:break_down", ("uncertainties", "normalisations", "nuisances", "fit.groups")
    )
    file_name, record = "breakdown.json", "BreakdownRecord"

    @property
    def step_config(self) -> Any:
        return None if self.workspace or self.groups else self.analysis

    def arguments(self) -> dict[str, Any]:
        groups: dict[str, list[str]] = {}
        for group, pattern in parse_pairs(self.groups, "--groups", "jets=JET_*,jets=JER"):
            groups.setdefault(group, []).append(pattern)
        return {"groups": groups}

    def table(self, result: Any) -> Table:
        parts = [result.total, result.data_statistics, result.systematics, result.mc_statistics, *result.groups]
        rows = [[part.name, part.down, part.up] for part in parts]
        return f"Error of mu = {result.mu:.4g}", ["source", "down", "up"], rows


class ScanLikelihood(FitTask):
    """The profile likelihood and the 68% interval of any parameter, or of two together."""

    parameters = luigi.Parameter(default="mu", description="one name, or two separated by a comma; default: mu")

    step = Step("analysis.steps.fits.diagnostics:scan_likelihood")
    file_name, record = "likelihood_scan.json", "LikelihoodScanRecord"

    def arguments(self) -> dict[str, Any]:
        if len(parse_list(self.parameters)) not in (1, 2):
            raise AnalysisError(f"--parameters {self.parameters}: give one name, or two separated by a comma")
        return {"names": parse_list(self.parameters)}

    def table(self, result: Any) -> Table:
        title = f"Likelihood scan, correlation {result.pair.correlation:.2f}" if result.pair else "Likelihood scan"
        rows = [[each.name, each.value, each.low, each.high] for each in result.scans]
        return title, ["parameter", "value", "68% from", "to"], rows


class InjectSignal(FitTask):
    """Fit Asimov data and toys with known signal strengths, to see whether they come back."""

    mus = luigi.Parameter(default="0,1,2", description="the signal strengths to inject; default: 0,1,2")
    toys = luigi.IntParameter(default=1_000, description="for each of them, or 0 for a quick test; default: 1000")
    seed = SEED

    step = Step("analysis.steps.fits.diagnostics:inject_signals")
    file_name, record = "injection.json", "InjectionRecord"

    def arguments(self) -> dict[str, Any]:
        if self.inject or not parse_list(self.mus):
            raise AnalysisError("InjectSignal takes its signal strengths as --mus, such as --mus 0,1,2")
        return {"mus": [parse_number(mu, "--mus") for mu in parse_list(self.mus)], "toys": self.toys, "seed": self.seed}

    def table(self, result: Any) -> Table:
        header = ["injected", "fitted", "68% from", "to", "toys: 16%", "median", "84%", "covered"]
        rows = []
        for point in result.injections:
            lower, median, upper = point.toy_quantiles
            toys = [lower, f"{median:.3g} ± {point.median_error:.2g}", upper, point.coverage]
            rows.append([point.injected, point.fitted, point.low, point.high, *toys])
        return "Signal injection", header, rows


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
