"""The corrections in a correctionlib file, which is parsed once a process."""

import functools
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from analysis.config.jet_sources import file_version, read_corrections
from analysis.errors import AnalysisError, suggestion
from analysis.events.readers.event_file import reading

OUTSIDE = -9.87654321e30  # what the flow "marked" gives beyond the bins
RUN_INPUT = re.compile(r"(?i)run(_?number)?")

Inputs = Mapping[str, np.ndarray | str]
"""For each input of a correction, a text or one number a row."""

Flow = Literal["nearest", "clamped", "marked"]
"""What to give beyond the bins: the file's own value if it sets one, and else the nearest bin; the nearest bin
whatever the file sets; or `OUTSIDE`."""


class RunRange(NamedTuple):
    """The runs from `first` to `last`, both included."""

    first: float
    last: float

    def lacks(self, runs: np.ndarray) -> np.ndarray:
        return (runs < self.first) | (runs > self.last)

    def __str__(self) -> str:
        return f"the runs {self.first:.0f} to {self.last:.0f}"


class StoredCorrection:
    """One correction of a file, plain or compound.

    Args:
        path: The file.
        definition: The correction's JSON.
        parts: The JSON of the corrections that a compound one stacks.
    """

    def __init__(self, path: str, definition: dict[str, Any], parts: list[dict[str, Any]]) -> None:
        self._path = path
        self._definition = definition
        self._parts = parts
        self.name: str = definition["name"]
        self.part_names: list[str] = [part["name"] for part in parts]
        self.types: dict[str, str] = {variable["name"]: variable["type"] for variable in definition["inputs"]}
        self._evaluators: dict[tuple[str, ...], Any] = {}
        self._run_ranges: dict[tuple[str, ...], RunRange | None] = {}

    def describe_inputs(self) -> str:
        return ", ".join(f"{name} ({kind})" for name, kind in self.types.items())

    def evaluate(self, inputs: Inputs, count: int, flow: Flow = "nearest") -> np.ndarray:
        """Return its value for each of `count` rows of inputs."""
        if not count:
            return np.empty(0)
        texts = self._texts(inputs)
        arguments: list[Any] = []
        for name, kind in self.types.items():
            dtype = np.int64 if kind == "int" else np.float64
            arguments.append(texts[name] if name in texts else np.asarray(inputs[name], dtype))
        try:
            values = self._evaluator(flow, texts).evaluate(*arguments)
            return np.array(np.broadcast_to(values, count))
        except (RuntimeError, ValueError, IndexError) as error:
            keys = sorted(map(str, _category_keys(self._definition)))
            hint = f"; its keys are {', '.join(keys[:60])}" if keys else ""
            raise AnalysisError(f"{str(error).strip()}{hint}") from None

    def evaluate_within(self, inputs: Inputs, count: int, outside: str) -> tuple[np.ndarray, int]:
        """Return its values, with the user's rule `outside` beyond its bins, and the number of rows that lie there."""
        if outside == "nearest":
            self._refuse_other_runs(inputs)
        if self._parts:
            if outside != "nearest":
                raise AnalysisError("a compound correction takes only 'outside: nearest'")
            return self.evaluate(inputs, count), 0

        values = self.evaluate(inputs, count, "marked")
        beyond = np.flatnonzero(values == OUTSIDE)
        inputs_beyond = rows_of(inputs, beyond)
        if outside == "error" and len(beyond):
            first = [f"{name} = {value[0]:g}" for name, value in inputs_beyond.items() if not isinstance(value, str)]
            raise AnalysisError(f"it has no bin for {', '.join(first)}")
        values[beyond] = 1.0 if outside == "unity" else self.evaluate(inputs_beyond, len(beyond))
        return values, len(beyond)

    def covered_runs(self, texts: dict[str, str]) -> RunRange | None:
        """Return the runs for which it has bins, given its inputs of text; None if it has no bins of runs."""
        if self._run_input is None:
            return None
        key = tuple(texts.values())
        if key not in self._run_ranges:
            ranges = list(_bin_ranges(self._plain_definitions(texts, "nearest"), self._run_input))
            self._run_ranges[key] = None
            if ranges:
                lower_edges, upper_edges = zip(*ranges, strict=True)
                # A bin does not hold its upper edge.
                self._run_ranges[key] = RunRange(np.ceil(max(lower_edges)), np.ceil(min(upper_edges)) - 1)
        return self._run_ranges[key]

    @functools.cached_property
    def _run_input(self) -> str | None:
        return next(filter(RUN_INPUT.fullmatch, self.types), None)

    def _refuse_other_runs(self, inputs: Inputs) -> None:
        """A run is no continuous variable: the nearest one may be of another year."""
        covered = self.covered_runs(self._texts(inputs))
        if covered is None:
            return
        runs = np.asarray(inputs[str(self._run_input)])
        other_runs = runs[covered.lacks(runs)]
        if len(other_runs):
            raise AnalysisError(
                f"{self._path}: {self.name} covers {covered}, but not the run {other_runs[0]:.0f}; name a correction "
                "that does, or say 'outside: unity' if such events need none"
            )

    def _texts(self, inputs: Inputs) -> dict[str, str]:
        texts = {}
        for name in self.types:
            value = inputs[name]
            if isinstance(value, str):
                texts[name] = value
        return texts

    def _plain_definitions(self, texts: dict[str, str], flow: Flow) -> list[dict[str, Any]]:
        return [_specialised(definition, texts, flow) for definition in self._parts or [self._definition]]

    def _evaluator(self, flow: Flow, texts: dict[str, str]) -> Any:
        """Return correctionlib's evaluator for this treatment of overflows and these values of the text inputs."""
        key = (flow, *texts.values())
        if key not in self._evaluators:
            import correctionlib

            content = {
                "schema_version": 2,
                "corrections": self._plain_definitions(texts, flow),
                "compound_corrections": [self._definition] if self._parts else [],
            }
            with reading(self._path, "the corrections"):
                corrections = correctionlib.CorrectionSet.from_string(json.dumps(content))
            self._evaluators[key] = corrections.compound[self.name] if self._parts else corrections[self.name]
        return self._evaluators[key]


