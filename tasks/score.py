"""Score every event, and hand the scored events to the tasks that bin them."""

from functools import cached_property
from typing import Any

from analysis.events.plan import NOMINAL
from analysis.records.events import SimulatedCounts
from tasks.base import Task
from tasks.fingerprint import fingerprint
from tasks.outputs import Input
from tasks.pieces import PieceWorkflow
from tasks.project import Piece
from tasks.select import selection
from tasks.stage import Stage
from tasks.train import training_task
from tasks.workflow import Outputs


class ScoreEvents(PieceWorkflow):
    """Score each event with the model that never saw it, and give it its final weight."""

    scorer = Stage("analysis.stages.score:load_scorer", ["classifier"])
    stage = Stage("analysis.stages.score:score_events")

    def options(self) -> dict[str, Any]:
        return super().options() | {"code": self.project.classifier_code(self.analysis.classifier)}

    def requires(self) -> dict[str, Any]:
        required = {"nominal": selection(self), "selected": selection(self, self.varied)}
        return required | ({"training": training} if (training := training_task(self)) else {})

    def input(self) -> list[str]:
        return [self.piece_fingerprint(piece) for piece in self.pieces(self.sources)]

    @cached_property
    def _required(self) -> dict[str, Any]:
        return type(self).requires(self)

    @cached_property
    def dataset_fingerprints(self) -> dict[tuple[str, str], str]:
        """Of each dataset's scored events in each pass, whatever the chunks."""
        nominal, data, found = self._required["nominal"], self.project.sources(data=True), {}
        recipe = fingerprint(self.recipe(self.scorer, self.stage, ignoring=["varied"]), self._required.get("training"))
        for name, source in self.analysis.sources.items():
            # A collision is left out if an earlier dataset holds it.
            events = [(each, nominal.events_fingerprint(each)) for each in (data if name in data else [name])]
            scaled = fingerprint(recipe, name, events, source.luminosity, source.dataset.cross_section)
            for variation in self.project.variations(name):
                if (variation != NOMINAL) == self.varied:
                    found[name, variation] = fingerprint(scaled, variation, nominal.events_fingerprint(name, variation))
        return found

    def piece_fingerprint(self, piece: Piece) -> str:
        return fingerprint(self.dataset_fingerprints[piece.source, piece.variation], piece.place)

    def branch_output(self, item: Piece) -> Outputs:
        return {"events": self.piece_target(item)}

    def merged_output(self) -> Outputs:
        return {} if self.varied else {"counts": self.target("counts.json", SimulatedCounts)}

    @cached_property
    def _shared(self) -> tuple[Any, Any, dict[str, Any]]:
        """What all chunks need: the scorer, the cutflow, and the rows of repeated collisions."""
        training, selected = self._required.get("training"), self._required["nominal"].merged_output()
        duplicates = selected["duplicates"].load()
        rows = {key.as_py(): each.values.to_numpy() for key, each in zip(*duplicates.columns, strict=True)}
        return self.scorer(training.models().load() if training else []), selected["cutflow"].load(), rows

    def run(self) -> None:
        piece, workflow = self.branch_data, self.as_workflow()
        scorer, cutflow, duplicates = workflow._shared
        selected = workflow._required["selected"].piece_target(piece).load()
        scale = 1.0 if self.analysis.sources[piece.source].dataset.data else cutflow.sources[piece.source].scale
        rows = duplicates.get(piece.place, [])
        self.output()["events"].dump(self.stage(scorer, selected, scale, rows, piece.variation, piece.file.identity))

    def merge(self) -> None:
        if not self.varied:
            cutflow = self._required["nominal"].merged_output()["cutflow"].load()
            self.merged_output()["counts"].dump(SimulatedCounts(cutflow.counts))


def scorings(task: Task, shapes: bool) -> list[ScoreEvents]:
    """The nominal scoring, and if `shapes` that of the variations."""
    nominal = ScoreEvents.req(task, varied=False)
    return [nominal, ScoreEvents.req(task, varied=True)] if shapes and task.project.has_variations else [nominal]


def scored_events(required: list[ScoreEvents], data: bool) -> Input:
    """Loads as `ScoredDatasets`: the simulation of these scorings, and if `data` the collisions too."""
    config = required[0].analysis
    eras = {name: source.era for name, source in config.sources.items() if data or not source.dataset.data}

    def load() -> Any:
        from analysis.stages.scored import ScoredDataset, ScoredDatasets

        counts, datasets = required[0].merged_output()["counts"].load().counts, {}
        for name, era in eras.items():
            chunks: dict[str, Outputs] = {}
            for scoring in required:
                for piece in scoring.pieces([name]):
                    chunks.setdefault(piece.place, {})[piece.variation] = scoring.piece_target(piece)
            datasets[name] = ScoredDataset(era, counts.get(name), list(chunks.values()))
        return ScoredDatasets(list(config.processes), datasets)

    passes = [each for scoring in required for (name, _), each in scoring.dataset_fingerprints.items() if name in eras]
    return Input(fingerprint(passes, eras, list(config.processes)), load)
