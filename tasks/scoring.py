"""Score every event, nominal and under the shape uncertainties, and hand the scored events to later tasks."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import luigi

from analysis.cache.fingerprints import fingerprint
from analysis.config.hypothesis_views import rival_datasets
from analysis.records.events import Rescaling, SimulatedCounts
from analysis.steps.planning import yield_keepers
from analysis.systematics import sample_directions
from tasks.base import Task
from tasks.core import terminal
from tasks.core.hypothesis import UnderHypothesis
from tasks.core.outputs import Input, Output
from tasks.core.pieces import PieceWorkflow
from tasks.core.project import Piece
from tasks.core.step import Step
from tasks.core.wiring import wiring_fingerprint
from tasks.core.workflow import Outputs
from tasks.selection import selection
from tasks.training import training_task


class WeighedEvents(PieceWorkflow):
    """A workflow that stores each chunk's selected events with their final weights, and each collision only once."""

    normalise = Step("analysis.steps.scoring.score:Normalisation")

    exclude_index = True

    def requires(self) -> dict[str, Any]:
        return {"selected": selection(self)}

    def input(self) -> list[Any]:
        """Return what stands for the events and for their chunks in the fingerprint."""
        chunk_ids = [piece.chunk_id for piece in self.pieces(self.datasets)]
        return [self.dataset_fingerprints, chunk_ids]

    def chunk_work(self) -> list[Any]:
        """Return what decides the table of any chunk, besides its events."""
        return [self.work_fingerprint(*self.steps(), ignoring=["varied"]), wiring_fingerprint(type(self), "merge")]

    @cached_property
    def dataset_fingerprints(self) -> dict[str, str]:
        """The fingerprint of each dataset's stored events and of their counts, whatever the chunks."""
        selected = selection(self)
        common = fingerprint(*self.chunk_work())
        normalisations = selected.add_up.config.all_datasets
        events = {name: selected.events_fingerprint(name) for name in self.datasets}
        fingerprints = {}
        for name in self.datasets:
            related = {other: events[other] for other in self._sharing_collisions(name)}
            fingerprints[name] = fingerprint(common, normalisations[name], related)
        return fingerprints

    def _sharing_collisions(self, name: str) -> list[str]:
        """Return a dataset and all that may hold its collisions, since one is left out if an earlier dataset has it."""
        datasets = self.analysis.all_datasets
        group = datasets[name].collision_group
        if not group:
            return [name]
        return [other for other in datasets if datasets[other].collision_group == group]

    def branch_output(self, item: Piece) -> Outputs:
        depends_on = [self.dataset_fingerprints[item.dataset], item.chunk_id]
        return {"events": self.piece_target(item, depends_on)}

    def merged_output(self) -> Outputs:
        return {"counts": self.target("counts.json", SimulatedCounts)}

    @cached_property
    def _normalisation(self) -> Any:
        merged = selection(self).merged_output()
        return self.normalise(merged["cutflow"].load(), merged["duplicates"].load())

    def duplicates(self, piece: Piece) -> Any:
        """Return the rows of a chunk's collisions that were seen before."""
        return self._normalisation.duplicates(piece.chunk_id)

    def scale(self, dataset: str) -> float:
        """Return the factor from a dataset's stored weights to expected events."""
        is_data = self.analysis.all_datasets[dataset].entry.data
        return self._normalisation.scale(dataset, is_data)

    def merge(self) -> None:
        self.merged_output()["counts"].dump(self._normalisation.counts())


