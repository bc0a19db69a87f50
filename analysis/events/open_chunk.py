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
from analysis.events.bookkeeping.event_numbers import certified, event_ids, numbering
from analysis.events.changes import ChangedColumns, Memory, ReusingScope
from analysis.events.corrections.chunk_factors import chunk_factors
from analysis.events.corrections.jets import JetCorrector
from analysis.events.corrections.shifts import shifted_column
from analysis.events.plan import Plan
from analysis.events.polynomials import EventTerms
from analysis.events.readers.columns import ChunkColumns, MaskedColumns
from analysis.events.readers.event_file import FileError
from analysis.events.readers.files import Chunk
from analysis.events.readers.opening import open_file
from analysis.events.selection import InputWarning
from analysis.events.variations import Direction, JetEnergy


@contextmanager
def reporting(plan: Plan, chunk: Chunk, direction: str = "") -> Iterator[list[str]]:
    """Name the dataset, the file and perhaps a direction in any error of the block.

    It yields a list, which holds the block's `InputWarning`s once the block has ended.
    """
    input_warnings: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
            warnings.simplefilter("always", InputWarning)
            yield input_warnings
    except AnalysisError as error:
        place = "" if isinstance(error, FileError) else f"{chunk.path}: "
        occasion = f" (in {direction})" if direction else ""
        raise AnalysisError(f"dataset {plan.full_name!r}: {place}{error}{occasion}") from error
    for warning in caught:
        if warning.category is not InputWarning:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        elif str(warning.message) not in input_warnings:
            input_warnings.append(str(warning.message))


@contextmanager
def open_chunk(plan: Plan, chunk: Chunk, lookups: Mapping[str, Lookup] | None = None) -> Iterator["OpenChunk"]:
    """Open a chunk's file; `lookups` are those that variations or plots call besides the plan's."""
    with open_file(chunk.path, plan.tree, chunk.fingerprint, plan.friends, plan.event_id or (), chunk.replicas) as file:
        if chunk.stop > file.entries:
            raise AnalysisError(f"it has changed: {file.entries:,} events are left of {chunk.stop:,} or more")
        stored = ChunkColumns(file, chunk.start, chunk.stop)
        all_lookups = {**plan.lookups, **(lookups or {})}
        yield OpenChunk(plan, stored, chunk.fingerprint, all_lookups)


