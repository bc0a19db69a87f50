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
from analysis.study.tables import draw_sample, sampling_fractions

FEATURES_KEY = b"clusterbin.features"
"""In the sample's metadata: the selection's features, and its sets of them."""


@dataclass(frozen=True)
class SelectedEvents:
    cutflow: CutflowRecord
    chunks: Mapping[str, Sequence[Stored[pa.Table]]]


def sample_events(
    selected: SelectedEvents, factors: Mapping[str, float], max_events: int, left_out: Sequence[str] = ()
) -> pa.Table:
    """Draw the sample, weighted to one inverse femtobarn.

    Args:
        selected: The simulated datasets.
        factors: From `planning.training_factors`.
        max_events: The size of the sample.
        left_out: The channels that stay out of the training.
    """
    cutflow, parts = selected.cutflow, []
    counts = add_counts(cutflow.counts[name] for name in factors)
    if not (used := {stratum: n for stratum, n in counts.items() if (stratum[0] or INCLUSIVE) not in left_out}):
        raise AnalysisError("regions: no simulated event is left to train on; give a region 'train: true'")
    fractions = dict.fromkeys(counts, 0.0) | sampling_fractions(used, max_events)
    for name, factor in factors.items():
        scale = factor / (cutflow.sources[name].sum_of_weights or 1)
        parts += [draw_sample(chunk.load(), fractions, "training sample", scale) for chunk in selected.chunks[name]]
    sample = pa.concat_tables([part for part in parts if len(part)], promote_options="default").sort_by("event_id")
    return sample.replace_schema_metadata({FEATURES_KEY: json.dumps([cutflow.features, cutflow.feature_sets])})
