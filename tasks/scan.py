"""Studies of the binning itself: is it biased, and which method and k are best?"""

import abc
import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING, Any

from analysis.binning.registry import REGISTRY
from analysis.config.classifier import External
from analysis.errors import AnalysisError, suggestion
from tasks import storage, terminal
from tasks.batch.workflow import BatchWorkflow
from tasks.bins import BinnedTask, BuildHistograms, ClusterScores, binning_libraries, likelihood_settings
from tasks.fingerprint import fingerprint
from tasks.fit import ComputeLimit
from tasks.sample import sampling
from tasks.score import scorings
from tasks.workflow import Outputs

if TYPE_CHECKING:
    from analysis.study.splits import SplitLimits

STANDARD_METHOD = "maxscore"
STANDARD_BINS_PER_CLASS = 10
Item = tuple[str, int | None]
"""A method and the number of a split; None stands for all events, unsplit."""


class SplitWorkflow(BinnedTask, BatchWorkflow):
    """A branch does one split for one method. Its files, one a k, serve both the bias test and the scan."""

    exclude_index = True

    @abc.abstractmethod
    def grid(self) -> dict[str, list[int]]:
        """The values of k for each method."""

    @property
    def libraries(self) -> list[str]:  # type: ignore[override]
        return [name for method in self.grid() for name in binning_libraries(method)]

    def requires(self) -> Any:
        return sampling(self, shapes=True)

    @cached_property
    def _split_fingerprint(self) -> str:
        revisions = [task.revision for task in (SplitWorkflow, ClusterScores, BuildHistograms, ComputeLimit)]
        sample = sampling(self, shapes=True).fingerprint
        return fingerprint(sample, likelihood_settings(self), self.analysis.fit.confidence_level, revisions)

    def lineage(self) -> Any:
        return self._split_fingerprint

    def part(self, name: str) -> storage.File:
        return storage.file(storage.folder("splits", self._split_fingerprint), f"{name}.json")

    def branch_output(self, item: Item) -> dict[Any, storage.File]:
        method, split = item
        return {k: self.part(f"{method}_k{k}_{'all' if split is None else split}") for k in self.grid()[method]}

    def run(self) -> None:
        from analysis.study.clustering import signal_columns
        from analysis.study.model import Model
        from analysis.study.splits import split_limits

        (method, split), output = self.branch_data, self.output()
        sample = sampling(self, shapes=True).sample()
        model = Model(self.analysis, list(sample))
        missing = [k for k, target in output.items() if not target.exists()]
        if missing:
            found = split_limits(model, sample, method, missing, split, signal_columns(sample, model.is_signal))
            for k, limits in found.items():
                storage.write_json(output[k], dataclasses.asdict(limits))

    def splits(self) -> dict[tuple[str, int], list["SplitLimits"]]:
        from analysis.study.splits import SplitLimits

        found: dict[tuple[str, int], list[SplitLimits]] = {}
        for (method, split), output in self.branch_outputs():
            for k, target in output.items() if split is not None else ():
                found.setdefault((method, int(k)), []).append(SplitLimits(**storage.read_json(target)))
        return found


class BiasTestSplit(SplitWorkflow):
    """Fit the bins on half of the events, and compare the limits from both halves."""

    def grid(self) -> dict[str, list[int]]:
        return {self.method: sorted({*self.analysis.bias_test.k, self.k})}

    def settings(self) -> Any:
        return self.grid(), self.analysis.bias_test.splits

    @property
    def label(self) -> str:
        return self.method

    def create_branch_map(self) -> list[Item]:
        return [(self.method, split) for split in range(self.analysis.bias_test.splits)]

    def merged_output(self) -> Outputs:
        return {"result": self.target("bias.json")}

    def merge(self) -> None:
        from analysis.study.splits import judge_bias

        tests = [dataclasses.asdict(judge_bias(k, splits)) for (_, k), splits in self.splits().items()]
        result = {"method": self.method, "splits": self.analysis.bias_test.splits, "tests": tests}
        storage.write_result(self.merged_output()["result"], result)

    def show_merged(self) -> None:
        rows = [
            (
                each["k"],
                each["train"][2],
                each["test"][2],
                f"{each['ratio']:.3f} +- {each['ratio_error']:.3f}",
                each["verdict"],
            )
            for each in storage.read_json(self.merged_output()["result"])["tests"]
        ]
        terminal.show_table(f"Bias test of {self.method}", ["k", "train", "test", "test / train", "verdict"], rows)
        super().show_merged()


