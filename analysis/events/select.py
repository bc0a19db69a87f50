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
    with reporting(plan, chunk) as sentences, open_chunk(plan, chunk) as opened:
        run = Pass(opened, opened.nominal)
        out_of_range = {}
        if plan.corrections:
            out_of_range = check_factors(opened.scale_factors, run.full_scope, run.rows)
        weight = run.weight()
        refuse_generator_weight_twice(plan, opened.nominal, run.selected.weight)
        table = _table(run, weight)
        _warn_of_unknown_placeholders(run)
        cutflow = _cutflow(run, weight, out_of_range)
    cutflow = replace(cutflow, warnings=dict.fromkeys(sentences, cutflow.entries))
    return table.replace_schema_metadata({METADATA_KEY: json.dumps(cutflow.to_dict())})


def _table(run: Pass, weight: np.ndarray) -> pa.Table:
    process, channel = run.labels()
    columns = {
        "event_id": run.chunk.ids[run.rows],
        "entry": run.entries,
        "process": process,
        "channel": channel,
        "event_weight": weight,
    }
    for name, values in run.features.items():
        columns[f"feature:{name}"] = values
    if run.variable is not None:
        columns["variable"] = run.variable
    return pa.table(columns)


def _cutflow(run: Pass, weight: np.ndarray, out_of_range: dict[str, int]) -> Cutflow:
    """Return the cutflow of a pass without its warnings. `weight` is the whole weight of each selected event."""
    chunk = run.chunk
    plan = chunk.plan
    cuts, undecided = _count_after_cuts(run)
    selected = {}
    for index, channel in enumerate(run.channels):
        is_inside = run.channel == index
        selected[channel] = _tally(chunk, run.rows[is_inside], weight[is_inside])
    non_finite = {}
    for name, values in run.features.items():
        missing = int(np.isnan(values).sum())
        if missing:
            non_finite[name] = missing

    return Cutflow(
        entries=chunk.length,
        generator_sum=generator_sum(plan, chunk.stored, run.generator_weight),
        stored_generator_sum=float(run.generator_weight.sum()),
        cuts=cuts,
        selected=selected,
        features=list(run.features),
        feature_sets={} if plan.scores else _feature_sets(run),
        non_finite=non_finite,
        undecided=undecided,
        bad_inputs={} if isinstance(plan.selection, Expressions) else run.columns.non_finite(),
        out_of_range=out_of_range,
        numberings=[chunk.numbered_by] if chunk.numbered_by and len(run.rows) else [],
        yield_sums=nominal_sums(run),
    )


def _count_after_cuts(run: Pass) -> tuple[dict[str, Tally], dict[str, int]]:
    """Return what is left after each cut, and how many events each cut loses that have NaN in one of its columns."""
    chunk = run.chunk
    expressions = dict(chunk.plan.cut_expressions)
    if chunk.plan.cut:
        expressions[DATASET_CUT] = chunk.plan.cut
    # Only rejected events can have a weight that is not finite.
    weight = np.where(np.isfinite(run.dataset_weight), run.dataset_weight, 0.0)

    tallies = {}
    undecided = {}
    is_left = np.ones(chunk.length, bool)
    for name, passes in run.cuts.items():
        if name in expressions:
            is_undecided = is_left & ~passes & run.raw.undefined(expressions[name])
            if is_undecided.any():
                undecided[name] = int(is_undecided.sum())
        is_left = is_left & passes
        tallies[name] = _tally(chunk, is_left, weight[is_left])
    if run.selected.channels:
        tallies[IN_A_CHANNEL] = _tally(chunk, run.rows, weight[run.rows])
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


def _feature_sets(run: Pass) -> dict[str, list[str]]:
    """Return the selection's feature sets and the set "all", with the features in the place of a list of objects."""
    features = list(run.features)
    feature_sets = {"all": features}
    for name, members in run.selected.feature_sets.items():
        feature_sets[name] = expand_features(members, features, {}, f"feature set {name!r}")
    return feature_sets


def _warn_of_unknown_placeholders(run: Pass) -> None:
    placeholders = run.chunk.plan.placeholders
    if not isinstance(placeholders, dict):
        return
    for name in placeholders:
        if name not in run.features and name not in run.columns:
            hint = suggestion(name, [*run.features, *run.columns])
            warnings.warn(f"placeholders: {name!r} is no column or feature{hint}", InputWarning, stacklevel=1)
