"""The options of toys, and the jobs among which a large run of them is shared."""

import pkgutil
import warnings
from collections.abc import Callable
from typing import Any

import luigi

from analysis.errors import AnalysisError
from tasks.base import Task
from tasks.batch.workflow import BatchWorkflow
from tasks.core import outputs, storage, terminal
from tasks.core.step import Step
from tasks.core.workflow import Outputs

TOYS_PER_JOB = 50_000
MAX_JOBS = 1_000


class WithCalculator(Task):
    """A task with the option --calculator."""

    calculator = luigi.ChoiceParameter(
        default="auto",
        choices=["auto", "asymptotic", "toys"],
        description="auto takes toys where the asymptotic formulae would be off by a few percent; default: auto",
    )

    exclude_index = True


class WithToys(Task):
    """A task with the options --toys, --seed and --precision."""

    toys = luigi.IntParameter(default=0, description="toys for each hypothesis; default: as many as --precision needs")
    seed = luigi.IntParameter(default=0, description="decides the toys; default: 0")
    precision = luigi.FloatParameter(default=0.01, description="the error at which the toys stop; default: 0.01")

    exclude_index = True

    def toy_arguments(self) -> dict[str, Any]:
        arguments = {"toys": self.toys or None, "seed": self.seed, "precision": self.precision}
        return arguments | ({"calculator": self.calculator} if isinstance(self, WithCalculator) else {})


def without_range_warnings() -> warnings.catch_warnings:
    """A task prints the warnings of its record, so Python need not print them too."""
    from analysis.inference import RangeWarning

    return warnings.catch_warnings(action="ignore", category=RangeWarning)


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
