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
    """That of each event's own region; None if no region has one."""
    same_events: bool = False
    """Whether all but the weights is as in the nominal events."""
    yield_sums: YieldSums = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def uncertainty(self) -> str:
        return uncertainty_of(self.name)

    def without(self, nominal_rows: Sequence[int]) -> "VariedEvents":
        """As if the chunk lacked the events in these nominal rows, which are sorted."""
        kept = np.flatnonzero(~np.isin(self.nominal_row, nominal_rows))
        arrays: dict[str, Any] = {
            name: each.take(kept) for name, each in vars(self).items() if isinstance(each, np.ndarray | pa.Array)
        }
        arrays["nominal_row"] -= np.searchsorted(nominal_rows, arrays["nominal_row"])
        return replace(self, **arrays, features={name: values[kept] for name, values in self.features.items()})

    def changed_features(self, names: Sequence[str]) -> np.ndarray:
        """These features of the events that need scoring, as (events, features) in Fortran order."""
        rows = np.flatnonzero(self.changed)
        matrix = np.empty((len(names), len(rows)), np.float32)
        for column, name in zip(matrix, names, strict=True):
            column[:] = self.features[name] if len(rows) == len(self.changed) else self.features[name][rows]
        return matrix.T


def vary_chunk(plan: Plan, chunk: Chunk, variations: Iterable[Variation]) -> Iterator[VariedEvents]:
    """The nominal events of a chunk, which are the rows of `select_chunk`, and then those of each direction.

    Args:
        plan: The dataset's plan.
        chunk: Some entries of one of its files.
        variations: Any of the dataset's `plan_variations`.
    """
    variations = list(variations)
    lookups = {name: lookup for each in variations for name, lookup in each.lookups.items()}
    with ExitStack() as stack:
        # No yield lies inside `reporting`, which would take the caller's warnings and errors for ours.
        with reporting(plan, chunk) as known:
            opened = stack.enter_context(open_chunk(plan, chunk, lookups))
            first = Pass(opened, opened.nominal)
            rows = np.arange(len(first.rows))
            nominal = _events(NOMINAL, first, NO_CHANGE, rows, np.ones(len(rows), bool))
        yield nominal
        for name, direction in (item for each in variations for item in each.directions.items()):
            with reporting(plan, chunk, name) as sentences:
                if direction.moves_events:
                    events = _shifted(name, direction, first)
                else:
                    events = _reweighted(name, first.weight(direction), nominal)
                sums = varied_sums(first, name, direction)
            yield replace(events, yield_sums=sums, warnings=[each for each in sentences if each not in known])


def _events(name: str, run: Pass, direction: Direction, nominal_row: np.ndarray, changed: np.ndarray) -> VariedEvents:
    ids, weight, variable = run.chunk.ids[run.rows], run.weight(direction), run.variable
    return VariedEvents(name, run.entries, ids, *run.labels(), weight, run.features, nominal_row, changed, variable)


def _reweighted(name: str, weight: np.ndarray, nominal: VariedEvents) -> VariedEvents:
    return replace(nominal, name=name, weight=weight, changed=np.zeros(len(weight), bool), same_events=True)


def _shifted(name: str, direction: Direction, nominal: Pass) -> VariedEvents:
    chunk = nominal.chunk
    run = Pass(chunk, chunk.varied(direction), nominal)
    if direction.needs_computed_scores and nominal.stored_scores:
        raise AnalysisError(unshifted_scores(nominal.stored_scores[0]))
    if different := sorted(run.features.keys() ^ nominal.features.keys()):
        raise AnalysisError(f"the selection must give the same features under a shift, but {different} differ")
    row_of_entry = np.full(chunk.length, -1)
    row_of_entry[nominal.rows] = np.arange(len(nominal.rows))
    nominal_row = row_of_entry[run.rows]
    events = _events(name, run, direction, nominal_row, _changed(run.features, nominal.features, nominal_row))
    run.warn_of_unused(direction)
    same_rows = len(run.rows) == len(nominal.rows) and not events.changed.any()
    same_channels = same_rows and run.channels == nominal.channels and np.array_equal(run.channel, nominal.channel)
    now, before = events.variable, nominal.variable
    same_variable = now is None or before is None or np.array_equal(now, before, equal_nan=True)
    return replace(events, same_events=same_channels and same_variable)


def _changed(features: Mapping[str, np.ndarray], nominal: Mapping[str, np.ndarray], row: np.ndarray) -> np.ndarray:
    """Compared bit by bit, and only while an event may be unchanged: a shift of all jets takes one feature."""

    def same(name: str, events: np.ndarray) -> np.ndarray:
        return features[name][events].view(np.int32) == nominal[name][row[events]].view(np.int32)

    unchanged = np.flatnonzero(row >= 0)
    probe = unchanged[:PROBE]
    for name in sorted(features, key=lambda name: same(name, probe).sum()):
        unchanged = unchanged[same(name, unchanged)]
    changed = np.ones(len(row), bool)
    changed[unchanged] = False
    return changed
