"""Take the networks and the bins from a frozen analysis, once its features are found to be the selection's."""

from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.errors import AnalysisError
from analysis.records.frozen import PROBE, FeatureCheck, FrozenAnalysis
from tasks.base import Task
from tasks.core import frozen_folder, terminal
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.selection import SelectEvents, selection


class CheckFrozen(Task):
    """Check that the selection still gives the frozen features. It takes the place of the training."""

    check = Step("analysis.steps.freezing.feature_probe:check_features", ["frozen.recalibrated", "classifier"])
    read_model = Step("analysis.steps.training.train:read_model", ["classifier"])
    gather = Step("analysis.steps.training.train:gather_histories")

    @property
    def frozen(self) -> FrozenAnalysis:
        """The manifest of the frozen analysis. Raises if the configuration names none."""
        if self.project.frozen is None:
            raise AnalysisError(f"{self.analysis.path}: there is no key 'frozen'; see `law run Freeze`")
        return self.project.frozen

    def options(self) -> dict[str, Any]:
        return super().options() | {"frozen": self.frozen.checksums}

    def requires(self) -> SelectEvents:
        return selection(self)

    def input(self) -> Input:
        return selected_parts(self.requires())

    def output(self) -> dict[str, Any]:
        """Return copies of the frozen files, which batch jobs can read, and the outcome of the check."""
        bins = {}
        for hypothesis, file_name in self.frozen.bins.items():
            bins[hypothesis] = self.target(file_name, "analysis.records.bins:FittedBins")
        outputs = {
            "probe": self.target(PROBE),
            "models": [self.target(file_name, self.read_model) for file_name in self.frozen.models],
            "bins": bins,
            "check": self.target("check.json", FeatureCheck),
        }
        if self.frozen.models:
            outputs["training"] = self.target("training.json", "analysis.records.classifier:TrainingRecord")
        return outputs

    def run(self) -> None:
        output = self.output()
        copies = [output["probe"], *output["models"], *output["bins"].values()]
        for copy in copies:
            copy.dump(frozen_folder.read_file(self.analysis, self.frozen, copy.basename))

        cutflow = self.requires().merged_output()["cutflow"].load()
        checked = self.check(output["probe"].load(), self.input().load(), cutflow.features)
        if self.frozen.models:
            output["training"].dump(self.gather(self.models().load()))
        output["check"].dump(checked)

    def models(self) -> Input:
        """Return an input that loads as one model for each fold. A new dataset leaves its fingerprint alone."""

        def load() -> list[Any]:
            return [target.load() for target in self.output()["models"]]

        return Input([self.frozen.checksums, self.read_model], load)

    def bins(self, hypothesis: str) -> Input:
        """Return an input that loads as the `FittedBins` of a hypothesis."""
        target: Output = self.output()["bins"][hypothesis]
        return Input([self.frozen.checksums, hypothesis, self.frozen.processes], target.load)

    def show(self) -> None:
        checked = self.output()["check"].load()
        terminal.say(
            f"The {len(checked.features)} features are the frozen ones: {checked.same_events:,} events were found "
            f"again, and {len(checked.by_distribution)} datasets were compared by their distributions."
        )


def selected_parts(selected: SelectEvents) -> Input:
    """Return an input that loads as the `SelectedPart`s of each nominal simulated dataset."""
    datasets = selected.analysis.all_datasets
    names = []
    for name, dataset in datasets.items():
        if dataset.is_nominal and not (dataset.entry.is_collisions or dataset.subtracted):
            names.append(name)

    def load() -> Any:
        from analysis.steps.freezing.feature_probe import SelectedPart

        parts: dict[str, list[SelectedPart]] = {}
        for piece in selected.pieces(names):
            file = fingerprint(piece.file.identity, datasets[piece.dataset].entry.tree)
            table = selected.branch_output(piece)["events"]
            part = SelectedPart(file, piece.chunk.start, piece.chunk.stop, table)
            parts.setdefault(piece.dataset, []).append(part)
        return parts

    return Input(selected.simulation(), load)
