"""From a data frame of scored events to bins, a workspace and a limit, in one call."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.binning.sample import as_numbers, as_scores
from analysis.classifiers.imported import with_complement
from analysis.config import Analysis
from analysis.config.loader import from_content
from analysis.errors import AnalysisError, suggestion
from analysis.events.expressions.evaluate import Scope
from analysis.events.variations import Direction
from analysis.inference import Limit, upper_limit
from analysis.inference.models.spec import Workspace
from analysis.steps.bins.fitting import fit_bins
from analysis.steps.likelihood.guarding import fill, signal_columns
from analysis.steps.likelihood.search import AnyBins, Filled, Search, require_background_events
from analysis.steps.scoring.batches import Batch, Channel, Scored, Varied, batches_of
from analysis.support.text import counted
from analysis.systematics import check_systematics, plan_variations

SECTIONS = ("normalisations", "nuisances", "fit")


@dataclass(frozen=True)
class Analysed:
    """What `analyse` finds.

    Attributes:
        bins: Those of each channel; a frame without channels has one, "inclusive".
        workspace: The pyhf workspace, with background-only Asimov data.
        limit: The expected limit with its bands.
    """

    bins: dict[str, AnyBins]
    workspace: Workspace
    limit: Limit


def analyse(
    frame: Any,
    scores: Sequence[str],
    processes: Mapping[str, Mapping[str, Any]],
    uncertainties: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    method: str = "fisher",
    k: int = 25,
    process: str = "process",
    weight: str = "weight",
    channel: str | None = None,
    **sections: Any,
) -> Analysed:
    """Bin simulated events by their scores, and compute the expected limit, as `law run ComputeLimit` does.

    Args:
        frame: A pandas data frame, or any mapping from names to columns, with a row for each simulated event.
        scores: The columns that hold the class scores.
        processes: As in analysis.yaml, such as `{"VH": {"signal": True}, "TT": {"norm_uncertainty": 0.1}}`.
        uncertainties: As in analysis.yaml: rates, and weights, lists of them and shifts as expressions of the columns.
        method: The binning method.
        k: The number of bins asked for in each channel.
        process: The column that names each event's process.
        weight: The column of weights, scaled to the luminosity.
        channel: The column that names each event's channel, if there are several.
        sections: `normalisations`, `nuisances` and `fit`, as in analysis.yaml.
    """
    for name in sorted(sections.keys() - set(SECTIONS)):
        raise AnalysisError(f"analyse has no argument {name!r}{suggestion(name, SECTIONS)}")
    columns = {str(name): np.asarray(frame[name]) for name in frame}
    for name in (name for name in [*scores, process, weight, channel] if name and name not in columns):
        raise AnalysisError(f"the frame has no column {name!r}{suggestion(name, columns)}")
    for name in (name for name in columns if columns[name].shape[:1] != columns[weight].shape[:1]):
        raise AnalysisError(f"the columns {name!r} and {weight!r} of the frame differ in length")
    names, category = _labels(columns[channel], channel) if channel else ([""], np.zeros(len(columns[weight]), np.intp))
    content = {
        "processes": dict(processes),
        "uncertainties": dict(uncertainties or {}),
        "classifier": {"kind": "external", "scores": list(scores)},
        "datasets": {"frame": {"files": "frame", "process_column": process, "weight": f"`{weight}`"}},
        "selection": {"channels": {name: "true" for name in names if name}},
    }
    config = from_content(content | sections, "analyse")
    check_systematics(config)
    search = Search(config, [Channel("", name) for name in names])
    index, sample = _process_index(*_labels(columns[process], process), search.processes), {}
    for position, each in enumerate(search.channels):
        rows = category == position
        require_background_events(config, each, int((~search.is_signal[index[rows]]).sum()))
        own = {key: values[rows] for key, values in columns.items()} if channel else columns
        sample[each] = [_batch(own, index[rows], scores, weight, config)]
    bins = fit_bins(search, sample, method, [k], signal_columns(sample, search.is_signal))[k]
    sums = fill(search, bins, batches_of(sample))
    for text in filter(None, (search.scarcity_warning(each, sums[each]) for each in sums)):
        warnings.warn(text, stacklevel=2)
    workspace = search.workspace({each: Filled(sums[each], bins[each]) for each in bins}).workspace
    limit = upper_limit(workspace, config.fit.confidence_level)
    return Analysed({each.name: bins[each] for each in bins}, workspace, limit)


def _labels(column: NDArray, name: str) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct values of a column as text, in order, and which of them each row has."""
    try:
        encoded = pa.array(column, from_pandas=True).dictionary_encode()  # far faster than sorting the rows' strings
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and text in one column
        return _labels(column.astype(str), name)
    if encoded.null_count:
        raise AnalysisError(f"the column {name!r} of the frame has no value in {counted(encoded.null_count, 'row')}")
    names, place = np.unique([str(each) for each in encoded.dictionary.to_pylist()], return_inverse=True)
    return names.tolist(), place[encoded.indices.to_numpy()]


def _process_index(names: list[str], index: NDArray[np.intp], processes: list[str]) -> NDArray[np.intp]:
    for name in (name for name in names if name not in processes):
        raise AnalysisError(
            f"the frame has a process {name!r} that is not among `processes`{suggestion(name, processes)}"
        )
    return np.array([processes.index(name) for name in names], np.intp)[index]


def _batch(
    columns: dict[str, NDArray], process: NDArray, scores: Sequence[str], weight: str, config: Analysis
) -> Batch:
    """One channel's events, and the same under each side of each weight and shift."""
    rows, scope = np.arange(len(process)), Scope(columns, len(process))

    def events(values: Mapping[str, NDArray]) -> Scored:
        table = with_complement(as_scores(np.column_stack([values[name] for name in scores])).astype(np.float32))
        weights = as_numbers(values[weight], weight).astype(float)
        return Scored(rows.astype(np.uint64), process, np.zeros_like(rows), table, weights)

    def evaluated(expression: str, uncertainty: str) -> NDArray:
        values = scope.per_event(expression, f"uncertainty {uncertainty!r}")
        if not np.isfinite(values).all():
            raise AnalysisError(f"uncertainty {uncertainty!r}: {expression!r} is not finite for some events")
        return values

    def varied_events(direction: Direction, uncertainty: str) -> Varied:
        if direction.keep_yield or not direction.columns.keys() <= {*scores, weight}:
            raise AnalysisError(
                f"uncertainty {uncertainty!r}: on a frame, give a 'rate', a 'weight', or a 'shift' of the scores or "
                "weights"
            )
        factor = evaluated(direction.weight, uncertainty) if direction.weight else 1.0
        if not direction.columns:
            return Varied(nominal.weight * factor, nominal.take(rows[:0]), rows[:0])
        shifted = {column: evaluated(expression, uncertainty) for column, expression in direction.columns.items()}
        return Varied(np.zeros(len(rows)), events(columns | shifted), rows).scaled(1.0, factor)

    nominal, varied = events(columns), {}
    for uncertainty, variation in plan_variations(config, config.all_datasets["frame"]).items():
        for name, direction in variation.directions.items():
            varied[name] = varied_events(direction, uncertainty)
    return Batch(nominal, varied)
