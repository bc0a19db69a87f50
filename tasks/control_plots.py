"""Control plots and N-1 plots: their plan, one more read of the files, and the comparison with the data."""

from functools import cached_property
from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.config.hypothesis_views import rival_datasets
from analysis.config.inputs import has_data
from tasks.bins import LIKELIHOOD, BinnedTask, BuildHistograms, ClusterScores
from tasks.blinding import BLINDING, Blindable
from tasks.checks import EvaluateScores, SummariseYields
from tasks.core.hypothesis import UnderHypothesis
from tasks.core.outputs import Input, Output
from tasks.core.pieces import PieceWorkflow
from tasks.core.project import Piece
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.scoring import ScoreEvents, scored_events, scorings
from tasks.selection import SelectEvents, selection

SUMS = "analysis.records.plot_sums:PlotSums.load"


class PlanDistributions(UnderHypothesis, Blindable):
    """Choose the bins of the control plots, and while blind the events that they may show."""

    step = Step("analysis.steps.control_plots.plan:plan_plots", ["plots.variables"])

    @property
    def hides_data(self) -> bool:
        """Whether there are collisions, and the analysis is blind."""
        return has_data(self.analysis.all_datasets) and not self.unblind

    def requires(self) -> dict[str, Any]:
        return {
            "selected": selection(self),
            "performance": EvaluateScores.req(self),
            "scores": scorings(self, shapes=False),
        }

    def input(self) -> list[Any]:
        required = self.requires()
        simulation = scored_events(self, required["scores"], data=False)
        return [self._probes(required["selected"]), required["performance"].output(), simulation]

    def _probes(self, selected: SelectEvents) -> Input:
        """Return an input that loads as a `Probe` of each nominal dataset."""
        options = {}  # by dataset, the options with which an estimate from data changes the selection
        for name, dataset in self.analysis.all_datasets.items():
            if dataset.is_nominal:
                options[name] = list(dataset.entry.selection_options) if dataset.entry.from_data else []

        def load() -> list[Any]:
            from analysis.steps.control_plots.plan import Probe

            probes = []
            for name in options:
                plan = self.project.plan(name)
                chunks = []
                for piece in self.project.pieces(name):
                    chunks.append((piece.chunk, selected.branch_output(piece)["events"]))
                probes.append(Probe(plan, self.project.plot_variables(plan.era), chunks, options[name]))
            return probes

        plans = [self.project.plan_fingerprint(name) for name in options]
        variables = [self.project.plot_variables_fingerprint(era) for era in self.analysis.all_eras]
        return Input([plans, options, variables], load)

    def output(self) -> Output:
        return self.target("plan.json", "analysis.records.distributions:PlotPlan")

    def run(self) -> None:
        probes, performance, simulation = self.input()
        plan = self.step(probes.load(), performance.load(), simulation.load(), self.hides_data)
        self.output().dump(plan)


