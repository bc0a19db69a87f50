"""The scored events as an input of the tasks that bin them."""

from typing import Any

from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.config.hypothesis_views import rival_datasets
from analysis.events.alternatives import sample_directions
from tasks.base import Task
from tasks.hypothesis import UnderHypothesis
from tasks.outputs import Input
from tasks.score import ScoreEvents
from tasks.vary import VaryEvents

VIEW = "analysis.stages.hypothesis_events:seen_by"


def scorings(task: Task, shapes: bool) -> list[Any]:
    """What to require: the nominal scoring, and if `shapes` the variations."""
    nominal = ScoreEvents.req(task, varied=False)
    return [nominal, VaryEvents.req(task)] if shapes and task.project.has_variations else [nominal]


def scored_events(task: UnderHypothesis, required: list[Any], data: bool) -> Input:
    """Loads as `ScoredDatasets`: the task's simulation from these `scorings`, and if `data` the collisions too.

    With the collisions come the signals of the other hypotheses, so that blinding covers them and a scan can
    compare them.
    """
    nominal = required[0]
    varying: Any = required[1] if len(required) > 1 else None
    project, config, processes = task.project, task.analysis, list(task.analysis.processes)
    eras = {name: source.era for name, source in config.sources.items() if data or not source.dataset.data}
    varied = {name: each for name, each in varying.dataset_fingerprints.items() if name in eras} if varying else {}
    rivals = rival_datasets(project.config, task.hypothesis) if data else {}
    names = [*eras, *(name for each in rivals.values() for name in each)]
    samples = {name: sample_directions(project.config, project.config.sources[name]) for name in names}

    def load() -> Any:
        from analysis.stages.hypothesis_events import seen_by
        from analysis.stages.scored import ScoredChunk, ScoredDataset, ScoredDatasets

        counts = nominal.merged_output()["counts"].load().counts
        rescaling = varying.merged_output()["rescaling"].load().factors if varying else {}

        def dataset(name: str) -> ScoredDataset:
            variations = project.variations(name) if name in varied else {}
            chunks = [
                ScoredChunk(nominal.branch_output(piece)["events"], varying.branch_output(piece) if variations else {})
                for piece in nominal.pieces([name])
            ]
            directions = {direction: key for key, each in variations.items() for direction in each.directions}
            era = project.config.sources[name].era
            return ScoredDataset(era, counts.get(name), chunks, directions, rescaling.get(name, {}), *samples[name])

        others = {hypothesis: {name: dataset(name) for name in names} for hypothesis, names in rivals.items()}
        events = ScoredDatasets(processes, {name: dataset(name) for name in eras}, rivals=others)
        return seen_by(config, task.hypothesis, events)

    view = config.hypotheses and [task.hypothesis, config.hypotheses.points, code_fingerprint(VIEW)]
    datasets = [nominal.dataset_fingerprints[name] for name in names]
    return Input(fingerprint(datasets, varied, samples, eras, processes, view), load)
