"""The shape uncertainties: all of a chunk's from one read, each stored by itself so that a new one runs alone."""

from functools import cached_property
from typing import Any

from analysis.cache.fingerprints import fingerprint
from analysis.records.events import Rescaling
from tasks import terminal
from tasks.pieces import PieceWorkflow
from tasks.project import Piece
from tasks.score import ScoreEvents
from tasks.stage import Stage
from tasks.workflow import Outputs


class VaryEvents(PieceWorkflow):
    """Select and score each chunk under all its shifts and varied weights, and store what differs from the nominal."""

    vary = Stage("analysis.stages.vary:vary_events")
    keep_yields = Stage("analysis.stages.vary:keep_yields")

    @property
    def sources(self) -> list[str]:
        return [name for name in self.analysis.sources if self.project.variations(name)]

    @cached_property
    def scoring(self) -> ScoreEvents:
        return ScoreEvents.req(self, varied=False)

    def requires(self) -> list[Any]:
        return [self.scoring, *ScoreEvents.requires(self.scoring).values()]

    def input(self) -> list[Any]:
        return [self.dataset_fingerprints, [piece.place for piece in self.pieces(self.sources)]]

    @cached_property
    def dataset_fingerprints(self) -> dict[str, dict[str, str]]:
        """Of each dataset's events under each uncertainty, whatever the chunks."""
        recipe, nominal = self.work_fingerprint(self.vary, self.keep_yields), self.scoring.dataset_fingerprints
        return {
            name: {
                key: fingerprint(recipe, nominal[name], each)
                for key, each in self.project.variation_fingerprints(name).items()
            }
            for name in self.sources
        }

    def branch_output(self, item: Piece) -> Outputs:
        return {
            uncertainty: self.piece_target(item, fingerprint(each, item.place))
            for uncertainty, each in self.dataset_fingerprints[item.source].items()
        }

    def merged_output(self) -> Outputs:
        return {"rescaling": self.target("rescaling.json", Rescaling)}

    def run(self) -> None:
        piece, output, scoring = self.branch_data, self.output(), self.as_workflow().scoring
        missing = [each for name, each in self.project.variations(piece.source).items() if not output[name].exists()]
        plan, nominal = self.project.plan(piece.source), scoring.branch_output(piece)["events"].load()
        scale, duplicates = scoring.scale(piece.source), scoring.duplicates(piece)
        for varied in self.vary(scoring.scorer, plan, piece.chunk, missing, nominal, scale, duplicates):
            self.project.check_unchanged(piece, varied.uncertainty)
            output[varied.uncertainty].dump(varied.table)
            for warning in varied.warnings if piece == self.pieces([piece.source])[0] else ():
                terminal.say(f"warning: dataset {piece.source}, uncertainty {varied.uncertainty}: {warning}")

    def merge(self) -> None:
        datasets = {}
        for name in self.sources:
            chunks = [self.branch_output(piece) for piece in self.pieces([name])]
            datasets[name] = [[chunk[each] for chunk in chunks] for each in self.project.yield_keepers(name)]
        self.merged_output()["rescaling"].dump(self.keep_yields(datasets))
