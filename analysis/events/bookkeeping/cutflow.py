"""What became of the events of a chunk, a dataset and the whole analysis."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from analysis.config.inputs import FB_PER_PB, Source
from analysis.config.model import Analysis
from analysis.errors import AnalysisError
from analysis.events.bookkeeping.repeats import Marked, check_collisions, lowest, simulation_remarks

FORMAT_VERSION = 1
METADATA_KEY = b"clusterbin.cutflow"
ALL_EVENTS, GOLDEN_JSON, DATASET_CUT, IN_A_CHANNEL = "all events", "golden JSON", "dataset cut", "in a channel"

Tally = dict[str, tuple[int, float]]
"""Events and their sum of weights, by process."""


@dataclass(frozen=True)
class Cutflow:
    entries: int
    generator_sum: float
    cuts: dict[str, Tally]
    """What is left after each cut, weighted before corrections."""
    selected: dict[str, Tally]
    """The selected events of each channel, with their whole weight."""
    features: list[str]
    feature_sets: dict[str, list[str]]
    non_finite: dict[str, int] = field(default_factory=dict)
    """Selected events without a value, by feature."""
    undecided: dict[str, int] = field(default_factory=dict)
    """Events that fail a cut and have NaN in one of its columns, by cut."""
    bad_inputs: dict[str, int] = field(default_factory=dict)
    """NaN and infinite values in the columns that a selection in Python reads, by column."""
    out_of_range: dict[str, int] = field(default_factory=dict)
    """Look-ups beyond the bins, by correction."""
    warnings: dict[str, int] = field(default_factory=dict)
    """The entries of the chunks to which each sentence applies."""
    id_histograms: dict[str, list[int]] = field(default_factory=dict)
    """The selected simulated events of each process, counted by the last bits of their ids."""
    collisions: list[Marked] = field(default_factory=list)
    """The selected collisions with the lowest ids."""
    numberings: list[list[str]] = field(default_factory=list)
    """Each set of columns from which ids were made."""

    @property
    def by_process(self) -> Tally:
        return _add(self.selected.values())

    @property
    def events(self) -> int:
        return _total(self.by_process)[0]

    @classmethod
    def of(cls, schema: Any) -> Self:
        """The cutflow in the pyarrow schema of a table of selected events."""
        return cls.from_dict(json.loads(schema.metadata[METADATA_KEY]))

    def to_dict(self) -> dict[str, Any]:
        # Rows are lists, so that a writer that sorts keys keeps the order of the cuts.
        rows = {name: list(map(list, getattr(self, name).items())) for name in ("cuts", "selected", "feature_sets")}
        return {"format_version": FORMAT_VERSION, **asdict(self), **rows}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        fields = dict(content)
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise AnalysisError(f"this cutflow has format {version}; update clusterbin, which reads {FORMAT_VERSION}")
        for name in ("cuts", "selected"):
            fields[name] = {row: {key: tuple(pair) for key, pair in tally.items()} for row, tally in fields[name]}
        fields["feature_sets"] = dict(fields["feature_sets"])
        return cls(**fields)


def _add(tallies: Iterable[Tally]) -> Tally:
    pairs: dict[str, list[tuple[int, float]]] = {}
    for tally in tallies:
        for name, pair in tally.items():
            pairs.setdefault(name, []).append(pair)
    return {name: _sum(each) for name, each in pairs.items()}


def _sum(pairs: Iterable[tuple[int, float]]) -> tuple[int, float]:
    pairs = list(pairs)
    return sum(count for count, _ in pairs), math.fsum(weight for _, weight in pairs)


def _total(tally: Tally) -> tuple[int, float]:
    return _sum(tally.values())


def merge(cutflows: Iterable[Cutflow]) -> Cutflow:
    """The cutflow of several chunks of one dataset; the same to the last bit in any order."""
    parts = list(cutflows)
    first = parts[0]
    for part in parts:
        for what, own, other in (("cuts", first.cuts, part.cuts), ("features", first.features, part.features)):
            if different := sorted(set(own) ^ set(other)):
                raise AnalysisError(f"the selection must give the same {what} for every file; some lack {different}")
    channels = dict.fromkeys(name for part in parts for name in part.selected)
    histograms = [part.id_histograms for part in parts]
    counters: dict[str, Any] = {
        name: dict(sum((Counter(getattr(part, name)) for part in parts), Counter()))
        for name in ("non_finite", "undecided", "bad_inputs", "out_of_range", "warnings")
    }
    return Cutflow(
        entries=sum(part.entries for part in parts),
        generator_sum=math.fsum(part.generator_sum for part in parts),
        cuts={name: _add(part.cuts[name] for part in parts) for name in first.cuts},
        selected={name: _add(part.selected.get(name, {}) for part in parts) for name in channels},
        features=first.features,
        feature_sets=first.feature_sets,
        id_histograms={
            name: [sum(counts) for counts in zip(*(each[name] for each in histograms if name in each), strict=True)]
            for name in first.id_histograms
        },
        collisions=lowest(pair for part in parts for pair in part.collisions),
        numberings=[list(names) for names in sorted({tuple(names) for part in parts for names in part.numberings})],
        **counters,
    )


def summarise(config: Analysis, cutflows: Mapping[str, Cutflow]) -> dict[str, Any]:
    """Normalise the datasets, which may be only some of the analysis's, and refuse what would give an empty fit."""
    _check_alike(config, cutflows)
    check_event_numbers(config, cutflows)
    sources = {name: _summarise_source(config, config.sources[name], cutflow) for name, cutflow in cutflows.items()}
    _check_processes(config, cutflows)
    simulated = {name: cutflow for name, cutflow in cutflows.items() if not config.sources[name].dataset.data}
    scaled = [
        {process: (count, weight * sources[name]["scale"]) for process, (count, weight) in cutflow.by_process.items()}
        for name, cutflow in simulated.items()
    ]
    totals = {name: pair for name in config.processes if (pair := _add(scaled).get(name))}
    declared = dict.fromkeys(name for cutflow in cutflows.values() for name in cutflow.selected)
    filled = {name for each in simulated.values() for name, tally in each.selected.items() if _total(tally)[0]}
    first = next(iter(cutflows.values()))
    warnings = _warnings(config, cutflows)
    warnings += [
        f"process {name!r} has a yield of {total:.4g}" for name, (n, total) in totals.items() if n and total <= 0
    ]
    if len(cutflows) == len(config.sources):
        warnings += [
            f"channel {name!r} has no simulated event and is left out" for name in declared if name not in filled
        ]
    return {
        "sources": sources,
        "events": {name: count for name, (count, _) in totals.items()},
        "yields": {name: total for name, (_, total) in totals.items()},
        "channels": [name for name in declared if name in filled],
        "features": first.features,
        "feature_sets": first.feature_sets,
        "warnings": warnings,
    }


