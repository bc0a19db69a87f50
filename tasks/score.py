"""Score every nominal event."""

from functools import cached_property
from typing import Any

import luigi

from analysis.cache.fingerprints import fingerprint
from analysis.records.events import SimulatedCounts
from tasks.core.project import Piece
from tasks.core.step import Step
from tasks.core.wiring import wiring_fingerprint
from tasks.core.workflow import Outputs
from tasks.pieces import PieceWorkflow
from tasks.select import selection
from tasks.train import training_task


class ScoreEvents(PieceWorkflow):
    """Score each event with the model that never saw it, and give it its final weight."""

    varied = luigi.BoolParameter(description="run VaryEvents too")

    load_scorer = Step("analysis.steps.scoring.score:load_scorer", ["classifier"])
    normalise = Step("analysis.steps.scoring.score:Normalisation")
    score = Step("analysis.steps.scoring.score:score_events")

    def options(self) -> dict[str, Any]:
        return super().options() | {"code": self.project.classifier_code(self.analysis.classifier)}

    def requires(self) -> dict[str, Any]:
        from tasks.scored import scorings  # which needs this class

        required: dict[str, Any] = {"selected": selection(self), "training": training_task(self)}
        required["scored"] = scorings(self, shapes=True) if self.varied and self.is_workflow() else None
        return {name: task for name, task in required.items() if task}

    def input(self) -> list[Any]:
        return [self.dataset_fingerprints, [piece.place for piece in self.pieces(self.sources)]]

    @cached_property
    def dataset_fingerprints(self) -> dict[str, str]:
        """The fingerprint of each dataset's scored events and of their counts, whatever the chunks."""
        selected = selection(self)
        training = training_task(self)
        common = fingerprint(
            self.work_fingerprint(*self.steps(), ignoring=["varied"]),
            wiring_fingerprint(type(self), "merge"),
            training.models() if training else None,
            {name: region.variable for name, region in self.analysis.regions.items() if region.variable},
        )
        normalisations = selected.add_up.config.all_datasets
        events = {name: selected.events_fingerprint(name) for name in self.sources}
        found = {}
        for name in self.sources:
            related = {other: events[other] for other in self._sharing_collisions(name)}
            found[name] = fingerprint(common, normalisations[name], related)
        return found

    def _sharing_collisions(self, name: str) -> list[str]:
        """A dataset and all that may hold its collisions, since one is left out if an earlier dataset has it."""
        sources = self.analysis.all_datasets
        group = sources[name].collision_group
        return [other for other in sources if sources[other].collision_group == group] if group else [name]

    def branch_output(self, item: Piece) -> Outputs:
        return {"events": self.piece_target(item, [self.dataset_fingerprints[item.source], item.place])}

    def merged_output(self) -> Outputs:
        return {"counts": self.target("counts.json", SimulatedCounts)}

    @cached_property
    def scorer(self) -> Any:
        training = training_task(self)
        return self.load_scorer(training.models().load() if training else [])

    @cached_property
    def _normalisation(self) -> Any:
        merged = selection(self).merged_output()
        return self.normalise(merged["cutflow"].load(), merged["duplicates"].load())

    def duplicates(self, piece: Piece) -> Any:
        """Return the rows of a chunk's collisions that were seen before."""
        return self._normalisation.duplicates(piece.place)

    def scale(self, source: str) -> float:
        """Return the factor from a dataset's stored weights to expected events."""
        return self._normalisation.scale(source, self.analysis.all_datasets[source].entry.data)

    def run(self) -> None:
        piece = self.branch_data
        workflow = self.as_workflow()  # it loads the models and the cutflow once for all branches
        selected = selection(workflow).branch_output(piece)["events"].load()
        scored = self.score(workflow.scorer, selected, workflow.scale(piece.source), workflow.duplicates(piece))
        self.output()["events"].dump(scored)

    def merge(self) -> None:
        self.merged_output()["counts"].dump(self._normalisation.counts())
