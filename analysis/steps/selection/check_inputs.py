"""A quick look at a dataset before any job is sent."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from analysis.config.inputs import EraDataset
from analysis.config.mentions import named_features, valid_features
from analysis.config.model import Analysis
from analysis.errors import AnalysisError, suggestion
from analysis.events.bookkeeping.cutflow import Cutflow, loss, merge, remarks
from analysis.events.bookkeeping.repeats import ChunkReader, find_repeats
from analysis.events.bookkeeping.summary import check_numberings
from analysis.events.chunk_pass import Pass
from analysis.events.open_chunk import open_chunk, reporting
from analysis.events.plan import Plan, make_plan
from analysis.events.plot_variables import plot_variables
from analysis.events.readers.files import Chunk, FileStat, friends_of
from analysis.events.readers.opening import open_file
from analysis.events.region_variables import evaluated
from analysis.events.select import select_chunk
from analysis.events.vary import vary_chunk
from analysis.systematics import named_channels, plan_variations

FILES_TO_OPEN = 12
FILES_TO_SELECT = 2
EVENTS_TO_SELECT = 2000
LARGE_CHANGE = 0.5


@dataclass(frozen=True)
class SourceCheck:
    """What `check_source` found out about one dataset."""

    name: str
    files: int
    format: str
    entries: int
    """Of the files that were opened, as is `sum_of_weights`."""
    sum_of_weights: float | None
    tried: list[str]
    """The files whose first events went through the selection."""
    problems: list[str]
    """What would stop the analysis."""
    notes: list[str]
    cutflow: Cutflow | None
    """That of the events tried; None if the selection failed."""


def check_source(config: Analysis, source: EraDataset, files: list[FileStat]) -> SourceCheck:
    """Open files from all over the list, and run every variation on the first events of each kind of file among them.

    Args:
        config: The analysis.
        source: The dataset.
        files: All its files.
    """
    dataset, nominal, friends = source.entry, make_plan(config, source), friends_of(source, config)
    problems = [f"{file.path} is empty (0 bytes)" for file in files if not file.size]
    sample = _spread([file for file in files if file.size])
    formats: Counter[str] = Counter()
    entries, sums, chunks, layouts = 0, [], [], set()
    for index, file in enumerate(sample):
        try:
            with open_file(file.path, dataset.tree, friends=friends) as opened:
                total = opened.generator_sum()
                layout = (frozenset(opened.names), total is None, opened.entries > 0)
                formats[opened.format] += 1
                entries += opened.entries
                sums.append(total)
                if layout not in layouts or index < FILES_TO_SELECT:
                    # A checksum would read all of a large Parquet file; any name tells its events from another's.
                    identity = "" if opened.format == "CSV" or friends else file.path
                    chunks.append(Chunk(file.path, identity, 0, min(opened.entries, EVENTS_TO_SELECT)))
                layouts.add(layout)
        except AnalysisError as error:
            problems.append(str(error))

    tables, notes = [], []
    for chunk in chunks:
        try:
            tables.append(select_chunk(nominal, chunk))
            if len(tables) == 1:
                notes += _check_variations(config, source, nominal, chunk)
                _check_plots(config, nominal, chunk)
        except AnalysisError as error:
            problem = str(error).removeprefix(f"dataset {source.name!r}: ")
            if not any(known.endswith(problem.removeprefix(chunk.path)) for known in problems):
                problems.append(problem)
    cutflow = None
    if tables:
        cutflow = merge(Cutflow.of(table.schema) for table in tables)
        try:
            check_numberings(config, {source.name: cutflow})
            repeats = find_repeats(config, {source.name: [_reader(table) for table in tables]})
            notes += [each.removeprefix(f"dataset {source.name}: ") for each in repeats.warnings]
        except AnalysisError as error:
            problems.append(str(error))
        notes += remarks(cutflow, dataset.is_collisions)
        if not cutflow.events:
            notes.append(f"of the events tried, {loss(source.name, cutflow, of_collisions=dataset.is_collisions)}")
    if dataset.data and not nominal.golden_json and not config.simulation:
        notes.append("there is no 'golden_json', so all luminosity blocks count")
    if len(sample) < len([file for file in files if file.size]):
        notes.append(f"entries and the sum of weights are those of the {len(sample)} files opened")
    recorded = math.fsum(filter(None, sums)) if nominal.sum_from == "runs" and sums and None not in sums else None
    return SourceCheck(
        name=source.name,
        files=len(files),
        format=", ".join(formats),
        entries=entries,
        sum_of_weights=dataset.sum_of_weights or recorded,
        tried=[chunk.path for chunk in chunks],
        problems=problems,
        notes=notes,
        cutflow=cutflow,
    )


def distinct_problems(checks: Sequence[SourceCheck]) -> list[str]:
    """The problems of all datasets. One that the selection has with several of them is given once, for the first.

    Args:
        checks: Those of the analysis's datasets.
    """
    by_cause: dict[str, list[tuple[str, str]]] = {}
    for check in checks:
        for problem in check.problems:
            path = next((path for path in check.tried if problem.startswith(f"{path}: ")), "")
            by_cause.setdefault(problem.removeprefix(path), []).append((check.name, problem))
    return [
        f"{name}: {problem}" + (f" (likewise in {', '.join(other for other, _ in others)})" if others else "")
        for (name, problem), *others in by_cause.values()
    ]


def channels_of(checks: Sequence[SourceCheck]) -> list[str]:
    """The channels that the selection has defined in any of these checks."""
    cutflows = [check.cutflow for check in checks if check.cutflow]
    return list(dict.fromkeys(name for cutflow in cutflows for name in cutflow.selected if name))


def unknown_names(config: Analysis, checks: Sequence[SourceCheck]) -> list[str]:
    """A message for each channel, feature and feature set that the configuration names and the selection lacks.

    Args:
        config: The analysis.
        checks: Those of its datasets.
    """
    cutflows = [check.cutflow for check in checks if check.cutflow]
    if len(cutflows) < len(config.all_datasets):  # a dataset that failed may have had the name
        return []
    channels = channels_of(checks)
    known = f"; it has {', '.join(channels)}" if channels else "; its function must return Selected(channels={...})"
    problems = [
        f"{config.where(*key)}: the selection has no channel {name!r}{suggestion(name, channels) or known}"
        for key, name in named_channels(config)
        if name not in channels
    ]
    for key, name in named_features(config):
        if name not in (valid := valid_features(config, key, cutflows[0].features, cutflows[0].feature_sets)):
            cause = f"the selection has no feature or set {name!r} that this key takes{suggestion(name, valid)}"
            problems.append(f"{config.where(*key)}: {cause}")
    return problems


def _reader(table: pa.Table) -> ChunkReader:
    return lambda columns: table.select(columns or table.column_names)


def _spread(files: list[FileStat]) -> list[FileStat]:
    """Evenly through the list, and the smallest file, which is the likeliest to be damaged."""
    if len(files) <= FILES_TO_OPEN:
        return files
    even = [files[index] for index in np.linspace(0, len(files) - 1, FILES_TO_OPEN - 1).astype(int)]
    return list(dict.fromkeys([*even, min(files, key=lambda file: file.size)]))


def _check_plots(config: Analysis, plan: Plan, chunk: Chunk) -> None:
    if config.plots.control_plots and config.plots.variables:
        listed = plot_variables(config, plan.era)
        with reporting(plan, chunk), open_chunk(plan, chunk, listed.lookups) as opened:
            run = Pass(opened, opened.nominal)
            for name, expression in listed.expressions.items():
                evaluated(run, expression, f"plots.variables.{name}")


def _check_variations(config: Analysis, source: EraDataset, plan: Plan, chunk: Chunk) -> list[str]:
    if not (variations := plan_variations(config, source)):
        return []
    directions = vary_chunk(plan, chunk, variations.values())
    notes, size = [], np.abs(next(directions).weight).sum()
    for events in directions:
        notes += [f"in {events.name}, {sentence}" for sentence in events.warnings]
        if size and not variations[events.uncertainty].moves_events:
            ratio = np.abs(events.weight).sum() / size
            if not 1 - LARGE_CHANGE < ratio < 1 / (1 - LARGE_CHANGE):
                notes.append(
                    f"{events.name} scales the yield by {ratio:.3g}: a 'weight' uncertainty is a "
                    "factor on the nominal weight, and a weight that replaces another is a 'shift'"
                )
    return notes
