"""Limits, intervals, significances and the goodness of fit: the results that may take toys."""

import math
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import luigi

from analysis.errors import AnalysisError
from analysis.support.text import safe_name
from tasks.base import Task
from tasks.batch.workflow import BatchWorkflow
from tasks.core import outputs, storage, terminal
from tasks.core.fit_options import (
    CALCULATOR,
    PRECISION,
    SEED,
    TOYS,
    checked_level,
    json_file,
    toy_arguments,
    without_range_warnings,
)
from tasks.core.outputs import Input, Output
from tasks.core.parallel import parallel_map
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.fit import FitTask, Table

BANDS = ["-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma"]


TOYS_PER_JOB = 50_000


MAX_JOBS = 1_000
CONFIDENCE_LEVEL = luigi.FloatParameter(default=0.0, description="such as 0.9; default: fit.confidence_level, 0.95")


def toy_progress(title: str) -> Callable[[str, int, int], None]:
    report = terminal.progress(title)
    return lambda what, done, total: report(done / total, f"of {total:,} {what}")


class ThrowToys(BatchWorkflow):
    """Fit the toys of a large run in several jobs. A fit task starts it, after storing what they need as an order."""

    order = luigi.Parameter(description="the fingerprint of the result that the toys are for")
    jobs = luigi.IntParameter(description="the number of shares")

    step = Step("analysis.steps.fits.fit:throw_toys")

    @property
    def order_file(self) -> outputs.Output:
        return outputs.output(storage.folder(self.task_family, f"order_{self.order}"), "order.json")

    def requires(self) -> list[Task]:
        return []

    def create_branch_map(self) -> list[int]:
        if not 1 <= self.jobs <= MAX_JOBS:
            raise AnalysisError(f"--jobs {self.jobs}: give a number from 1 to {MAX_JOBS:,}")
        return list(range(self.jobs))

    def branch_output(self, item: int) -> Outputs:
        return {"fits": self.target(f"fits_{item}.npz")}

    def run(self) -> None:
        from analysis.inference import ToyRun
        from analysis.steps.fits.fit import FitInput

        order, run = self.order_file.load(), ToyRun(toy_progress(self.title), (self.branch_data, self.jobs))
        step = pkgutil.resolve_name(order["step"])
        with without_range_warnings():
            fits = self.step(step, FitInput(**order["fitted"]), order["arguments"], run)
        self.output()["fits"].dump(fits)


class ToyFitTask(FitTask):
    """A fit that may take toys. Its result is the same however many jobs share them."""

    toys = TOYS
    seed = SEED
    precision = PRECISION
    jobs = luigi.IntParameter(
        default=0, significant=False, description=f"jobs that share the --toys; default: one for each {TOYS_PER_JOB:,}"
    )

    exclude_index = True

    def arguments(self) -> dict[str, Any]:
        if self.jobs and not self.toys:
            raise AnalysisError("--jobs needs a fixed number of --toys to share")
        return toy_arguments(self)

    def run(self, **more: Any) -> Iterator[ThrowToys]:
        from analysis.inference import ToyRun
        from analysis.inference.engine.toys.settings import ToySettings
        from analysis.steps.fits.fit import read_toys

        ToySettings(**toy_arguments(self))  # refuses bad ones before any job is sent
        run, jobs = ToyRun(toy_progress(self.title)), self.jobs or math.ceil(self.toys / TOYS_PER_JOB)
        if jobs != 1 and self.toys:
            shares = ThrowToys.req(self, order=self.fingerprint, jobs=jobs)
            fitted = {"workspace": self.input()["workspace"].load(), **self.edits()}
            shares.order_file.dump({"step": self.step.step.function, "fitted": fitted, "arguments": self.arguments()})
            yield shares
            run.fits = read_toys(output["fits"].load() for _, output in shares.branch_outputs())
        super().run(run=run)

    def notes(self, result: Any) -> list[str]:
        calculation = f"{result.toys.total:,} toys" if result.toys else "asymptotic"
        return [*super().notes(result), calculation]


def _confidence_level(task: "ComputeLimit | ComputeInterval") -> float:
    """Return --confidence-level, or else the configuration's. Someone else's workspace has no configuration."""
    if task.confidence_level:
        return checked_level(task.confidence_level)
    if task.workspace:
        return 0.95
    return checked_level(task.analysis.fit.confidence_level)


def _with_errors(result: Any, values: list[Any], errors: list[float]) -> list[list[Any]]:
    rows = [["blind" if value is None else value for value in values]]
    if result.toys:
        rows.append(["" if value is None else f"± {error:.2g}" for value, error in zip(values, errors, strict=True)])
    return rows


