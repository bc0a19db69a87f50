"""The option --unblind."""

from typing import Any

import luigi

from analysis.errors import AnalysisError
from tasks.base import Task

BLINDING = ("fit.blind_above", "all_datasets.*.entry.data", "all_datasets.*.entry.from_data", "hypotheses.is_default")
"""The keys of the configuration that decide which data are shown while blind."""


class Blindable(Task):
    """A task with the option --unblind."""

    unblind = luigi.BoolParameter(description="fit and show the collision data in all bins")

    exclude_index = True

    def options(self) -> dict[str, Any]:
        if self.unblind and not getattr(self, "workspace", "") and not self.project.sources(data=True):
            raise AnalysisError(f"{self.analysis.path}: --unblind needs a dataset with 'data: true'")
        return super().options()
