"""The option --unblind."""

from typing import Any

import luigi

from analysis.config.inputs import has_data
from analysis.errors import AnalysisError
from tasks.base import Task

BLINDING = ("fit.blind_above", "all_datasets.*.entry.data", "all_datasets.*.entry.from_data", "hypotheses.is_default")
"""The keys of the configuration that decide which data are shown while blind."""

UNBLIND = luigi.BoolParameter(description="fit and show the collision data in all bins")


class Blindable(Task):
    """A task with the option --unblind."""

    unblind = UNBLIND

    exclude_index = True

    def options(self) -> dict[str, Any]:
        if self.unblind:
            check_has_data(self)
        return super().options()


def check_has_data(task: Task) -> None:
    """Refuse --unblind for an analysis that has no collisions."""
    if not has_data(task.analysis.all_datasets):
        raise AnalysisError(f"{task.analysis.path}: --unblind needs a dataset with 'data: true'")