class ComputeLimit(ToyFitTask):
    """The CLs upper limit on the signal strength."""

    confidence_level = CONFIDENCE_LEVEL
    calculator = CALCULATOR
    backend = luigi.ChoiceParameter(
        default="native", choices=["native", "pyhf"], description="pyhf is the slow reference; default: native"
    )

    step = Step("analysis.steps.fits.fit:compute_limit")
    file_name, record = "limit.json", "LimitRecord"

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"confidence_level": _confidence_level(self), "backend": self.backend}

    def table(self, result: Any) -> Table:
        rows = _with_errors(
            result, [result.observed, *result.expected], [result.observed_error, *result.expected_errors]
        )
        return f"{100 * result.confidence_level:g}% CL upper limit on mu", ["observed", *BANDS], rows


class ComputeInterval(ToyFitTask):
    """The Feldman-Cousins interval of the signal strength."""

    confidence_level = CONFIDENCE_LEVEL

    step = Step("analysis.steps.fits.fit:compute_interval")
    file_name, record = "interval.json", "IntervalRecord"

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"confidence_level": _confidence_level(self)}

    def table(self, result: Any) -> Table:
        rows = _with_errors(result, [result.low, result.high], [result.low_error, result.high_error])
        return f"{100 * result.confidence_level:g}% CL interval around mu = {result.mu:.4g}", ["from", "to"], rows


class ComputeSignificance(ToyFitTask):
    """The discovery significance: observed, and expected for mu = 1."""

    calculator = CALCULATOR

    step = Step("analysis.steps.fits.fit:compute_significance")
    file_name, record = "significance.json", "SignificanceRecord"

    def arguments(self) -> dict[str, Any]:
        scan = None if self.workspace else self.analysis.hypotheses
        return super().arguments() | {"local": scan is not None and len(scan.points) > 1}

    def table(self, result: Any) -> Table:
        rows = _with_errors(result, [result.observed, result.expected], [result.observed_error, result.expected_error])
        title = "Local significance; ScanHypotheses gives the global one" if result.local else "Discovery significance"
        return title, ["observed", "expected for mu = 1"], rows


class GoodnessOfFit(ToyFitTask):
    """The fit against the saturated model."""

    calculator = CALCULATOR

    step = Step("analysis.steps.fits.fit:judge_fit")
    file_name, record = "goodness_of_fit.json", "GoodnessOfFitRecord"

    def table(self, result: Any) -> Table:
        row = [result.statistic, result.degrees_of_freedom, result.p_value, result.p_value_error]
        return "Goodness of fit", ["statistic", "degrees of freedom", "p-value", "its error"], [row]


class ComputePatchsetLimits(Task):
    """A table of upper limits from a background-only workspace and its HEPData patchset."""

    workspace = luigi.Parameter(description="the background-only pyhf workspace")
    patchset = luigi.Parameter(description="its patchset")
    confidence_level = luigi.FloatParameter(default=0.95, description="default: 0.95")
    calculator = CALCULATOR
    toys = TOYS
    seed = SEED
    precision = PRECISION

    step = Step("analysis.steps.fits.diagnostics:limits_of_patchset")

    @property
    def label(self) -> str:
        return safe_name(Path(self.patchset).stem)

    def input(self) -> list[Input]:
        return self._files

    @cached_property
    def _files(self) -> list[Input]:
        return [json_file(self.workspace), json_file(self.patchset)]

    def output(self) -> Output:
        return self.target("patchset_limits.json", "analysis.records.fit:PatchsetRecord")

    def run(self) -> None:
        def mapper(function: Callable[[Any], Any], patches: Sequence[Any]) -> Iterator[Any]:
            report = terminal.progress(self.title)
            for done, row in enumerate(parallel_map(function, patches), 1):
                report(done / len(patches), f"of {len(patches):,} patches")
                yield row

        (background, patchset), level = (each.load() for each in self.input()), checked_level(self.confidence_level)
        try:
            with without_range_warnings():
                result = self.step(background, patchset, mapper, level, **toy_arguments(self))
        except AnalysisError as error:
            raise AnalysisError(f"{self.patchset}: {error}") from error
        self.output().dump(result)

    def show(self) -> None:
        result, rows = self.output().load(), []
        for patch in result.patches:
            if limit := patch.limit:
                for warning in limit.warnings:
                    terminal.say(f"warning: {patch.name}: {warning}")
                rows.append([patch.name, *patch.values.values(), limit.observed, *limit.expected, limit.calculator])
            else:
                terminal.say(f"warning: {patch.name} has no limit: {patch.problem}")
        header = ["patch", *result.patches[0].values, "observed", *BANDS, "calculator"]
        terminal.show_table(f"{100 * result.confidence_level:g}% CL upper limits on mu", header, rows)
        super().show()
