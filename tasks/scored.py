"""The scored events as an input of the tasks that bin them."""

from typing import Any

from analysis.events.alternatives import sample_directions
from tasks.base import Task
from tasks.fingerprint import fingerprint
from tasks.outputs import Input
from tasks.score import ScoreEvents
from tasks.vary import VaryEvents


def scorings(task: Task, shapes: bool) -> list[Any]:
    """What to require: the nominal scoring, and if `shapes` the variations."""
    nominal = ScoreEvents.req(task, varied=False)
    return [nominal, VaryEvents.req(task)] if shapes and task.project.has_variations else [nominal]


def scored_events(required: list[Any], data: bool) -> Input:
    """Loads as `ScoredDatasets`: the simulation of these `scorings`, and if `data` the collisions too."""
    nominal, varying = required[0], required[1] if len(required) > 1 else None
    project, processes = nominal.project, list(nominal.analysis.processes)
    eras = {name: source.era for name, source in project.config.sources.items() if data or not source.dataset.data}
    varied = varying.dataset_fingerprints if varying else {}
    samples = {name: sample_directions(project.config, project.config.sources[name]) for name in eras}

    def load() -> Any:
        from analysis.stages.scored import ScoredChunk, ScoredDataset, ScoredDatasets

        counts = nominal.merged_output()["counts"].load().counts
        rescaling = varying.merged_output()["rescaling"].load().factors if varying else {}
        datasets = {}
        for name, era in eras.items():
            variations = project.variations(name) if name in varied else {}
            chunks = [
                ScoredChunk(nominal.branch_output(piece)["events"], varying.branch_output(piece) if variations else {})
                for piece in nominal.pieces([name])
            ]
            directions = {direction: key for key, each in variations.items() for direction in each.directions}
            datasets[name] = ScoredDataset(
                era, counts.get(name), chunks, directions, rescaling.get(name, {}), *samples[name]
            )
        return ScoredDatasets(processes, datasets)

    return Input(
        fingerprint([nominal.dataset_fingerprints[name] for name in eras], varied, samples, eras, processes), load
    )
