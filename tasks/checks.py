"""What a review asks for besides the result: yields, and checks of the classifier and of the model."""

from typing import Any

from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.steps.planning import without_uncertainties
from tasks.base import Task
from tasks.bins import LIKELIHOOD, BinnedTask, BuildHistograms, ClusterScores, sampling
from tasks.blinding import BLINDING, Blindable
from tasks.core import terminal
from tasks.core.hypothesis import UnderHypothesis
from tasks.core.outputs import Input, Output
from tasks.core.step import Step
from tasks.scoring import scored_events, scorings
from tasks.selection import selection
from tasks.training import SampleEvents, TrainClassifier, training_task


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

    step = Step("analysis.steps.likelihood.compare_templates:compare_templates", (*LIKELIHOOD, "plots.templates"))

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

    step = Step("analysis.steps.training.checks:check_classifier", ["processes.*.signal"])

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


class FitRegions(BinnedTask, Blindable):
    """Fit the background to the control regions' data, or with --unblind do the whole fit, and predict all regions."""

    step = Step("analysis.steps.fits.regions:fit_regions")

    def requires(self) -> BuildHistograms:
        return BuildHistograms.req(self)

    def output(self) -> Output:
        return self.target("regions.json", "analysis.records.regions:RegionFit")

    def run(self) -> None:
        inputs = self.input()
        workspace = inputs.get("all_regions", inputs["workspace"])
        self.output().dump(self.step(workspace.load(), inputs["histograms"].load()))

    def show(self) -> None:
        fit, shown = self.output().load(), self.input()["histograms"].load().channels
        for warning in fit.warnings:
            terminal.say(f"warning: {warning}")
        if free := [(each.name, each.value, each.error) for each in fit.parameters if each.free]:
            title = f"{'Background-only fit' if fit.background_only else 'Fit'} to {', '.join(fit.fitted_to)}"
            terminal.show_table(title, ["parameter", "value", "error"], free)
        rows = []
        for name, each in fit.channels.items():
            data = shown[name].data
            is_hidden = each.kind == "signal" and not self.unblind
            total = "none" if data is None else "blind" if is_hidden else f"{sum(data):,.0f}"
            rows.append((name, each.kind, sum(each.before.total), sum(each.after.total), total))
        terminal.show_table("Yields", ["channel", "region", "background before", "after the fit", "data"], rows)
        super().show()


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
