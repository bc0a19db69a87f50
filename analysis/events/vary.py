"""The selected events of one chunk under each of its variations, from one read of the file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from analysis.config.stored_scores import unshifted_scores
from analysis.errors import AnalysisError
from analysis.events.chunk_pass import NO_CHANGE, Pass
from analysis.events.kept_yields import varied_sums
from analysis.events.open_chunk import open_chunk, reporting
from analysis.events.plan import Plan
from analysis.events.readers.files import Chunk
from analysis.events.variations import NOMINAL, Direction, Variation, YieldSums, uncertainty_of

PROBE = 64  # the events on which to see which features a shift changes most


@dataclass(frozen=True)
class VariedEvents:
    """The selected events of a chunk in one direction, in the order of their entries."""

    name: str
    """Either "nominal", or a direction such as "jes:up"."""
    entry: np.ndarray
    event_id: np.ndarray
    process: pa.DictionaryArray
    channel: pa.DictionaryArray
    weight: np.ndarray
    """The whole weight, before the dataset's scale and the `rescaling` of `yield_sums`."""
    features: dict[str, np.ndarray]
    nominal_row: np.ndarray
    """Each event's row among the nominal ones; -1 for one that is not among them."""
    changed: np.ndarray
    """Which events need scoring: the others have the features of their nominal row."""
    variable: np.ndarray | None = None
    """The variable of each event's own region; None if no region has one."""
    new_terms: np.ndarray | None = None
    """Under a shift, the coefficients of a polynomial for the events that are not among the nominal ones."""
    same_events: bool = False
    """Whether all but the weights is as in the nominal events."""
    yield_sums: YieldSums = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def uncertainty(self) -> str:
        """The name of the uncertainty to which the direction belongs."""
        return uncertainty_of(self.name)

    def without(self, nominal_rows: Sequence[int]) -> "VariedEvents":
        """Return the events as if the chunk lacked those in these nominal rows, which are sorted."""
        kept = np.flatnonzero(~np.isin(self.nominal_row, nominal_rows))
        arrays: dict[str, Any] = {}
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray | pa.Array):
                arrays[name] = values.take(kept)
        # A nominal row moves up by the number of rows that were dropped before it.
        arrays["nominal_row"] -= np.searchsorted(nominal_rows, arrays["nominal_row"])
        features = {name: values[kept] for name, values in self.features.items()}
        return replace(self, **arrays, features=features)

    def changed_features(self, names: Sequence[str]) -> np.ndarray:
        """Return these features of the events that need scoring, as (events, features) in Fortran order."""
        rows = np.flatnonzero(self.changed)
        matrix = np.empty((len(names), len(rows)), np.float32)
        all_changed = len(rows) == len(self.changed)
        for index, name in enumerate(names):
            values = self.features[name]
            matrix[index] = values if all_changed else values[rows]
        return matrix.T


def vary_chunk(plan: Plan, chunk: Chunk, variations: Iterable[Variation]) -> Iterator[VariedEvents]:
    """Yield the nominal events of a chunk, which are the rows of `select_chunk`, and then those of each direction.

    `variations` are any of the dataset's `plan_variations`.
    """
    lookups = {}
    directions: list[tuple[str, Direction]] = []
    for variation in variations:
        lookups.update(variation.lookups)
        directions += variation.directions.items()

    with ExitStack() as stack:
        # No yield lies inside `reporting`, which would take the caller's warnings and errors for ours.
        with reporting(plan, chunk) as nominal_warnings:
            opened = stack.enter_context(open_chunk(plan, chunk, lookups))
            nominal_pass = Pass(opened, opened.nominal)
            count = len(nominal_pass.rows)
            nominal = _events(NOMINAL, nominal_pass, NO_CHANGE, np.arange(count), np.ones(count, bool))
        yield nominal

        for name, direction in directions:
            with reporting(plan, chunk, name) as input_warnings:
                if direction.moves_events:
                    events = _shifted(name, direction, nominal_pass)
                else:
                    events = _reweighted(name, nominal_pass.weight(direction), nominal)
                sums = varied_sums(nominal_pass, name, direction)
            new_warnings = [warning for warning in input_warnings if warning not in nominal_warnings]
            yield replace(events, yield_sums=sums, warnings=new_warnings)


def _events(
    name: str, event_pass: Pass, direction: Direction, nominal_row: np.ndarray, changed: np.ndarray
) -> VariedEvents:
    """Return the events that a pass has selected, with the weights of a direction."""
    process, channel = event_pass.labels()
    return VariedEvents(
        name=name,
        entry=event_pass.entries,
        event_id=event_pass.chunk.ids[event_pass.rows],
        process=process,
        channel=channel,
        weight=event_pass.weight(direction),
        variable=event_pass.variable,
        features=event_pass.features,
        nominal_row=nominal_row,
        changed=changed,
    )


def _reweighted(name: str, weight: np.ndarray, nominal: VariedEvents) -> VariedEvents:
    """Return the nominal events with other weights."""
    return replace(nominal, name=name, weight=weight, changed=np.zeros(len(weight), bool), same_events=True)


def _shifted(name: str, direction: Direction, nominal: Pass) -> VariedEvents:
    """Run the selection again on the shifted columns, and return its events."""
    chunk = nominal.chunk
    event_pass = Pass(chunk, chunk.varied(direction), nominal)
    if direction.needs_computed_scores and nominal.stored_scores:
        raise AnalysisError(unshifted_scores(nominal.stored_scores[0]))
    different = sorted(event_pass.features.keys() ^ nominal.features.keys())
    if different:
        raise AnalysisError(f"the selection must give the same features under a shift, but {different} differ")

    row_among_nominal = np.full(chunk.length, -1)
    row_among_nominal[nominal.rows] = np.arange(len(nominal.rows))
    nominal_row = row_among_nominal[event_pass.rows]
    changed = _changed(event_pass.features, nominal.features, nominal_row)
    events = _events(name, event_pass, direction, nominal_row, changed)
    new_terms = event_pass.terms(nominal_row < 0)
    event_pass.warn_of_unused(direction)
    return replace(events, same_events=_same_events(event_pass, nominal, changed), new_terms=new_terms)


def _same_events(event_pass: Pass, nominal: Pass, changed: np.ndarray) -> bool:
    """Return whether a pass has the nominal events, with their features, channels and variable."""
    if len(event_pass.rows) != len(nominal.rows) or changed.any():
        return False
    if event_pass.channels != nominal.channels or not np.array_equal(event_pass.channel, nominal.channel):
        return False
    if event_pass.variable is None or nominal.variable is None:
        return True
    return np.array_equal(event_pass.variable, nominal.variable, equal_nan=True)


def _changed(
    features: Mapping[str, np.ndarray], nominal: Mapping[str, np.ndarray], nominal_row: np.ndarray
) -> np.ndarray:
    """Return which events are new or have other features than in their nominal row.

    An event is compared only while it may be unchanged, and first in the features that change most. So a shift of all
    jets takes one feature.
    """

    def is_same(name: str, rows: np.ndarray) -> np.ndarray:
        now = features[name][rows]
        before = nominal[name][nominal_row[rows]]
        return now.view(np.int32) == before.view(np.int32)  # bit by bit, so that NaN equals NaN

    unchanged = np.flatnonzero(nominal_row >= 0)
    probe = unchanged[:PROBE]
    for name in sorted(features, key=lambda name: is_same(name, probe).sum()):
        unchanged = unchanged[is_same(name, unchanged)]
    changed = np.ones(len(nominal_row), bool)
    changed[unchanged] = False
    return changed
