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
from analysis.events.open_chunk import open_chunk, reporting
from analysis.events.plan import Plan
from analysis.events.readers.files import Chunk
from analysis.events.selection import InputWarning


def select_chunk(plan: Plan, chunk: Chunk) -> pa.Table:
    """The selected events with their weights and features; `Cutflow.of(table.schema)` says what became of the rest.

    Args:
        plan: The dataset's plan.
        chunk: Some entries of one of its files.
    """
    with reporting(plan, chunk) as sentences, open_chunk(plan, chunk) as opened:
        events = Pass(opened, opened.nominal)
        out_of_range = check_factors(opened.scale_factors, events.full_scope, events.rows) if plan.corrections else {}
        weight, (process, channel) = events.weight(), events.labels()
        refuse_generator_weight_twice(plan, opened.nominal, events.selected.weight)
        table = pa.table(
            {
                "event_id": opened.ids[events.rows],
                "entry": events.entries,
                "process": process,
                "channel": channel,
                "event_weight": weight,
                **{f"feature:{name}": values for name, values in events.features.items()},
            }
        )
        if events.variable is not None:
            table = table.append_column("variable", pa.array(events.variable))
        _warn_of_unknown_placeholders(events)
        cutflow = _cutflow(events, weight, out_of_range)
    cutflow = replace(cutflow, warnings=dict.fromkeys(sentences, cutflow.entries))
    return table.replace_schema_metadata({METADATA_KEY: json.dumps(cutflow.to_dict())})


def _cutflow(events: Pass, weight: np.ndarray, out_of_range: dict[str, int]) -> Cutflow:
    chunk, plan = events.chunk, events.chunk.plan
    before = np.where(np.isfinite(events.dataset_weight), events.dataset_weight, 0.0)  # only in rejected events

    def tally(rows: np.ndarray, weights: np.ndarray) -> Tally:
        counts, sums = (np.bincount(chunk.process[rows], w, len(chunk.processes)).tolist() for w in (None, weights))
        return {name: (count, float(total)) for name, count, total in zip(chunk.processes, counts, sums, strict=True)}

    stages, undecided = _stages(events)
    missing = {name: int(np.isnan(values).sum()) for name, values in events.features.items()}
    return Cutflow(
        entries=chunk.length,
        generator_sum=generator_sum(plan, chunk.stored, events.generator_weight),
        stored_generator_sum=float(events.generator_weight.sum()),
        cuts={name: tally(alive, before[alive]) for name, alive in stages.items()},
        selected={
            name: tally(events.rows[events.channel == index], weight[events.channel == index])
            for index, name in enumerate(events.channels)
        },
        features=list(events.features),
        feature_sets={} if plan.scores else _feature_sets(events),
        non_finite={name: count for name, count in missing.items() if count},
        undecided=undecided,
        bad_inputs={} if isinstance(plan.selection, Expressions) else events.columns.non_finite(),
        out_of_range=out_of_range,
        numberings=[chunk.numbered_by] if chunk.numbered_by and len(events.rows) else [],
        yield_sums=nominal_sums(events),
    )


def _stages(events: Pass) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The events left after each cut, and how many each cut loses that have NaN in one of its columns."""
    plan, alive = events.chunk.plan, np.ones(events.chunk.length, bool)
    expressions = plan.cut_expressions | ({DATASET_CUT: plan.cut} if plan.cut else {})
    stages, undecided = {}, {}
    for name, passes in events.cuts.items():
        if name in expressions and (lost := int((alive & ~passes & events.raw.undefined(expressions[name])).sum())):
            undecided[name] = lost
        stages[name] = alive = alive & passes
    if events.selected.channels:
        stages[IN_A_CHANNEL] = events.rows
    return stages, undecided


def _feature_sets(events: Pass) -> dict[str, list[str]]:
    features = list(events.features)
    return {"all": features} | {
        name: expand_features(members, features, {}, f"feature set {name!r}")
        for name, members in events.selected.feature_sets.items()
    }


def _warn_of_unknown_placeholders(events: Pass) -> None:
    placeholders = events.chunk.plan.placeholders
    for name in placeholders if isinstance(placeholders, dict) else ():
        if name not in events.features and name not in events.columns:
            hint = suggestion(name, [*events.features, *events.columns])
            warnings.warn(f"placeholders: {name!r} is no column or feature{hint}", InputWarning, stacklevel=1)