class OpenChunk:
    """A chunk of which each column is read once, and each thing that no shift can change is computed once.

    `process` has for each event an index into `processes`, which is valid where `has_process` is true.

    Args:
        plan: The dataset's plan.
        stored: The columns as the file has them.
        file_fingerprint: What numbers collisions that have no numbers.
        lookups: The corrections that expressions can call.
    """

    def __init__(self, plan: Plan, stored: ChunkColumns, file_fingerprint: str, lookups: Mapping[str, Lookup]) -> None:
        self.plan = plan
        self.stored = stored
        self.length = stored.length
        self._file_fingerprint = file_fingerprint
        self._lookups = lookups
        self._define = plan.selection.define if isinstance(plan.selection, Expressions) else {}
        self._memory: Memory = {}
        self._correctors: dict[str, JetCorrector] = {}
        self._labels = self._labels_as_columns()

        jets = self._corrector(plan.jets).columns() if plan.jets else None
        self.nominal = ChangedColumns(stored, self._memory, self._lookups, derived=jets, is_nominal=True)
        self.processes, process_index = self._split_into_truth_bins(*self._processes())
        self.has_process = process_index >= 0
        self.process = process_index.clip(0)
        if plan.jets:
            self._corrector(plan.jets).refuse_other_runs(self._in_dataset)
        self.scale_factors = chunk_factors(plan.corrections, self.belongs)

    def varied(self, direction: Direction) -> ChangedColumns:
        """Return the columns under one direction of a shift."""
        if direction.jets:
            jets = self._corrector(direction.jets.energy).columns(direction.jets)
            return ChangedColumns(self.stored, self._memory, self._lookups, derived=jets)

        def masked(others: Mapping[str, Any]) -> ReusingScope:
            unmasked = self.scope(self.nominal)
            return self.scope(self.nominal, others, changed=others, masked=True, comparing=unmasked)

        raw = self.scope(self.nominal)
        affected = self.belongs(direction.processes) if direction.processes else None
        replaced = {}
        for name, expression in direction.columns.items():
            replaced[name] = shifted_column(name, expression, raw, masked, self.plan.placeholders, affected)
        return ChangedColumns(self.nominal, self._memory, self._lookups, replaced)

    def scope(
        self,
        columns: ChangedColumns,
        extra: Mapping[str, Any] | None = None,
        changed: Collection[str] = (),
        masked: bool = False,
        comparing: ReusingScope | None = None,
    ) -> ReusingScope:
        """Return a scope for expressions, which reuses the values that other variations have computed.

        Args:
            columns: The chunk's columns.
            extra: Further columns.
            changed: Those among the further columns that differ from the nominal ones.
            masked: Whether placeholders become NaN.
            comparing: The scope for comparisons, if placeholders become NaN.
        """
        if not self.plan.placeholders:
            masked = False
            comparing = None
        extra = dict(extra or {})
        visible: Any = ChainMap(extra, self._labels, columns)  # type: ignore[arg-type]
        if masked:
            visible = MaskedColumns(visible, self.plan.placeholders)
        # Only scopes in which an expression means the same share their values.
        kind_of_scope = ("expressions", masked, comparing is None, *extra)
        memory = self._memory.setdefault(kind_of_scope, {})
        all_changed = {*columns.changed, *changed}
        return ReusingScope(visible, self.length, self._define, self._lookups, all_changed, memory, comparing)

    def belongs(self, processes: list[str] | None) -> np.ndarray:
        """Return which events are of one of these processes; None stands for all."""
        if not processes:
            return np.ones(self.length, bool)
        is_listed = np.array([name in processes for name in self.processes])
        return is_listed[self.process]

    @cached_property
    def terms(self) -> EventTerms:
        """How the events' weights depend on the parameters. No shift changes that."""
        members = {process: self.belongs([process]) for process in self.plan.polynomials}
        scope = self.scope(self.nominal, masked=True, comparing=self.scope(self.nominal))
        return EventTerms(self.plan.polynomials, members, scope, self.stored.start)

    @cached_property
    def numbered_by(self) -> list[str]:
        """The columns that number the events; none if the row must serve."""
        return numbering(self.stored, self.plan.event_id, self.plan.data)

    @cached_property
    def ids(self) -> np.ndarray:
        """A 64-bit number for each event, which decides its fold and its random numbers."""
        return event_ids(self.stored, self.numbered_by, self.plan.data, self._file_fingerprint)

    @cached_property
    def certified(self) -> np.ndarray:
        """Which events are in the luminosity blocks of the golden JSON."""
        return certified(self.stored, str(self.plan.golden_json), self.plan.event_id)

    def _in_dataset(self) -> np.ndarray:
        """Which events are certified and pass the dataset's own cut."""
        wanted = self.certified if self.plan.golden_json else np.ones(self.length, bool)
        if self.plan.cut:
            wanted = wanted & self.scope(self.nominal).condition(self.plan.cut, "cut")
        return wanted

    def _labels_as_columns(self) -> dict[str, np.ndarray]:
        """Return the plan's labels with a value for each event. A column of the file goes before a label."""
        columns = {}
        for name, value in self.plan.labels.items():
            if name not in self.stored:
                dtype = bool if name == "is_data" else object
                columns[name] = np.broadcast_to(np.array(value, dtype), self.length)
        return columns

    def _corrector(self, energy: JetEnergy) -> JetCorrector:
        """Return the one corrector that all variations of a treatment of the jets share."""
        key = energy.model_dump_json()
        if key not in self._correctors:
            self._correctors[key] = JetCorrector(energy, self.stored, lambda: self.ids)
        return self._correctors[key]

    def _split_into_truth_bins(self, processes: list[str], index: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Return what `_processes` does, after the events in each truth bin have become the process of that bin."""
        processes = list(processes)
        for whole, conditions in self.plan.truth_bins.items():
            processes += [name for name in conditions if name not in processes]
            is_of_whole = index == processes.index(whole)
            if not is_of_whole.any():  # a file of other processes need not have the columns
                continue
            scope = self.scope(self.nominal)
            for name, condition in conditions.items():
                is_inside = scope.condition(condition, f"processes.{whole}.differential")
                index[is_of_whole & is_inside] = processes.index(name)
        return processes, index

    def _processes(self) -> tuple[list[str], np.ndarray]:
        """Return the names of the processes, and the index of each event's; -1 for an event that has none."""
        column = self.plan.process_column
        if column is None:
            return [self.plan.process or ""], np.zeros(self.length, np.int32)
        values = self.stored[column]
        if not isinstance(values, np.ndarray):
            raise AnalysisError(f"process_column {column!r} must hold one name for each event")

        allowed = self.plan.allowed_processes
        names = pa.array(values).cast(pa.string()).fill_null("")
        encoded = names.dictionary_encode()
        distinct_names = encoded.dictionary.to_pylist()
        index_of_name = [allowed.index(name) if name in allowed else -1 for name in distinct_names]
        index = np.array(index_of_name, np.int32)[encoded.indices.to_numpy()]

        is_unknown = index < 0
        if self.plan.cut and is_unknown.any():  # the dataset's cut may be there to leave these out
            is_unknown &= self.scope(self.nominal).condition(self.plan.cut, "cut")
        if is_unknown.any():
            row = int(np.argmax(is_unknown))
            name = names[row].as_py()
            hint = suggestion(name, allowed) or f" ({', '.join(allowed)})"
            raise AnalysisError(
                f"process_column {column!r} is {name!r} in entry {self.stored.start + row}, "
                f"which is not under 'processes'{hint}"
            )
        return allowed, index
