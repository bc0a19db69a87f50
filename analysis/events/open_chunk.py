"""A chunk that is being read, with all that its nominal selection and its variations share."""

import warnings
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from analysis.config.corrections import Lookup
from analysis.config.inputs import Expressions
from analysis.errors import AnalysisError, suggestion
from analysis.events.bookkeeping.identity import certified, event_ids, numbering
from analysis.events.changes import ChangedColumns, Memory, ReusingScope
from analysis.events.corrections.chunk_factors import chunk_factors
from analysis.events.corrections.jets import JetCorrector
from analysis.events.corrections.shifts import shifted_column
from analysis.events.plan import Plan
from analysis.events.readers.columns import ChunkColumns, MaskedColumns
from analysis.events.readers.event_file import FileError
from analysis.events.readers.files import Chunk
from analysis.events.readers.opening import open_file
from analysis.events.selection import InputWarning
from analysis.events.variations import Direction, JetEnergy


@contextmanager
def reporting(plan: Plan, chunk: Chunk, step: str = "") -> Iterator[list[str]]:
    """Name the dataset and the file in any error. When the block ends, the list holds its `InputWarning`s."""
    sentences: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always", InputWarning)
            yield sentences
    except AnalysisError as error:
        place = "" if isinstance(error, FileError) else f"{chunk.path}: "
        raise AnalysisError(f"dataset {plan.source!r}: {place}{error}{f' (in {step})' if step else ''}") from error
    sentences += dict.fromkeys(str(each.message) for each in caught if each.category is InputWarning)
    for other in caught:
        if other.category is not InputWarning:
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)


@contextmanager
def open_chunk(plan: Plan, chunk: Chunk, lookups: Mapping[str, Lookup] | None = None) -> Iterator["OpenChunk"]:
    """Open a chunk's file; `lookups` are those that variations or plots call besides the plan's."""
    with open_file(chunk.path, plan.tree, chunk.identity, plan.friends, plan.event_id or ()) as file:
        if chunk.stop > file.entries:
            raise AnalysisError(f"it has changed: {file.entries:,} events are left of {chunk.stop:,} or more")
        stored = ChunkColumns(file, chunk.start, chunk.stop)
        yield OpenChunk(plan, stored, chunk.identity, {**plan.lookups, **(lookups or {})})


