"""What a review asks for besides the result: yields, and checks of the classifier and of the model."""

from typing import Any

from analysis.config import Analysis
from analysis.errors import AnalysisError
from analysis.steps.planning import without_uncertainties
from tasks.base import Task, load_all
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
        bins, simulation = self.input()
        self.output().dump(self.step(bins.load(), simulation.load()))


class DescribeBins(BinnedTask):
    """What the best bins hold: their processes, and cuts on the features that come close to them."""

    step = Step("analysis.steps.bins.best_bins:describe_best_bins", ["processes.*.signal"])

    def requires(self) -> dict[str, Any]:
        return {
            "bins": ClusterScores.req(self),
            "totals": SummariseYields.req(self, unblind=False),
            "scores": scorings(self, shapes=False),
            "selected": selection(self),
        }

    def input(self) -> dict[str, Any]:
        required = self.requires()

        def selected_tables() -> dict[str, list[Output]]:
            tables = {}
            for name, dataset in self.analysis.all_datasets.items():
                if dataset.is_nominal and not dataset.collision_group:
                    tables[name] = required["selected"].tables(name)
            return tables

        return {
            "bins": required["bins"].output(),
            "totals": required["totals"].output(),
            "scored": scored_events(self, required["scores"], data=False),
            # The scored events' fingerprint covers the selected ones that they were made from.
            "selected": Input("", selected_tables),
        }

    def output(self) -> Output:
        return self.target("best_bins.json", "analysis.records.checks:BestBinsRecord")

    def run(self) -> None:
        inputs = load_all(self.input())
        described = self.step(inputs["bins"], inputs["totals"], inputs["scored"], inputs["selected"])
        self.output().dump(described)


class CheckClassifier(Task):
    """Training against test scores, the agreement of the folds, and the importance of each feature."""

    step = Step("analysis.steps.training.checks:check_classifier", ["processes.*.signal"])

    @property
    def training(self) -> TrainClassifier:
        """The task that trains the classifier. Raises for one that is frozen or comes from elsewhere."""
        training = training_task(self)
        if not isinstance(training, TrainClassifier):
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
        sampling_task, _ = self.requires()
        return [sampling_task.output(), self.training.models()]

    def output(self) -> Output:
        return self.target("checks.json", "analysis.records.checks:ClassifierChecksRecord")

    def run(self) -> None:
        sample, models = self.input()
        self.output().dump(self.step(sample.load(), models.load()))

    def show(self) -> None:
        rows = []
        for number, fold in enumerate(self.output().load().folds, 1):
            p_values = fold.train_and_test
            rows.append([number, fold.train_auc, fold.test_auc, p_values.signal, p_values.background])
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
        fit = self.output().load()
        for warning in fit.warnings:
            terminal.say(f"warning: {warning}")
        self._show_free_parameters(fit)
        self._show_yields(fit)
        super().show()

    def _show_free_parameters(self, fit: Any) -> None:
        rows = []
        for parameter in fit.parameters:
            if parameter.free:
                rows.append((parameter.name, parameter.value, parameter.error))
        if rows:
            kind = "Background-only fit" if fit.background_only else "Fit"
            terminal.show_table(f"{kind} to {', '.join(fit.fitted_to)}", ["parameter", "value", "error"], rows)

    def _show_yields(self, fit: Any) -> None:
        histograms = self.input()["histograms"].load()
        rows = []
        for name, channel in fit.channels.items():
            data = histograms.channels[name].data
            if data is None:
                observed = "none"
            elif channel.kind == "signal" and not self.unblind:
                observed = "blind"
            else:
                observed = f"{sum(data):,.0f}"
            rows.append((name, channel.kind, sum(channel.before.total), sum(channel.after.total), observed))
        terminal.show_table("Yields", ["channel", "region", "background before", "after the fit", "data"], rows)


class EvaluateScores(UnderHypothesis, Blindable):
    """ROC curves, the confusion matrix, and the distribution of the highest score in each class."""

    step = Step("analysis.steps.scoring.performance:evaluate_scores", LIKELIHOOD + BLINDING)

    @property
    def step_config(self) -> Analysis:
        """The configuration without the uncertainties, but with the section `fit`, which decides the blinding."""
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
