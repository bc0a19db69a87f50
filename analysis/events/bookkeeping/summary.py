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
    DATASET_CUT,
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
NO_EVENTS = (0, 0.0)  # as an entry of a `Tally`
SAME_SUM = 1e-3  # a sum of weights in the configuration may be rounded


class _Row(BaseModel):
    """A part of cutflow.json."""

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
    generated: dict[str, float] = {}
    """The yield of each simulated process in the files, before any cut but the dataset's own, and any correction."""
    is_skimmed: bool = False
    """Whether the files are known to lack some of the generated events."""


class CutflowSummary(_Row):
    """The selection's outcome. `events` and `yields` are by simulated process, and `channels` are those with events."""

    sources: dict[str, DatasetSummary]
    """The datasets, under the key that they have in cutflow.json."""
    events: dict[str, int]
    yields: dict[str, float]
    channels: list[str]
    features: list[str]
    feature_sets: dict[str, list[str]]
    warnings: list[str]
    numbering: list[str] = []
    """The columns that number the events, if they are the same in all datasets."""

    def feature_names(self, names: Iterable[str] | None, where: str) -> list[str]:
        """Return the features that some names stand for; see `expand_features`."""
        return expand_features(names, self.features, self.feature_sets, where)


def expand_features(
    names: Iterable[str] | None, features: Sequence[str], sets: Mapping[str, Sequence[str]], where: str
) -> list[str]:
    """Return the features that some names stand for, each once.

    Args:
        names: Features, feature sets and lists of objects, which win in this order; None for all features.
        features: The selection's features.
        sets: Its feature sets.
        where: The start of a message about an unknown name.
    """
    lists: dict[str, list[str]] = {}
    for feature in features:
        lists.setdefault(list_of(feature), []).append(feature)
    meanings: dict[str, Sequence[str]] = {**lists, **sets}
    for feature in features:
        meanings[feature] = [feature]

    expanded: list[str] = []
    for name in names or features:
        if name not in meanings:
            raise AnalysisError(f"{where}: the selection has no feature or set {name!r}{suggestion(name, meanings)}")
        expanded += meanings[name]
    return list(dict.fromkeys(expanded))


def summarise(config: Analysis, cutflows: Mapping[str, Cutflow], repeats: "Repeats | None" = None) -> CutflowSummary:
    """Return the summary of the datasets, each normalised, and refuse what would give an empty fit.

    `cutflows` has some or all of the analysis's datasets by name. `repeats` are the collisions to leave out.
    """
    _check_same_features(config, cutflows)
    check_numberings(config, cutflows)
    summaries = {}
    for name, cutflow in cutflows.items():
        duplicates = _duplicates_of(name, repeats)
        summaries[name] = _summarise_dataset(config, config.all_datasets[name], cutflow, duplicates)
    for era in config.all_eras:
        _check_processes_are_left(config, era, cutflows)
        _check_collisions_are_certified(config, era, cutflows)

    simulated = [summary for name, summary in summaries.items() if config.all_datasets[name].is_nominal]
    totals = _totals_by_process(config, simulated)
    filled_channels, empty_channels = _filled_and_empty_channels(summaries.values(), simulated)

    warnings = _dataset_warnings(config, cutflows)
    if repeats:
        warnings += repeats.warnings
    for process, (events, total) in totals.items():
        if events and total <= 0:
            warnings.append(f"process {process!r} has a yield of {total:.4g}")
    if len(cutflows) == len(config.all_datasets):
        for channel in empty_channels:
            if channel in config.abcd_channels:
                filled_channels.append(channel)
            else:
                warnings.append(f"channel {channel!r} has no simulated event and is left out")

    first = next(iter(cutflows.values()))
    return CutflowSummary(
        sources=summaries,
        events={process: events for process, (events, _) in totals.items()},
        yields={process: total for process, (_, total) in totals.items()},
        channels=filled_channels,
        features=first.features,
        feature_sets=first.feature_sets,
        warnings=warnings,
        numbering=_common_numbering(cutflows, summaries),
    )


def _duplicates_of(name: str, repeats: "Repeats | None") -> Tally | None:
    """Return the collisions that a dataset drops, by channel; None if none were looked for in it."""
    if repeats is None or name not in repeats.by_channel:
        return None
    weights = repeats.weights[name]
    return {channel: (count, weights[channel]) for channel, count in repeats.by_channel[name].items()}


