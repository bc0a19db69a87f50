"""A quick look at a dataset before any job is sent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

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
from analysis.events.readers.files import Chunk, FileStat
from analysis.events.readers.opening import open_file
from analysis.events.region_variables import evaluated
from analysis.events.select import select_chunk
from analysis.events.vary import vary_chunk
from analysis.systematics import named_channels, plan_variations

FILES_TO_OPEN = 12
FILES_TO_SELECT = 2
EVENTS_TO_SELECT = 2000
SUSPICIOUS_FACTOR = 2  # a varied weight that changes the yield by this much, up or down, is likely a mistake


@dataclass(frozen=True)
class DatasetCheck:
    """What `check_dataset` found out about one dataset."""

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
    """The cutflow of the events that were tried; None if the selection failed."""


@dataclass
class _OpenedFiles:
    """What opening some files of a dataset has shown."""

    formats: list[str] = field(default_factory=list)
    entries: int = 0
    generator_sums: list[float | None] = field(default_factory=list)
    """As each file records it; None where one does not."""
    chunks: list[Chunk] = field(default_factory=list)
    """The first events of the first files, and of each file that is unlike those before it."""


def check_dataset(config: Analysis, dataset: EraDataset, files: list[FileStat]) -> DatasetCheck:
    """Return what a trial shows of a dataset, given all its files.

    It opens files from all over the list, selects the first events of each kind of file among them, and runs every
    variation once.
    """
    entry = dataset.entry
    plan = make_plan(config, dataset)
    problems = [f"{file.path} is empty (0 bytes)" for file in files if not file.size]
    notes: list[str] = []

    filled_files = [file for file in files if file.size]
    sample = _spread(filled_files)
    opened = _open_files(plan, sample, problems)
    tables = _try_selection(config, dataset, plan, opened.chunks, problems, notes)
    cutflow = None
    if tables:
        cutflow = merge(Cutflow.of(table.schema) for table in tables)
        try:
            notes += _check_event_numbers(config, dataset.name, cutflow, tables)
        except AnalysisError as error:
            problems.append(str(error))
        notes += remarks(cutflow, entry.is_collisions)
        if not cutflow.events:
            notes.append(f"of the events tried, {loss(dataset.name, cutflow, of_collisions=entry.is_collisions)}")
    if entry.data and not plan.golden_json and not config.simulation:
        notes.append("there is no 'golden_json', so all luminosity blocks count")
    if len(sample) < len(filled_files):
        notes.append(f"entries and the sum of weights are those of the {len(sample)} files opened")

    recorded_sum = None
    sums = opened.generator_sums
    if plan.sum_from == "runs" and sums and None not in sums:
        recorded_sum = math.fsum(filter(None, sums))
    return DatasetCheck(
        name=dataset.name,
        files=len(files),
        format=", ".join(opened.formats),
        entries=opened.entries,
        sum_of_weights=entry.sum_of_weights or recorded_sum,
        tried=[chunk.path for chunk in opened.chunks],
        problems=problems,
        notes=notes,
        cutflow=cutflow,
    )


def _open_files(plan: Plan, sample: Sequence[FileStat], problems: list[str]) -> _OpenedFiles:
    """Return what some files hold. Why one cannot be opened is added to `problems`."""
    opened = _OpenedFiles()
    layouts = set()
    for index, file_stat in enumerate(sample):
        path = file_stat.path
        try:
            with open_file(path, plan.tree, friends=plan.friends, replicas=file_stat.replicas) as file:
                generator_sum = file.generator_sum()
                layout = (frozenset(file.names), generator_sum is None, file.entries > 0)
                if file.format not in opened.formats:
                    opened.formats.append(file.format)
                opened.entries += file.entries
                opened.generator_sums.append(generator_sum)
                if layout not in layouts or index < FILES_TO_SELECT:
                    # A checksum would read all of a large Parquet file; any name tells its events from another's.
                    fingerprint = "" if file.format == "CSV" or plan.friends else path
                    stop = min(file.entries, EVENTS_TO_SELECT)
                    opened.chunks.append(Chunk(path, fingerprint, 0, stop, file_stat.replicas))
                layouts.add(layout)
        except AnalysisError as error:
            problems.append(str(error))
    return opened


def _try_selection(
    config: Analysis, dataset: EraDataset, plan: Plan, chunks: Sequence[Chunk], problems: list[str], notes: list[str]
) -> list[pa.Table]:
    """Return the selected events of each chunk on which the selection works, and add to `problems` and `notes`.

    The variations and the plots are tried on the first such chunk.
    """
    tables = []
    for chunk in chunks:
        try:
            tables.append(select_chunk(plan, chunk))
            if len(tables) == 1:
                notes += _check_variations(config, dataset, plan, chunk)
                _check_plots(config, plan, chunk)
        except AnalysisError as error:
            problem = str(error).removeprefix(f"dataset {dataset.name!r}: ")
            cause = problem.removeprefix(chunk.path)
            if not any(known.endswith(cause) for known in problems):
                problems.append(problem)
    return tables


def _check_event_numbers(config: Analysis, name: str, cutflow: Cutflow, tables: Sequence[pa.Table]) -> list[str]:
    """Return notes on the event numbers of a dataset. Numbers that cannot serve are an error."""
    check_numberings(config, {name: cutflow})
    readers = [_reader(table) for table in tables]
    repeats = find_repeats(config, {name: readers})
    return [warning.removeprefix(f"dataset {name}: ") for warning in repeats.warnings]


def distinct_problems(checks: Sequence[DatasetCheck]) -> list[str]:
    """Return the problems of all datasets. One that several of them have is given once, for the first."""
    by_cause: dict[str, list[tuple[str, str]]] = {}
    for check in checks:
        for problem in check.problems:
            cause = _without_path(problem, check.tried)
            by_cause.setdefault(cause, []).append((check.name, problem))

    messages = []
    for first, *others in by_cause.values():
        name, problem = first
        message = f"{name}: {problem}"
        if others:
            other_names = ", ".join(other_name for other_name, _ in others)
            message += f" (likewise in {other_names})"
        messages.append(message)
    return messages


def _without_path(problem: str, paths: Sequence[str]) -> str:
    for path in paths:
        if problem.startswith(f"{path}: "):
            return problem.removeprefix(path)
    return problem


def channels_of(checks: Sequence[DatasetCheck]) -> list[str]:
    """Return the channels that the selection has defined in any of these checks."""
    channels: list[str] = []
    for check in checks:
        if check.cutflow:
            channels += [channel for channel in check.cutflow.selected if channel]
    return list(dict.fromkeys(channels))


def unknown_names(config: Analysis, checks: Sequence[DatasetCheck]) -> list[str]:
    """Return a message for each channel, feature and feature set that is configured and that the selection lacks."""
    cutflows = [check.cutflow for check in checks if check.cutflow]
    if len(cutflows) < len(config.all_datasets):  # a dataset that failed may have had the name
        return []

    problems = []
    channels = channels_of(checks)
    known = f"; it has {', '.join(channels)}" if channels else "; its function must return Selected(channels={...})"
    for key, name in named_channels(config):
        if name not in channels:
            hint = suggestion(name, channels) or known
            problems.append(f"{config.where(*key)}: the selection has no channel {name!r}{hint}")
    for key, name in named_features(config):
        valid = valid_features(config, key, cutflows[0].features, cutflows[0].feature_sets)
        if name not in valid:
            cause = f"the selection has no feature or set {name!r} that this key takes{suggestion(name, valid)}"
            problems.append(f"{config.where(*key)}: {cause}")
    return problems


def _reader(table: pa.Table) -> ChunkReader:
    return lambda columns: table.select(columns or table.column_names)


def _spread(files: list[FileStat]) -> list[FileStat]:
    """Pick files evenly through the list, and the smallest one, which is the likeliest to be damaged."""
    if len(files) <= FILES_TO_OPEN:
        return files
    indices = np.linspace(0, len(files) - 1, FILES_TO_OPEN - 1).astype(int)
    evenly_spread = [files[index] for index in indices]
    smallest = min(files, key=lambda file: file.size)
    return list(dict.fromkeys([*evenly_spread, smallest]))


def _check_plots(config: Analysis, plan: Plan, chunk: Chunk) -> None:
    """Evaluate the expressions under `plots.variables`, so that a wrong one is an error now."""
    if config.plots.control_plots and config.plots.variables:
        listed = plot_variables(config, plan.era)
        with reporting(plan, chunk), open_chunk(plan, chunk, listed.lookups) as opened:
            event_pass = Pass(opened, opened.nominal)
            for name, expression in listed.expressions.items():
                evaluated(event_pass, expression, f"plots.variables.{name}")


def _check_variations(config: Analysis, dataset: EraDataset, plan: Plan, chunk: Chunk) -> list[str]:
    """Run every variation of a dataset on a chunk, and return notes on what is odd about them."""
    variations = plan_variations(config, dataset)
    if not variations:
        return []
    directions = vary_chunk(plan, chunk, variations.values())
    nominal = next(directions)
    nominal_size = np.abs(nominal.weight).sum()
    notes = []
    for events in directions:
        for sentence in events.warnings:
            notes.append(f"in {events.name}, {sentence}")
        if nominal_size and not variations[events.uncertainty].moves_events:
            ratio = np.abs(events.weight).sum() / nominal_size
            if not 1 / SUSPICIOUS_FACTOR < ratio < SUSPICIOUS_FACTOR:
                notes.append(
                    f"{events.name} scales the yield by {ratio:.3g}: a 'weight' uncertainty is a "
                    "factor on the nominal weight, and a weight that replaces another is a 'shift'"
                )
    return notes
