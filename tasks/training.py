"""Train the classifiers, one model a fold, and compare them."""

from typing import Any

import luigi

from analysis.config import Analysis
from analysis.config import classifier as sections
from analysis.config.classifier import TRAINED, Comparison, External
from analysis.config.hypothesis_views import signal_classes, with_classes_as_processes
from analysis.errors import AnalysisError
from analysis.steps.planning import total_luminosity, training_factors
from tasks.base import Task
from tasks.batch.workflow import BatchWorkflow
from tasks.core import terminal
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.frozen import CheckFrozen
from tasks.selection import SelectEvents, selection


class SampleEvents(Task):
    """Draw the bounded sample of simulated events that classifiers are trained on, weighted to 1/fb."""

    max_events = luigi.IntParameter(default=1_000_000, description="the size of the sample; default: 1000000")

    step = Step("analysis.steps.training.sample:sample_events")

    def options(self) -> dict[str, Any]:
        """Return also the factors on the weights, the signal's classes, and the regions that are not trained on."""
        left_out = [name for name, region in self.analysis.regions.items() if not region.is_trained_on]
        return super().options() | {
            "factors": training_factors(self.analysis),
            "classes": signal_classes(self.analysis),
            "left_out": sorted(left_out),
        }

    def requires(self) -> SelectEvents:
        return selection(self)

    def input(self) -> Input:
        return self.requires().simulation()

    def output(self) -> Output:
        return self.target("sample.parquet")

    def run(self) -> None:
        options = self.options()
        events = self.input().load()
        sample = self.step(events, options["factors"], options["classes"], self.max_events, options["left_out"])
        self.output().dump(sample)


class TrainClassifier(BatchWorkflow):
    """Train the configured classifier, whatever its kind."""

    section: type[sections.Trained] = sections.Trained

    train = Step(
        "analysis.steps.training.train:train_fold", ["classifier", "processes.*.signal", "processes.*.polynomial"]
    )
    read_model = Step("analysis.steps.training.train:read_model", ["classifier"])
    gather = Step("analysis.steps.training.train:gather_histories")

    @property
    def classifier(self) -> Any:
        """The configured settings, or this kind's defaults if another kind is configured."""
        configured = self.analysis.classifier
        if isinstance(configured, self.section):
            return configured
        if self.section is sections.Trained:
            raise AnalysisError(f"{self.analysis.where('classifier')}: kind {configured.kind!r} needs no training")
        return self.section()  # type: ignore[call-arg]

    @property
    def preload(self) -> list[str]:  # type: ignore[override]
        """The module of the classifier, if it is one of ours."""
        if isinstance(self.classifier, sections.Custom):
            return []
        module = self.classifier.code.partition(":")[0]
        return [module]

    @property
    def step_config(self) -> Analysis:
        """The configuration with the classifier that this task trains, and a process for each of its classes."""
        config = with_classes_as_processes(self.analysis)
        return config.model_copy(update={"classifier": self.classifier})

    @property
    def luminosity(self) -> float:
        """What the weights are scaled to. With balanced classes any value will do."""
        return total_luminosity(self.analysis) if self.classifier.uses_yields else 1.0

    def options(self) -> dict[str, Any]:
        return super().options() | {
            "luminosity": self.luminosity,
            "code": self.project.classifier_code(self.classifier),
        }

    def requires(self) -> SampleEvents:
        return SampleEvents.req(self, max_events=self.classifier.max_events)

    def create_branch_map(self) -> list[int]:
        return list(range(self.classifier.folds))

    def branch_output(self, item: int) -> Outputs:
        return {"model": self.target(f"fold_{item}.npz", self.read_model)}

    def merged_output(self) -> Outputs:
        return {"training": self.target("training.json", "analysis.records.classifier:TrainingRecord")}

    def run(self) -> None:
        fold = self.branch_data
        sample = self.input().load()
        model = self.train(sample, fold, self.luminosity, terminal.progress(self.title))
        self.output()["model"].dump(model)

    def merge(self) -> None:
        histories = self.gather(self.models().load())
        self.merged_output()["training"].dump(histories)

    def models(self) -> Input:
        """Return an input that loads as one model for each fold."""

        def load() -> list[Any]:
            return [output["model"].load() for _, output in self.branch_outputs()]

        return Input(self.fingerprint, load)


