"""Factors on the weights of events, from correctionlib files."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from analysis.config.corrections import Correction
from analysis.errors import AnalysisError
from analysis.events.changes import ReusingScope
from analysis.events.corrections.files import stored_correction
from analysis.events.corrections.lookups import ObjectRows
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.readers.event_file import FileError
from analysis.events.variations import FactorChange


class ObjectFactors(NamedTuple):
    """The objects that get a factor, in some events; a factor for whole events has one object in each."""

    event: np.ndarray
    position: np.ndarray
    inputs: dict[str, Any]
    values: np.ndarray
    outside: int
    """How many lie beyond the correction's bins."""

    def product(self, events: int) -> np.ndarray:
        product = np.ones(events)
        np.multiply.at(product, self.event, self.values)
        return product


class ScaleFactor:
    """One entry of `corrections`: a factor for each event, which is the product over its objects.

    Args:
        name: The entry's name.
        correction: The entry, with its central inputs.
    """

    def __init__(self, name: str, correction: Correction) -> None:
        self.what, self.config = f"correction {name!r}", correction
        self._inputs = {key: str(value) for key, value in correction.inputs.items()}
        with self._named():
            self.stored = stored_correction(correction.file, correction.name)
            if set(self._inputs) != set(self.stored.types):
                raise AnalysisError(f"its inputs are {self.stored.describe_inputs()}, not {', '.join(self._inputs)}")

    @property
    def expressions(self) -> list[str]:
        """All that its central value is computed from."""
        numeric = [text for name, text in self._inputs.items() if self.stored.types[name] != "string"]
        return [*numeric, *filter(None, (self.config.where, self.config.tagged, self.config.efficiency))]

    def evaluate(self, scope: Scope, rows: np.ndarray, change: FactorChange | None = None) -> ObjectFactors:
        """The factors in these rows of a chunk: the central ones, or with a `change` on the objects that it is for."""
        config, changed = self.config, change.inputs if change else {}
        with self._named():
            wanted = scope.value(config.where or "true", "'where'")
            own = scope.value((change and change.where) or "true", "a variation's 'where'")
            central, varied = self._values(scope, self._inputs), self._values(scope, changed)
            objects = ObjectRows([wanted, *central.values()], rows)
            if ops.is_list(own) and not objects.has_lists:
                raise ValueError("a variation's 'where' is a list, but the factor is for whole events")
            kept = np.flatnonzero(ops.truth(objects.of(wanted)))

            def flat(values: Mapping[str, Any], chosen: np.ndarray) -> dict[str, Any]:
                return {
                    name: value if isinstance(value, str) else _known(objects.of(value)[chosen], f"input {name!r}")
                    for name, value in values.items()
                }

            inputs, values = flat(central, kept), np.empty(len(kept))
            is_varied = ops.truth(objects.of(own)[kept]) & bool(change)
            for part, given in ((is_varied, central | varied), (~is_varied, central)):
                values[part], outside = self.stored.evaluate_within(flat(given, kept[part]), part.sum(), config.outside)
            if config.tagged and config.efficiency:
                tagged = ops.truth(objects.of(scope.value(config.tagged, "'tagged'"))[kept])
                efficiency = _known(objects.of(scope.value(config.efficiency, "'efficiency'"))[kept], "'efficiency'")
                values = _at_working_point(values, tagged, efficiency.astype(np.float64))
        return ObjectFactors(rows[objects.event[kept]], objects.position[kept], inputs, values, outside)

    def _values(self, scope: Scope, inputs: Mapping[str, str]) -> dict[str, Any]:
        return {
            name: text if self.stored.types[name] == "string" else scope.value(text, f"input {name!r}")
            for name, text in inputs.items()
        }

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except (AnalysisError, ValueError) as error:
            raise AnalysisError(f"{self.what}: {error}") from None


class ScaleFactors:
    """All scale factors of one chunk. An event's central factor is looked up again only if a shift changes an input.

    Args:
        corrections: The entries, with their central inputs.
        belongs: Finds the events of some processes.
        length: The number of events in the chunk.
    """

    def __init__(
        self, corrections: Mapping[str, Correction], belongs: Callable[[list[str] | None], np.ndarray], length: int
    ) -> None:
        self.entries = {name: ScaleFactor(name, correction) for name, correction in corrections.items()}
        self._affected = {name: belongs(correction.processes) for name, correction in corrections.items()}
        self._central = {name: np.where(affected, np.nan, 1.0) for name, affected in self._affected.items()}
        self._length = length

    def product(
        self, name: str, scope: ReusingScope, rows: np.ndarray, change: FactorChange | None = None
    ) -> np.ndarray:
        """The factor that one entry gives the events in these rows."""
        entry, central = self.entries[name], self._central[name]
        if change or any(map(scope.is_changed, entry.expressions)):
            return entry.evaluate(scope, rows[self._affected[name][rows]], change).product(self._length)[rows]
        if len(new := rows[np.isnan(central[rows])]):
            central[new] = entry.evaluate(scope, new).product(self._length)[new]
        return central[rows]

    def check(self, nominal: Scope, rows: np.ndarray) -> dict[str, int]:
        """Refuse a factor that is applied twice in these rows, and count each entry's look-ups beyond its bins."""
        applied = {}
        for name, entry in self.entries.items():
            own = rows[self._affected[name][rows]]
            applied[entry] = entry.evaluate(nominal, own)
            self._central[name][own] = applied[entry].product(self._length)[own]
        _refuse_double_counting(applied)
        return {name: outside for name, entry in self.entries.items() if (outside := applied[entry].outside)}


def _known(values: np.ndarray, what: str) -> np.ndarray:
    if np.isnan(values).any():
        raise AnalysisError(f"{what} is missing or NaN in selected events; limit the correction with 'where'")
    return values


def _at_working_point(factor: np.ndarray, tagged: np.ndarray, efficiency: np.ndarray) -> np.ndarray:
    """P(data) / P(simulation) for each jet: the factor f if it is tagged, and (1 - f e) / (1 - e) if not."""
    if (impossible := (efficiency < 0) | (efficiency > 1) | ((efficiency == 1) & ~tagged)).any():
        raise AnalysisError(f"'efficiency' is {efficiency[impossible][0]:g}; it must be from 0 to below 1")
    in_data = np.minimum(factor * efficiency, 1)
    return np.where(tagged, factor, (1 - in_data) / (1 - efficiency))


def _refuse_double_counting(applied: Mapping[ScaleFactor, ObjectFactors]) -> None:
    """Two entries must not give one object the same central factor, however their expressions are spelt."""
    for (first, one), (second, other) in combinations(applied.items(), 2):
        if first.stored.name != second.stored.name or first.stored.types != second.stored.types:
            continue
        _, here, there = np.intersect1d(*(f.event << 32 | f.position for f in (one, other)), return_indices=True)
        same_inputs = all(
            value == other.inputs[name]
            if isinstance(value, str)
            else np.allclose(value[here], other.inputs[name][there])
            for name, value in one.inputs.items()
        )
        same_factors = first.stored is second.stored or np.array_equal(one.values[here], other.values[there])
        if len(here) and same_inputs and same_factors:
            raise AnalysisError(
                f"{first.what} and {second.what} apply the same factor to the same objects, so it would count twice; "
                "keep one entry, and list the uncertainties under its 'variations'"
            )