class KScan(SplitWorkflow):
    """The limit against k for every method, and a recommendation from events that did not fit the bins."""

    @property
    def label(self) -> str:
        return ""

    @property
    def standard_k(self) -> int:
        classifier = self.analysis.classifier
        if isinstance(classifier, External):
            return STANDARD_BINS_PER_CLASS * max(2, len(classifier.scores))
        return STANDARD_BINS_PER_CLASS * (2 if classifier.kind == "svm" else len(self.analysis.processes))

    def grid(self) -> dict[str, list[int]]:
        scan = self.analysis.scan
        for name in sorted(set(scan.methods or ()) - set(REGISTRY)):
            raise AnalysisError(f"{self.analysis.path}: scan.methods: no method {name!r}{suggestion(name, REGISTRY)}")
        grid = {name: set(scan.k) for name in REGISTRY if name in (*(scan.methods or REGISTRY), STANDARD_METHOD)}
        grid.setdefault(self.method, set(scan.k)).add(self.k)
        grid[STANDARD_METHOD].add(self.standard_k)
        return {method: sorted(ks) for method, ks in grid.items()}

    def settings(self) -> Any:
        return self.grid(), self.analysis.scan.splits, self.standard_k

    def create_branch_map(self) -> list[Item]:
        return [(method, split) for method in self.grid() for split in (None, *range(self.analysis.scan.splits))]

    def limits(self, method: str) -> dict[int, ComputeLimit]:
        return {k: ComputeLimit.req(self, method=method, k=k) for k in self.grid()[method]}

    def requires(self) -> Any:
        # The limits are required by a branch, not by the workflow, so that a batch job computes them.
        if self.is_branch() and self.branch_data[1] is None:
            return self.limits(self.branch_data[0])
        return [sampling(self, shapes=False), sampling(self, shapes=True), scorings(self, shapes=True)]

    def merged_output(self) -> Outputs:
        return {"result": self.target("scan.json")}

    def run(self) -> None:
        if self.branch_data[1] is not None:
            super().run()
            return
        for k, limit in self.requires().items():
            storage.write(self.output()[k], storage.read(limit.output()))

    def merge(self) -> None:
        from analysis.study.scan import summarise_scan

        limits = {
            (method, k): (limit["n_bins"], limit["expected"])
            for method in self.grid()
            for k, target in self.branch_output((method, None)).items()
            for limit in [storage.read_json(target)]
        }
        result = dataclasses.asdict(summarise_scan(limits, self.splits(), (STANDARD_METHOD, self.standard_k)))
        storage.write_result(self.merged_output()["result"], {**result, "splits": self.analysis.scan.splits})

    def show_merged(self) -> None:
        result = storage.read_json(self.merged_output()["result"])
        saturated = [point for point in result["points"] if result["saturation"][point["method"]] == point["k"]]
        terminal.show_table("Each method at the k where it saturates", *scan_table(saturated, result))
        super().show_merged()


def scan_table(points: list[dict[str, Any]], result: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """These points between the standard binning and the recommended one."""
    points = [each for each in points if each not in (result["standard"], result["recommended"])]
    notes = ["standard", *[""] * len(points), "recommended"]
    rows = [
        (
            p["method"],
            p["k"],
            p["n_bins"],
            p["expected"][2],
            f"{p['gain']:+.1%} +- {p['gain_error']:.1%}",
            p["verdict"],
            note,
        )
        for p, note in zip([result["standard"], *points, result["recommended"]], notes, strict=True)
    ]
    return ["method", "k", "bins", "expected limit", "held-out gain", "bias test", ""], rows
