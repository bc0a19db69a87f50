"""How well the scores separate the processes."""

from analysis.classifiers import evaluate
from analysis.config import Analysis
from analysis.records.classifier import PerformanceRecord
from analysis.steps.likelihood.guarding import nominal_arrays, signal_columns
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch
from analysis.steps.scoring.datasets import ScoredDatasets, ScoreSample
from analysis.steps.scoring.highest_score import score_stacks


def evaluate_scores(config: Analysis, sample: ScoreSample, events: ScoredDatasets, unblind: bool) -> PerformanceRecord:
    """Return how well the scores separate the processes in the signal regions, or in all channels if there is none.

    The ROC curves and the confusion matrix come from the sample, and the stacks of the highest score from all events.

    Args:
        config: The processes and the blinding.
        sample: A bounded sample of the simulation.
        events: Simulation and collision data.
        unblind: Whether the data are shown in all bins.
    """
    search = Search(config, list(sample.batches))
    channels = [channel for channel in sample.batches if search.region(channel).kind == "signal"]
    if not channels:
        channels = list(sample.batches)
    batches: list[Batch] = []
    for channel in channels:
        batches += sample.batches[channel]

    scores, process, weight = nominal_arrays(batches)
    columns = signal_columns(sample.batches, search.is_signal)
    performance = evaluate(scores, process, weight, search.signals, columns, len(search.processes))
    return PerformanceRecord(
        **vars(performance),
        classes=sample.record.classes,
        signal_classes=columns,
        processes=search.processes,
        stacks=score_stacks(search, events.nominal_stream(channels), scores, unblind),
    )
