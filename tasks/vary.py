"""The shape uncertainties: all of a chunk's from one read, each stored by itself so that a new one runs alone."""

from functools import cached_property
from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.records.events import Rescaling
from analysis.steps.planning import yield_keepers
from tasks.core import terminal
from tasks.core.outputs import Output
from tasks.core.project import Piece
from tasks.core.step import Step
from tasks.core.wiring import wiring_fingerprint
from tasks.core.workflow import Outputs
from tasks.pieces import PieceWorkflow
from tasks.score import ScoreEvents


class VaryEvents(PieceWorkflow):
    """Select and score each chunk under all its shifts and varied weights, and store what differs from the nominal."""

    vary = Step("analysis.steps.scoring.vary:vary_events")
    keep_yields = Step("analysis.steps.scoring.vary:keep_yields")

    @property
    def sources(self) -> list[str]:
        return [name for name in self.analysis.all_datasets if self.project.variations(name)]

    @cached_property
    def scoring(self) -> ScoreEvents:
        return ScoreEvents.req(self, varied=False)

    def requires(self) -> list[Any]:
        return [self.scoring, *ScoreEvents.requires(self.scoring).values()]

    def input(self) -> list[Any]:
        return [self.dataset_fingerprints, [piece.place for piece in self.pieces(self.sources)]]

    @cached_property
    def dataset_fingerprints(self) -> dict[str, dict[str, str]]:
        """The fingerprint of each dataset's events under each uncertainty, whatever the chunks."""
        work = self.work_fingerprint(*self.steps()), wiring_fingerprint(type(self), "merge")
        found: dict[str, dict[str, str]] = {}
        for name in self.sources:
            nominal = self.scoring.dataset_fingerprints[name]
            found[name] = {}
            for uncertainty, variation in self.project.variation_fingerprints(name).items():
                found[name][uncertainty] = fingerprint(work, nominal, variation)
        return found

    def branch_output(self, item: Piece) -> Outputs:
        uncertainties = self.dataset_fingerprints[item.source]
        return {name: self.piece_target(item, [varied, item.place]) for name, varied in uncertainties.items()}

    def merged_output(self) -> Outputs:
        return {"rescaling": self.target("rescaling.json", Rescaling)}

    def run(self) -> None:
        piece = self.branch_data
        output = self.output()
        scoring = self.as_workflow().scoring
        variations = self.project.variations(piece.source)
        missing = [variation for name, variation in variations.items() if not output[name].exists()]
        is_first_chunk = piece == self.project.pieces(piece.source)[0]

        plan = self.project.plan(piece.source)
        nominal = scoring.branch_output(piece)["events"].load()
        scale, duplicates = scoring.scale(piece.source), scoring.duplicates(piece)
        for varied in self.vary(scoring.scorer, plan, piece.chunk, missing, nominal, scale, duplicates):
            self.project.check_unchanged(piece, varied.uncertainty)
            output[varied.uncertainty].dump(varied.table)
            if is_first_chunk:
                for warning in varied.warnings:
                    terminal.say(f"warning: dataset {piece.source}, uncertainty {varied.uncertainty}: {warning}")

    def merge(self) -> None:
        datasets: dict[str, list[list[Output]]] = {}
        for name in self.sources:
            chunks = [self.branch_output(piece) for piece in self.project.pieces(name)]
            datasets[name] = []
            for uncertainty in yield_keepers(self.project.plan(name), self.project.variations(name)):
                datasets[name].append([chunk[uncertainty] for chunk in chunks])
        self.merged_output()["rescaling"].dump(self.keep_yields(datasets))
