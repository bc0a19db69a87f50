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


class ThrowToys(BatchWorkflow):
    """Fit the toys of a large run in several jobs. A fit task starts it, after storing what they need as an order."""

    order = luigi.Parameter(description="the fingerprint of the result that the toys are for")
    jobs = luigi.IntParameter(description="the number of shares")

    step = Step("analysis.steps.fits.fit:throw_toys")

    @property
    def order_file(self) -> outputs.Output:
        """The file that tells the jobs which step to call, on which workspace and with which arguments."""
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
        from analysis.records.combination import CombinationRecord
        from analysis.records.yields import BinnedYields
        from analysis.steps.fits.fit import FitInput

        order = self.order_file.load()
        fit_step = pkgutil.resolve_name(order["step"])
        share = (self.branch_data, self.jobs)
        toy_run = ToyRun(share=share)
        fitted = order["fitted"]
        for name, record in ("histograms", BinnedYields), ("combination", CombinationRecord):
            if name in order["records"]:
                fitted[name] = record.from_bytes(order["records"][name].encode())
        with without_range_warnings():
            fits = self.step(fit_step, FitInput(**fitted), order["arguments"], toy_run)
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
        """Do the fit. If several jobs are to share its toys, yield them to luigi first, and use their fits."""
        from analysis.inference import ToyRun
        from analysis.inference.engine.toys.settings import ToySettings
        from analysis.steps.fits.fit import read_toys

        ToySettings(**toy_arguments(self))  # refuses bad ones before any job is sent
        toy_run = ToyRun()
        n_jobs = self.jobs or math.ceil(self.toys / TOYS_PER_JOB)
        if self.toys and n_jobs != 1:
            shares = ThrowToys.req(self, order=self.fingerprint, jobs=n_jobs)
            shares.order_file.dump(self._order())
            yield shares
            toy_run.fits = read_toys(output["fits"].load() for _, output in shares.branch_outputs())
        super().run(run=toy_run)

    def _order(self) -> dict[str, Any]:
        """Return the content of `ThrowToys.order_file`."""
        inputs = self.input()
        return {
            "step": self.step.step.function,
            "fitted": {"workspace": inputs.pop("workspace").load(), **self.edits()},
            "records": {name: file.read().decode() for name, file in inputs.items()},
            "arguments": self.arguments(),
        }

    def notes(self, result: Any) -> list[str]:
        calculation = f"{result.toys.total:,} toys" if result.toys else "asymptotic"
        return [*super().notes(result), calculation]


def confidence_level_of(task: Any) -> float:
    """Return --confidence-level, or else the configuration's. Someone else's workspace has no configuration."""
    if task.confidence_level:
        return checked_level(task.confidence_level)
    if task.workspace:
        return 0.95
    return checked_level(task.analysis.fit.confidence_level)


def _with_errors(result: Any, values: list[Any], errors: list[float]) -> list[list[Any]]:
    """Return a row of the values, where None is a blind one, and for a result from toys a row of their errors."""
    rows = [["blind" if value is None else value for value in values]]
    if result.toys:
        error_row = []
        for value, error in zip(values, errors, strict=True):
            error_row.append("" if value is None else f"± {error:.2g}")
        rows.append(error_row)
    return rows


class ComputeLimit(ToyFitTask):
    """The CLs upper limit on the signal strength."""

    confidence_level = CONFIDENCE_LEVEL
    calculator = CALCULATOR
    backend = luigi.ChoiceParameter(
        default="native", choices=["native", "pyhf"], description="pyhf is the slow reference; default: native"
    )

    step = Step("analysis.steps.fits.fit:compute_limit")
    file_name = "limit.json"
    record = "LimitRecord"
    fits_mu = True

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"confidence_level": confidence_level_of(self), "backend": self.backend}

    def table(self, result: Any) -> Table:
        limits = [result.observed, *result.expected]
        errors = [result.observed_error, *result.expected_errors]
        title = f"{100 * result.confidence_level:g}% CL upper limit on {result.poi}"
        return Table(title, ["observed", *BANDS], _with_errors(result, limits, errors))