class FillDistributions(UnderHypothesis, Blindable, PieceWorkflow):
    """Fill the control plots and the N-1 plots of each chunk under all its variations, and add up each era."""

    fill = Step("analysis.steps.control_plots.filling:fill_plots")
    add_up = Step("analysis.steps.control_plots.totals:add_up_plots")

    @cached_property
    def datasets(self) -> list[str]:
        """The hypothesis' datasets, and while blind the other signals, which shown regions must hide too."""
        names = list(self.analysis.all_datasets)
        if self.planning.hides_data and self.analysis.has_shown_regions:
            for datasets in rival_datasets(self.project.config, self.hypothesis).values():
                names += datasets
        return names

    @cached_property
    def scoring(self) -> ScoreEvents:
        """The task that scores the nominal events."""
        return ScoreEvents.req(self, varied=False)

    @cached_property
    def planning(self) -> PlanDistributions:
        """The task that chooses the plots and their bins."""
        return PlanDistributions.req(self)

    def requires(self) -> list[Any]:
        return [self.planning, *scorings(self, shapes=True), *ScoreEvents.requires(self.scoring).values()]

    def input(self) -> list[Any]:
        """Return what stands for the events, the work on them and their chunks in the fingerprint."""
        chunks = [piece.key for piece in self.pieces(self.datasets)]
        return [self._events, self._dataset_fingerprints, chunks]

    @cached_property
    def _events(self) -> Input:
        return scored_events(self, scorings(self, shapes=True), data=True)

    @cached_property
    def _dataset_fingerprints(self) -> dict[str, str]:
        """The fingerprint of each dataset's filled plots, whatever the chunks."""
        common = [self.work_fingerprint(self.fill), self.planning.output()]
        fingerprints = {}
        for name in self.datasets:
            scored = self.scoring.dataset_fingerprints[name]
            fingerprints[name] = fingerprint(common, scored, self.project.variation_fingerprints(name))
        return fingerprints

    def branch_output(self, item: Piece) -> Outputs:
        depends_on = self._dataset_fingerprints[item.dataset], item.key
        return {"sums": self.piece_target(item, depends_on, "npz", SUMS)}

    def merged_output(self) -> Outputs:
        """Return a file for each era, in their order."""
        files = {}
        for index, era in enumerate(self.analysis.all_eras):
            files[f"era {era}"] = self.working_target(f"era_{index}.npz", SUMS)
        return files

    @cached_property
    def _plots(self) -> Any:
        return self.planning.output().load()

    @cached_property
    def _score_view(self) -> Any:
        """What turns the scores of all classes into those of this hypothesis."""
        from analysis.classifiers.hypothesis_scores import ScoreView

        return ScoreView.of(self.analysis, self.hypothesis, self.scoring.scorer.classes)

    def run(self) -> None:
        from analysis.steps.control_plots.filling import ChunkToPlot

        piece = self.branch_data
        workflow = self.as_workflow()  # it loads the plan and the models once for all branches
        scoring = workflow.scoring
        plan = self.project.plan(piece.dataset)
        is_rival = piece.dataset not in self.analysis.all_datasets
        variations = [] if is_rival else list(self.project.variations(piece.dataset).values())
        chunk = ChunkToPlot(
            plan,
            self.project.plot_variables(plan.era),
            piece.chunk,
            variations,
            scoring.branch_output(piece)["events"].load(),
            scoring.duplicates(piece),
            scoring.scale(piece.dataset),
        )
        sums = self.fill(workflow._plots, chunk, scoring.scorer, workflow._score_view)
        self.project.check_unchanged(piece)
        self.output()["sums"].dump(sums)

    def merge(self) -> None:
        plots = self.planning.output().load()
        events = self._events.load()
        for era, target in self.sums_by_era().items():
            chunks = {}
            for name in self.datasets:
                if self.project.config.all_datasets[name].era == era:
                    chunks[name] = [self.branch_output(piece)["sums"] for piece in self.project.pieces(name)]
            target.dump(self.add_up(plots, era, events, chunks))

    def sums_by_era(self) -> Outputs:
        """Return the files of the merge under the names of their eras."""
        return dict(zip(self.analysis.all_eras, self.merged_output().values(), strict=True))


class CompareDistributions(BinnedTask, Blindable):
    """Data against the prediction in every plotted variable, with all uncertainties, before and after the fit."""

    step = Step(
        "analysis.steps.control_plots.distributions:compare_distributions",
        (*LIKELIHOOD, *BLINDING, "hypotheses", "plots.measurement"),
    )

    def requires(self) -> list[Any]:
        return [
            PlanDistributions.req(self),
            FillDistributions.req(self),
            SummariseYields.req(self),
            ClusterScores.req(self),
            BuildHistograms.req(self),
        ]

    def input(self) -> list[Any]:
        planning, filling, totals, bins, histograms = self.requires()
        return [
            planning.output(),
            filling.sums_by_era(),
            totals.output(),
            bins.output(),
            histograms.output()["histograms"],
        ]

    def output(self) -> Output:
        return self.target("distributions.json", "analysis.records.distributions:DistributionsRecord")

    def run(self) -> None:
        plots, sums_by_era, totals, bins, histograms = self.input()
        compared = self.step(plots.load(), sums_by_era, totals.load(), bins.load(), histograms.load())
        self.output().dump(compared)
