"""The selection on one set of a chunk's columns, nominal or shifted: its rows, channels, weights and features."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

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


class _SelectionColumns(NamedTuple):
    """The `columns` that a selection returns, and the names of those that differ from the nominal ones."""

    values: dict[str, Any]
    changed: list[str]


class Pass:
    """One run of the selection.

    `rows` are the chunk's rows of the selected events, and `entries` their rows in the file. `channel` has for each of
    them an index into `channels`. `cuts` says of every event of the chunk whether it passes each cut.

    Args:
        chunk: The open chunk.
        columns: Its columns, nominal or shifted.
        nominal: For shifted columns, the pass over the nominal ones.
    """

    def __init__(self, chunk: OpenChunk, columns: ChangedColumns, nominal: "Pass | None" = None) -> None:
        plan = chunk.plan
        self.chunk = chunk
        self.columns = columns
        self._nominal = nominal
        # Cuts, and comparisons in weights, see placeholders as they are stored, so that `mjj == -999` finds them.
        self.raw = chunk.scope(columns)
        self._masked = chunk.scope(columns, masked=True)
        self._weighing = chunk.scope(columns, masked=True, comparing=self.raw)
        self.generator_weight = generator_weights(plan, columns, self._weighing)
        self.dataset_weight = self.generator_weight
        if plan.weight:
            self.dataset_weight = self.generator_weight * self._weighing.per_event(plan.weight, "weight")
        if plan.polynomials:
            self.dataset_weight = self.dataset_weight * chunk.terms.constant

        self.selected = self._select()
        selection_cuts = {}
        for name, passes in self.selected.cuts.items():
            selection_cuts[name] = _condition(passes, f"cut {name!r}", (chunk.length,))
        self.cuts = self._all_cuts(selection_cuts)

        # The selection may give values for just the events that pass its own cuts, as it knows of no others.
        # `_passed` are the chunk's rows of those events, and `_kept` are the places of the selected ones among them.
        self._passed = rows_passing([self.cuts[ALL_EVENTS], *selection_cuts.values()])
        passes_all = np.logical_and.reduce(list(self.cuts.values()))
        self.channels, channel = self._channels(passes_all[self._passed])
        self._kept = np.flatnonzero(channel >= 0)
        self.rows = self._passed[self._kept]
        self.channel = channel[self._kept]
        self.entries = chunk.stored.start + self.rows

    def labels(self) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
        """Return the process and the channel of each selected event."""
        process_indices = self.chunk.process[self.rows]
        process = pa.DictionaryArray.from_arrays(process_indices, pa.array(self.chunk.processes))
        channel = pa.DictionaryArray.from_arrays(self.channel, pa.array(self.channels))
        return process, channel

    def weight(self, direction: Direction = NO_CHANGE) -> np.ndarray:
        """Return the whole weight of each selected event, with the changes of weights that a direction makes."""
        weight = self._uncorrected_weight
        for name, scale_factor in self.chunk.scale_factors.items():
            factor = scale_factor.product(self.full_scope, self.rows, direction.factors.get(name))
            weight = weight * check_finite(factor, f"correction {name!r}", self.entries)
        if direction.weight:
            weight = weight * self.varied_factor(direction, self.rows)
        return weight

    def terms(self, is_wanted: np.ndarray | None = None) -> np.ndarray | None:
        """Return the coefficients of all selected events, or of those in a mask; None without a polynomial."""
        if not self.chunk.plan.polynomials:
            return None
        return self.chunk.terms.of(self.rows if is_wanted is None else self.rows[is_wanted])

    def varied_factor(self, direction: Direction, rows: np.ndarray) -> np.ndarray:
        """Return the factor of a `weight` uncertainty in some rows of the chunk."""
        expression = str(direction.weight)
        factor = self.full_scope.per_event(expression, "the varied weight")[rows]
        self.full_scope.forget(expression)
        if direction.processes:
            is_affected = self.chunk.belongs(direction.processes)[rows]
            factor = np.where(is_affected, factor, 1.0)
        entries = self.chunk.stored.start + rows
        return check_finite(factor, f"the varied weight ({expression})", entries)

    def reference(self, keep_yield: KeepYield) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the events whose yield a weight must keep, and their weights before any correction."""
        if not isinstance(keep_yield, Before):
            return np.arange(self.chunk.length), self.generator_weight
        names = list(self.cuts)
        if keep_yield.before not in names:
            hint = suggestion(keep_yield.before, names) or f"; the cuts are {', '.join(names)}"
            raise AnalysisError(f"keep_yield: there is no cut {keep_yield.before!r}{hint}")
        conditions = [np.isfinite(self.dataset_weight)]
        for name, passes in self.cuts.items():
            if name == keep_yield.before:
                break
            conditions.append(passes)
        rows = rows_passing(conditions)
        return rows, self.dataset_weight[rows]

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """The features of the selected events, as float32 with NaN for any missing value.

        If the scores come from outside, they are the only features.
        """
        plan = self.chunk.plan
        features = self._external_scores() if plan.scores else self._selection_features()
        if plan.needs_features and not features:
            raise AnalysisError("the selection returns no features; with fixed bins, say 'classifier: none'")
        return features

    def _external_scores(self) -> dict[str, np.ndarray]:
        scores = {}
        for name in self.chunk.plan.scores:
            scores[name] = self._of_selected(self._score(name), f"feature {name!r}", np.float32)
            check_finite(scores[name], f"the score {name!r}", self.entries)
        return scores

    def _selection_features(self) -> dict[str, np.ndarray]:
        """Return the selection's features of the selected events, with NaN for placeholders and infinities."""
        plan = self.chunk.plan
        # Expressions have seen NaN for the columns' placeholders already, but a feature can have its own by name.
        may_hold_placeholders = not isinstance(plan.selection, Expressions) or isinstance(plan.placeholders, dict)
        features = {}
        for name, given in self.selected.features.items():
            values = self._of_selected(given, f"feature {name!r}", np.float32)
            if may_hold_placeholders:
                values = without_placeholders(values, name, plan.placeholders)
            is_infinite = np.isinf(values)
            if is_infinite.any():
                values = np.where(is_infinite, np.float32(np.nan), values)
            features[name] = values
        self._add_objects(features)
        return features

    @cached_property
    def variable(self) -> np.ndarray | None:
        """For each selected event the variable of its own region; None if no region has one."""
        return region_variable(self)

    def exact_feature(self, name: str) -> np.ndarray:
        """Return one of `features` in double precision, in which an event on a bin's edge stays there."""
        rounded = self.features[name]
        given = self.selected.features.get(name, rounded)  # the features of objects exist only rounded
        if name in self.chunk.plan.scores:
            given = self._score(name)
        exact = self._of_selected(given, f"feature {name!r}", np.float64)
        return np.where(np.isnan(rounded), np.nan, exact)

    @property
    def stored_scores(self) -> list[str]:
        """The external scores that the selection does not return, and that are read from the file."""
        returned = {*self.selected.features, *self.selected.columns}
        return [name for name in self.chunk.plan.scores if name not in returned]

    def _score(self, name: str) -> Any:
        """Return an external score from the selection's features, or else from its columns, or else from the file."""
        if name in self.selected.features:
            return self.selected.features[name]
        if name in self.selected.columns:
            return self.selected.columns[name]
        return self._masked.per_event(f"`{name}`", "classifier.scores")

    def _add_objects(self, features: dict[str, np.ndarray]) -> None:
        """Add the features that the selection's lists of objects give."""
        rows_by_length = {len(self._passed): self._kept, self.chunk.length: self.rows}
        for name, objects in self.selected.objects.items():
            for feature, values in object_features(name, objects, rows_by_length).items():
                if feature in features:
                    raise AnalysisError(f"the objects {name!r} give a feature {feature!r}; rename yours")
                features[feature] = values

    def warn_of_unused(self, direction: Direction) -> None:
        """Warn of each column that a direction shifts and that nothing has read in this pass."""
        for name in sorted(direction.columns.keys() - self.columns.used):
            warnings.warn(f"the shifted column {name} is never used", InputWarning, stacklevel=1)

    @cached_property
    def full_scope(self) -> ReusingScope:
        """The scope for corrections and varied weights, which also see the selection's `columns`."""
        extra, changed = self._selection_columns
        return self.chunk.scope(self.columns, extra, changed, masked=True, comparing=self.cut_scope)

    def scope_with(self, columns: Mapping[str, np.ndarray]) -> ReusingScope:
        """Return `full_scope` with further columns, which may differ from the nominal ones."""
        extra = {**self._selection_columns.values, **columns}
        changed = [*self._selection_columns.changed, *columns]
        unmasked = self.chunk.scope(self.columns, extra, changed)
        return self.chunk.scope(self.columns, extra, changed, masked=True, comparing=unmasked)

    @cached_property
    def cut_scope(self) -> ReusingScope:
        """The scope for filters, which see the selection's `columns`, and placeholders as they are stored."""
        extra, changed = self._selection_columns
        return self.chunk.scope(self.columns, extra, changed)

    @cached_property
    def _selection_columns(self) -> _SelectionColumns:
        columns = {name: _plain(values) for name, values in self.selected.columns.items()}
        changed = []
        if self._nominal:
            nominal = self._nominal._selection_columns.values
            for name, values in columns.items():
                if name not in nominal or not _are_equal(values, nominal[name]):
                    changed.append(name)
        return _SelectionColumns(columns, changed)

    @cached_property
    def _uncorrected_weight(self) -> np.ndarray:
        """The dataset's weight times the selection's, for each selected event."""
        plan = self.chunk.plan
        weight = check_finite(self.dataset_weight[self.rows], f"the weight ({plan.weight})", self.entries)
        if plan.data or self.selected.weight is None:
            return weight
        what = "the selection's weight"
        selection_weight = self._of_selected(self.selected.weight, what, np.float64)
        return check_finite(weight * selection_weight, what, self.entries)

    def _select(self) -> Selected:
        """Run the selection, whether it is a function or expressions."""
        plan = self.chunk.plan
        selection = plan.selection
        if not isinstance(selection, Expressions):
            return run_function(selection, self.columns, plan.labels)

        cuts = _conditions(self.raw, selection.cuts, "cut")
        features = {}
        for name, expression in selection.features.items():
            features[name] = self._masked.per_event(expression, f"feature {name!r}")
        channels = _conditions(self.raw, selection.channels, "channel")
        weight = None
        if selection.weight and not plan.data:
            weight = self._weighing.per_event(str(selection.weight), "selection.weight")
        objects = {}
        for name, configured in selection.objects.items():
            objects[name] = object_list(name, configured, self._masked, self.raw)
        return Selected(cuts, features, channels, weight, feature_sets=selection.feature_sets, objects=objects)

    def _all_cuts(self, selection_cuts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the cuts in the order of the cutflow: the dataset's, the filters, and then the selection's."""
        chunk = self.chunk
        plan = chunk.plan
        cuts = {ALL_EVENTS: np.ones(chunk.length, bool)}
        if plan.golden_json:
            cuts[GOLDEN_JSON] = chunk.certified
        if plan.cut:
            cuts[DATASET_CUT] = self.raw.condition(plan.cut, "cut") & chunk.has_process
        if plan.data and plan.process and plan.weight:
            # A weight of zero may be all that keeps the blinded collisions out of a background from data.
            cuts[DATASET_CUT] = cuts.get(DATASET_CUT, True) & (self.dataset_weight != 0)
        filters = _conditions(self.cut_scope, plan.filters, "filter") if plan.filters else {}
        for name, passes in [*filters.items(), *selection_cuts.items()]:
            if name in (*cuts, GOLDEN_JSON, DATASET_CUT, IN_A_CHANNEL):
                raise AnalysisError(f"the cutflow has its own row named {name!r}; rename this cut")
            cuts[name] = passes
        return cuts

    def _channels(self, passes_all: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Return the names of the channels, and the index of one for each event of `_passed`; -1 for none.

        `passes_all` says which of those events also pass the dataset's cuts and the filters.
        """
        names = list(self.selected.channels)
        if not names:  # all events are in one channel without a name
            return [""], np.where(passes_all, np.int32(0), np.int32(-1))
        passed = self._passed
        lengths = (self.chunk.length, len(passed))
        channel = np.full(len(passed), -1, np.int32)
        for index, name in enumerate(names):
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise AnalysisError(f"channel {name!r}: {NAME_RULE}")
            is_inside = _condition(self.selected.channels[name], f"channel {name!r}", lengths)
            if len(is_inside) == self.chunk.length:
                is_inside = is_inside[passed]
            is_inside = passes_all & is_inside
            is_in_two = is_inside & (channel >= 0)
            if is_in_two.any():
                first = np.argmax(is_in_two)
                raise AnalysisError(
                    f"the channels {names[channel[first]]!r} and {name!r} overlap, so {is_in_two.sum():,} events would "
                    f"count twice, first entry {self.chunk.stored.start + passed[first]}"
                )
            channel[is_inside] = index
        return names, channel

    def _of_selected(self, values: Any, what: str, dtype: type) -> np.ndarray:
        """Return the values of the selected events, from those of all events or of the ones that pass the selection."""
        array = one_for_each(values, what, (self.chunk.length, len(self._passed)), np.nan)
        if len(array) != len(self.rows):
            rows = self.rows if len(array) == self.chunk.length else self._kept
            array = array[rows]
        return array.astype(dtype, copy=False)


def rows_passing(conditions: list[np.ndarray]) -> np.ndarray:
    """Return the rows in which all conditions hold."""
    return np.flatnonzero(np.logical_and.reduce(conditions))


def _conditions(scope: ReusingScope, expressions: Mapping[str, str], what: str) -> dict[str, np.ndarray]:
    """Evaluate conditions by name. `what` is the word for one of them in messages."""
    return {name: scope.condition(expression, f"{what} {name!r}") for name, expression in expressions.items()}


def _plain(values: Any) -> Any:
    """Return a selection's column in the form that the columns of a file have."""
    layout = getattr(values, "layout", None)
    is_plain_list = isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy
    return values if is_plain_list else plain_column(ak.Array(values))


def _are_equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if not ops.same_shape(first, second):
        return False
    if ops.is_list(first):
        first, _ = ops.flat(first)
        second, _ = ops.flat(second)
    return np.array_equal(first, second)


def one_for_each(values: Any, what: str, lengths: tuple[int, ...], missing: Any) -> np.ndarray:
    """Return what a selection has given for each event as a plain array, with `missing` in the place of None.

    It is an error, in which `what` names the values, unless they are numbers and of one of these `lengths`.
    """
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
    """Return what a selection has given as a cut or channel as an array of booleans. None counts as false."""
    array = one_for_each(values, what, lengths, False)
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise AnalysisError(f"{what} must be true or false for each event, but holds other numbers")
    return array.astype(bool, copy=False)
