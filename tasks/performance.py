"""How well the classifier separates the processes."""

import dataclasses
from typing import Any

from tasks import storage, terminal
from tasks.bins import STUDY_LIBRARIES, Blindable
from tasks.sample import sampling
from tasks.score import scorings, stream
from tasks.train import class_settings


class EvaluateScores(Blindable):
    """ROC curves, the confusion matrix, and the distribution of the highest score in each class."""

    libraries = (*STUDY_LIBRARIES, "analysis.classifiers")

    def requires(self) -> dict[str, Any]:
        return {"sample": sampling(self, shapes=False), "scores": scorings(self, shapes=False)}

    def settings(self) -> Any:
        return class_settings(self), self.blinding()

    def output(self) -> storage.File:
        return self.target("performance.json")

    def run(self) -> None:
        from analysis.classifiers import evaluate
        from analysis.study.clustering import nominal_arrays, signal_columns
        from analysis.study.model import Model
        from analysis.study.stacks import score_stacks

        required = self.requires()
        sample, classes = required["sample"].sample(), required["sample"].record["classes"]
        model = Model(self.analysis, list(sample))
        scores, process, weight = nominal_arrays(batch for batches in sample.values() for batch in batches)
        columns = signal_columns(sample, model.is_signal)
        performance = evaluate(scores, process, weight, model.signals, columns, len(model.processes))
        events = stream(required["scores"], list(self.analysis.sources))
        stacks = score_stacks(model, events, scores, self.unblind)
        names = {"classes": classes, "signal_classes": columns, "processes": model.processes}
        storage.write_result(self.output(), {**dataclasses.asdict(performance), **names, "stacks": stacks})

    def show(self) -> None:
        terminal.say(f"Area under the ROC curve of the signal: {storage.read_json(self.output())['signal_auc']:.4f}")
        super().show()
