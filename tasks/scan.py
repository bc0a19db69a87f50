"""Studies of the binning itself: is it biased, and which method and k are best?"""

import abc
from functools import cached_property
from typing import Any, NamedTuple

import luigi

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


class Branch(NamedTuple):
    """A method and the number of a split, where None stands for all events, unsplit."""

    method: str
    split: int | None


class SplitWorkflow(BinnedTask, BatchWorkflow):
    """A branch does one split for one method. Its files, one a k, serve both the bias test and the scan."""

    unsplit = Step("analysis.steps.scan.studies:limits_of_all_events", (*LIKELIHOOD, "fit.confidence_level"))
    split = Step("analysis.steps.scan.studies:limits_of_split", (*unsplit.settings, "scan.max_templates"))

    exclude_index = True

    @abc.abstractmethod
    def grid(self) -> dict[str, list[int]]:
        """Return the values of k for each method."""

    @cached_property
    def methods(self) -> dict[str, NamedBinning]:
        """The methods of the grid, by name."""
        return {name: NamedBinning.of(name, self.project) for name in self.grid()}

    @property
    def preload(self) -> list[str]:  # type: ignore[override]
        modules = []
        for method in self.methods.values():
            modules += method.modules
        return modules

    def options(self) -> dict[str, Any]:
        return super().options() | {"grid": [self.methods, self.grid(), self.create_branch_map()]}

    def requires(self) -> dict[str, Any]:
        return {"sample": sampling(self, shapes=True), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Input]:
        required = type(self).requires(self)
        needs_data = bool(self.analysis.abcd_channels)
        return [required["sample"].sample(), scored_events(self, required["scores"], data=needs_data)]

    @cached_property
    def _parts(self) -> storage.Folder:
        """The folder of the branches' files. It depends on no method or k, so that a larger grid reuses them."""
        of_the_grid = ("method", "k", "only_k", "grid")
        work = self.work_fingerprint(self.split, self.unsplit, ignoring=of_the_grid, owner=SplitWorkflow)
        return storage.folder("splits", fingerprint(work, self.input()))

    def branch_output(self, item: Branch) -> Outputs:
        """Return a branch's file for each k."""
        stem = f"{safe_name(item.method)}_{self.methods[item.method].fingerprint}"
        if item.split is None:
            part = "all"
            record = "analysis.records.scan:ExpectedLimit"
        else:
            part = str(item.split)
            record = "analysis.records.scan:SplitRecord"
        files = {}
        for k in self.grid()[item.method]:
            files[k] = self.target_in(self._parts, f"{stem}_k{k}_{part}.json", record)
        return files

    def run(self) -> None:
        """Compute the limits for those k that have no file yet."""
        method, split = self.branch_data
        sample, simulation = self.input()
        output = self.output()
        missing = [k for k, target in output.items() if not target.exists()]
        if not missing:
            return
        with self.methods[method].estimator() as estimator:
            if split is None:
                limits = self.unsplit(sample.load(), simulation.load(), estimator, missing)
            else:
                limits = self.split(sample.load(), simulation.load(), estimator, missing, split)
        for k, limit in limits.items():
            output[k].dump(limit)

    def show_merged(self) -> None:
        kept_shapes = self.merged_output()["result"].load().shapes  # None if all were kept
        if kept_shapes is not None:
            names = ", ".join(kept_shapes) or "none"
            terminal.say(f"note: for scan.max_templates, the splits have only these shapes: {names}")
        super().show_merged()

    def splits(self) -> dict[tuple[str, int], list[Any]]:
        """Return the records of all splits, by method and k."""
        records: dict[tuple[str, int], list[Any]] = {}
        for (method, split), output in self.branch_outputs():
            if split is None:
                continue
            for k, target in output.items():
                records.setdefault((method, k), []).append(target.load())
        return records


class BiasTestSplit(SplitWorkflow):
    """Fit the bins on half of the events, and compare the limits from both halves."""

    only_k = luigi.BoolParameter(description="test only --k, and not the values of bias_test.k")

    step = Step("analysis.steps.scan.studies:judge_splits")

    @property
    def label(self) -> str:
        return safe_name(self.method)

    def grid(self) -> dict[str, list[int]]:
        """Return the one method with the values of `bias_test.k` and of --k."""
        other_ks = [] if self.only_k else self.analysis.bias_test.k
        return {self.method: sorted({*other_ks, self.k})}

    def create_branch_map(self) -> list[Branch]:
        return [Branch(self.method, split) for split in range(self.analysis.bias_test.splits)]

    def merged_output(self) -> Outputs:
        return {"result": self.target("bias.json", "analysis.records.scan:BiasRecord")}

    def merge(self) -> None:
        result = self.step(self.method, self.splits())
        self.merged_output()["result"].dump(result)

    def show_merged(self) -> None:
        from analysis.report.tables import bias_table

        table = bias_table(self.merged_output()["result"].load())
        terminal.show_table(f"Bias test of {self.method}", *table)
        super().show_merged()


class KScan(SplitWorkflow):
    """The limit against k for every method, and a recommendation from events that did not fit the bins."""

    step = Step("analysis.steps.scan.studies:rank_binnings")

    @property
    def label(self) -> str:
        return ""

    def grid(self) -> dict[str, list[int]]:
        """Return the methods and the values of k of the section `scan`, with --method and --k among them."""
        for name in self.analysis.scan.methods or ():
            NamedBinning.check(name, self.analysis.where("scan", "methods"))
        return scan_grid(self.analysis, self.method, self.k)

    def options(self) -> dict[str, Any]:
        """Return the options without the method and k, which count only through the grid."""
        options = super().options()
        grid = [options["grid"], standard_binning(self.analysis)]
        return options | {"method": None, "k": None, "grid": grid}

    def create_branch_map(self) -> list[Branch]:
        branches = []
        for method in self.grid():
            branches.append(Branch(method, split=None))
            for split in range(self.analysis.scan.splits):
                branches.append(Branch(method, split))
        return branches

    def merged_output(self) -> Outputs:
        return {"result": self.target("scan.json", "analysis.records.scan:ScanRecord")}

    def merge(self) -> None:
        unsplit_limits = {}
        for method in self.grid():
            for k, target in self.branch_output(Branch(method, split=None)).items():
                unsplit_limits[method, k] = target.load()
        result = self.step(unsplit_limits, self.splits(), standard_binning(self.analysis))
        self.merged_output()["result"].dump(result)

    def show_merged(self) -> None:
        from analysis.report.tables import saturation_table

        table = saturation_table(
            self.merged_output()["result"].load(), "interval" if self.analysis.parameters else "limit"
        )
        terminal.show_table("Each method at the k where it saturates", *table)
        super().show_merged()
