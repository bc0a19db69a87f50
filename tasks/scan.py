"""Studies of the binning itself: is it biased, and which method and k are best?"""

import abc
from functools import cached_property
from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.steps.planning import scan_grid, standard_binning
from analysis.support.text import safe_name
from tasks.batch.workflow import BatchWorkflow
from tasks.bins import LIKELIHOOD, BinnedTask, sampling
from tasks.core import storage, terminal
from tasks.core.methods import NamedBinning
from tasks.core.outputs import Input
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.scoring import scored_events, scorings

Item = tuple[str, int | None]
"""A method and the number of a split; None stands for all events, unsplit."""


class SplitWorkflow(BinnedTask, BatchWorkflow):
    """A branch does one split for one method. Its files, one a k, serve both the bias test and the scan."""

    unsplit = Step("analysis.steps.scan.studies:limits_of_all_events", (*LIKELIHOOD, "fit.confidence_level"))
    split = Step("analysis.steps.scan.studies:limits_of_split", (*unsplit.settings, "scan.max_templates"))

    exclude_index = True

    @abc.abstractmethod
    def grid(self) -> dict[str, list[int]]:
        """The values of k for each method."""

    @cached_property
    def methods(self) -> dict[str, NamedBinning]:
        return {name: NamedBinning.of(name, self.project) for name in self.grid()}

    @property
    def preload(self) -> list[str]:  # type: ignore[override]
        return [name for method in self.methods.values() for name in method.modules]

    def options(self) -> dict[str, Any]:
        return super().options() | {"grid": [self.methods, self.grid(), self.create_branch_map()]}

    def requires(self) -> dict[str, Any]:
        return {"sample": sampling(self, shapes=True), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Input]:
        required = type(self).requires(self)
        return [required["sample"].sample(), scored_events(self, required["scores"], data=False)]

    @cached_property
    def _parts(self) -> storage.Folder:
        work = self.work_fingerprint(self.split, self.unsplit, ignoring=("method", "k", "grid"))
        return storage.folder("splits", fingerprint(work, self.input()))

    def branch_output(self, item: Item) -> Outputs:
        method, split = item
        stem = f"{safe_name(method)}_{self.methods[method].fingerprint}"
        part, record = ("all", "ExpectedLimit") if split is None else (split, "SplitRecord")
        return {
            k: self.target_in(self._parts, f"{stem}_k{k}_{part}.json", f"analysis.records.scan:{record}")
            for k in self.grid()[method]
        }

    def run(self) -> None:
        (method, split), output, (sample, simulation) = self.branch_data, self.output(), self.input()
        if missing := [k for k, target in output.items() if not target.exists()]:
            with self.methods[method].estimator() as estimator:
                if split is None:
                    limits = self.unsplit(sample.load(), simulation.load(), estimator, missing)
                else:
                    limits = self.split(sample.load(), estimator, missing, split)
            for k, limit in limits.items():
                output[k].dump(limit)

    def show_merged(self) -> None:
        if (shapes := self.merged_output()["result"].load().shapes) is not None:
            terminal.say(
                f"note: for scan.max_templates, the splits have only these shapes: {', '.join(shapes) or 'none'}"
            )
        super().show_merged()

    def splits(self) -> dict[tuple[str, int], list[Any]]:
        """The records of all splits, by method and k."""
        found: dict[tuple[str, int], list[Any]] = {}
        for (method, split), output in self.branch_outputs():
            for k, target in output.items() if split is not None else ():
                found.setdefault((method, k), []).append(target.load())
        return found


class BiasTestSplit(SplitWorkflow):
    """Fit the bins on half of the events, and compare the limits from both halves."""

    step = Step("analysis.steps.scan.studies:judge_splits")

    @property
    def label(self) -> str:
        return safe_name(self.method)

    def grid(self) -> dict[str, list[int]]:
        return {self.method: sorted({*self.analysis.bias_test.k, self.k})}

    def create_branch_map(self) -> list[Item]:
        return [(self.method, split) for split in range(self.analysis.bias_test.splits)]

    def merged_output(self) -> Outputs:
        return {"result": self.target("bias.json", "analysis.records.scan:BiasRecord")}

    def merge(self) -> None:
        self.merged_output()["result"].dump(self.step(self.method, self.splits()))

    def show_merged(self) -> None:
        from analysis.report.tables import bias_table

        terminal.show_table(f"Bias test of {self.method}", *bias_table(self.merged_output()["result"].load()))
        super().show_merged()


class KScan(SplitWorkflow):
    """The limit against k for every method, and a recommendation from events that did not fit the bins."""

    step = Step("analysis.steps.scan.studies:rank_binnings")

    @property
    def label(self) -> str:
        return ""

    def grid(self) -> dict[str, list[int]]:
        for name in self.analysis.scan.methods or ():
            NamedBinning.check(name, self.analysis.where("scan", "methods"))
        return scan_grid(self.analysis, self.method, self.k)

    def options(self) -> dict[str, Any]:
        """The method and k count only through the grid."""
        grid = super().options()["grid"]
        return super().options() | {"method": None, "k": None, "grid": [grid, standard_binning(self.analysis)]}

    def create_branch_map(self) -> list[Item]:
        return [(method, split) for method in self.grid() for split in (None, *range(self.analysis.scan.splits))]

    def merged_output(self) -> Outputs:
        return {"result": self.target("scan.json", "analysis.records.scan:ScanRecord")}

    def merge(self) -> None:
        unsplit = {method: self.branch_output((method, None)) for method in self.grid()}
        limits = {(method, k): target.load() for method, parts in unsplit.items() for k, target in parts.items()}
        self.merged_output()["result"].dump(self.step(limits, self.splits(), standard_binning(self.analysis)))

    def show_merged(self) -> None:
        from analysis.report.tables import saturation_table

        table = saturation_table(self.merged_output()["result"].load())
        terminal.show_table("Each method at the k where it saturates", *table)
        super().show_merged()
