"""Train the classifiers, one model a fold."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import luigi

from analysis.config import classifier as sections
from analysis.config.inputs import FB_PER_PB
from tasks import storage, terminal
from tasks.base import Task
from tasks.batch.workflow import BatchWorkflow
from tasks.pieces import add_counts, check_count
from tasks.select import SelectEvents
from tasks.workflow import Outputs

if TYPE_CHECKING:
    from analysis.classifiers import Model, TrainingSet


class SampleEvents(Task):
    """Draw the bounded sample of simulated events that classifiers are trained on, weighted to 1/fb."""

    max_events = luigi.IntParameter(default=1_000_000, description="the size of the sample; default: 1000000")

    libraries = ("analysis.study.tables", "pyarrow.parquet")

    def requires(self) -> SelectEvents:
        return SelectEvents.req(self, varied=False)

    def lineage(self) -> Any:
        return self.requires().fingerprint_of(self.project.sources(data=False))

    def settings(self) -> Any:
        sums = [self.analysis.sources[name].dataset.sum_of_weights for name in self.project.sources(data=False)]
        return self.max_events, self.factors(), sums

    def factors(self) -> dict[str, float]:
        """Per inverse femtobarn, so that a new luminosity needs no new training."""
        factors = {}
        for name in self.project.sources(data=False):
            source = self.analysis.sources[name]
            cross_section, luminosity = source.dataset.cross_section, source.luminosity or 1.0
            factors[name] = (
                FB_PER_PB * cross_section * (luminosity / self.luminosity) if cross_section else 1 / self.luminosity
            )
        return factors

    @property
    def luminosity(self) -> float:
        return sum(era.luminosity or 0.0 for era in self.analysis.periods.values()) or 1.0

    def output(self) -> storage.File:
        return self.target("sample.parquet")

    def run(self) -> None:
        import pyarrow as pa

        from analysis.study.tables import draw_sample, sampling_fractions

        selection = self.requires()
        summary, factors = selection.summary(), self.factors()
        counts = add_counts(summary["counts"][name] for name in factors)
        fractions, parts, read = sampling_fractions(counts, self.max_events), [], 0
        for piece in selection.pieces(list(factors)):
            table = selection.read_piece(piece)
            read += len(table)
            normalised = self.analysis.sources[piece.source].dataset.cross_section
            scale = factors[piece.source] / (summary["sources"][piece.source]["sum_of_weights"] if normalised else 1)
            parts.append(draw_sample(table, fractions, "training sample", scale))
        check_count("selected events", read, counts.total())
        sample = pa.concat_tables([part for part in parts if len(part)], promote_options="default")
        storage.write_table(self.output(), sample.sort_by("event_id"))

    def training_set(self, features: list[str] | None, key: str, luminosity: float) -> "TrainingSet":
        from analysis.classifiers import TrainingSet
        from analysis.events.bookkeeping.summary import CutflowSummary
        from analysis.study.tables import codes, feature_matrix

        table = storage.read_table(self.output())
        summary = CutflowSummary.model_validate(self.requires().summary())
        names = summary.feature_names(features, self.analysis.where(*key.split(".")))
        processes = list(self.analysis.processes)
        return TrainingSet(
            features=feature_matrix(table, names),
            feature_names=names,
            process=codes(table["process"], processes),
            weight=table["event_weight"].to_numpy() * luminosity,
            event_id=table["event_id"].to_numpy(),
            processes=processes,
            signals=[index for index, process in enumerate(self.analysis.processes.values()) if process.signal],
        )


def class_settings(task: Task) -> list[tuple[str, bool]]:
    return [(name, process.signal) for name, process in task.analysis.processes.items()]


class Train(BatchWorkflow):
    section: type[sections.Trained]

    exclude_index = True

    @property
    def classifier(self) -> Any:
        """The configured settings, or this kind's defaults if another kind is configured."""
        return self.analysis.classifier if isinstance(self.analysis.classifier, self.section) else self.section()

    @property
    def luminosity(self) -> float:
        """What the weights are scaled to. With balanced classes any value will do."""
        return 1.0

    def requires(self) -> SampleEvents:
        return SampleEvents.req(self, max_events=self.classifier.max_events)

    def settings(self) -> Any:
        return self.classifier, class_settings(self), self.luminosity

    def create_branch_map(self) -> list[int]:
        return list(range(self.classifier.folds))

    def branch_output(self, item: int) -> Outputs:
        return {"model": self.target(f"fold_{item}.npz")}

    def merged_output(self) -> Outputs:
        return {"training": self.target("training.json")}

    def run(self) -> None:
        from analysis.classifiers import train

        events = self.requires().training_set(self.classifier.features, "classifier.features", self.luminosity)
        model = train(self.classifier, events, self.branch_data, terminal.progress(self.title))
        storage.write_with(self.output()["model"], model.save)

    def models(self) -> list["Model"]:
        from analysis.classifiers import load_model

        with tempfile.TemporaryDirectory() as scratch:
            targets = [output["model"] for _, output in self.branch_outputs()]
            for target in targets:
                Path(scratch, target.basename).write_bytes(storage.read(target))
            return [load_model(Path(scratch, target.basename)) for target in targets]

    def merge(self) -> None:
        folds = [model.history for model in self.models()]
        storage.write_result(self.merged_output()["training"], {"kind": self.classifier.kind, "folds": folds})


class TrainDNN(Train):
    """Train the multi-class network."""

    section = sections.DNN
    libraries = ("analysis.classifiers", "sklearn.neural_network")


class TrainBDT(Train):
    """Train gradient-boosted trees."""

    section = sections.BDT
    libraries = ("analysis.classifiers", "sklearn.ensemble")


class TrainSVM(Train):
    """Tune an SVM for discovery significance, and train it."""

    section = sections.SVM
    libraries = ("analysis.classifiers", "sklearn.svm")

    @property
    def luminosity(self) -> float:
        return self.upstream().luminosity  # the significance depends on it


TRAININGS = {"dnn": TrainDNN, "bdt": TrainBDT, "svm": TrainSVM}
