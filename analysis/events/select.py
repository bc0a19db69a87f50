"""One pass over one chunk: from a file's columns to a table of selected events."""

import json
import warnings
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa

from analysis.config.checks import NAME, NAME_RULE
from analysis.config.inputs import Expressions
from analysis.errors import AnalysisError, suggestion
from analysis.events.bookkeeping.cutflow import (
    ALL_EVENTS,
    DATASET_CUT,
    GOLDEN_JSON,
    IN_A_CHANNEL,
    METADATA_KEY,
    Cutflow,
)
from analysis.events.bookkeeping.identity import certified, event_ids, numbering
from analysis.events.corrections.weights import Weights, check_finite, corrected, generator_sum, generator_weights
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.functions import run_function
from analysis.events.plan import Plan
from analysis.events.readers.columns import ChunkColumns, MaskedColumns, without_placeholders
from analysis.events.readers.event_file import FileError, plain_column
from analysis.events.readers.files import Chunk
from analysis.events.readers.opening import open_file
from analysis.events.selection import InputWarning, Selected


def select_chunk(plan: Plan, chunk: Chunk) -> pa.Table:
    """The selected events with their weights and features; `Cutflow.of(table.schema)` says what became of the rest."""
    try:
        with open_file(chunk.path, plan.tree, chunk.identity) as file, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InputWarning)
            if chunk.stop > file.entries:
                raise AnalysisError(f"it has changed: {file.entries:,} events are left of {chunk.stop:,} or more")
            with np.errstate(all="ignore"):
                table, cutflow = _Pass(plan, ChunkColumns(file, chunk.start, chunk.stop), chunk.identity).run()
    except AnalysisError as error:
        place = "" if isinstance(error, FileError) else f"{chunk.path}: "
        raise AnalysisError(f"dataset {plan.dataset!r}: {place}{error}") from error
    for other in caught:
        if other.category is not InputWarning:
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    notes = {str(each.message): cutflow.entries for each in caught if each.category is InputWarning}
    return table.replace_schema_metadata({METADATA_KEY: json.dumps(replace(cutflow, warnings=notes).to_dict())})