def _totals_by_process(config: Analysis, summaries: Iterable[DatasetSummary]) -> Tally:
    """Return the events and the yield of each process in some datasets, in the order of the configuration."""
    tallies = []
    for summary in summaries:
        tallies.append({process: (count.events, count.yield_) for process, count in summary.processes.items()})
    totals = add_tallies(tallies)
    return {process: totals[process] for process in config.processes if process in totals}


def _filled_and_empty_channels(
    summaries: Iterable[DatasetSummary], simulated: Iterable[DatasetSummary]
) -> tuple[list[str], list[str]]:
    """Split the channels of all datasets into those with simulated events and those without."""
    is_filled = {}
    for summary in summaries:
        for channel in summary.channels:
            is_filled[channel] = False
    for summary in simulated:
        for channel, count in summary.channels.items():
            if count.events:
                is_filled[channel] = True
    filled = [channel for channel in is_filled if is_filled[channel]]
    empty = [channel for channel in is_filled if not is_filled[channel]]
    return filled, empty


def _common_numbering(cutflows: Mapping[str, Cutflow], summaries: Mapping[str, DatasetSummary]) -> list[str]:
    """Return the columns that number the selected events of all datasets; none if the datasets differ in that."""
    numberings: set[tuple[str, ...]] = set()
    for name, cutflow in cutflows.items():
        if summaries[name].events:
            for columns in cutflow.numberings or [[]]:  # without columns, the row numbers the events
                numberings.add(tuple(columns))
    return list(numberings.pop()) if len(numberings) == 1 else []


def _summarise_dataset(
    config: Analysis, dataset: EraDataset, cutflow: Cutflow, duplicates: Tally | None
) -> DatasetSummary:
    """Scale one dataset to its cross section, and take its `duplicates`, which are by channel, out of the counts."""
    entry = dataset.entry
    scale_before_corrections = 1.0
    generated = None
    if entry.cross_section and dataset.luminosity:
        generated = entry.sum_of_weights or cutflow.generator_sum
        if not generated > 0:
            cause = f"the sum of generator weights over its {cutflow.entries:,} events is {generated:g}"
            raise AnalysisError(f"{config.where(*dataset.key)}: {cause}, so it cannot be scaled to its cross section")
        scale_before_corrections = entry.cross_section * FB_PER_PB * dataset.luminosity / generated
    scale = scale_before_corrections * rescaling([cutflow.yield_sums])

    dropped_by_channel = duplicates or {}
    dropped = total_of(dropped_by_channel)
    selected = _count(cutflow.by_process, scale, dropped)
    processes = {}
    for process, pair in cutflow.by_process.items():
        processes[process] = _count({process: pair}, scale, dropped)
    channels = {}
    for channel, tally in cutflow.selected.items():
        channels[channel] = _count(tally, scale, dropped_by_channel.get(channel, NO_EVENTS))

    after_cuts = {cut: _count(tally, scale_before_corrections) for cut, tally in cutflow.cuts.items()}
    if duplicates is not None:
        after_cuts[NOT_SEEN_BEFORE] = selected
    cut_rows = []
    for cut, count in after_cuts.items():
        cut_rows.append(CutRow(cut=cut, events=count.events, yield_=count.yield_))

    dropped_events, _ = dropped
    return DatasetSummary(
        events=selected.events,
        yield_=selected.yield_,
        entries=cutflow.entries,
        sum_of_weights=generated,
        scale=scale,
        cutflow=cut_rows,
        processes=processes,
        channels=channels,
        non_finite=cutflow.non_finite,
        out_of_range=cutflow.out_of_range,
        duplicates=dropped_events,
        mean_weight=_mean_weight(entry.weight, cutflow, generated) if generated else None,
        generated={} if dataset.collision_group else _generated_yields(cutflow, scale_before_corrections),
        is_skimmed=bool(generated and not math.isclose(cutflow.stored_generator_sum, generated, rel_tol=SAME_SUM)),
    )


def _generated_yields(cutflow: Cutflow, scale: float) -> dict[str, float]:
    """Return the yield of each process among the events that belong to the dataset."""
    tally = cutflow.cuts.get(DATASET_CUT, cutflow.cuts[ALL_EVENTS])
    return {process: weight * scale for process, (events, weight) in tally.items() if events}