class ScoreEvents(WeighedEvents):
    """Score each event with the model that never saw it, and give it its final weight."""

    varied = luigi.BoolParameter(description="run VaryEvents too")

    load_scorer = Step("analysis.steps.scoring.score:load_scorer", ["classifier"])
    score = Step("analysis.steps.scoring.score:score_events")

    def options(self) -> dict[str, Any]:
        return super().options() | {"code": self.project.classifier_code(self.analysis.classifier)}

    def requires(self) -> dict[str, Any]:
        required = super().requires()
        if training := training_task(self):
            required["training"] = training
        if self.varied and self.is_workflow():
            required["scored"] = scorings(self, shapes=True)
        return required

    def chunk_work(self) -> list[Any]:
        training = training_task(self)
        fitted_variables = {name: region.variable for name, region in self.analysis.regions.items() if region.variable}
        return [*super().chunk_work(), training.models() if training else None, fitted_variables]

    @cached_property
    def scorer(self) -> Any:
        """What gives events their scores, with the trained models if the classifier has any."""
        training = training_task(self)
        models = training.models().load() if training else []
        return self.load_scorer(models)

    def run(self) -> None:
        piece = self.branch_data
        workflow = self.as_workflow()  # it loads the models and the cutflow once for all branches
        selected = selection(workflow).branch_output(piece)["events"].load()
        scored = self.score(workflow.scorer, selected, workflow.scale(piece.dataset), workflow.duplicates(piece))
        self.output()["events"].dump(scored)


class VaryEvents(PieceWorkflow):
    """Select and score each chunk under all its shifts and varied weights, and store what differs from the nominal."""

    vary = Step("analysis.steps.scoring.vary:vary_events")
    keep_yields = Step("analysis.steps.scoring.vary:keep_yields")

    @property
    def datasets(self) -> list[str]:
        """The names of the datasets that a shape uncertainty affects."""
        return [name for name in self.analysis.all_datasets if self.project.variations(name)]

    @cached_property
    def scoring(self) -> ScoreEvents:
        """The task that scores the nominal events."""
        return ScoreEvents.req(self, varied=False)

    def requires(self) -> list[Any]:
        return [self.scoring, *ScoreEvents.requires(self.scoring).values()]

    def input(self) -> list[Any]:
        """Return what stands for the events and for their chunks in the fingerprint."""
        chunk_ids = [piece.chunk_id for piece in self.pieces(self.datasets)]
        return [self.dataset_fingerprints, chunk_ids]

    @cached_property
    def dataset_fingerprints(self) -> dict[str, dict[str, str]]:
        """The fingerprint of each dataset's events under each uncertainty, whatever the chunks."""
        work = [self.work_fingerprint(*self.steps()), wiring_fingerprint(type(self), "merge")]
        fingerprints: dict[str, dict[str, str]] = {}
        for name in self.datasets:
            nominal = self.scoring.dataset_fingerprints[name]
            fingerprints[name] = {}
            for uncertainty, variation in self.project.variation_fingerprints(name).items():
                fingerprints[name][uncertainty] = fingerprint(work, nominal, variation)
        return fingerprints

    def branch_output(self, item: Piece) -> Outputs:
        """Return a chunk's table for each uncertainty."""
        tables = {}
        for uncertainty, events_fingerprint in self.dataset_fingerprints[item.dataset].items():
            tables[uncertainty] = self.piece_target(item, [events_fingerprint, item.chunk_id])
        return tables

    def merged_output(self) -> Outputs:
        return {"rescaling": self.target("rescaling.json", Rescaling)}

    def run(self) -> None:
        """Write those of a chunk's tables that do not exist yet. Only a dataset's first chunk warns."""
        piece = self.branch_data
        output = self.output()
        scoring = self.as_workflow().scoring
        variations = self.project.variations(piece.dataset)
        missing = [variation for name, variation in variations.items() if not output[name].exists()]
        is_first_chunk = piece == self.project.pieces(piece.dataset)[0]

        plan = self.project.plan(piece.dataset)
        nominal = scoring.branch_output(piece)["events"].load()
        scale = scoring.scale(piece.dataset)
        duplicates = scoring.duplicates(piece)
        for varied in self.vary(scoring.scorer, plan, piece.chunk, missing, nominal, scale, duplicates):
            self.project.check_unchanged(piece, varied.uncertainty)
            output[varied.uncertainty].dump(varied.table)
            if is_first_chunk:
                for warning in varied.warnings:
                    terminal.say(f"warning: dataset {piece.dataset}, uncertainty {varied.uncertainty}: {warning}")

    def merge(self) -> None:
        """Write the factors with which the uncertainties that have `keep_yield` keep it."""
        datasets: dict[str, list[list[Output]]] = {}
        for name in self.datasets:
            chunks = [self.branch_output(piece) for piece in self.project.pieces(name)]
            datasets[name] = []
            for uncertainty in yield_keepers(self.project.plan(name), self.project.variations(name)):
                datasets[name].append([chunk[uncertainty] for chunk in chunks])
        self.merged_output()["rescaling"].dump(self.keep_yields(datasets))


