"""All variations of one chunk from one read of its file: selected and scored in memory, and stored as differences."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from analysis.classifiers import Scorer
from analysis.errors import AnalysisError
from analysis.events.plan import Plan
from analysis.events.readers.files import Chunk
from analysis.events.variations import Variation, rescaling, rescaling_by_process
from analysis.events.vary import VariedEvents, vary_chunk
from analysis.records import Stored
from analysis.records.events import Rescaling
from analysis.steps.scoring.batches import Labels, Scored, Varied
from analysis.steps.scoring.stored_variations import headers, pack, packed_table, terms_of_moved
from analysis.steps.scoring.tables import codes


class VariedChunk(NamedTuple):
    """The packed table of one chunk under all directions of one uncertainty."""

    uncertainty: str
    table: pa.Table
    warnings: list[str]


def vary_events(
    scorer: Scorer,
    plan: Plan,
    chunk: Chunk,
    variations: Sequence[Variation],
    scored: pa.Table,
    scale: float,
    duplicates: Sequence[int] = (),
) -> Iterator[VariedChunk]:
    """Select and score a chunk under some uncertainties, and yield the result of one after the other.

    Args:
        scorer: From `load_scorer`.
        plan: What to do with each chunk of this dataset.
        chunk: The file and the entries.
        variations: The uncertainties to apply.
        scored: The chunk's nominal events, from `score_events`.
        scale: The dataset's factor from stored weights to expected events.
        duplicates: The rows of collisions that were seen before, which `scored` lacks.
    """
    directions = vary_chunk(plan, chunk, variations)
    if len(duplicates):
        directions = (events.without(duplicates) for events in directions)
    first = next(directions)  # the nominal events, selected once more
    labels = Labels(first.process.dictionary.to_pylist(), first.channel.dictionary.to_pylist())
    nominal = Scored.of(scored, labels)
    if not np.array_equal(first.event_id, nominal.event_id):
        raise AnalysisError(
            f"dataset {plan.full_name!r}: {chunk.path}: the selection has chosen other events than in its first run, "
            "so no variation can be compared with them; seed any random numbers by the event"
        )
    for variation in variations:
        rows = []
        warnings = []
        for events in itertools.islice(directions, len(variation.directions)):
            varied = _against_nominal(events, nominal, labels, scorer).scaled(scale, scale)
            rows.append(pack(events.name, varied, nominal, labels, yield_sums=events.yield_sums))
            warnings += events.warnings
        distinct_warnings = list(dict.fromkeys(warnings))
        yield VariedChunk(variation.name, packed_table(rows), distinct_warnings)


def _against_nominal(events: VariedEvents, nominal: Scored, labels: Labels, scorer: Scorer) -> Varied:
    """Split the events of one direction into those that only get a new weight, and those that move."""
    if events.same_events:
        no_rows = np.empty(0, np.intp)
        return Varied(events.weight, nominal.take(no_rows), no_rows)
    category = codes(pa.chunked_array([events.channel]), labels.categories)
    stays = _stays_in_place(events, category, nominal)
    new_weight = np.zeros(len(nominal))  # 0 for a nominal event that moves or is no longer selected
    new_weight[events.nominal_row[stays]] = events.weight[stays]

    rows = np.flatnonzero(~stays)
    nominal_row = events.nominal_row[rows]
    has_new_features = events.changed[rows]
    scores = np.empty((len(rows), nominal.scores.shape[1]), np.float32)
    scores[~has_new_features] = nominal.scores[nominal_row[~has_new_features]]
    new_features = events.changed_features(scorer.feature_names)
    scores[has_new_features] = scorer.score(new_features, events.event_id[events.changed])

    process = codes(pa.chunked_array([events.process]), labels.processes)[rows]
    variable = None if events.variable is None else events.variable[rows]
    terms = None if events.new_terms is None else terms_of_moved(nominal, nominal_row, events.new_terms)
    moved = Scored(events.event_id[rows], process, category[rows], scores, events.weight[rows], variable, terms)
    return Varied(new_weight, moved, nominal_row)


def _stays_in_place(events: VariedEvents, category: np.ndarray, nominal: Scored) -> np.ndarray:
    """Return which events have the same features, category and region's variable as without the variation."""
    stays = ~events.changed  # each test below looks only at the events that have passed those before
    stays[stays] = category[stays] == nominal.category[events.nominal_row[stays]]
    if events.variable is not None and nominal.variable is not None:
        now = events.variable[stays]
        before = nominal.variable[events.nominal_row[stays]]
        stays[stays] = (now == before) | (np.isnan(now) & np.isnan(before))
    return stays


def keep_yields(datasets: Mapping[str, Sequence[Sequence[Stored[pa.Table]]]]) -> Rescaling:
    """Return the factors that give each dataset back the yield which a varied weight must keep.

    Args:
        datasets: For each uncertainty that may need one, the tables of all the dataset's chunks.
    """
    factors: dict[str, dict[str, float]] = {name: {} for name in datasets}
    of_processes: dict[str, dict[str, dict[str, float]]] = {}
    for name, uncertainties in datasets.items():
        for tables in uncertainties:
            notes_by_chunk = [headers(table.load()) for table in tables]
            for direction in notes_by_chunk[0]:
                yield_sums = [notes[direction]["yield_sums"] for notes in notes_by_chunk]
                factors[name][direction] = rescaling(yield_sums)
                if by_process := rescaling_by_process(yield_sums):
                    of_processes.setdefault(name, {})[direction] = by_process
    return Rescaling(factors, of_processes)
