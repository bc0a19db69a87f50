"""All scale factors of one chunk, each looked up no more often than its variations need."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np

from analysis.config.corrections import Correction
from analysis.errors import AnalysisError
from analysis.events.changes import ReusingScope
from analysis.events.corrections.scale_factors import ScaleFactor, Targets
from analysis.events.variations import FactorChange


class ChunkFactor:
    """One scale factor in one chunk.

    Args:
        entry: The scale factor.
        affected: Which events of the chunk get it.
    """

    def __init__(self, entry: ScaleFactor, affected: np.ndarray) -> None:
        self.entry, self._affected = entry, affected
        self._central = np.where(affected, np.nan, 1.0)  # NaN until it is looked up
        self._covered = np.zeros(len(affected), bool)
        self._nominal: tuple[Targets, np.ndarray] | None = None
        self._latest: tuple[FactorChange, np.ndarray] | None = None

    def product(self, scope: ReusingScope, rows: np.ndarray, change: FactorChange | None = None) -> np.ndarray:
        """The factor of the events in these rows: the central one, or that of a variation."""
        entry, own = self.entry, rows[self._affected[rows]]
        if any(map(scope.is_changed, entry.expressions(change))):
            return self._afresh(scope, own, change)[rows]
        if change:
            return self._varied(scope, own, change)[rows]
        if len(new := own[np.isnan(self._central[own])]):
            self._central[new] = self._afresh(scope, new, None)[new]
        return self._central[rows]

    def check(self, nominal: ReusingScope, rows: np.ndarray) -> tuple[Targets, np.ndarray, int]:
        """Its objects in these rows, their central factors, and how many lie beyond its bins."""
        own = rows[self._affected[rows]]
        targets = self.entry.targets(nominal, own)
        factors, outside = self.entry.central(targets)
        self._central[own] = self.entry.product(targets, factors, len(self._central))[own]
        return targets, factors, outside

    def _afresh(self, scope: ReusingScope, rows: np.ndarray, change: FactorChange | None) -> np.ndarray:
        targets = self.entry.targets(scope, rows)
        factors = self.entry.varied(scope, targets, change, None) if change else self.entry.central(targets)[0]
        return self.entry.product(targets, factors, len(self._central))

    def _varied(self, scope: ReusingScope, rows: np.ndarray, change: FactorChange) -> np.ndarray:
        """On nominal objects, for all rows asked for so far: the selected events, and those whose yield is kept."""
        if self._nominal is None or not self._covered[rows].all():
            self._covered[rows] = True
            targets = self.entry.targets(scope, np.flatnonzero(self._covered))
            self._nominal, self._latest = (targets, self.entry.central(targets)[0]), None
        if self._latest is None or self._latest[0] != change:
            targets, central = self._nominal
            factors = self.entry.varied(scope, targets, change, central)
            self._latest = change, self.entry.product(targets, factors, len(self._central))
        return self._latest[1]


def chunk_factors(
    corrections: Mapping[str, Correction], belongs: Callable[[list[str] | None], np.ndarray]
) -> dict[str, ChunkFactor]:
    """The scale factors of a chunk.

    Args:
        corrections: The entries, with their central inputs.
        belongs: Finds the events of some processes.
    """
    return {name: ChunkFactor(ScaleFactor(name, each), belongs(each.processes)) for name, each in corrections.items()}


def check_factors(factors: Mapping[str, ChunkFactor], nominal: ReusingScope, rows: np.ndarray) -> dict[str, int]:
    """Refuse a factor that an object gets twice, and count each entry's look-ups beyond its bins.

    Args:
        factors: The scale factors of a chunk.
        nominal: Its nominal columns.
        rows: Its selected events.
    """
    found = {name: factor.check(nominal, rows) for name, factor in factors.items()}
    for first, second in combinations(factors, 2):
        one, other = factors[first].entry.stored, factors[second].entry.stored
        if (one.name, one.types) == (other.name, other.types) and _overlap(*found[first][:2], *found[second][:2]):
            raise AnalysisError(
                f"the corrections {first!r} and {second!r} apply the same factor to the same objects, so it would "
                "count twice; keep one entry, and list the uncertainties under its 'variations'"
            )
    return {name: outside for name, (_, _, outside) in found.items() if outside}


def _overlap(one: Targets, factors: np.ndarray, other: Targets, other_factors: np.ndarray) -> bool:
    """By the values, so that neither the spelling of the expressions matters nor which copy of a file is used."""
    keys = (each.objects.event << 32 | each.objects.position for each in (one, other))
    _, here, there = np.intersect1d(next(keys), next(keys), return_indices=True)
    same_inputs = all(
        value == other.inputs[name] if isinstance(value, str) else np.allclose(value[here], other.inputs[name][there])
        for name, value in one.inputs.items()
    )
    return len(here) > 0 and same_inputs and np.allclose(factors[here], other_factors[there])
