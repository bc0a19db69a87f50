"""The nominal events of one chunk as a table, with the cutflow that says what became of the rest."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa

from analysis.config.inputs import Expressions
from analysis.errors import suggestion
from analysis.events.bookkeeping.cutflow import DATASET_CUT, IN_A_CHANNEL, METADATA_KEY, Cutflow, Tally
from analysis.events.bookkeeping.summary import expand_features
from analysis.events.chunk_pass import Pass
from analysis.events.corrections.chunk_factors import check_factors
from analysis.events.corrections.weights import generator_sum, refuse_generator_weight_twice
from analysis.events.kept_yields import nominal_sums
from analysis.events.open_chunk import OpenChunk, open_chunk, reporting
from analysis.events.plan import Plan
from analysis.events.readers.files import Chunk
from analysis.events.selection import InputWarning


def select_chunk(plan: Plan, chunk: Chunk) -> pa.Table:
    """Return a chunk's selected events with their weights and features.

    `Cutflow.of(table.schema)` says what became of the rest.
    """
    with reporting(plan, chunk) as input_warnings, open_chunk(plan, chunk) as opened:
        event_pass = Pass(opened, opened.nominal)
        out_of_range = {}
        if plan.corrections:
            out_of_range = check_factors(opened.scale_factors, event_pass.full_scope, event_pass.rows)
        terms = event_pass.terms()  # before the weight, as its errors say more
        weight = event_pass.weight()
        refuse_generator_weight_twice(plan, opened.nominal, event_pass.selected.weight)
        table = _table(event_pass, weight, terms)
        _warn_of_unknown_placeholders(event_pass)
        cutflow = _cutflow(event_pass, weight, out_of_range)
    cutflow = replace(cutflow, warnings=dict.fromkeys(input_warnings, cutflow.entries))
    return table.replace_schema_metadata({METADATA_KEY: json.dumps(cutflow.to_dict())})


def _table(event_pass: Pass, weight: np.ndarray, terms: np.ndarray | None) -> pa.Table:
    """Return the selected events as they are stored."""
    process, channel = event_pass.labels()
    columns = {
        "event_id": event_pass.chunk.ids[event_pass.rows],
        "entry": event_pass.entries,
        "process": process,
        "channel": channel,
        "event_weight": weight,
    }
    for name, values in event_pass.features.items():
        columns[f"feature:{name}"] = values
    if event_pass.variable is not None:
        columns["variable"] = event_pass.variable
    if terms is not None:
        starts = np.arange(len(terms) + 1) * terms.shape[1]
        columns["terms"] = pa.LargeListArray.from_arrays(starts, terms.ravel())
    return pa.table(columns)


def _cutflow(event_pass: Pass, weight: np.ndarray, out_of_range: dict[str, int]) -> Cutflow:
    """Return the cutflow of a pass without its warnings. `weight` is the whole weight of each selected event."""
    chunk = event_pass.chunk
    plan = chunk.plan
    cuts, undecided = _count_after_cuts(event_pass)
    selected = {}
    for index, channel in enumerate(event_pass.channels):
        is_inside = event_pass.channel == index
        selected[channel] = _tally(chunk, event_pass.rows[is_inside], weight[is_inside])
    non_finite = {}
    for name, values in event_pass.features.items():
        missing = int(np.isnan(values).sum())
        if missing:
            non_finite[name] = missing

    return Cutflow(
        entries=chunk.length,
        generator_sum=generator_sum(plan, chunk.stored, event_pass.generator_weight),
        stored_generator_sum=float(event_pass.generator_weight.sum()),
        cuts=cuts,
        selected=selected,
        features=list(event_pass.features),
        feature_sets={} if plan.scores else _feature_sets(event_pass),
        non_finite=non_finite,
        undecided=undecided,
        bad_inputs={} if isinstance(plan.selection, Expressions) else event_pass.columns.non_finite(),
        out_of_range=out_of_range,
        numberings=[chunk.numbered_by] if chunk.numbered_by and len(event_pass.rows) else [],
        yield_sums=nominal_sums(event_pass),
        selection_columns=list(event_pass.selected.columns),
    )


def _count_after_cuts(event_pass: Pass) -> tuple[dict[str, Tally], dict[str, int]]:
    """Return what is left after each cut, and how many events each cut loses that have NaN in one of its columns."""
    chunk = event_pass.chunk
    expressions = dict(chunk.plan.cut_expressions)
    if chunk.plan.cut:
        expressions[DATASET_CUT] = chunk.plan.cut
    # Only rejected events can have a weight that is not finite.
    weight = np.where(np.isfinite(event_pass.dataset_weight), event_pass.dataset_weight, 0.0)

    tallies = {}
    undecided = {}
    is_left = np.ones(chunk.length, bool)
    for name, passes in event_pass.cuts.items():
        if name in expressions:
            is_undecided = is_left & ~passes & event_pass.raw.undefined(expressions[name])
            if is_undecided.any():
                undecided[name] = int(is_undecided.sum())
        is_left = is_left & passes
        tallies[name] = _tally(chunk, is_left, weight[is_left])
    if event_pass.selected.channels:
        tallies[IN_A_CHANNEL] = _tally(chunk, event_pass.rows, weight[event_pass.rows])
    return tallies, undecided


def _tally(chunk: OpenChunk, rows: np.ndarray, weights: np.ndarray) -> Tally:
    """Count some events of a chunk by process. `rows` are indices or a mask, and `weights` are of those events."""
    process = chunk.process[rows]
    counts = np.bincount(process, minlength=len(chunk.processes))
    sums = np.bincount(process, weights, minlength=len(chunk.processes))
    tally = {}
    for index, name in enumerate(chunk.processes):
        tally[name] = int(counts[index]), float(sums[index])
    return tally


def _feature_sets(event_pass: Pass) -> dict[str, list[str]]:
    """Return the selection's feature sets and the set "all", with the features in the place of a list of objects."""
    features = list(event_pass.features)
    feature_sets = {"all": features}
    for name, members in event_pass.selected.feature_sets.items():
        feature_sets[name] = expand_features(members, features, {}, f"feature set {name!r}")
    return feature_sets


def _warn_of_unknown_placeholders(event_pass: Pass) -> None:
    placeholders = event_pass.chunk.plan.placeholders
    if not isinstance(placeholders, dict):
        return
    for name in placeholders:
        if name not in event_pass.features and name not in event_pass.columns:
            hint = suggestion(name, [*event_pass.features, *event_pass.columns])
            warnings.warn(f"placeholders: {name!r} is no column or feature{hint}", InputWarning, stacklevel=1)