class _Pass:
    def __init__(self, plan: Plan, stored: ChunkColumns, file_identity: str) -> None:
        self.plan, self.stored, self.file_identity, self.length = plan, stored, file_identity, stored.length
        self.define = plan.selection.define if isinstance(plan.selection, Expressions) else {}
        self.processes, self.process = self._processes()
        self.columns = stored.replacing(self._shifted())
        # Cuts, and comparisons in weights, see placeholders as they are stored, so that `mjj == -999` finds them.
        self.raw = self.masked = self.weighing = Scope(self.columns, self.length, self.define)
        if plan.placeholders:
            self.masked = Scope(MaskedColumns(self.columns, plan.placeholders), self.length, self.define)
            self.weighing = self._for_weights({})

    def _for_weights(self, extra: Mapping[str, Any]) -> Scope:
        columns: Any = ChainMap({name: plain_column(ak.Array(each)) for name, each in extra.items()}, self.columns)  # type: ignore[arg-type]
        stored = Scope(columns, self.length, self.define)
        return Scope(MaskedColumns(columns, self.plan.placeholders), self.length, self.define, comparing=stored)

    def run(self) -> tuple[pa.Table, Cutflow]:
        plan = self.plan
        base = generator_weights(plan, self.columns, self.weighing)
        total = generator_sum(plan, self.stored, base)
        if plan.weight:
            base = base * self.weighing.per_event(plan.weight, "weight")
        selected = self._select()
        stages, undecided = self._stages(selected)
        passed = np.flatnonzero(stages[next(reversed(stages))])
        channels, channel = self._channels(selected, passed)
        rows = passed[channel >= 0]
        if selected.channels:
            stages[IN_A_CHANNEL] = np.isin(np.arange(self.length), rows)
        entries = self.stored.start + rows

        def chosen(values: Any, what: str, dtype: type) -> np.ndarray:
            array = _array(values, what, (self.length, len(passed)), np.nan)
            if len(array) != len(rows):
                array = array[rows] if len(array) == self.length else array[channel >= 0]
            return array.astype(dtype, copy=False)

        weights = Weights(check_finite(base[rows], f"the weight ({plan.weight})", entries))
        if not plan.data:
            extra = 1.0 if selected.weight is None else chosen(selected.weight, "the selection's weight", np.float64)
            weight = check_finite(weights.nominal * extra, "the selection's weight", entries)
            scope = self._for_weights(selected.columns) if plan.corrections or plan.variations else self.weighing
            weights = corrected(plan, scope, rows, weight, self._belongs, entries)
        features, non_finite = self._features(selected, chosen, entries)
        for name in sorted(set(self.columns.replaced) - self.columns.used):
            warnings.warn(f"the shifted column {name} is never used", InputWarning, stacklevel=1)

        numbered_by = numbering(self.stored, plan.event_id, plan.data)
        ids = event_ids(self.stored, numbered_by, plan.data, self.file_identity)[rows]
        table = pa.table(
            {
                "event_id": ids,
                "entry": entries,
                "process": _labels(self.process[rows], self.processes),
                "channel": _labels(channel[channel >= 0], channels),
                "event_weight": weights.nominal,
                **{f"event_weight:{name}": values for name, values in weights.varied.items()},
                **{f"feature:{name}": values for name, values in features.items()},
            }
        )
        base = np.where(np.isfinite(base), base, 0.0)  # only in rejected events, by now
        return table, Cutflow(
            entries=self.length,
            generator_sum=total,
            cuts={name: self._tally(self.process[alive], base[alive]) for name, alive in stages.items()},
            selected={
                name: self._tally(self.process[rows][inside], weights.nominal[inside])
                for index, name in enumerate(channels)
                for inside in [channel[channel >= 0] == index]
            },
            features=list(features),
            feature_sets={} if plan.scores else _feature_sets(selected),
            non_finite=non_finite,
            undecided=undecided,
            bad_inputs={} if isinstance(plan.selection, Expressions) else self.columns.non_finite(),
            out_of_range=weights.out_of_range,
            numberings=[numbered_by] if numbered_by and len(rows) else [],
        )

    def _processes(self) -> tuple[list[str], np.ndarray]:
        name, allowed = self.plan.process_column, self.plan.allowed_processes
        if name is None:
            return [self.plan.process or ""], np.zeros(self.length, np.int32)
        values = self.stored[name]
        if not isinstance(values, np.ndarray):
            raise AnalysisError(f"process_column {name!r} must hold one name for each event")
        encoded = pa.array(values).cast(pa.string()).fill_null("").dictionary_encode()
        found, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        index = np.array([allowed.index(value) if value in allowed else -1 for value in found], np.int32)[codes]
        unknown = index < 0
        if self.plan.cut and unknown.any():  # the dataset's cut may be there to leave these out
            unknown &= Scope(self.stored, self.length, self.define).condition(self.plan.cut, "cut")
        if unknown.any():
            row = np.argmax(unknown)
            hint = suggestion(found[codes[row]], allowed) or f" ({', '.join(allowed)})"
            raise AnalysisError(
                f"process_column {name!r} is {found[codes[row]]!r} in entry {self.stored.start + row}, "
                f"which is not under 'processes'{hint}"
            )
        return allowed, index.clip(0)

    def _belongs(self, processes: list[str] | None) -> np.ndarray:
        return np.array([name in (processes or [name]) for name in self.processes])[self.process]

    def _shifted(self) -> dict[str, Any]:
        if not (shift := self.plan.shift):
            return {}
        scope, columns = Scope(self.stored, self.length, self.define), {}
        for name, expression in shift.columns.items():
            old, new = self.stored[name], scope.value(expression, f"the shift of {name}")
            if ops.kind(old) == "O":
                raise AnalysisError(f"column {name!r} cannot be shifted, as it holds no numbers")
            if not ops.same_shape(old, new):
                raise AnalysisError(f"the shift of {name} ({expression}) must have a value for each one of {name}")
            # A placeholder stays one; and a shift by nothing must round to the very same values.
            changes = self._belongs(shift.processes) & ~self._is_placeholder(old, name)
            new = ops.where(changes, new, old)
            if np.any(np.isfinite(old) & ~np.isfinite(new)):
                raise AnalysisError(f"the shift of {name} ({expression}) is NaN or infinite where {name} is not")
            columns[name] = ops.like(new, old)
        return columns

    def _is_placeholder(self, column: Any, name: str) -> Any:
        return np.isnan(without_placeholders(column, name, self.plan.placeholders)) & ~np.isnan(column)

    def _select(self) -> Selected:
        selection = self.plan.selection
        if not isinstance(selection, Expressions):
            return run_function(selection, self.columns, self.plan.data)
        weighted = selection.weight and not self.plan.data
        return Selected(
            cuts={name: self.raw.condition(text, f"cut {name!r}") for name, text in selection.cuts.items()},
            features={
                name: self.masked.per_event(text, f"feature {name!r}") for name, text in selection.features.items()
            },
            channels={name: self.raw.condition(text, f"channel {name!r}") for name, text in selection.channels.items()},
            weight=self.weighing.per_event(str(selection.weight), "selection.weight") if weighted else None,
            feature_sets=selection.feature_sets,
        )

    def _stages(self, selected: Selected) -> tuple[dict[str, np.ndarray], dict[str, int]]:
        """The events left after each cut, and how many each cut loses that have NaN in one of its columns."""
        plan, alive, undecided = self.plan, np.ones(self.length, bool), {}
        cuts = {ALL_EVENTS: alive}
        expressions = dict(plan.selection.cuts) if isinstance(plan.selection, Expressions) else {}
        if plan.golden_json:
            cuts[GOLDEN_JSON] = certified(self.stored, plan.golden_json, plan.event_id)
        if plan.cut:
            cuts[DATASET_CUT], expressions[DATASET_CUT] = self.raw.condition(plan.cut, "cut"), plan.cut
        for name, values in selected.cuts.items():
            if name in (ALL_EVENTS, GOLDEN_JSON, DATASET_CUT, IN_A_CHANNEL):
                raise AnalysisError(f"the cutflow has its own row named {name!r}; rename this cut")
            cuts[name] = _condition(values, f"cut {name!r}", (self.length,))
        stages = {}
        for name, passes in cuts.items():
            if name in expressions and (lost := int((alive & ~passes & self.raw.undefined(expressions[name])).sum())):
                undecided[name] = lost
            stages[name] = alive = alive & passes
        return stages, undecided

    def _channels(self, selected: Selected, passed: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The names of the channels, and the index of each passing event's; -1 for none."""
        names = list(selected.channels)
        channel = np.full(len(passed), -1 if names else 0, np.int32)
        for index, name in enumerate(names):
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise AnalysisError(f"channel {name!r}: {NAME_RULE}")
            inside = _condition(selected.channels[name], f"channel {name!r}", (self.length, len(passed)))
            inside = inside[passed] if len(inside) == self.length else inside
            if (both := inside & (channel >= 0)).any():
                raise AnalysisError(
                    f"the channels {names[channel[both][0]]!r} and {name!r} overlap, so {both.sum():,} events would "
                    f"count twice, first entry {self.stored.start + passed[both][0]}"
                )
            channel[inside] = index
        return names or [""], channel

    def _features(self, selected: Selected, chosen: Any, entries: np.ndarray) -> tuple[dict[str, Any], dict[str, int]]:
        plan, features, non_finite = self.plan, {}, {}
        scores = {name: self.masked.per_event(f"`{name}`", "classifier.scores") for name in plan.scores}
        for name, values in (scores or selected.features).items():
            values = chosen(values, f"feature {name!r}", np.float32)
            if scores:
                check_finite(values, f"the score {name!r}", entries)
            elif not isinstance(plan.selection, Expressions) or isinstance(plan.placeholders, dict):
                values = without_placeholders(values, name, plan.placeholders)
            if (bad := ~np.isfinite(values)).any():
                values, non_finite[name] = np.where(bad, np.float32(np.nan), values), int(bad.sum())
            features[name] = values
        if not features:
            raise AnalysisError("the selection returns no features")
        for name in plan.placeholders if isinstance(plan.placeholders, dict) else ():
            if name not in features and name not in self.stored:
                hint = suggestion(name, [*features, *self.stored])
                warnings.warn(f"placeholders: {name!r} is no column or feature{hint}", InputWarning, stacklevel=1)
        return features, non_finite

    def _tally(self, process: np.ndarray, weights: np.ndarray) -> dict[str, tuple[int, float]]:
        counts, sums = (np.bincount(process, each, len(self.processes)).tolist() for each in (None, weights))
        return {name: (count, float(total)) for name, count, total in zip(self.processes, counts, sums, strict=True)}


def _array(values: Any, what: str, lengths: tuple[int, ...], missing: Any) -> np.ndarray:
    if isinstance(values, ak.Array):
        if values.ndim > 1 or values.fields:
            raise AnalysisError(f"{what} needs one number for each event, but is of type {values.type.content}")
        values = ak.to_numpy(values)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), missing, values.data)
    values = np.asarray(values)
    if values.ndim != 1 or len(values) not in lengths or values.dtype.kind not in "biuf":
        raise AnalysisError(
            f"{what} needs one number for each of {lengths[0]:,} events, not {values.dtype}{values.shape}"
        )
    return values


def _condition(values: Any, what: str, lengths: tuple[int, ...]) -> np.ndarray:
    array = _array(values, what, lengths, False)
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise AnalysisError(f"{what} must be true or false for each event, but holds other numbers")
    return array.astype(bool, copy=False)


def _feature_sets(selected: Selected) -> dict[str, list[str]]:
    for name, members in selected.feature_sets.items():
        for member in members:
            if member not in selected.features:
                raise AnalysisError(
                    f"feature set {name!r}: no feature {member!r}{suggestion(member, selected.features)}"
                )
    return {"all": list(selected.features)} | {name: list(members) for name, members in selected.feature_sets.items()}


def _labels(codes: np.ndarray, names: list[str]) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()))
