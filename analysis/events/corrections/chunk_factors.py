"""All scale factors of one chunk, each looked up no more often than its variations need."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from analysis.config.corrections import Correction
from analysis.errors import AnalysisError
from analysis.events.changes import ReusingScope
from analysis.events.corrections.scale_factors import ScaleFactor, Targets
from analysis.events.variations import FactorChange


class CentralFactors(NamedTuple):
    """The objects of a scale factor, the central factor of each, and how many of them lie beyond its bins."""

    targets: Targets
    factors: np.ndarray
    beyond_bins: int


class ChunkFactor:
    """One scale factor in one chunk.

    Args:
        entry: The scale factor.
        affected: Which events of the chunk get it.
    """

    def __init__(self, entry: ScaleFactor, affected: np.ndarray) -> None:
        self.entry = entry
        self._affected = affected
        self._length = len(affected)
        self._central_product = np.where(affected, np.nan, 1.0)  # NaN until it is looked up

        # What the variations on nominal objects share: the events asked for so far, and their central factors.
        self._is_covered = np.zeros(self._length, bool)
        self._covered: CentralFactors | None = None
        self._latest_change: FactorChange | None = None
        self._latest_product = np.empty(0)

    def product(self, scope: ReusingScope, rows: np.ndarray, change: FactorChange | None = None) -> np.ndarray:
        """Return the factor of the events in these rows: the central one, or that of a variation."""
        affected_rows = rows[self._affected[rows]]
        if any(map(scope.is_changed, self.entry.expressions(change))):
            return self._afresh(scope, affected_rows, change)[rows]
        if change:
            return self._varied(scope, affected_rows, change)[rows]
        new_rows = affected_rows[np.isnan(self._central_product[affected_rows])]
        if len(new_rows):
            self._central_product[new_rows] = self._afresh(scope, new_rows, None)[new_rows]
        return self._central_product[rows]

    def check(self, nominal: ReusingScope, rows: np.ndarray) -> CentralFactors:
        """Return the central factors of its objects in these rows, and keep their products for `product`."""
        affected_rows = rows[self._affected[rows]]
        central = self._central(nominal, affected_rows)
        product = self.entry.product(central.targets, central.factors, self._length)
        self._central_product[affected_rows] = product[affected_rows]
        return central

    def _central(self, scope: ReusingScope, rows: np.ndarray) -> CentralFactors:
        targets = self.entry.targets(scope, rows)
        factors, beyond_bins = self.entry.central(targets)
        return CentralFactors(targets, factors, beyond_bins)

    def _afresh(self, scope: ReusingScope, rows: np.ndarray, change: FactorChange | None) -> np.ndarray:
        """The factor of each event of the chunk, looked up for those in `rows` without any earlier result."""
        targets = self.entry.targets(scope, rows)
        if change:
            factors = self.entry.varied(scope, targets, change, None)
        else:
            factors, _ = self.entry.central(targets)
        return self.entry.product(targets, factors, self._length)

    def _varied(self, scope: ReusingScope, rows: np.ndarray, change: FactorChange) -> np.ndarray:
        """The factor of each event under a variation on nominal objects.

        It is looked up for all rows asked for so far, since each variation is asked twice: for the selected events, and
        for those whose yield is kept.
        """
        if self._covered is None or not self._is_covered[rows].all():
            self._is_covered[rows] = True
            self._covered = self._central(scope, np.flatnonzero(self._is_covered))
            self._latest_change = None
        if change != self._latest_change:
            factors = self.entry.varied(scope, self._covered.targets, change, self._covered.factors)
            self._latest_product = self.entry.product(self._covered.targets, factors, self._length)
            self._latest_change = change
        return self._latest_product


def chunk_factors(
    corrections: Mapping[str, Correction], belongs: Callable[[list[str] | None], np.ndarray]
) -> dict[str, ChunkFactor]:
    """Return the scale factors of a chunk, by name.

    Args:
        corrections: The entries, with their central inputs.
        belongs: Finds the events of some processes.
    """
    factors = {}
    for name, correction in corrections.items():
        factors[name] = ChunkFactor(ScaleFactor(name, correction), belongs(correction.processes))
    return factors


def check_factors(factors: Mapping[str, ChunkFactor], nominal: ReusingScope, rows: np.ndarray) -> dict[str, int]:
    """Refuse a factor that an object gets twice, and return each entry's number of look-ups beyond its bins, if any.

    Args:
        factors: The scale factors of a chunk.
        nominal: Its nominal columns.
        rows: Its selected events.
    """
    central = {name: factor.check(nominal, rows) for name, factor in factors.items()}
    for first, second in combinations(factors, 2):
        first_stored = factors[first].entry.stored
        second_stored = factors[second].entry.stored
        is_same_correction = first_stored.name == second_stored.name and first_stored.types == second_stored.types
        if is_same_correction and _overlap(central[first], central[second]):
            raise AnalysisError(
                f"the corrections {first!r} and {second!r} apply the same factor to the same objects, so it would "
                "count twice; keep one entry, and list the uncertainties under its 'variations'"
            )
    return {name: found.beyond_bins for name, found in central.items() if found.beyond_bins}


def _overlap(first: CentralFactors, second: CentralFactors) -> bool:
    """Return whether two entries share objects, and give those the same inputs and factors.

    It goes by the values, so that neither the spelling of the expressions matters nor which copy of a file is used.
    """
    shared, in_first, in_second = np.intersect1d(_object_keys(first), _object_keys(second), return_indices=True)
    if not len(shared):
        return False
    for name, first_input in first.targets.inputs.items():
        second_input = second.targets.inputs[name]
        if isinstance(first_input, str):
            is_same = first_input == second_input
        else:
            is_same = np.allclose(first_input[in_first], second_input[in_second])
        if not is_same:
            return False
    return np.allclose(first.factors[in_first], second.factors[in_second])


def _object_keys(central: CentralFactors) -> np.ndarray:
    """One integer for each object, made of its event and its place in it."""
    objects = central.targets.objects
    return (objects.event << 32) | objects.position
