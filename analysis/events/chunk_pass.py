"""The selection on one set of a chunk's columns, nominal or shifted: its rows, channels, weights and features."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa

from analysis.config.base import NAME, NAME_RULE
from analysis.config.corrections import Before, KeepYield
from analysis.config.inputs import Expressions
from analysis.errors import AnalysisError, suggestion
from analysis.events.bookkeeping.cutflow import ALL_EVENTS, DATASET_CUT, GOLDEN_JSON, IN_A_CHANNEL
from analysis.events.changes import ChangedColumns, ReusingScope
from analysis.events.corrections.weights import check_finite, generator_weights
from analysis.events.expressions import operations as ops
from analysis.events.functions import run_function
from analysis.events.object_lists import object_features, object_list
from analysis.events.open_chunk import OpenChunk
from analysis.events.readers.columns import without_placeholders
from analysis.events.readers.event_file import plain_column
from analysis.events.region_variables import region_variable
from analysis.events.selection import InputWarning, Selected
from analysis.events.variations import Direction

NO_CHANGE = Direction.model_construct()


class Pass:
    """One run of the selection.

    Args:
        chunk: The open chunk.
        columns: Its columns, nominal or shifted.
        nominal: For shifted columns, the pass over the nominal ones.
    """

    def __init__(self, chunk: OpenChunk, columns: ChangedColumns, nominal: "Pass | None" = None) -> None:
        self.chunk, self.columns, self._nominal, plan = chunk, columns, nominal, chunk.plan
        # Cuts, and comparisons in weights, see placeholders as they are stored, so that `mjj == -999` finds them.
        self.raw, self._masked = chunk.scope(columns), chunk.scope(columns, masked=True)
        self._weighing = chunk.scope(columns, masked=True, comparing=self.raw)
        self.generator_weight = self.dataset_weight = generator_weights(plan, columns, self._weighing)
        if plan.weight:
            self.dataset_weight = self.generator_weight * self._weighing.per_event(plan.weight, "weight")

        self.selected = self._select()
        own = {name: _condition(cut, f"cut {name!r}", (chunk.length,)) for name, cut in self.selected.cuts.items()}
        self.cuts = self._all_cuts(own)
        # The selection may give values for just the events that pass its own cuts, as it knows of no others.
        self._passed = np.flatnonzero(np.logical_and.reduce([self.cuts[ALL_EVENTS], *own.values()]))
        alive = np.logical_and.reduce(list(self.cuts.values()))[self._passed]
        self.channels, channel = self._channels(alive)
        self._kept = np.flatnonzero(channel >= 0)
        self.rows, self.channel = self._passed[self._kept], channel[self._kept]
        self.entries = chunk.stored.start + self.rows

    def labels(self) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
        """The process and the channel of each selected event."""
        process = pa.DictionaryArray.from_arrays(self.chunk.process[self.rows], pa.array(self.chunk.processes))
        return process, pa.DictionaryArray.from_arrays(self.channel, pa.array(self.channels))

    def weight(self, direction: Direction = NO_CHANGE) -> np.ndarray:
        """The whole weight of each selected event, with the changes of weights that a direction makes."""
        weight = self._uncorrected
        for name, each in self.chunk.scale_factors.items():
            factor = each.product(self.full_scope, self.rows, direction.factors.get(name))
            weight = weight * check_finite(factor, f"correction {name!r}", self.entries)
        return weight * self.varied_factor(direction, self.rows) if direction.weight else weight

    def varied_factor(self, direction: Direction, rows: np.ndarray) -> np.ndarray:
        """The factor of a `weight` uncertainty in some rows of the chunk."""
        factor = self.full_scope.per_event(str(direction.weight), "the varied weight")[rows]
        self.full_scope.forget(str(direction.weight))
        if direction.processes:
            factor = np.where(self.chunk.belongs(direction.processes)[rows], factor, 1.0)
        return check_finite(factor, f"the varied weight ({direction.weight})", self.chunk.stored.start + rows)

    def reference(self, keep_yield: KeepYield) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the events whose yield a weight must keep, and their weights before any correction."""
        if not isinstance(keep_yield, Before):
            return np.arange(self.chunk.length), self.generator_weight
        names = list(self.cuts)
        if keep_yield.before not in names:
            hint = suggestion(keep_yield.before, names) or f"; the cuts are {', '.join(names)}"
            raise AnalysisError(f"keep_yield: there is no cut {keep_yield.before!r}{hint}")
        earlier = [self.cuts[name] for name in [ALL_EVENTS, *names[: names.index(keep_yield.before)]]]
        rows = np.flatnonzero(np.logical_and.reduce(earlier) & np.isfinite(self.dataset_weight))
        return rows, self.dataset_weight[rows]

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """Those of the selected events, as float32 with NaN for any missing value."""
        plan, features = self.chunk.plan, {}
        scores = {name: self._score(name) for name in plan.scores}
        for name, values in (scores or self.selected.features).items():
            values = self._chosen(values, f"feature {name!r}", np.float32)
            if scores:
                check_finite(values, f"the score {name!r}", self.entries)
            elif not isinstance(plan.selection, Expressions) or isinstance(plan.placeholders, dict):
                values = without_placeholders(values, name, plan.placeholders)
            infinite = np.isinf(values)
            features[name] = np.where(infinite, np.float32(np.nan), values) if infinite.any() else values
        if not scores:
            self._add_objects(features)
        if plan.needs_features and not features:
            raise AnalysisError("the selection returns no features; with fixed bins, say 'classifier: none'")
        return features

    @cached_property
    def variable(self) -> np.ndarray | None:
        """For each selected event the variable of its own region; None if no region has one."""
        return region_variable(self)

    def exact_feature(self, name: str) -> np.ndarray:
        """One of `features` in double precision, in which an event on a bin's edge stays there."""
        rounded = self.features[name]
        given = self._score(name) if name in self.chunk.plan.scores else self.selected.features.get(name, rounded)
        return np.where(np.isnan(rounded), np.nan, self._chosen(given, f"feature {name!r}", np.float64))

    @property
    def stored_scores(self) -> list[str]:
        """The external scores that the selection does not return, and that are read from the file."""
        returned = {*self.selected.features, *self.selected.columns}
        return [name for name in self.chunk.plan.scores if name not in returned]

    def _score(self, name: str) -> Any:
        if name in self.stored_scores:
            return self._masked.per_event(f"`{name}`", "classifier.scores")
        return {**self.selected.columns, **self.selected.features}[name]

    def _add_objects(self, features: dict[str, np.ndarray]) -> None:
        rows = {len(self._passed): self._kept, self.chunk.length: self.rows}
        for name, objects in self.selected.objects.items():
            for feature, values in object_features(name, objects, rows).items():
                if features.setdefault(feature, values) is not values:
                    raise AnalysisError(f"the objects {name!r} give a feature {feature!r}; rename yours")

    def warn_of_unused(self, direction: Direction) -> None:
        for name in sorted(direction.columns.keys() - self.columns.used):
            warnings.warn(f"the shifted column {name} is never used", InputWarning, stacklevel=1)

    @cached_property
    def full_scope(self) -> ReusingScope:
        """For corrections and varied weights, which also see the selection's `columns`."""
        return self.chunk.scope(self.columns, *self._extra, masked=True, comparing=self.cut_scope)

    def scope_with(self, columns: Mapping[str, np.ndarray]) -> ReusingScope:
        """`full_scope` with further columns, which may differ from the nominal ones."""
        extra, changed = {**self._extra[0], **columns}, [*self._extra[1], *columns]
        stored = self.chunk.scope(self.columns, extra, changed)
        return self.chunk.scope(self.columns, extra, changed, masked=True, comparing=stored)

    @cached_property
    def cut_scope(self) -> ReusingScope:
        """The same with placeholders as they are stored."""
        return self.chunk.scope(self.columns, *self._extra)

    @cached_property
    def _extra(self) -> tuple[dict[str, Any], list[str]]:
        """The selection's `columns`, and the names of those that differ from the nominal ones."""
        extra = {name: _plain(values) for name, values in self.selected.columns.items()}
        nominal = self._nominal._extra[0] if self._nominal else extra
        return extra, [name for name in extra if name not in nominal or not _are_equal(extra[name], nominal[name])]

    @cached_property
    def _uncorrected(self) -> np.ndarray:
        plan = self.chunk.plan
        weight = check_finite(self.dataset_weight[self.rows], f"the weight ({plan.weight})", self.entries)
        if plan.data or self.selected.weight is None:
            return weight
        what = "the selection's weight"
        return check_finite(weight * self._chosen(self.selected.weight, what, np.float64), what, self.entries)

    def _select(self) -> Selected:
        plan, raw = self.chunk.plan, self.raw
        if not isinstance(selection := plan.selection, Expressions):
            return run_function(selection, self.columns, plan.labels)
        weighted = selection.weight and not plan.data
        return Selected(
            cuts={name: raw.condition(text, f"cut {name!r}") for name, text in selection.cuts.items()},
            features={
                name: self._masked.per_event(text, f"feature {name!r}") for name, text in selection.features.items()
            },
            channels={name: raw.condition(text, f"channel {name!r}") for name, text in selection.channels.items()},
            weight=self._weighing.per_event(str(selection.weight), "selection.weight") if weighted else None,
            feature_sets=selection.feature_sets,
            objects={name: object_list(name, each, self._masked, raw) for name, each in selection.objects.items()},
        )

    def _all_cuts(self, own: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        chunk, plan = self.chunk, self.chunk.plan
        cuts = {ALL_EVENTS: np.ones(chunk.length, bool)}
        if plan.golden_json:
            cuts[GOLDEN_JSON] = chunk.certified
        if plan.cut:
            cuts[DATASET_CUT] = self.raw.condition(plan.cut, "cut") & chunk.has_process
        if plan.data and plan.process and plan.weight:
            # A weight of zero may be all that keeps the blinded collisions out of a background from data.
            cuts[DATASET_CUT] = cuts.get(DATASET_CUT, True) & (self.dataset_weight != 0)
        filters = {name: self.cut_scope.condition(text, f"filter {name!r}") for name, text in plan.filters.items()}
        for name, passes in [*filters.items(), *own.items()]:
            if name in (*cuts, GOLDEN_JSON, DATASET_CUT, IN_A_CHANNEL):
                raise AnalysisError(f"the cutflow has its own row named {name!r}; rename this cut")
            cuts[name] = passes
        return cuts

    def _channels(self, alive: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The names of the channels, and the index of one for each event that passes the selection; -1 for none."""
        names, passed, length = list(self.selected.channels), self._passed, self.chunk.length
        if not names:
            return [""], np.where(alive, np.int32(0), np.int32(-1))
        channel = np.full(len(passed), -1, np.int32)
        for index, name in enumerate(names):
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise AnalysisError(f"channel {name!r}: {NAME_RULE}")
            inside = _condition(self.selected.channels[name], f"channel {name!r}", (length, len(passed)))
            inside = alive & (inside[passed] if len(inside) == length else inside)
            if (both := inside & (channel >= 0)).any():
                raise AnalysisError(
                    f"the channels {names[channel[both][0]]!r} and {name!r} overlap, so {both.sum():,} events would "
                    f"count twice, first entry {self.chunk.stored.start + passed[both][0]}"
                )
            channel[inside] = index
        return names, channel

    def _chosen(self, values: Any, what: str, dtype: type) -> np.ndarray:
        """The values of the selected events, from those of all events or of the ones that pass the selection."""
        array = one_for_each(values, what, (self.chunk.length, len(self._passed)), np.nan)
        if len(array) != len(self.rows):
            array = array[self.rows if len(array) == self.chunk.length else self._kept]
        return array.astype(dtype, copy=False)


def _plain(values: Any) -> Any:
    layout = getattr(values, "layout", None)
    is_plain_list = isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy
    return values if is_plain_list else plain_column(ak.Array(values))


def _are_equal(first: Any, second: Any) -> bool:
    if first is second or not ops.same_shape(first, second):
        return first is second
    if ops.is_list(first):
        first, second = ops.flat(first)[0], ops.flat(second)[0]
    return np.array_equal(first, second)


def one_for_each(values: Any, what: str, lengths: tuple[int, ...], missing: Any) -> np.ndarray:
    """What a selection has given for each event, as a plain array of one of these lengths."""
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
    array = one_for_each(values, what, lengths, False)
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise AnalysisError(f"{what} must be true or false for each event, but holds other numbers")
    return array.astype(bool, copy=False)