class OpenChunk:
    """Each column is read once, and each thing that no shift can change is computed once.

    Args:
        plan: The dataset's plan.
        stored: The columns as the file has them.
        file_identity: What numbers collisions that have no numbers.
        lookups: The corrections that expressions can call.
    """

    def __init__(self, plan: Plan, stored: ChunkColumns, file_identity: str, lookups: Mapping[str, Lookup]) -> None:
        self.plan, self.stored, self.length = plan, stored, stored.length
        self._file_identity, self._lookups = file_identity, lookups
        self._define = plan.selection.define if isinstance(plan.selection, Expressions) else {}
        self._memory: Memory = {}
        self._correctors: dict[str, JetCorrector] = {}
        self._labels = {
            name: np.broadcast_to(np.array(value, bool if name == "is_data" else object), self.length)
            for name, value in plan.labels.items()
            if name not in stored
        }
        jets = self._corrector(plan.jets).columns() if plan.jets else None
        self.nominal = ChangedColumns(stored, self._memory, self._lookups, derived=jets, is_nominal=True)
        self.processes, self.process, self.has_process = self._processes()
        if plan.jets:
            self._corrector(plan.jets).refuse_other_runs(self._in_dataset)
        self.scale_factors = chunk_factors(plan.corrections, self.belongs)

    def varied(self, direction: Direction) -> ChangedColumns:
        """The columns under one direction of a shift."""
        if direction.jets:
            jets = self._corrector(direction.jets.energy).columns(direction.jets)
            return ChangedColumns(self.stored, self._memory, self._lookups, derived=jets)

        def masked(others: Mapping[str, Any]) -> ReusingScope:
            stored = self.scope(self.nominal)
            return self.scope(self.nominal, others, changed=others, masked=True, comparing=stored)

        raw, placeholders = self.scope(self.nominal), self.plan.placeholders
        affected = self.belongs(direction.processes) if direction.processes else None
        replaced = {
            name: shifted_column(name, expression, raw, masked, placeholders, affected)
            for name, expression in direction.columns.items()
        }
        return ChangedColumns(self.nominal, self._memory, self._lookups, replaced)

    def scope(
        self,
        columns: ChangedColumns,
        extra: Mapping[str, Any] | None = None,
        changed: Collection[str] = (),
        masked: bool = False,
        comparing: ReusingScope | None = None,
    ) -> ReusingScope:
        """A scope for expressions, which reuses the values that other variations have computed.

        Args:
            columns: The chunk's columns.
            extra: Further columns.
            changed: Those among the further columns that differ from the nominal ones.
            masked: Whether placeholders become NaN.
            comparing: The scope for comparisons, if placeholders become NaN.
        """
        if not self.plan.placeholders:
            masked, comparing = False, None
        visible: Any = ChainMap(dict(extra or {}), self._labels, columns)  # type: ignore[arg-type]
        if masked:
            visible = MaskedColumns(visible, self.plan.placeholders)
        memory = self._memory.setdefault(("expressions", masked, comparing is None, *(extra or ())), {})
        all_changed = {*columns.changed, *changed}
        return ReusingScope(visible, self.length, self._define, self._lookups, all_changed, memory, comparing)

    def belongs(self, processes: list[str] | None) -> np.ndarray:
        """Which events are of one of these processes; None stands for all."""
        if not processes:
            return np.ones(self.length, bool)
        return np.array([name in processes for name in self.processes])[self.process]

    @cached_property
    def numbered_by(self) -> list[str]:
        return numbering(self.stored, self.plan.event_id, self.plan.data)

    @cached_property
    def ids(self) -> np.ndarray:
        return event_ids(self.stored, self.numbered_by, self.plan.data, self._file_identity)

    @cached_property
    def certified(self) -> np.ndarray:
        return certified(self.stored, str(self.plan.golden_json), self.plan.event_id)

    def _in_dataset(self) -> np.ndarray:
        """Which events are certified and pass the dataset's own cut."""
        wanted = self.certified if self.plan.golden_json else np.ones(self.length, bool)
        if self.plan.cut:
            wanted = wanted & self.scope(self.nominal).condition(self.plan.cut, "cut")
        return wanted

    def _corrector(self, energy: JetEnergy) -> JetCorrector:
        if (key := energy.model_dump_json()) not in self._correctors:
            self._correctors[key] = JetCorrector(energy, self.stored, lambda: self.ids)
        return self._correctors[key]

    def _processes(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The names of the processes, the index of each event's, and which events have one."""
        name, allowed = self.plan.process_column, self.plan.allowed_processes
        if name is None:
            return [self.plan.process or ""], np.zeros(self.length, np.int32), np.ones(self.length, bool)
        values = self.stored[name]
        if not isinstance(values, np.ndarray):
            raise AnalysisError(f"process_column {name!r} must hold one name for each event")
        encoded = pa.array(values).cast(pa.string()).fill_null("").dictionary_encode()
        found, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        index = np.array([allowed.index(value) if value in allowed else -1 for value in found], np.int32)[codes]
        unknown = index < 0
        if self.plan.cut and unknown.any():  # the dataset's cut may be there to leave these out
            unknown &= self.scope(self.nominal).condition(self.plan.cut, "cut")
        if unknown.any():
            row = np.argmax(unknown)
            hint = suggestion(found[codes[row]], allowed) or f" ({', '.join(allowed)})"
            raise AnalysisError(
                f"process_column {name!r} is {found[codes[row]]!r} in entry {self.stored.start + row}, "
                f"which is not under 'processes'{hint}"
            )
        return allowed, index.clip(0), index >= 0
