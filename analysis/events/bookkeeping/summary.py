"""The cutflows of all datasets, normalised to their cross sections."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from analysis.config.expression import names_in
from analysis.config.inputs import FB_PER_PB, EraDataset
from analysis.config.mentions import list_of
from analysis.config.model import Analysis
from analysis.errors import AnalysisError, suggestion
from analysis.events.bookkeeping.cutflow import (
    ALL_EVENTS,
    GOLDEN_JSON,
    Cutflow,
    Tally,
    add_tallies,
    loss,
    remarks,
    total_of,
)
from analysis.events.variations import rescaling

if TYPE_CHECKING:
    from analysis.events.bookkeeping.repeats import Repeats

NOT_SEEN_BEFORE = "not seen before"
SAME_SUM = 1e-3  # a sum of weights in the configuration may be rounded


class _Row(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        alias_generator=lambda name: name.removesuffix("_"),  # `yield` is a keyword
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Count(_Row):
    """Some events, and how many are expected of them at the analysis's luminosity."""

    events: int
    yield_: float


class CutRow(Count):
    """What is left after a cut, weighted before corrections."""

    cut: str


class DatasetSummary(Count):
    """One dataset; `events` and `yield_` are those of its selected events."""

    entries: int | None
    """None for a background from data while blind, whose `cutflow` is empty too."""
    sum_of_weights: float | None
    """Of the generator, before any cut; None where the weights are final."""
    scale: float
    """The factor from the stored weights to expected events."""
    cutflow: list[CutRow]
    processes: dict[str, Count]
    channels: dict[str, Count]
    non_finite: dict[str, int]
    out_of_range: dict[str, int]
    duplicates: int = 0
    """The collisions that were dropped, as they had been seen before."""
    mean_weight: float | None = None
    """The factor by which the dataset's `weight` changes its cross section; None if that is not known."""


class CutflowSummary(_Row):
    """The selection's outcome. `events` and `yields` are by simulated process, and `channels` are those with events."""

    sources: dict[str, DatasetSummary]
    events: dict[str, int]
    yields: dict[str, float]
    channels: list[str]
    features: list[str]
    feature_sets: dict[str, list[str]]
    warnings: list[str]
    numbering: list[str] = []
    """The columns that number the events, if they are the same in all datasets."""

    def feature_names(self, names: Iterable[str] | None, where: str) -> list[str]:
        """The features that some names stand for; see `expand_features`."""
        return expand_features(names, self.features, self.feature_sets, where)


def expand_features(
    names: Iterable[str] | None, features: Sequence[str], sets: Mapping[str, Sequence[str]], where: str
) -> list[str]:
    """The features that some names stand for, each once.

    Args:
        names: Features, feature sets and lists of objects, which win in this order; None for all features.
        features: The selection's features.
        sets: Its feature sets.
        where: The start of a message about an unknown name.
    """
    lists: dict[str, list[str]] = {}
    for feature in features:
        lists.setdefault(list_of(feature), []).append(feature)
    meanings = {**lists, **sets, **{name: [name] for name in features}}
    names = list(names or features)
    for name in names:
        if name not in meanings:
            raise AnalysisError(f"{where}: the selection has no feature or set {name!r}{suggestion(name, meanings)}")
    return list(dict.fromkeys(feature for name in names for feature in meanings[name]))


def summarise(config: Analysis, cutflows: Mapping[str, Cutflow], repeats: "Repeats | None" = None) -> CutflowSummary:
    """Normalise the datasets, and refuse what would give an empty fit.

    Args:
        config: The analysis.
        cutflows: By dataset, of some or all of the analysis's.
        repeats: The collisions to leave out, from `find_repeats`.
    """
    _check_alike(config, cutflows)
    check_numberings(config, cutflows)
    duplicates = (
        {
            name: {channel: (count, repeats.weights[name][channel]) for channel, count in channels.items()}
            for name, channels in repeats.by_channel.items()
        }
        if repeats
        else {}
    )
    sources = {
        name: _summarise_source(config, config.all_datasets[name], cutflow, duplicates.get(name))
        for name, cutflow in cutflows.items()
    }
    _check_processes(config, cutflows)
    simulated = [summary for name, summary in sources.items() if config.all_datasets[name].is_nominal]
    added = add_tallies({name: (row.events, row.yield_) for name, row in each.processes.items()} for each in simulated)
    totals = {name: added[name] for name in config.processes if name in added}
    declared = dict.fromkeys(name for each in sources.values() for name in each.channels)
    filled = {name for each in simulated for name, row in each.channels.items() if row.events}
    warnings = _warnings(config, cutflows) + (repeats.warnings if repeats else [])
    warnings += [
        f"process {name!r} has a yield of {total:.4g}" for name, (n, total) in totals.items() if n and total <= 0
    ]
    if len(cutflows) == len(config.all_datasets):
        warnings += [
            f"channel {name!r} has no simulated event and is left out" for name in declared if name not in filled
        ]
    first = next(iter(cutflows.values()))
    ways = {tuple(way) for name, each in cutflows.items() if sources[name].events for way in each.numberings or [[]]}
    return CutflowSummary(
        sources=sources,
        events={name: count for name, (count, _) in totals.items()},
        yields={name: total for name, (_, total) in totals.items()},
        channels=[name for name in declared if name in filled],
        features=first.features,
        feature_sets=first.feature_sets,
        warnings=warnings,
        numbering=list(*ways) if len(ways) == 1 else [],
    )


