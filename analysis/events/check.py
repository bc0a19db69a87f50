"""A quick look at a dataset before any job is sent."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from analysis.config.inputs import Source
from analysis.config.model import Analysis
from analysis.errors import AnalysisError
from analysis.events.bookkeeping.cutflow import Cutflow, check_event_numbers, loss, merge, remarks
from analysis.events.plan import NOMINAL, make_plan, passes
from analysis.events.readers.csv_files import CsvFile
from analysis.events.readers.files import Chunk, FileStat
from analysis.events.readers.opening import open_file
from analysis.events.select import select_chunk

FILES_TO_OPEN = 12
FILES_TO_SELECT = 2
EVENTS_TO_SELECT = 2000
LARGE_CHANGE = 0.5


@dataclass(frozen=True)
class SourceCheck:
    name: str
    files: int
    size: int
    opened: int
    """The files that were opened; `entries` and `sum_of_weights` are of these."""
    format: str
    entries: int
    sum_of_weights: float | None
    tried: int
    """The events that went through the selection, of which `selected` passed."""
    selected: int
    problems: list[str]
    """What would stop the analysis."""
    notes: list[str]


def check_source(config: Analysis, source: Source, files: list[FileStat]) -> SourceCheck:
    """Open files from all over the list, and run every pass on the first events of each kind of file among them."""
    dataset, nominal = source.dataset, make_plan(config, source)
    problems = [f"{file.path} is empty (0 bytes)" for file in files if not file.size]
    sample = _spread([file for file in files if file.size])
    formats: Counter[str] = Counter()
    entries, sums, chunks, layouts = 0, [], [], set()
    for index, file in enumerate(sample):
        try:
            with open_file(file.path, dataset.tree) as opened:
                total = opened.generator_sum()
                layout = (frozenset(opened.names), total is None, opened.entries > 0)
                formats[opened.format] += 1
                entries += opened.entries
                sums.append(total)
                if layout not in layouts or index < FILES_TO_SELECT:
                    identity = opened.identity() if isinstance(opened, CsvFile) else file.path  # saves scanning again
                    chunks.append(Chunk(file.path, identity, 0, min(opened.entries, EVENTS_TO_SELECT)))
                layouts.add(layout)
        except AnalysisError as error:
            problems.append(str(error))

    cutflows, notes = [], []
    for chunk in chunks:
        try:
            cutflows.append(Cutflow.of((table := select_chunk(nominal, chunk)).schema))
            if len(cutflows) == 1:
                notes += _check_variations(config, source, chunk, table)
        except AnalysisError as error:
            problem = str(error).removeprefix(f"dataset {source.name!r}: ")
            if not any(known.endswith(problem.removeprefix(chunk.path)) for known in problems):
                problems.append(problem)
    tried = selected = 0
    if cutflows:
        cutflow = merge(cutflows)
        try:
            check_event_numbers(config, {source.name: cutflow})
        except AnalysisError as error:
            problems.append(str(error))
        tried, selected = cutflow.entries, cutflow.events
        notes += remarks(cutflow) + ([] if selected else [f"of the events tried, {loss(source.name, cutflow)}"])
    if dataset.data and not nominal.golden_json and not config.simulation:
        notes.append("there is no 'golden_json', so all luminosity blocks count")
    if len(sample) < sum(bool(file.size) for file in files):
        notes.append(f"entries and the sum of weights are those of the {len(sample)} files opened")
    recorded = math.fsum(filter(None, sums)) if nominal.sum_from == "runs" and sums and None not in sums else None
    return SourceCheck(
        name=source.name,
        files=len(files),
        size=sum(file.size for file in files),
        opened=len(sums),
        format=", ".join(formats),
        entries=entries,
        sum_of_weights=dataset.sum_of_weights or recorded,
        tried=tried,
        selected=selected,
        problems=problems,
        notes=notes,
    )


def _spread(files: list[FileStat]) -> list[FileStat]:
    """Evenly through the list, and the smallest file, which is the likeliest to be damaged."""
    if len(files) <= FILES_TO_OPEN:
        return files
    even = [files[index] for index in np.linspace(0, len(files) - 1, FILES_TO_OPEN - 1).astype(int)]
    return list(dict.fromkeys([*even, min(files, key=lambda file: file.size)]))


def _check_variations(config: Analysis, source: Source, chunk: Chunk, nominal: pa.Table) -> list[str]:
    notes, size = [], np.abs(nominal["event_weight"].to_numpy()).sum()
    for name in passes(config, source):
        if name == NOMINAL:
            continue
        table = select_chunk(make_plan(config, source, name), chunk)
        own = Cutflow.of(table.schema).warnings.keys() - Cutflow.of(nominal.schema).warnings.keys()
        notes += [f"in {name}, {sentence}" for sentence in sorted(own)]
        for column in table.column_names:
            if column.startswith("event_weight:") and size:
                ratio = np.abs(table[column].to_numpy()).sum() / size
                if not 1 - LARGE_CHANGE < ratio < 1 / (1 - LARGE_CHANGE):
                    notes.append(
                        f"{column.partition(':')[2]} scales the yield by {ratio:.3g}: a 'weight' uncertainty is a "
                        "factor on the nominal weight, and a weight that replaces another is a 'shift'"
                    )
    return notes
