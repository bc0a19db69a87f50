"""One factor on the weights of events, from a correctionlib file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from analysis.config.corrections import Correction
from analysis.errors import AnalysisError
from analysis.events.corrections.files import rows_of, stored_correction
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
    """At a fixed working point, which objects pass it."""
    efficiency: np.ndarray | None
    """At a fixed working point, each object's probability to pass it in simulation."""


class ScaleFactor:
    """One entry of `corrections`: a factor for each event, which is the product over its objects.

    Args:
        name: The entry's name.
        correction: The entry, with its central inputs.
    """

    def __init__(self, name: str, correction: Correction) -> None:
        self.what = f"correction {name!r}"
        self.config = correction
        self._inputs = {input_name: str(value) for input_name, value in correction.inputs.items()}
        with self._named_in_errors():
            self.stored = stored_correction(correction.file, correction.name)
            if set(self._inputs) != set(self.stored.types):
                raise AnalysisError(f"its inputs are {self.stored.describe_inputs()}, not {', '.join(self._inputs)}")

    def expressions(self, change: FactorChange | None = None) -> list[str]:
        """Return all expressions from which its central value is computed, and those of a variation."""
        inputs = list(self._inputs.items())
        conditions = [self.config.where, self.config.tagged, self.config.efficiency]
        if change:
            inputs += change.inputs.items()
            conditions.append(change.where)
        numeric_inputs = [text for name, text in inputs if not self._is_text(name)]
        return numeric_inputs + [text for text in conditions if text]

    def targets(self, scope: Scope, rows: np.ndarray) -> Targets:
        """Return its objects in these rows of a chunk."""
        config = self.config
        with self._named_in_errors():
            wanted = scope.value(config.where or "true", "'where'")
            values = self._values(scope, self._inputs)
            all_objects = ObjectRows.in_events([wanted, *values.values()], rows)
            objects = all_objects.where(ops.truth(all_objects.of(wanted)))
            tagged = efficiency = None
            if config.tagged and config.efficiency:
                tagged = ops.truth(objects.of(scope.value(config.tagged, "'tagged'")))
                efficiency = objects.of(scope.value(config.efficiency, "'efficiency'"))
                _refuse_missing(efficiency, "'efficiency'")
            return Targets(objects, _inputs_of(objects, values), tagged, efficiency)

    def central(self, targets: Targets) -> tuple[np.ndarray, int]:
        """Return the file's factor for each object, and how many of them lie beyond its bins."""
        every_object = np.ones(len(targets.objects.event), bool)
        return self._look_up(targets, every_object)

    def varied(self, scope: Scope, targets: Targets, change: FactorChange, central: np.ndarray | None) -> np.ndarray:
        """Return each object's factor under a variation.

        The `central` factors, if they are known, save the look-ups for the objects that the variation is not for.
        """
        with self._named_in_errors():
            wanted = scope.value(change.where or "true", "a variation's 'where'")
            is_varied = ops.truth(targets.objects.of(wanted))
            changed_inputs = _inputs_of(targets.objects.where(is_varied), self._values(scope, change.inputs))
        factors = np.empty(len(is_varied))
        factors[is_varied], _ = self._look_up(targets, is_varied, changed_inputs)
        if central is None:
            factors[~is_varied], _ = self._look_up(targets, ~is_varied)
        else:
            factors[~is_varied] = central[~is_varied]
        return factors

    def product(self, targets: Targets, factors: np.ndarray, length: int) -> np.ndarray:
        """Return the product of its objects' factors for each of the `length` events of the chunk."""
        if targets.tagged is not None and targets.efficiency is not None:
            with self._named_in_errors():
                factors = _at_working_point(factors, targets.tagged, targets.efficiency.astype(np.float64))
        product = np.ones(length)
        np.multiply.at(product, targets.objects.event, factors)
        return product

    def _look_up(
        self, targets: Targets, chosen: np.ndarray, changed_inputs: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, int]:
        inputs = rows_of(targets.inputs, chosen)
        inputs.update(changed_inputs or {})
        with self._named_in_errors():
            return self.stored.evaluate_within(inputs, int(chosen.sum()), self.config.outside)

    def _is_text(self, input_name: str) -> bool:
        return self.stored.types[input_name] == "string"

    def _values(self, scope: Scope, inputs: Mapping[str, str]) -> dict[str, Any]:
        """The inputs with each expression computed; texts stay as they are."""
        values = {}
        for name, text in inputs.items():
            values[name] = text if self._is_text(name) else scope.value(text, f"input {name!r}")
        return values

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except (AnalysisError, ValueError) as error:
            raise AnalysisError(f"{self.what}: {error}") from None


def _inputs_of(objects: ObjectRows, values: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs with one number for each object; texts stay as they are."""
    inputs = dict(values)
    for name, value in values.items():
        if not isinstance(value, str):
            inputs[name] = objects.of(value)
            _refuse_missing(inputs[name], f"input {name!r}")
    return inputs


def _refuse_missing(values: np.ndarray, what: str) -> None:
    if np.isnan(values).any():
        raise AnalysisError(f"{what} is missing or NaN in selected events; limit the correction with 'where'")


def _at_working_point(factor: np.ndarray, tagged: np.ndarray, efficiency: np.ndarray) -> np.ndarray:
    """P(data) / P(simulation) for each jet: the factor f if it is tagged, and (1 - f e) / (1 - e) if not."""
    is_impossible = (efficiency < 0) | (efficiency > 1) | ((efficiency == 1) & ~tagged)
    if is_impossible.any():
        raise AnalysisError(f"'efficiency' is {efficiency[is_impossible][0]:g}; it must be from 0 to below 1")
    efficiency_in_data = np.minimum(factor * efficiency, 1)
    return np.where(tagged, factor, (1 - efficiency_in_data) / (1 - efficiency))
