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
from analysis.steps.scoring.batches import Batch, Channel, ChannelBatches, Scored, Varied, batches_of
from analysis.support.text import counted
from analysis.systematics import check_systematics, plan_variations

SECTIONS = ("normalisations", "nuisances", "fit")


@dataclass(frozen=True)
class Analysed:
    """What `analyse` finds.

    Attributes:
        bins: The bins of each channel; a frame without channels has one, "inclusive".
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

    Returns:
        The bins, the workspace and the expected limit.
    """
    unknown = sorted(sections.keys() - set(SECTIONS))
    if unknown:
        raise AnalysisError(f"analyse has no argument {unknown[0]!r}{suggestion(unknown[0], SECTIONS)}")
    columns = {str(name): np.asarray(frame[name]) for name in frame}
    _check_columns(columns, needed=[*scores, process, weight, channel], weight=weight)
    if channel:
        categories, category_index = _labels(columns[channel], channel)
    else:
        categories = [""]  # the one category of a selection without channels
        category_index = np.zeros(len(columns[weight]), np.intp)

    content = {
        "processes": dict(processes),
        "uncertainties": dict(uncertainties or {}),
        "classifier": {"kind": "external", "scores": list(scores)},
        "datasets": {"frame": {"files": "frame", "process_column": process, "weight": f"`{weight}`"}},
        "selection": {"channels": {name: "true" for name in categories if name}},
    }
    config = from_content(content | sections, "analyse")
    check_systematics(config)
    search = Search(config, [Channel("", category) for category in categories])
    process_index = _process_index(columns[process], process, search.processes)

    sample = {}
    for position, fit_channel in enumerate(search.channels):
        is_in_channel = category_index == position
        process_in_channel = process_index[is_in_channel]
        n_background = np.count_nonzero(~search.is_signal[process_in_channel])
        require_background_events(config, fit_channel, int(n_background))
        columns_in_channel = columns
        if channel:
            columns_in_channel = {name: values[is_in_channel] for name, values in columns.items()}
        sample[fit_channel] = [_batch(columns_in_channel, process_in_channel, scores, weight, config)]
    return _bin_and_fit(search, sample, method, k)


def _bin_and_fit(search: Search, sample: ChannelBatches, method: str, k: int) -> Analysed:
    """Return the bins that `method` fits on the sample, and the workspace and the limit that they give."""
    signal_scores = signal_columns(sample, search.is_signal)
    bins = fit_bins(search, sample, method, [k], signal_scores)[k]
    filled = {}
    for channel, sums in fill(search, bins, batches_of(sample)).items():
        filled[channel] = Filled(sums, bins[channel])
        warning = search.scarcity_warning(channel, sums)
        if warning:
            warnings.warn(warning, stacklevel=3)  # at the user's call of `analyse`
    workspace = search.workspace(filled).workspace
    limit = upper_limit(workspace, search.config.fit.confidence_level)
    bins_by_name = {channel.name: bins[channel] for channel in bins}
    return Analysed(bins_by_name, workspace, limit)


def _check_columns(columns: Mapping[str, NDArray], needed: Sequence[str | None], weight: str) -> None:
    """Refuse a frame that lacks a needed column, or has one of another length than its weights."""
    for name in needed:
        if name and name not in columns:
            raise AnalysisError(f"the frame has no column {name!r}{suggestion(name, columns)}")
    for name, values in columns.items():
        if values.shape[:1] != columns[weight].shape[:1]:
            raise AnalysisError(f"the columns {name!r} and {weight!r} of the frame differ in length")


def _labels(column: NDArray, name: str) -> tuple[list[str], NDArray[np.intp]]:
    """Return the distinct values of a column as text, sorted, and which of them each row has."""
    try:
        encoded = pa.array(column, from_pandas=True).dictionary_encode()  # far faster than sorting the rows' strings
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and text in one column
        return _labels(column.astype(str), name)
    if encoded.null_count:
        raise AnalysisError(f"the column {name!r} of the frame has no value in {counted(encoded.null_count, 'row')}")
    texts = [str(value) for value in encoded.dictionary.to_pylist()]
    labels, label_of_text = np.unique(texts, return_inverse=True)
    return labels.tolist(), label_of_text[encoded.indices.to_numpy()]


def _process_index(column: NDArray, column_name: str, processes: list[str]) -> NDArray[np.intp]:
    """Return the position among `processes` of the process that each row of the column names."""
    names, name_of_row = _labels(column, column_name)
    for name in names:
        if name not in processes:
            raise AnalysisError(
                f"the frame has a process {name!r} that is not among `processes`{suggestion(name, processes)}"
            )
    positions = np.array([processes.index(name) for name in names], np.intp)
    return positions[name_of_row]


def _batch(
    columns: dict[str, NDArray], process: NDArray, scores: Sequence[str], weight: str, config: Analysis
) -> Batch:
    """Return one channel's events, and the same under each direction of each weight and shift."""
    rows = np.arange(len(process))
    scope = Scope(columns, len(process))

    def scored_events(values: Mapping[str, NDArray]) -> Scored:
        given_scores = as_scores(np.column_stack([values[name] for name in scores]))
        return Scored(
            event_id=rows.astype(np.uint64),
            process=process,
            category=np.zeros_like(rows),
            scores=with_complement(given_scores.astype(np.float32)),
            weight=as_numbers(values[weight], weight).astype(float),
        )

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
        if not direction.columns:  # only the weights change, so no event moves
            no_rows = rows[:0]
            return Varied(nominal.weight * factor, moved=nominal.take(no_rows), origin=no_rows)
        shifted = {column: evaluated(expression, uncertainty) for column, expression in direction.columns.items()}
        all_moved = Varied(np.zeros(len(rows)), moved=scored_events(columns | shifted), origin=rows)
        return all_moved.scaled(1.0, moved_factor=factor)

    nominal = scored_events(columns)
    varied = {}
    for uncertainty, variation in plan_variations(config, config.all_datasets["frame"]).items():
        for name, direction in variation.directions.items():
            varied[name] = varied_events(direction, uncertainty)
    return Batch(nominal, varied)