class ComputeInterval(ToyFitTask):
    """The Feldman-Cousins interval of the signal strength."""

    confidence_level = CONFIDENCE_LEVEL

    step = Step("analysis.steps.fits.fit:compute_interval")
    file_name = "interval.json"
    record = "IntervalRecord"
    fits_mu = True

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"confidence_level": confidence_level_of(self)}

    def table(self, result: Any) -> Table:
        ends = [result.low, result.high]
        errors = [result.low_error, result.high_error]
        title = f"{100 * result.confidence_level:g}% CL interval around {result.poi} = {result.mu:.4g}"
        return Table(title, ["from", "to"], _with_errors(result, ends, errors))


class ComputeSignificance(ToyFitTask):
    """The discovery significance: observed, and expected for mu = 1."""

    calculator = CALCULATOR

    step = Step("analysis.steps.fits.fit:compute_significance")
    file_name = "significance.json"
    record = "SignificanceRecord"
    fits_mu = True

    def arguments(self) -> dict[str, Any]:
        hypotheses = None if self.workspace else self.analysis.hypotheses
        is_one_of_many = hypotheses is not None and len(hypotheses.points) > 1
        return super().arguments() | {"local": is_one_of_many}

    def table(self, result: Any) -> Table:
        significances = [result.observed, result.expected]
        errors = [result.observed_error, result.expected_error]
        title = "Local significance; ScanHypotheses gives the global one" if result.local else "Discovery significance"
        return Table(title, ["observed", f"expected for {result.poi} = 1"], _with_errors(result, significances, errors))


class GoodnessOfFit(ToyFitTask):
    """The fit against the saturated model."""

    calculator = CALCULATOR

    step = Step("analysis.steps.fits.fit:judge_fit")
    file_name = "goodness_of_fit.json"
    record = "GoodnessOfFitRecord"

    def table(self, result: Any) -> Table:
        row = [result.statistic, result.degrees_of_freedom, result.p_value, result.p_value_error]
        return Table("Goodness of fit", ["statistic", "degrees of freedom", "p-value", "its error"], [row])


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
        """The two files. They are read once, so that what is fitted is what the fingerprint stands for."""
        return [json_file(self.workspace), json_file(self.patchset)]

    def output(self) -> Output:
        return self.target("patchset_limits.json", "analysis.records.fit:PatchsetRecord")

    def run(self) -> None:
        background, patchset = [file.load() for file in self.input()]
        level = checked_level(self.confidence_level)
        try:
            with without_range_warnings():
                result = self.step(background, patchset, self._map_patches, level, **toy_arguments(self))
        except AnalysisError as error:
            raise AnalysisError(f"{self.patchset}: {error}") from error
        self.output().dump(result)

    def _map_patches(self, function: Callable[[Any], Any], patches: Sequence[Any]) -> Iterator[Any]:
        """Yield the function's result for each patch, from all workers, and show the progress."""
        report = terminal.progress(self.title)
        for n_done, row in enumerate(parallel_map(function, patches), 1):
            report(n_done / len(patches), f"of {len(patches):,} patches")
            yield row

    def show(self) -> None:
        result = self.output().load()
        rows = []
        for patch in result.patches:
            limit = patch.limit
            if not limit:
                terminal.say(f"warning: {patch.name} has no limit: {patch.problem}")
                continue
            for warning in limit.warnings:
                terminal.say(f"warning: {patch.name}: {warning}")
            rows.append([patch.name, *patch.values.values(), limit.observed, *limit.expected, limit.calculator])
        header = ["patch", *result.patches[0].values, "observed", *BANDS, "calculator"]
        terminal.show_table(f"{100 * result.confidence_level:g}% CL upper limits on mu", header, rows)
        super().show()
