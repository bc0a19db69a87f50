"""What a review asks for besides the result: yields with their errors, and checks of the classifier and the model."""

from typing import Any

from analysis.config import Analysis
from analysis.errors import AnalysisError
from tasks.base import Task
from tasks.bins import LIKELIHOOD, BinnedTask, BuildHistograms, ClusterScores
from tasks.blinding import Blindable
from tasks.core import terminal
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.scored import scored_events, scorings
from tasks.select import selection
from tasks.train import SampleEvents, TrainClassifier, training_task


class SummariseYields(BinnedTask, Blindable):
    """The yields of each region and process with their errors, before and after the fit that blinding allows."""

    step = Step("analysis.steps.fits.totals:summarise_yields", ["processes.*.signal", "plots.measurement"])

    def requires(self) -> list[Task]:
        return [ClusterScores.req(self), BuildHistograms.req(self)]

    def output(self) -> Output:
        return self.target("yields.json", "analysis.records.totals:YieldSummary")

    def run(self) -> None:
        bins, built = self.input()
        workspace = built.get("all_regions", built["workspace"])
        self.output().dump(self.step(bins.load(), built["histograms"].load(), workspace.load()))


class CompareTemplates(BinnedTask):
    """The largest templates of each shape uncertainty: raw, and as the fit takes them."""

    step = Step("analysis.steps.likelihood.checks:compare_templates", (*LIKELIHOOD, "plots.templates"))

    def requires(self) -> dict[str, Any]:
        return {"bins": ClusterScores.req(self), "scores": scorings(self, shapes=True)}

    def input(self) -> list[Any]:
        required = self.requires()
        return [required["bins"].output(), scored_events(self, required["scores"], data=False)]

    def output(self) -> Output:
        return self.target("templates.json", "analysis.records.checks:TemplatesRecord")

    def run(self) -> None:
        self.output().dump(self.step(*(each.load() for each in self.input())))


class DescribeBins(BinnedTask):
    """What the best bins hold: their processes, and cuts on the features that come close to them."""

    step = Step("analysis.steps.bins.best_bins:describe_best_bins", ["processes.*.signal"])

    def requires(self) -> list[Any]:
        return [
            ClusterScores.req(self),
            SummariseYields.req(self, unblind=False),
            scorings(self, shapes=False),
            selection(self),
        ]

    def input(self) -> list[Any]:
        bins, totals, scores, selected = self.requires()
        names = [
            name for name, each in self.analysis.all_datasets.items() if each.is_nominal and not each.collision_group
        ]

        def chunks() -> dict[str, list[Output]]:
            return {
                name: [selected.branch_output(each)["events"] for each in self.project.pieces(name)] for name in names
            }

        # The scored events' fingerprint covers the selected ones that they were made from.
        return [bins.output(), totals.output(), scored_events(self, scores, data=False), Input("", chunks)]

    def output(self) -> Output:
        return self.target("best_bins.json", "analysis.records.checks:BestBinsRecord")

    def run(self) -> None:
        self.output().dump(self.step(*(each.load() for each in self.input())))


class CheckClassifier(Task):
    """Training against test scores, the agreement of the folds, and the importance of each feature."""

    step = Step("analysis.steps.likelihood.checks:check_classifier", ["processes.*.signal"])

    @property
    def training(self) -> TrainClassifier:
        if not isinstance(training := training_task(self), TrainClassifier):
            raise AnalysisError(
                f"{self.analysis.path}: the classifier is not trained here, so its training events are unknown"
            )
        return training

    @property
    def step_config(self) -> Analysis:
        return self.training.step_config

    def requires(self) -> list[Task]:
        return [SampleEvents.req(self, max_events=self.training.classifier.max_events), self.training]

    def input(self) -> list[Any]:
        return [self.requires()[0].output(), self.training.models()]

    def output(self) -> Output:
        return self.target("checks.json", "analysis.records.checks:ClassifierChecksRecord")

    def run(self) -> None:
        self.output().dump(self.step(*(each.load() for each in self.input())))

    def show(self) -> None:
        rows = [
            [number, fold.train_auc, fold.test_auc, fold.train_and_test.signal, fold.train_and_test.background]
            for number, fold in enumerate(self.output().load().folds, 1)
        ]
        header = ["fold", "ROC area, training", "test", "p, signal", "p, background"]
        terminal.show_table("Training against test events", header, rows)
        super().show()
