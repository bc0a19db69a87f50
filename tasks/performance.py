"""How well the classifier separates the processes."""

from typing import Any

from analysis.config import Analysis
from analysis.stages.planning import without_uncertainties
from tasks import terminal
from tasks.bins import LIKELIHOOD
from tasks.blinding import BLINDING, Blindable
from tasks.hypothesis import UnderHypothesis
from tasks.outputs import Input, Output
from tasks.sample import sampling
from tasks.scored import scored_events, scorings
from tasks.stage import Stage


class EvaluateScores(UnderHypothesis, Blindable):
    """ROC curves, the confusion matrix, and the distribution of the highest score in each class."""

    stage = Stage("analysis.stages.performance:evaluate_scores", LIKELIHOOD + BLINDING)

    @property
    def stage_config(self) -> Analysis:
        return without_uncertainties(self.analysis).model_copy(update={"fit": self.analysis.fit})

    def requires(self) -> dict[str, Any]:
        return {"sample": sampling(self, shapes=False), "scores": scorings(self, shapes=False)}

    def input(self) -> list[Input]:
        required = self.requires()
        return [required["sample"].sample(), scored_events(self, required["scores"], data=True)]

    def output(self) -> Output:
        return self.target("performance.json", "analysis.records.classifier:PerformanceRecord")

    def run(self) -> None:
        sample, events = self.input()
        self.output().dump(self.stage(sample.load(), events.load(), self.unblind))

    def show(self) -> None:
        terminal.say(f"Area under the ROC curve of the signal: {self.output().load().signal_auc:.4f}")
        super().show()
