"""The scored events as an input of the tasks that bin them."""

import itertools
from collections.abc import Iterable
from typing import Any

from analysis.config.hypothesis_views import rival_datasets
from analysis.systematics import sample_directions
from tasks.base import Task
from tasks.core.outputs import Input
from tasks.hypothesis import UnderHypothesis
from tasks.score import ScoreEvents
from tasks.vary import VaryEvents


def scorings(task: Task, shapes: bool) -> list[Any]:
    """Return what to require: the nominal scoring, and if `shapes` the variations."""
    nominal = ScoreEvents.req(task, varied=False)
    return [nominal, VaryEvents.req(task)] if shapes and task.project.has_variations else [nominal]


def scored_events(task: UnderHypothesis, required: list[Any], data: bool) -> Input:
    """Return an input that loads as `ScoredDatasets`.

    Args:
        task: The task that reads it, under its hypothesis.
        required: Its `scorings`.
        data: Whether the collisions come with the simulation. With them come the signals of the other hypotheses, so
            that blinding covers them and a scan can compare them.
    """
    nominal = required[0]
    varying: Any = required[1] if len(required) > 1 else None
    config = task.analysis
    all_hypotheses = task.project.config
    names = [name for name, source in config.all_datasets.items() if data or not source.entry.data]
    rivals = rival_datasets(all_hypotheses, task.hypothesis) if data else {}
    varied = {}
    if varying:
        varied = {name: varying.dataset_fingerprints[name] for name in names if name in varying.dataset_fingerprints}
    samples = {}
    for name in itertools.chain(names, *rivals.values()):
        samples[name] = sample_directions(all_hypotheses, all_hypotheses.all_datasets[name])

    def load() -> Any:
        from analysis.steps.hypotheses.events import seen_by
        from analysis.steps.scoring.datasets import ScoredChunk, ScoredDataset, ScoredDatasets, StoredDataset

        counts = nominal.merged_output()["counts"].load()
        rescaling = varying.merged_output()["rescaling"].load() if varying else None

        def datasets(wanted: Iterable[str]) -> dict[str, ScoredDataset]:
            found = {}
            for name in wanted:
                variations = task.project.variations(name) if name in varied else {}
                chunks = []
                for piece in task.project.pieces(name):
                    varied_tables = varying.branch_output(piece) if variations else {}
                    chunks.append(ScoredChunk(nominal.branch_output(piece)["events"], varied_tables))
                stored = StoredDataset(name, all_hypotheses.all_datasets[name].era, chunks, variations, samples[name])
                found[name] = stored.completed(counts, rescaling)
            return found

        rival_signals = {hypothesis: datasets(signals) for hypothesis, signals in rivals.items()}
        events = ScoredDatasets(list(config.processes), datasets(names), rivals=rival_signals)
        return seen_by(config, task.hypothesis, events)

    scored = {name: nominal.dataset_fingerprints[name] for name in samples}
    view = config.hypotheses and [task.hypothesis, config.hypotheses.points]
    return Input([scored, varied, samples, rivals, list(config.processes), view], load)
