"""The kind `shift`: other values for columns of the input, with which events are selected and scored again."""

from typing import Self

from pydantic import Field, model_validator

from analysis.config import Analysis
from analysis.config.base import Mistake
from analysis.config.classifier import External
from analysis.config.inputs import EraDataset
from analysis.config.stored_scores import may_compute_scores, shift_misses_scores, unshifted_scores
from analysis.events.variations import Direction, processes_within
from analysis.systematics.base import ShapeSystematic, UpDown


class Shift(ShapeSystematic):
    """An expression for each shifted column at +1 sigma, and one at -1 sigma."""

    key = "shift"
    shift: dict[str, UpDown] = Field(min_length=1)
    scores_unaffected: bool = False

    @model_validator(mode="after")
    def _same_sides(self) -> Self:
        if len({sides.down is None for sides in self.shift.values()}) > 1:
            raise Mistake(("shift",), "give 'down' for all columns, or for none to mirror 'up'")
        return self

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        columns: dict[str, dict[str, str]] = {}
        for column, sides in self.shift.items():
            for side, expression in sides.by_side().items():
                columns.setdefault(side, {})[column] = expression
        processes = processes_within(dataset, self.processes)
        misses_scores = self._misses_scores(config)
        return {
            side: Direction(columns=shifted, processes=processes, needs_computed_scores=misses_scores)
            for side, shifted in columns.items()
        }

    def check(self, config: Analysis) -> None:
        classifier = config.classifier
        if isinstance(classifier, External) and not may_compute_scores(config) and self._misses_scores(config):
            raise self.mistake("shift", unshifted_scores(classifier.scores[0]))

    def _misses_scores(self, config: Analysis) -> bool:
        return not self.scores_unaffected and shift_misses_scores(config, self.shift)