def scorings(task: Task, shapes: bool) -> list[Any]:
    """Return what to require: the nominal scoring, and if `shapes` the variations."""
    required = [ScoreEvents.req(task, varied=False)]
    if shapes and task.project.has_variations:
        required.append(VaryEvents.req(task))
    return required


def scored_events(task: UnderHypothesis, required: list[Any], data: bool) -> Input:
    """Return an input that loads as `ScoredDatasets`.

    Args:
        task: The task that reads it, under its hypothesis.
        required: Its `scorings`.
        data: Whether the collisions come with the simulation. With them come the signals of the other hypotheses, so
            that blinding covers them and a scan can compare them.
    """
    nominal = required[0]  # ScoreEvents
    varying: Any = required[1] if len(required) > 1 else None  # VaryEvents, if shapes are wanted
    config = task.analysis
    all_hypotheses = task.project.config
    names = [name for name, dataset in config.all_datasets.items() if data or not dataset.entry.data]
    rivals = rival_datasets(all_hypotheses, task.hypothesis) if data else {}

    nominal_fingerprints = {}
    directions = {}
    for name in itertools.chain(names, *rivals.values()):
        nominal_fingerprints[name] = nominal.dataset_fingerprints[name]
        directions[name] = sample_directions(all_hypotheses, all_hypotheses.all_datasets[name])
    varied_fingerprints = {}
    for name in names:
        if varying and name in varying.dataset_fingerprints:
            varied_fingerprints[name] = varying.dataset_fingerprints[name]

    def stored_dataset(name: str) -> Any:
        from analysis.steps.scoring.datasets import ScoredChunk, StoredDataset

        variations = task.project.variations(name) if name in varied_fingerprints else {}
        chunks = []
        for piece in task.project.pieces(name):
            varied_tables = varying.branch_output(piece) if variations else {}
            chunks.append(ScoredChunk(nominal.branch_output(piece)["events"], varied_tables))
        era = all_hypotheses.all_datasets[name].era
        return StoredDataset(name, era, chunks, variations, directions[name])

    def load() -> Any:
        from analysis.steps.hypotheses.events import seen_by
        from analysis.steps.scoring.datasets import ScoredDataset, ScoredDatasets

        counts = nominal.merged_output()["counts"].load()
        rescaling = varying.merged_output()["rescaling"].load() if varying else None

        def datasets(wanted: Iterable[str]) -> dict[str, ScoredDataset]:
            return {name: stored_dataset(name).completed(counts, rescaling) for name in wanted}

        rival_signals = {hypothesis: datasets(signals) for hypothesis, signals in rivals.items()}
        events = ScoredDatasets(
            list(config.processes), datasets(names), rivals=rival_signals, abcd_categories=config.abcd_channels
        )
        return seen_by(config, task.hypothesis, events)

    view = [task.hypothesis, config.hypotheses.points] if config.hypotheses else None
    depends_on = [nominal_fingerprints, varied_fingerprints, directions, rivals, list(config.processes), view]
    return Input([*depends_on, config.abcd_channels], load)
