"""How well the scores separate the processes."""

from analysis.classifiers import evaluate
from analysis.config import Analysis
from analysis.records.classifier import PerformanceRecord
from analysis.steps.likelihood.guarding import nominal_arrays, signal_columns
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.datasets import ScoredDatasets, ScoreSample
from analysis.steps.scoring.highest_score import score_stacks


def evaluate_scores(config: Analysis, sample: ScoreSample, events: ScoredDatasets, unblind: bool) -> PerformanceRecord:
    """ROC curves and the confusion matrix from the sample, and the highest score of all events, in the signal regions.

    Args:
        config: The processes and the blinding.
        sample: A bounded sample of the simulation.
        events: Simulation and collision data.
        unblind: Whether the data are shown in all bins.
    """
    search = Search(config, list(sample.batches))
    channels = [each for each in sample.batches if search.region(each).kind == "signal"] or list(sample.batches)
    stream = ({c: batch for c, batch in batches.items() if c in channels} for batches in events.stream(varied=False))
    scores, process, weight = nominal_arrays(batch for channel in channels for batch in sample.batches[channel])
    columns = signal_columns(sample.batches, search.is_signal)
    return PerformanceRecord(
        **vars(evaluate(scores, process, weight, search.signals, columns, len(search.processes))),
        classes=sample.record.classes,
        signal_classes=columns,
        processes=search.processes,
        stacks=score_stacks(search, stream, scores, unblind),
    )