def _summarise_source(
    config: Analysis, source: EraDataset, cutflow: Cutflow, duplicates: Tally | None
) -> DatasetSummary:
    dataset, scale, generated = source.entry, 1.0, None
    if dataset.cross_section and source.luminosity:
        generated = dataset.sum_of_weights or cutflow.generator_sum
        if not generated > 0:
            cause = f"the sum of generator weights over its {cutflow.entries:,} events is {generated:g}"
            raise AnalysisError(f"{config.where(*source.key)}: {cause}, so it cannot be scaled to its cross section")
        scale = dataset.cross_section * FB_PER_PB * source.luminosity / generated

    before_corrections, scale = scale, scale * rescaling([cutflow.yield_sums])

    def count(tally: Tally, dropped: tuple[int, float] = (0, 0.0), scale: float = scale) -> Count:
        events, weight = total_of(tally)
        return Count(events=events - dropped[0], yield_=(weight - dropped[1]) * scale)

    by_channel = duplicates or {}
    dropped = total_of(by_channel)
    selected = count(cutflow.by_process, dropped)
    cuts = {name: count(tally, scale=before_corrections) for name, tally in cutflow.cuts.items()}
    if duplicates is not None:
        cuts[NOT_SEEN_BEFORE] = selected
    return DatasetSummary(
        events=selected.events,
        yield_=selected.yield_,
        entries=cutflow.entries,
        sum_of_weights=generated,
        scale=scale,
        cutflow=[CutRow(cut=name, events=row.events, yield_=row.yield_) for name, row in cuts.items()],
        processes={name: count({name: pair}, dropped) for name, pair in cutflow.by_process.items()},
        channels={name: count(tally, by_channel.get(name, (0, 0.0))) for name, tally in cutflow.selected.items()},
        non_finite=cutflow.non_finite,
        out_of_range=cutflow.out_of_range,
        duplicates=dropped[0],
        mean_weight=_mean_weight(dataset.weight, cutflow, generated) if generated else None,
    )


def _mean_weight(weight: str | None, cutflow: Cutflow, generated: float) -> float | None:
    """The mean of a dataset's `weight` over all generated events, or None if a skim has removed some that matter."""
    if not weight:
        return 1.0
    _, weighted_sum = total_of(cutflow.cuts[ALL_EVENTS])
    is_constant = not names_in(weight)
    is_whole = math.isclose(cutflow.stored_generator_sum, generated, rel_tol=SAME_SUM)
    if cutflow.stored_generator_sum and (is_constant or is_whole):
        return weighted_sum / cutflow.stored_generator_sum
    # In a file without genWeight, `weight` may itself be what `sum_of_weights` is the sum of.
    return 1.0 if math.isclose(weighted_sum, generated, rel_tol=SAME_SUM) else None


def check_numberings(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    """Refuse an era's collisions if some are numbered with their luminosity block and some without.

    Args:
        config: The analysis.
        cutflows: By dataset.
    """
    eras: dict[str, dict[int, str]] = {}
    for name, cutflow in cutflows.items():
        if (source := config.all_datasets[name]).entry.data:
            ways = eras.setdefault(source.era, {})
            ways |= {len(columns): ", ".join(columns) for columns in cutflow.numberings}
            if len(ways) > 1:
                raise AnalysisError(
                    f"{config.where(*source.key)}: some files number their collisions by "
                    f"{' and others by '.join(ways.values())}, so duplicates would be missed; "
                    "name the columns that all have as 'event_id'"
                )


def _check_alike(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    first_name, first = next(iter(cutflows.items()))
    for name, cutflow in cutflows.items():
        if different := sorted(set(first.features) ^ set(cutflow.features)):
            raise AnalysisError(
                f"{config.where('selection')}: the datasets {first_name!r} and {name!r} must have the same features, "
                f"but only one of them has {', '.join(different)}"
            )


def _check_processes(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    for era in config.all_eras:
        sources = [source for source in config.all_datasets.values() if source.era == era]
        for process in config.processes:
            names = [s.name for s in sources if s.entry.process == process or s.entry.process_column]
            if _complete(names, cutflows) and not any(cutflows[name].by_process[process][0] for name in names):
                from_data = any(config.all_datasets[name].collision_group for name in names)
                causes = "; ".join(loss(name, cutflows[name], process, from_data) for name in names)
                raise AnalysisError(f"{config.where('processes', process)}: no event is left of this process: {causes}")
        names = [source.name for source in sources if source.entry.data]
        golden_json = config.all_eras[era].golden_json
        if golden_json and _complete(names, cutflows) and not any(_certified(cutflows[name]) for name in names):
            causes = "; ".join(loss(name, cutflows[name]) for name in names)
            raise AnalysisError(f"{config.path}: {causes}; is {golden_json} for this year?")


def _certified(cutflow: Cutflow) -> int:
    return total_of(cutflow.cuts[GOLDEN_JSON])[0]


def _complete(names: Sequence[str], cutflows: Mapping[str, Cutflow]) -> bool:
    return bool(names) and all(name in cutflows for name in names)


def _warnings(config: Analysis, cutflows: Mapping[str, Cutflow]) -> list[str]:
    datasets: dict[str, list[str]] = {}
    losses = []
    for name, cutflow in cutflows.items():
        of_collisions = config.all_datasets[name].collision_group is not None
        for sentence in remarks(cutflow, of_collisions):
            datasets.setdefault(sentence, []).append(name)
        if not cutflow.events:
            losses.append(loss(name, cutflow, of_collisions=of_collisions))
    warnings = []
    for sentence, names in datasets.items():
        subject = "every dataset" if 1 < len(names) == len(config.all_datasets) else f"dataset {', '.join(names)}"
        warnings.append(f"{subject}: {sentence}")
    return warnings + losses