def _count(tally: Tally, scale: float, dropped: tuple[int, float] = NO_EVENTS) -> Count:
    """Return the events of a tally and their scaled yield, without those that are dropped."""
    events, weight = total_of(tally)
    dropped_events, dropped_weight = dropped
    return Count(events=events - dropped_events, yield_=(weight - dropped_weight) * scale)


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
    """Refuse an era's collisions if some are numbered with their luminosity block and some without."""
    by_era: dict[str, dict[int, str]] = {}
    for name, cutflow in cutflows.items():
        dataset = config.all_datasets[name]
        if not dataset.entry.data:
            continue
        numberings = by_era.setdefault(dataset.era, {})  # by how many columns they have, whose names may differ
        for columns in cutflow.numberings:
            numberings[len(columns)] = ", ".join(columns)
        if len(numberings) > 1:
            raise AnalysisError(
                f"{config.where(*dataset.key)}: some files number their collisions by "
                f"{' and others by '.join(numberings.values())}, so duplicates would be missed; "
                "name the columns that all have as 'event_id'"
            )


def _check_same_features(config: Analysis, cutflows: Mapping[str, Cutflow]) -> None:
    first_name, first = next(iter(cutflows.items()))
    for name, cutflow in cutflows.items():
        different = sorted(set(first.features) ^ set(cutflow.features))
        if different:
            raise AnalysisError(
                f"{config.where('selection')}: the datasets {first_name!r} and {name!r} must have the same features, "
                f"but only one of them has {', '.join(different)}"
            )


def _check_processes_are_left(config: Analysis, era: str, cutflows: Mapping[str, Cutflow]) -> None:
    """Refuse a process of which the selection leaves no event in an era."""
    for process, entry in config.processes.items():
        if entry.abcd or process in config.truth_bins:  # it has no events, or only those that lie in no bin
            continue
        names = []
        for dataset in _datasets_of_era(config, era):
            if dataset.entry.process == process or dataset.entry.process_column or process in dataset.truth_bins:
                names.append(dataset.name)
        if not _all_have_cutflows(names, cutflows):
            continue
        events, _ = add_tallies(cutflows[name].by_process for name in names)[process]
        if not events:
            from_data = any(config.all_datasets[name].collision_group for name in names)
            causes = "; ".join(loss(name, cutflows[name], process, from_data) for name in names)
            raise AnalysisError(f"{config.where('processes', process)}: no event is left of this process: {causes}")


def _check_collisions_are_certified(config: Analysis, era: str, cutflows: Mapping[str, Cutflow]) -> None:
    """Refuse a golden JSON that certifies none of an era's collisions."""
    golden_json = config.all_eras[era].golden_json
    names = [dataset.name for dataset in _datasets_of_era(config, era) if dataset.entry.data]
    if not golden_json or not _all_have_cutflows(names, cutflows):
        return
    certified = add_tallies(cutflows[name].cuts[GOLDEN_JSON] for name in names)
    events, _ = total_of(certified)
    if not events:
        causes = "; ".join(loss(name, cutflows[name]) for name in names)
        raise AnalysisError(f"{config.path}: {causes}; is {golden_json} for this year?")


def _datasets_of_era(config: Analysis, era: str) -> list[EraDataset]:
    return [dataset for dataset in config.all_datasets.values() if dataset.era == era]


def _all_have_cutflows(names: Sequence[str], cutflows: Mapping[str, Cutflow]) -> bool:
    return bool(names) and all(name in cutflows for name in names)


def _dataset_warnings(config: Analysis, cutflows: Mapping[str, Cutflow]) -> list[str]:
    """Return each remark once, with the datasets that it applies to, and then why any dataset is left empty."""
    datasets_by_remark: dict[str, list[str]] = {}
    losses = []
    for name, cutflow in cutflows.items():
        of_collisions = config.all_datasets[name].collision_group is not None
        for remark in remarks(cutflow, of_collisions):
            datasets_by_remark.setdefault(remark, []).append(name)
        if not cutflow.events:
            losses.append(loss(name, cutflow, of_collisions=of_collisions))

    warnings = []
    for remark, names in datasets_by_remark.items():
        if len(names) > 1 and len(names) == len(config.all_datasets):
            warnings.append(f"every dataset: {remark}")
        else:
            warnings.append(f"dataset {', '.join(names)}: {remark}")
    return warnings + losses
