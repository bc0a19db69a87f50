"""The bounded sample of simulated events that classifiers are trained on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from analysis.config.regions import INCLUSIVE
from analysis.errors import AnalysisError
from analysis.records import Stored
from analysis.records.events import add_counts
from analysis.records.selection import CutflowRecord
from analysis.steps.scoring.tables import draw_sample, sampling_fractions

FEATURES_KEY = b"clusterbin.features"
"""In the sample's metadata: the selection's features, and its sets of them."""


@dataclass(frozen=True)
class SelectedEvents:
    cutflow: CutflowRecord
    chunks: Mapping[str, Sequence[Stored[pa.Table]]]


def sample_events(
    selected: SelectedEvents,
    factors: Mapping[str, float],
    classes: Mapping[str, str],
    max_events: int,
    left_out: Sequence[str] = (),
) -> pa.Table:
    """Draw the sample, weighted to one inverse femtobarn.

    Args:
        selected: The simulated datasets.
        factors: From `planning.training_factors`.
        classes: For the datasets of a hypothesis, the name that takes the place of their process.
        max_events: The size of the sample.
        left_out: The channels that stay out of the training.
    """
    cutflow, parts = selected.cutflow, []
    counts = add_counts(
        [(channel, classes.get(name, process), count) for channel, process, count in cutflow.counts[name]]
        for name in factors
    )
    if not (used := {stratum: n for stratum, n in counts.items() if (stratum[0] or INCLUSIVE) not in left_out}):
        raise AnalysisError("regions: no simulated event is left to train on; give a region 'train: true'")
    fractions = dict.fromkeys(counts, 0.0) | sampling_fractions(used, max_events)
    for name, factor in factors.items():
        scale = factor / (cutflow.sources[name].sum_of_weights or 1)
        for chunk in selected.chunks[name]:
            table = _in_class(chunk.load(), classes[name]) if name in classes else chunk.load()
            parts.append(draw_sample(table, fractions, "training sample", scale))
    sample = pa.concat_tables([part for part in parts if len(part)], promote_options="default").sort_by("event_id")
    return sample.replace_schema_metadata({FEATURES_KEY: json.dumps([cutflow.features, cutflow.feature_sets])})


def _in_class(table: pa.Table, name: str) -> pa.Table:
    position = table.column_names.index("process")
    return table.set_column(position, "process", pa.repeat(name, len(table)).cast(table["process"].type))
