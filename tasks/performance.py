"""How well the classifier separates the processes."""

from typing import Any

from analysis.config import Analysis
from analysis.steps.planning import without_uncertainties
from tasks.bins import LIKELIHOOD
from tasks.blinding import BLINDING, Blindable
from tasks.core import terminal
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.hypothesis import UnderHypothesis
from tasks.sample import sampling
from tasks.scored import scored_events, scorings


class EvaluateScores(UnderHypothesis, Blindable):
    """ROC curves, the confusion matrix, and the distribution of the highest score in each class."""

    step = Step("analysis.steps.scoring.performance:evaluate_scores", LIKELIHOOD + BLINDING)

    @property
    def step_config(self) -> Analysis:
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
        self.output().dump(self.step(sample.load(), events.load(), self.unblind))

    def show(self) -> None:
        terminal.say(f"Area under the ROC curve of the signal: {self.output().load().signal_auc:.4f}")
        super().show()