class TrainDNN(TrainClassifier):
    """Train the multi-class network."""

    section = sections.DNN


class TrainBDT(TrainClassifier):
    """Train gradient-boosted trees."""

    section = sections.BDT


class TrainSVM(TrainClassifier):
    """Tune an SVM for discovery significance, and train it."""

    section = sections.SVM


TRAININGS = {"dnn": TrainDNN, "bdt": TrainBDT, "svm": TrainSVM}


def training_task(task: Task) -> TrainClassifier | CheckFrozen | None:
    """Return the task that gives the `models` of the configured classifier, if that has any."""
    classifier = task.analysis.classifier
    if not isinstance(classifier, sections.Trained):
        return None
    if task.project.frozen:
        return CheckFrozen.req(task)
    return TRAININGS.get(classifier.kind, TrainClassifier).req(task)


COMPARISON_RECORD = "analysis.records.classifier:ComparisonRecord"


class CompareClassifiers(BatchWorkflow):
    """Train each classifier on each set of features, and compare the significances after the best cut."""

    step = Step("analysis.steps.training.compare:compare_on_feature_sets", ["comparison", "processes.*.signal"])
    join = Step("analysis.steps.training.compare:join_comparisons")

    @property
    def comparison(self) -> Comparison:
        """The section `comparison` of the configuration, or its defaults."""
        if isinstance(self.analysis.classifier, External):
            raise AnalysisError(
                f"{self.analysis.path}: external scores come with no features to compare classifiers on"
            )
        return self.analysis.comparison or Comparison()

    @property
    def step_config(self) -> Analysis:
        """The configuration with a section `comparison`, and a process for each class."""
        config = with_classes_as_processes(self.analysis)
        return config.model_copy(update={"comparison": self.comparison})

    def options(self) -> dict[str, Any]:
        """Return also the luminosity and what stands for the code of each classifier."""
        code = []
        for kind in self.comparison.classifiers:
            default_settings = TRAINED[kind](kind=kind)
            code.append(self.project.classifier_code(default_settings))
        return super().options() | {"luminosity": total_luminosity(self.analysis), "code": code}

    def requires(self) -> SampleEvents:
        return SampleEvents.req(self, max_events=self.comparison.max_events)

    def create_branch_map(self) -> list[str]:
        # The selection's feature sets are known only once it has run, so a branch does them all.
        return list(dict.fromkeys(self.comparison.classifiers))

    def branch_output(self, item: str) -> Outputs:
        return {"rows": self.target(f"{item}.json", COMPARISON_RECORD)}

    def merged_output(self) -> Outputs:
        return {"result": self.target("comparison.json", COMPARISON_RECORD)}

    def run(self) -> None:
        kind = self.branch_data
        sample = self.input().load()
        rows = self.step(sample, kind, total_luminosity(self.analysis), terminal.progress(self.title))
        self.output()["rows"].dump(rows)

    def merge(self) -> None:
        of_each_kind = [output["rows"].load() for _, output in self.branch_outputs()]
        self.merged_output()["result"].dump(self.join(of_each_kind))

    def show_merged(self) -> None:
        result = self.merged_output()["result"].load()
        rows = []
        for row in result.rows:
            signal = f"{row.signal:.4g} +- {row.signal_error:.2g}"
            background = f"{row.background:.4g} +- {row.background_error:.2g}"
            significance = f"{row.significance:.4g} +- {row.significance_error:.2g}"
            rows.append((row.feature_set, row.kind, signal, background, significance))
        title = f"After the best cut, with a background uncertainty of {100 * result.background_uncertainty:g}%"
        terminal.show_table(title, ["features", "classifier", "N_s", "N_b", "Z_A"], rows)
        super().show_merged()
