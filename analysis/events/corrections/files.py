"""The corrections in a correctionlib file, which is parsed once a process."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from analysis.config.jet_sources import file_version, read_corrections
from analysis.errors import AnalysisError, suggestion
from analysis.events.readers.event_file import reading

OUTSIDE = -9.87654321e30  # what a marked copy of a correction returns beyond its bins
Inputs = Mapping[str, np.ndarray | str]

# What each copy of a correction puts in the place of the file's rule for values beyond the bins.
FLOWS: dict[str, Callable[[Any], Any]] = {
    "nearest": lambda flow: "clamp" if flow == "error" else flow,
    "marked": lambda flow: flow if flow == "wrap" else OUTSIDE,
    "clamped": lambda flow: flow if flow == "wrap" else "clamp",
}


class StoredCorrection:
    """One correction of a file, plain or compound.

    Args:
        path: The file.
        definition: The correction's JSON.
        parts: The JSON of the corrections that a compound one stacks.
    """

    def __init__(self, path: str, definition: dict[str, Any], parts: list[dict[str, Any]]) -> None:
        self._path, self._definition, self._parts = path, definition, parts
        self.name: str = definition["name"]
        self.types: dict[str, str] = {each["name"]: each["type"] for each in definition["inputs"]}
        self._evaluators: dict[tuple[str, ...], Any] = {}

    def describe_inputs(self) -> str:
        return ", ".join(f"{name} ({kind})" for name, kind in self.types.items())

    def evaluate(self, inputs: Inputs, count: int, flow: str = "nearest") -> np.ndarray:
        """Its value for `count` rows of inputs, with one of the `FLOWS`."""
        if not count:
            return np.empty(0)
        texts = {name: value for name in self.types if isinstance(value := inputs[name], str)}
        arguments = [
            texts[name] if name in texts else np.asarray(inputs[name], np.int64 if kind == "int" else np.float64)
            for name, kind in self.types.items()
        ]
        try:
            return np.array(np.broadcast_to(self._evaluator(flow, texts).evaluate(*arguments), count))
        except (RuntimeError, ValueError, IndexError) as error:
            keys = ", ".join(sorted(map(str, _keys(self._definition)))[:60])
            raise AnalysisError(str(error).strip() + (f"; its keys are {keys}" if keys else "")) from None

    def evaluate_within(self, inputs: Inputs, count: int, outside: str) -> tuple[np.ndarray, int]:
        """Its values, with the configured rule `outside` beyond its bins, and the number of rows that lie there."""
        if self._parts:
            if outside != "nearest":
                raise AnalysisError("a compound correction takes only 'outside: nearest'")
            return self.evaluate(inputs, count), 0
        values = self.evaluate(inputs, count, "marked")
        beyond = np.flatnonzero(values == OUTSIDE)
        there = {name: value if isinstance(value, str) else value[beyond] for name, value in inputs.items()}
        if outside == "error" and len(beyond):
            first = ", ".join(f"{name} = {value[0]:g}" for name, value in there.items() if not isinstance(value, str))
            raise AnalysisError(f"it has no bin for {first}")
        values[beyond] = 1.0 if outside == "unity" else self.evaluate(there, len(beyond))
        return values, len(beyond)

    def _evaluator(self, flow: str, texts: dict[str, str]) -> Any:
        key = (flow, *texts.values())
        if key not in self._evaluators:
            import correctionlib

            plain = [_specialised(each, texts, FLOWS[flow]) for each in self._parts or [self._definition]]
            compound = [self._definition] if self._parts else []
            content = {"schema_version": 2, "corrections": plain, "compound_corrections": compound}
            with reading(self._path, "the corrections"):
                built = correctionlib.CorrectionSet.from_string(json.dumps(content))
            self._evaluators[key] = (built.compound if compound else built)[self.name]
        return self._evaluators[key]


def stored_correction(path: str, name: str | None) -> StoredCorrection:
    """A correction of a file.

    Args:
        path: The correctionlib file.
        name: The correction's name; None for a file's only one.
    """
    with reading(path, "the corrections"):
        known = _parsed(file_version(path))
    name = name or (next(iter(known)) if len(known) == 1 else "")
    if name not in known:
        problem = f"has no correction {name!r}" if name else "has several corrections, so give a 'name'"
        hint = suggestion(name, known) or f"; it has {', '.join(list(known)[:20])}"
        raise AnalysisError(f"{path} {problem}{hint}")
    return known[name]


@functools.lru_cache(maxsize=64)
def _parsed(version: tuple[str, int, int]) -> dict[str, StoredCorrection]:
    path = version[0]
    content = json.loads(read_corrections(path))
    plain = {each["name"]: each for each in content["corrections"]}
    return {
        each["name"]: StoredCorrection(path, each, [plain[name] for name in dict.fromkeys(each.get("stack", ()))])
        for each in [*plain.values(), *(content.get("compound_corrections") or ())]
    }


def _specialised(node: Any, texts: dict[str, str], change_flow: Callable[[Any], Any]) -> Any:
    """A copy without the categories of other texts: building all of a b-tagging correction takes seconds."""
    if isinstance(node, list):
        is_numbers = all(type(each) is float for each in node)
        return node if is_numbers else [_specialised(each, texts, change_flow) for each in node]
    if not isinstance(node, dict):
        return node
    if node.get("nodetype") == "category" and node["input"] in texts:
        chosen = [each for each in node["content"] if each["key"] == texts[node["input"]]]
        node = node | {"content": chosen or node["content"][:1]}
    # The rule of a transform computes an input, where a marker would be taken for a value.
    copy = {key: value if key == "rule" else _specialised(value, texts, change_flow) for key, value in node.items()}
    return copy | {"flow": change_flow(copy["flow"])} if "flow" in copy else copy


def _keys(node: Any) -> set[Any]:
    if isinstance(node, dict):
        return ({node["key"]} if "key" in node else set()) | _keys(list(node.values()))
    return set().union(*map(_keys, node)) if isinstance(node, list) else set()
