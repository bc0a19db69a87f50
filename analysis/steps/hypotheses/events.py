"""The events of an analysis with hypotheses, as one of them sees them."""

from dataclasses import replace

from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.config import Analysis
from analysis.config.hypotheses import Hypotheses
from analysis.errors import AnalysisError
from analysis.steps.scoring.datasets import ScoredDatasets


def seen_by(config: Analysis, hypothesis: str, events: ScoredDatasets) -> ScoredDatasets:
    """Return the events with the scores of this hypothesis.

    Args:
        config: The analysis under the hypothesis.
        hypothesis: Its name; empty in an analysis without any.
        events: Its datasets, with all of the classifier's scores.
    """
    hypotheses: Hypotheses | None = config.hypotheses  # the hint puts this class into the fingerprint
    if hypotheses is None:
        return events
    for name, scored in events.datasets.items():
        processes = [process for _, process, _ in scored.counts or ()]
        if not any(config.processes[process].signal for process in processes):
            continue
        dataset = config.all_datasets[name]
        if not hypotheses.owner(dataset.own_name):
            raise AnalysisError(
                f"{config.where(*dataset.key)}: it holds signal events, which belong to no "
                "hypothesis; give each signal a dataset of its own, with a 'cut' if they share files"
            )
    if not events.classes:  # the events of a plot that needs no classifier
        return events
    return replace(events, view=ScoreView.of(config, hypothesis, events.classes))