def _summarise_source(config: Analysis, source: Source, cutflow: Cutflow) -> dict[str, Any]:
    dataset, scale, total = source.dataset, 1.0, None
    if dataset.cross_section and source.luminosity:
        total = dataset.sum_of_weights or cutflow.generator_sum
        if not total > 0:
            cause = f"the sum of generator weights over its {cutflow.entries:,} events is {total:g}"
            raise AnalysisError(f"{config.where(*source.key)}: {cause}, so it cannot be scaled to its cross section")
        scale = dataset.cross_section * FB_PER_PB * source.luminosity / total

    def row(tally: Tally) -> dict[str, Any]:
        count, weight = _total(tally)
        return {"events": count, "yield": weight * scale}

    return {
        "entries": cutflow.entries,
        "sum_of_weights": total,
        "scale": scale,
        **row(cutflow.by_process),
        "cutflow": [{"cut": name, **row(tally)} for name, tally in cutflow.cuts.items()],
        "processes": {name: row({name: pair}) for name, pair in cutflow.by_process.items()},
        "channels": {name: row(tally) for name, tally in cutflow.selected.items()},
        "non_finite": cutflow.non_finite,
        "out_of_range": cutflow.out_of_range,
    }


def _check_alike(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    first_name, first = next(iter(cutflows.items()))
    for name, cutflow in cutflows.items():
        if different := sorted(set(first.features) ^ set(cutflow.features)):
            raise AnalysisError(
                f"{config.where('selection')}: the datasets {first_name!r} and {name!r} must have the same features, "
                f"but only one of them has {', '.join(different)}"
            )


def check_event_numbers(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    data: dict[str, list[Cutflow]] = {}
    for name, cutflow in cutflows.items():
        source = config.sources[name]
        earlier = data.setdefault(source.era, []) if source.dataset.data else []
        earlier.append(cutflow)
        try:
            simulation_remarks(cutflow.id_histograms, refuse=True)
            check_collisions(pair for each in earlier for pair in each.collisions)
            ways = {len(names): ", ".join(names) for each in earlier for names in each.numberings}
            if source.dataset.data and len(ways) > 1:
                raise AnalysisError(
                    f"some files number their collisions by {' and others by '.join(ways.values())}, so duplicates "
                    "would be missed; name the columns that all have as 'event_id'"
                )
        except AnalysisError as error:
            raise AnalysisError(f"{config.where(*source.key)}: {error}") from None


def loss(name: str, cutflow: Cutflow, process: str | None = None) -> str:
    """Why a dataset, or one process in it, has no selected event."""
    counts = {cut: (_total(tally) if process is None else tally[process])[0] for cut, tally in cutflow.cuts.items()}
    left = [count for count in counts.values() if count]
    if not left:
        return f"dataset {name!r} has no events{'' if not cutflow.entries else ' of it'}"
    return f"the cut {list(counts)[len(left)]!r} rejects all {left[-1]:,} events that reach it in dataset {name!r}"


def _check_processes(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    for era in config.periods:
        sources = [source for source in config.sources.values() if source.era == era]
        for process in config.processes:
            names = [s.name for s in sources if s.dataset.process == process or s.dataset.process_column]
            if _complete(names, cutflows) and not any(cutflows[name].by_process[process][0] for name in names):
                causes = "; ".join(loss(name, cutflows[name], process) for name in names)
                raise AnalysisError(f"{config.where('processes', process)}: no event is left of this process: {causes}")
        names = [source.name for source in sources if source.dataset.data]
        if _complete(names, cutflows) and not any(
            _total(cutflows[n].cuts.get(GOLDEN_JSON, {"": (1, 1)}))[0] for n in names
        ):
            causes = "; ".join(loss(name, cutflows[name]) for name in names)
            raise AnalysisError(f"{config.path}: {causes}; is {config.periods[era].golden_json} for this year?")


def _complete(names: Sequence[str], cutflows: Mapping[str, Cutflow]) -> bool:
    return bool(names) and all(name in cutflows for name in names)


def remarks(cutflow: Cutflow) -> list[str]:
    """What is odd about one dataset. Shares, not counts: the number of selected collisions may be blinded."""
    found = [
        sentence if entries == cutflow.entries else f"in {_share(entries, cutflow.entries)} of the events, {sentence}"
        for sentence, entries in cutflow.warnings.items()
    ]
    if cutflow.non_finite:
        shares = ", ".join(f"{name} ({_share(count, cutflow.events)})" for name, count in cutflow.non_finite.items())
        found.append(f"events are kept in which a feature is missing, NaN, infinite or a placeholder: {shares}")
    found += [
        f"{n:,} events fail the cut {cut!r} with NaN in one of its columns" for cut, n in cutflow.undecided.items()
    ]
    if cutflow.bad_inputs:
        counts = ", ".join(f"{name} ({count:,})" for name, count in cutflow.bad_inputs.items())
        found.append(f"the selection reads NaN or infinite values, which may fail its cuts: {counts}")
    found += [
        f"{count:,} look-ups of correction {name!r} lie beyond its bins; its key 'outside' says what they get"
        for name, count in cutflow.out_of_range.items()
    ]
    return found + simulation_remarks(cutflow.id_histograms)


def _share(part: int, whole: int) -> str:
    return f"{100 * part / whole:.3g}%"


def _warnings(config: Analysis, cutflows: Mapping[str, Cutflow]) -> list[str]:
    datasets: dict[str, list[str]] = {}
    for name, cutflow in cutflows.items():
        for sentence in remarks(cutflow):
            datasets.setdefault(sentence, []).append(name)
    warnings = [
        f"{'every dataset' if 1 < len(names) == len(config.sources) else f'''dataset {', '.join(names)}'''}: {sentence}"
        for sentence, names in datasets.items()
    ]
    return warnings + [loss(name, cutflow) for name, cutflow in cutflows.items() if not cutflow.events]
