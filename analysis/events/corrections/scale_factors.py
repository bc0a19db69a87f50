"""Event weights from correctionlib files."""

import gzip
import json
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from analysis.config.inputs import Correction, Varied
from analysis.errors import AnalysisError, suggestion
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.readers.event_file import reading

OUTSIDE = -9.87654321e30  # what a marked copy of a correction returns beyond its bins


class ScaleFactor:
    """One correction: a factor for each event, which is the product over its objects if the inputs are lists."""

    def __init__(self, name: str, correction: Correction) -> None:
        self._what, self._config = f"correction {name!r}", correction
        with reading(correction.file, "the corrections"):
            content = Path(correction.file).read_bytes()
            available = json.loads(gzip.decompress(content) if correction.file.endswith(".gz") else content)
            definition = self._choose({each["name"]: each for each in available["corrections"]})
            self._types = {each["name"]: each["type"] for each in definition["inputs"]}
            self._lenient = _build(definition, lambda flow: "clamp" if flow == "error" else flow)
            self._marked = _build(definition, lambda flow: flow if flow == "wrap" else OUTSIDE)
            self._definition = definition
        if set(correction.inputs) != set(self._types):
            expected = ", ".join(f"{name} ({kind})" for name, kind in self._types.items())
            raise AnalysisError(f"{self._what}: its inputs are {expected}, not {', '.join(correction.inputs)}")

    def _choose(self, known: dict[str, Any]) -> Any:
        name = self._config.name or (next(iter(known)) if len(known) == 1 else "")
        if name not in known:
            problem = f"has no correction {name!r}" if name else "has several corrections, so give a 'name'"
            hint = suggestion(name, known) or f"; it has {', '.join(list(known)[:20])}"
            raise AnalysisError(f"{self._what}: {self._config.file} {problem}{hint}")
        return known[name]

    def __call__(self, scope: Scope, rows: np.ndarray, side: str = "nominal") -> tuple[np.ndarray, int]:
        """The factor of each of these rows, and the number of look-ups beyond the correction's bins."""
        given = self._config.inputs
        texts = {name: getattr(v, side) if isinstance(v := given[name], Varied) else v for name in self._types}
        numeric = {
            name: scope.value(text, f"{self._what}, input {name!r}")
            for name, text in texts.items()
            if self._types[name] != "string"
        }
        wanted = ops.truth(scope.value(self._config.where or "1", f"{self._what}, 'where'"))
        event, values = self._look_ups([wanted, *numeric.values()], scope.length, rows)
        inputs: dict[str, Any] = dict(texts)
        for name, column in zip(numeric, values, strict=True):
            if np.isnan(column).any():
                raise AnalysisError(
                    f"{self._what}: input {name!r} ({texts[name]}) is missing or NaN in selected events; "
                    "limit the correction with 'where'"
                )
            inputs[name] = column.astype(np.int64 if self._types[name] == "int" else np.float64)
        factors, outside = self._evaluate(inputs, len(event))
        product = np.ones(len(rows))
        np.multiply.at(product, event, factors)
        return product, outside

    def _look_ups(self, arrays: list[Any], length: int, rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Flatten to one row for each wanted object or event; the first array says which are wanted."""
        arrays = [(array if ops.is_list(array) else np.broadcast_to(array, length))[rows] for array in arrays]
        try:
            event, wanted, *values = (
                ak.to_numpy(ak.flatten(array, axis=None))
                for array in ak.broadcast_arrays(np.arange(len(rows)), *arrays)
            )
        except ValueError:
            raise AnalysisError(f"{self._what}: its inputs and 'where' are lists of different lengths") from None
        return event[wanted], [column[wanted] for column in values]

    def _evaluate(self, inputs: dict[str, Any], count: int) -> tuple[np.ndarray, int]:
        if not count:
            return np.empty(0), 0
        try:
            factors, marked = (
                np.broadcast_to(c.evaluate(*inputs.values()), count) for c in (self._lenient, self._marked)
            )
        except (RuntimeError, ValueError, IndexError) as error:
            keys = sorted(map(str, _keys(self._definition)))[:30]
            raise AnalysisError(f"{self._what}: {str(error).strip()}; its keys are {', '.join(keys)}") from None
        outside = marked == OUTSIDE
        if self._config.outside == "error" and outside.any():
            first = {name: v[outside][0] for name, v in inputs.items() if isinstance(v, np.ndarray)}
            raise AnalysisError(f"{self._what} has no bin for {', '.join(f'{k} = {v:g}' for k, v in first.items())}")
        return np.where(outside, 1.0, factors) if self._config.outside == "unity" else factors, int(outside.sum())


def _build(definition: dict[str, Any], change_flow: Any) -> Any:
    import correctionlib

    def changed(node: Any) -> Any:
        if isinstance(node, list):
            return [changed(each) for each in node]
        if not isinstance(node, dict):
            return node
        # The rule of a transform computes an input, where a marker would be taken for a value.
        copy = {key: value if key == "rule" else changed(value) for key, value in node.items()}
        return copy | {"flow": change_flow(copy["flow"])} if "flow" in copy else copy

    content = json.dumps({"schema_version": 2, "corrections": [changed(definition)]})
    return correctionlib.CorrectionSet.from_string(content)[definition["name"]]


def _keys(node: Any) -> set[Any]:
    if isinstance(node, dict):
        return ({node["key"]} if "key" in node else set()) | _keys(list(node.values()))
    return set().union(*map(_keys, node)) if isinstance(node, list) else set()