def rows_of(inputs: Inputs, rows: np.ndarray) -> dict[str, np.ndarray | str]:
    """Return the inputs of some rows, which are given as indices or as a mask."""
    chosen = dict(inputs)
    for name, value in inputs.items():
        if not isinstance(value, str):
            chosen[name] = value[rows]
    return chosen


def stored_corrections(path: str) -> Mapping[str, StoredCorrection]:
    """Return all corrections of a correctionlib file, by name."""
    with reading(path, "the corrections"):
        return _parsed(file_version(path))


def stored_correction(path: str, name: str | None) -> StoredCorrection:
    """Return the correction of this name in a correctionlib file; without a name, the file's only one."""
    known = stored_corrections(path)
    if not name and len(known) == 1:
        (name,) = known
    if name and name in known:
        return known[name]
    problem = f"has no correction {name!r}" if name else "has several corrections, so give a 'name'"
    hint = suggestion(name or "", known) or f"; it has {', '.join(list(known)[:20])}"
    raise AnalysisError(f"{path} {problem}{hint}")


@functools.lru_cache(maxsize=64)
def _parsed(version: tuple[str, int, int]) -> dict[str, StoredCorrection]:
    path = version[0]
    content = json.loads(read_corrections(path))
    plain = {definition["name"]: definition for definition in content["corrections"]}
    corrections = {name: StoredCorrection(path, definition, []) for name, definition in plain.items()}
    for definition in content.get("compound_corrections") or ():
        parts = [plain[name] for name in dict.fromkeys(definition["stack"])]
        corrections[definition["name"]] = StoredCorrection(path, definition, parts)
    return corrections


def _specialised(node: Any, texts: dict[str, str], flow: Flow) -> Any:
    """Copy a correction's JSON with another flow, and without the categories of other texts.

    To build all categories of a b-tagging correction would take seconds.
    """
    if isinstance(node, list):
        if all(type(element) is float for element in node):
            return node
        return [_specialised(element, texts, flow) for element in node]
    if not isinstance(node, dict):
        return node

    if node.get("nodetype") == "category" and node["input"] in texts:
        chosen = [category for category in node["content"] if category["key"] == texts[node["input"]]]
        node = node | {"content": chosen or node["content"][:1]}  # correctionlib refuses an empty list
    copy = {}
    for key, value in node.items():
        # The rule of a transform computes an input, where a marker would be taken for a value.
        copy[key] = value if key == "rule" else _specialised(value, texts, flow)
    if "flow" in copy:
        copy["flow"] = _replaced_flow(copy["flow"], flow)
    return copy


def _replaced_flow(in_file: Any, flow: Flow) -> Any:
    if in_file == "wrap":
        return in_file
    if flow == "marked":
        return OUTSIDE
    if flow == "clamped" or in_file == "error":
        return "clamp"
    return in_file


def _bin_ranges(node: Any, variable: str) -> Iterator[tuple[float, float]]:
    """Yield the lowest and the highest edge of each outermost binning in a variable."""
    if isinstance(node, list):
        for element in node:
            yield from _bin_ranges(element, variable)
    elif isinstance(node, dict):
        if node.get("nodetype") == "binning" and node["input"] == variable:
            yield _outer_edges(node["edges"])
        elif node.get("nodetype") == "multibinning" and variable in node["inputs"]:
            yield _outer_edges(node["edges"][node["inputs"].index(variable)])
        elif node.get("nodetype") == "transform" and node["input"] == variable:
            yield -math.inf, math.inf  # the bins below it are those of another number
        else:
            yield from _bin_ranges(list(node.values()), variable)


def _outer_edges(edges: Any) -> tuple[float, float]:
    if isinstance(edges, dict):  # bins of equal width
        return edges["low"], edges["high"]
    return float(edges[0]), float(edges[-1])  # either may be the text "inf"


def _category_keys(node: Any) -> set[Any]:
    """Return the keys of all categories in and below a node of a correction's JSON."""
    keys = set()
    if isinstance(node, dict):
        if "key" in node:
            keys.add(node["key"])
        node = list(node.values())
    if isinstance(node, list):
        for element in node:
            keys |= _category_keys(element)
    return keys
