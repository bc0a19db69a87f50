"""Control plots and N-1 plots: their plan, one more read of the files, and the comparison with the data."""

from functools import cached_property
from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.config.hypothesis_views import rival_datasets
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
from tasks.selection import selection

SUMS = "analysis.records.plot_sums:PlotSums.load"


class PlanDistributions(UnderHypothesis, Blindable):
    """Choose the bins of the control plots, and while blind the events that they may show."""

    step = Step("analysis.steps.control_plots.plan:plan_plots", ["plots.variables"])

    @property
    def hides_data(self) -> bool:
        return bool(self.project.sources(data=True)) and not self.unblind

    def requires(self) -> dict[str, Any]:
        performance = EvaluateScores.req(self)
        return {"selected": selection(self), "performance": performance, "scores": scorings(self, shapes=False)}

    def input(self) -> list[Any]:
        required = self.requires()
        datasets = {name: each.entry for name, each in self.analysis.all_datasets.items() if each.is_nominal}
        options = {name: list(each.selection_options) if each.from_data else [] for name, each in datasets.items()}

        def probe(name: str) -> Any:
            from analysis.steps.control_plots.plan import Probe

            chunks = [
                (each.chunk, required["selected"].branch_output(each)["events"]) for each in self.project.pieces(name)
            ]
            plan = self.project.plan(name)
            return Probe(plan, self.project.plot_variables(plan.era), chunks, options[name])

        plans = [self.project.plan_fingerprint(name) for name in datasets]
        listed = [self.project.plot_variables_fingerprint(era) for era in self.analysis.all_eras]
        probed = Input([plans, options, listed], lambda: [probe(name) for name in datasets])
        return [probed, required["performance"].output(), scored_events(self, required["scores"], data=False)]

    def output(self) -> Output:
        return self.target("plan.json", "analysis.records.distributions:PlotPlan")

    def run(self) -> None:
        self.output().dump(self.step(*(required.load() for required in self.input()), self.hides_data))


class FillDistributions(UnderHypothesis, Blindable, PieceWorkflow):
    """Fill the control plots and the N-1 plots of each chunk under all its variations, and add up each era."""

    fill = Step("analysis.steps.control_plots.filling:fill_plots")
    add_up = Step("analysis.steps.control_plots.totals:add_up_plots")

    @cached_property
    def sources(self) -> list[str]:
        """While blind, the plots of control and validation regions must hide the other hypotheses' signals too."""
        names = list(self.analysis.all_datasets)
        if self.planning.hides_data and self.analysis.has_shown_regions:
            for datasets in rival_datasets(self.project.config, self.hypothesis).values():
                names += datasets
        return names

    @cached_property
    def scoring(self) -> ScoreEvents:
        return ScoreEvents.req(self, varied=False)

    @cached_property
    def planning(self) -> PlanDistributions:
        return PlanDistributions.req(self)

    def requires(self) -> list[Any]:
        return [self.planning, *scorings(self, shapes=True), *ScoreEvents.requires(self.scoring).values()]

    def input(self) -> list[Any]:
        return [self._events, self._dataset_fingerprints, [piece.key for piece in self.pieces(self.sources)]]

    @cached_property
    def _events(self) -> Input:
        return scored_events(self, scorings(self, shapes=True), data=True)

    @cached_property
    def _dataset_fingerprints(self) -> dict[str, str]:
        common, scored = [self.work_fingerprint(self.fill), self.planning.output()], self.scoring.dataset_fingerprints
        return {
            name: fingerprint(common, scored[name], self.project.variation_fingerprints(name)) for name in self.sources
        }

    def branch_output(self, item: Piece) -> Outputs:
        depends_on = self._dataset_fingerprints[item.source], item.key
        return {"sums": self.piece_target(item, depends_on, "npz", SUMS)}

    def merged_output(self) -> Outputs:
        eras = enumerate(self.analysis.all_eras)
        return {f"era {era}": self.working_target(f"era_{index}.npz", SUMS) for index, era in eras}

    @cached_property
    def _plan_and_view(self) -> tuple[Any, Any]:
        from analysis.classifiers.hypothesis_scores import ScoreView

        return self.planning.output().load(), ScoreView.of(self.analysis, self.hypothesis, self.scoring.scorer.classes)

    def run(self) -> None:
        from analysis.steps.control_plots.filling import ChunkToPlot

        piece, project, shared = self.branch_data, self.project, self.as_workflow()
        scoring, (plots, view) = shared.scoring, shared._plan_and_view
        plan = project.plan(piece.source)
        is_rival = piece.source not in self.analysis.all_datasets
        work = ChunkToPlot(
            plan,
            project.plot_variables(plan.era),
            piece.chunk,
            [] if is_rival else list(project.variations(piece.source).values()),
            scoring.branch_output(piece)["events"].load(),
            scoring.duplicates(piece),
            scoring.scale(piece.source),
        )
        sums = self.fill(plots, work, scoring.scorer, view)
        project.check_unchanged(piece)
        self.output()["sums"].dump(sums)

    def merge(self) -> None:
        plots, events = self.planning.output().load(), self._events.load()
        for era, target in zip(self.analysis.all_eras, self.merged_output().values(), strict=True):
            chunks = {}
            for name in self.sources:
                if self.project.config.all_datasets[name].era == era:
                    chunks[name] = [self.branch_output(piece)["sums"] for piece in self.pieces([name])]
            target.dump(self.add_up(plots, era, events, chunks))


class CompareDistributions(BinnedTask, Blindable):
    """Data against the prediction in every plotted variable, with all uncertainties, before and after the fit."""

    step = Step(
        "analysis.steps.control_plots.distributions:compare_distributions",
        (*LIKELIHOOD, *BLINDING, "hypotheses", "plots.measurement"),
    )

    def requires(self) -> list[Any]:
        required = PlanDistributions, FillDistributions, SummariseYields, ClusterScores, BuildHistograms
        return [task.req(self) for task in required]

    def input(self) -> list[Any]:
        planning, filling, totals, bins, histograms = self.requires()
        return [
            planning.output(),
            dict(zip(self.analysis.all_eras, filling.merged_output().values(), strict=True)),
            totals.output(),
            bins.output(),
            histograms.output()["histograms"],
        ]

    def output(self) -> Output:
        return self.target("distributions.json", "analysis.records.distributions:DistributionsRecord")

    def run(self) -> None:
        plots, eras, totals, bins, histograms = self.input()
        self.output().dump(self.step(plots.load(), eras, totals.load(), bins.load(), histograms.load()))
