"""One factor on the weights of events, from a correctionlib file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from analysis.config.corrections import Correction
from analysis.errors import AnalysisError
from analysis.events.corrections.files import stored_correction
from analysis.events.corrections.lookups import ObjectRows
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.readers.event_file import FileError
from analysis.events.variations import FactorChange


class Targets(NamedTuple):
    """The objects that get a factor, with its central inputs. A factor for whole events has one object in each."""

    objects: ObjectRows
    inputs: dict[str, Any]
    tagged: np.ndarray | None
    efficiency: np.ndarray | None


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

    def expressions(self, change: FactorChange | None = None) -> list[str]:
        """All that its central value is computed from, and that of a variation."""
        config, inputs = self.config, [*self._inputs.items(), *(change.inputs.items() if change else ())]
        numeric = [text for name, text in inputs if self.stored.types[name] != "string"]
        others = [config.where, config.tagged, config.efficiency, change.where if change else None]
        return numeric + [text for text in others if text]

    def targets(self, scope: Scope, rows: np.ndarray) -> Targets:
        """Its objects in these rows of a chunk."""
        config = self.config
        with self._named():
            wanted, values = scope.value(config.where or "true", "'where'"), self._values(scope, self._inputs)
            objects = ObjectRows.in_events([wanted, *values.values()], rows)
            objects = objects.where(ops.truth(objects.of(wanted)))
            tagged = efficiency = None
            if config.tagged and config.efficiency:
                tagged = ops.truth(objects.of(scope.value(config.tagged, "'tagged'")))
                efficiency = _known(objects.of(scope.value(config.efficiency, "'efficiency'")), "'efficiency'")
            return Targets(objects, _flat(values, objects), tagged, efficiency)

    def central(self, targets: Targets) -> tuple[np.ndarray, int]:
        """The file's factor for each object, and how many of them lie beyond its bins."""
        return self._look_up(targets, np.ones(len(targets.objects.event), bool))

    def varied(self, scope: Scope, targets: Targets, change: FactorChange, central: np.ndarray | None) -> np.ndarray:
        """The factors under a variation; the `central` ones save look-ups for the objects that it is not for."""
        with self._named():
            own = ops.truth(targets.objects.of(scope.value(change.where or "true", "a variation's 'where'")))
            changed = _flat(self._values(scope, change.inputs), targets.objects.where(own))
        factors = np.empty(len(own))
        factors[own] = self._look_up(targets, own, changed)[0]
        factors[~own] = self._look_up(targets, ~own)[0] if central is None else central[~own]
        return factors

    def product(self, targets: Targets, factors: np.ndarray, length: int) -> np.ndarray:
        """The factor on each of the `length` events of the chunk."""
        if targets.tagged is not None and targets.efficiency is not None:
            with self._named():
                factors = _at_working_point(factors, targets.tagged, targets.efficiency.astype(np.float64))
        product = np.ones(length)
        np.multiply.at(product, targets.objects.event, factors)
        return product

    def _look_up(
        self, targets: Targets, chosen: np.ndarray, changed: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, int]:
        inputs = {name: each if isinstance(each, str) else each[chosen] for name, each in targets.inputs.items()}
        with self._named():
            return self.stored.evaluate_within({**inputs, **(changed or {})}, int(chosen.sum()), self.config.outside)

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


def _flat(values: Mapping[str, Any], objects: ObjectRows) -> dict[str, Any]:
    return {
        name: value if isinstance(value, str) else _known(objects.of(value), f"input {name!r}")
        for name, value in values.items()
    }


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
