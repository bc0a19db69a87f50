"""The bounded sample of simulated events that classifiers are trained on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError
from analysis.records import Stored
from analysis.records.events import Counts, add_counts
from analysis.records.selection import CutflowRecord
from analysis.steps.scoring.tables import Stratum, draw_sample, join_samples, sampling_fractions

FEATURES_KEY = b"clusterbin.features"
"""In the sample's metadata: the selection's features, and its sets of them."""


@dataclass(frozen=True)
class SelectedEvents:
    """What the selection has left: the cutflow of all datasets, and the table of each chunk of each dataset."""

    cutflow: CutflowRecord
    chunks: Mapping[str, Sequence[Stored[pa.Table]]]


def sample_events(
    selected: SelectedEvents,
    factors: Mapping[str, float],
    classes: Mapping[str, str],
    max_events: int,
    left_out: Sequence[str] = (),
) -> pa.Table:
    """Return the sample, in the order of the event numbers and weighted to one inverse femtobarn.

    Args:
        selected: The simulated datasets.
        factors: The yield of each dataset in 1/fb, from `planning.training_factors`.
        classes: For the datasets of a hypothesis, the name that takes the place of their process.
        max_events: The size of the sample.
        left_out: The categories that stay out of the training.
    """
    cutflow = selected.cutflow
    counts = add_counts(_counts_by_class(cutflow.counts[dataset], classes.get(dataset)) for dataset in factors)
    fractions = _training_fractions(counts, max_events, left_out)

    parts = []
    for dataset, factor in factors.items():
        scale = factor / (cutflow.sources[dataset].sum_of_weights or 1)
        for chunk in selected.chunks[dataset]:
            table = chunk.load()
            if dataset in classes:
                table = _in_class(table, classes[dataset])
            parts.append(draw_sample(table, fractions, "training sample", scale))

    sample = join_samples(parts).sort_by("event_id")
    features = json.dumps([cutflow.features, cutflow.feature_sets])
    return sample.replace_schema_metadata({FEATURES_KEY: features})


def _counts_by_class(counts: Counts, class_name: str | None) -> Counts:
    """Return a dataset's counts with its class, if it has one, in the place of their process."""
    if class_name is None:
        return counts
    return [(category, class_name, count) for category, _, count in counts]


def _training_fractions(
    counts: Mapping[Stratum, int], max_events: int, left_out: Sequence[str]
) -> dict[Stratum, float]:
    """Return the fraction of each stratum's events to keep, which is 0 in the categories that are `left_out`."""
    used_counts = {}
    for (category, process), count in counts.items():
        if (category or INCLUSIVE) not in left_out:
            used_counts[category, process] = count
    if not used_counts:
        raise AnalysisError("regions: no simulated event is left to train on; give a region 'train: true'")
    return dict.fromkeys(counts, 0.0) | sampling_fractions(used_counts, max_events)


def _in_class(table: pa.Table, class_name: str) -> pa.Table:
    """Return the events with `class_name` in the place of their process."""
    position = table.column_names.index("process")
    column = pa.repeat(class_name, len(table)).cast(table["process"].type)
    return table.set_column(position, "process", column)
