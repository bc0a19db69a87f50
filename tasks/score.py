"""Score every nominal event."""

from functools import cached_property
from typing import Any

import luigi

from analysis.cache.fingerprints import fingerprint
from analysis.records.events import SimulatedCounts
from tasks.pieces import PieceWorkflow
from tasks.project import Piece
from tasks.select import selection
from tasks.stage import Stage
from tasks.train import training_task
from tasks.workflow import Outputs


class ScoreEvents(PieceWorkflow):
    """Score each event with the model that never saw it, and give it its final weight."""

    varied = luigi.BoolParameter(description="run VaryEvents too")

    load_scorer = Stage("analysis.stages.score:load_scorer", ["classifier"])
    score = Stage("analysis.stages.score:score_events")

    def options(self) -> dict[str, Any]:
        return super().options() | {"code": self.project.classifier_code(self.analysis.classifier)}

    def requires(self) -> dict[str, Any]:
        from tasks.scored import scorings  # which needs this class

        required: dict[str, Any] = {"selected": selection(self), "training": training_task(self)}
        required["scored"] = scorings(self, shapes=True) if self.varied and self.is_workflow() else None
        return {name: task for name, task in required.items() if task}

    def input(self) -> list[str]:
        return [self._piece_fingerprint(piece) for piece in self.pieces(self.sources)]

    @cached_property
    def dataset_fingerprints(self) -> dict[str, str]:
        """Of each dataset's scored events, whatever the chunks."""
        selected, sources, found = selection(self), self.analysis.sources, {}
        models = (training := training_task(self)) and training.models()
        recipe = fingerprint(self.work_fingerprint(self.load_scorer, self.score, ignoring=["varied"]), models)
        variables = {name: region.variable for name, region in self.analysis.regions.items() if region.variable}
        events = {name: selected.events_fingerprint(name) for name in self.sources}
        for name, source in sources.items():
            group = source.collision_group  # a collision is left out if an earlier dataset holds it
            related = [other for other in sources if sources[other].collision_group == group] if group else [name]
            normalisation = source.luminosity, source.dataset.cross_section
            found[name] = fingerprint(recipe, name, {each: events[each] for each in related}, normalisation, variables)
        return found

    def _piece_fingerprint(self, piece: Piece) -> str:
        return fingerprint(self.dataset_fingerprints[piece.source], piece.place)

    def branch_output(self, item: Piece) -> Outputs:
        return {"events": self.piece_target(item, self._piece_fingerprint(item))}

    def merged_output(self) -> Outputs:
        return {"counts": self.target("counts.json", SimulatedCounts)}

    @cached_property
    def scorer(self) -> Any:
        training = training_task(self)
        return self.load_scorer(training.models().load() if training else [])

    @cached_property
    def _cutflow(self) -> Any:
        return selection(self).merged_output()["cutflow"].load()

    @cached_property
    def _duplicates(self) -> dict[str, Any]:
        table = selection(self).merged_output()["duplicates"].load()
        return {place.as_py(): rows.values.to_numpy() for place, rows in zip(*table.columns, strict=True)}

    def duplicates(self, piece: Piece) -> Any:
        """The rows of a chunk's collisions that were seen before."""
        return self._duplicates.get(piece.place, [])

    def scale(self, source: str) -> float:
        """The factor from a dataset's stored weights to expected events."""
        return 1.0 if self.analysis.sources[source].dataset.data else self._cutflow.sources[source].scale

    def run(self) -> None:
        piece, shared = self.branch_data, self.as_workflow()
        selected = selection(shared).branch_output(piece)["events"].load()
        duplicates = shared.duplicates(piece)
        self.output()["events"].dump(self.score(shared.scorer, selected, shared.scale(piece.source), duplicates))

    def merge(self) -> None:
        self.merged_output()["counts"].dump(SimulatedCounts(self._cutflow.counts))
