"""The events and the cutflow of an analysis with hypotheses, as one of them sees them."""

from dataclasses import replace

from analysis.config import Analysis
from analysis.config.hypotheses import Hypotheses
from analysis.errors import AnalysisError
from analysis.events.bookkeeping.cutflow import add_tallies
from analysis.records.selection import CutflowRecord
from analysis.stages.scored import ScoredDatasets
from analysis.study.hypothesis_scores import ScoreView


def seen_by(config: Analysis, hypothesis: str, events: ScoredDatasets) -> ScoredDatasets:
    """The events with the scores of this hypothesis.

    Args:
        config: The analysis under the hypothesis.
        hypothesis: Its name; empty in an analysis without any.
        events: Its datasets, with all of the classifier's scores.
    """
    hypotheses: Hypotheses | None = config.hypotheses  # the hint puts this class into the fingerprint
    if hypotheses is None:
        return events
    for name, dataset in events.datasets.items():
        is_signal = any(config.processes[process].signal for _, process, _ in dataset.counts or ())
        if is_signal and not hypotheses.owner(config.sources[name].own_name):
            raise AnalysisError(
                f"{config.where(*config.sources[name].key)}: it holds signal events, which belong to no hypothesis; "
                "give each signal a dataset of its own, with a 'cut' if they share files"
            )
    return replace(events, view=ScoreView.of(config, hypothesis, events.classes))


def cutflow_of(config: Analysis, cutflow: CutflowRecord) -> CutflowRecord:
    """The cutflow without the signals of the other hypotheses.

    Args:
        config: The analysis under one hypothesis.
        cutflow: Of all datasets.
    """
    sources = {name: each for name, each in cutflow.sources.items() if name in config.sources}
    others = [each.processes for name, each in cutflow.sources.items() if name not in sources]
    signals = {process for each in others for process, count in each.items() if count.events}
    totals = add_tallies(
        {process: (count.events, count.yield_) for process, count in each.processes.items()}
        for each in sources.values()
    )
    own = {process: totals.get(process, (0, 0.0)) for process in signals}
    return cutflow.model_copy(
        update={
            "sources": sources,
            "events": cutflow.events | {process: events for process, (events, _) in own.items()},
            "yields": cutflow.yields | {process: total for process, (_, total) in own.items()},
            "counts": {name: rows for name, rows in cutflow.counts.items() if name in sources},
        }
    )
