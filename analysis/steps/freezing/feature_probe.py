"""Whether the features are still those that a frozen classifier was made for, judged by a few stored events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from analysis.config import Analysis
from analysis.config.classifier import Trained
from analysis.errors import AnalysisError, suggestion
from analysis.records import Stored
from analysis.records.frozen import FeatureCheck
from analysis.steps.scoring.tables import FEATURE_PREFIX, feature_matrix, feature_names

EVENTS_IN_ALL = 6000
FEWEST_EVENTS = 50  # of one dataset
MOST_EVENTS = 300  # of one dataset
CHUNKS_READ = 8  # of one dataset, at most
MOST_LISTED = 5  # names in a message
ROUNDING = 1e-4  # of a value, or of its feature's spread: another processor may compute other last digits
ROUNDED_SHARE = 0.001  # of the events, in which rounding may have decided which of two objects comes first
TOLERATED_DISTANCE = 0.1  # between two cumulative distributions, on top of what chance gives once in ten million
CHANCE = np.sqrt(np.log(2e7) / 2)  # solves Kolmogorov's 2 exp(-2 x^2) = 1e-7


@dataclass(frozen=True)
class SelectedPart:
    """The selected events among the entries `start` to `stop` of the file and tree that `file` identifies."""

    file: str
    start: int
    stop: int
    events: Stored[pa.Table]


Datasets = Mapping[str, Sequence[SelectedPart]]


def draw_probe(datasets: Datasets, features: Sequence[str]) -> pa.Table:
    """Return the probe: some events of each dataset, with where they came from.

    Args:
        datasets: The simulated datasets.
        features: The features that the classifier takes.
    """
    n_events = int(np.clip(EVENTS_IN_ALL // len(datasets), FEWEST_EVENTS, MOST_EVENTS))
    tables = [_draw(dataset, parts, features, n_events) for dataset, parts in datasets.items()]
    return pa.concat_tables(tables)


def _draw(dataset: str, parts: Sequence[SelectedPart], features: Sequence[str], n_events: int) -> pa.Table:
    """Return the events with the lowest numbers in a few parts that are spread evenly over the dataset."""
    columns = ["entry", "event_id"] + [FEATURE_PREFIX + name for name in features]
    stride = math.ceil(len(parts) / CHUNKS_READ)
    tables = []
    for part in parts[::stride]:
        table = part.events.load().select(columns)
        rows = np.argsort(table["event_id"].to_numpy())[:n_events]
        tables.append(_with_origin(table.take(rows), dataset, part.file))
    return pa.concat_tables(tables).sort_by("event_id").slice(0, n_events)


def _with_origin(events: pa.Table, dataset: str, file: str) -> pa.Table:
    """Return the events with the columns "dataset" and "file"."""
    events = events.replace_schema_metadata().append_column("dataset", pa.repeat(dataset, len(events)))
    return events.append_column("file", pa.repeat(file, len(events)))


def check_features(config: Analysis, probe: pa.Table, datasets: Datasets, known: Sequence[str]) -> FeatureCheck:
    """Refuse features that are missing or have other values now, and events that would change their fold.

    A dataset is compared event by event where the probe's events are selected again, and else by its distributions.

    Args:
        config: The sections `frozen` and `classifier`.
        probe: What `draw_probe` gave when the analysis was frozen.
        datasets: The simulated datasets now.
        known: The selection's features now.

    Returns:
        What was compared.
    """
    assert config.frozen
    features = feature_names(probe)
    missing = [name for name in features if name not in known]
    if missing:
        hint = suggestion(missing[0], set(known) - set(features))
        raise AnalysisError(
            f"{config.where('frozen')}: the frozen classifier takes {_listed(missing)}, which the selection no longer "
            f"gives{hint}"
        )

    then, now = _same_events(probe, datasets)
    if isinstance(config.classifier, Trained) and len(then) and then["event_id"] != now["event_id"]:
        raise AnalysisError(
            f"{config.where('frozen')}: the same events have other numbers now, so the frozen networks would score "
            "events that they were trained on; restore 'event_id', or freeze anew"
        )
    compared_by_event = set()
    if len(then) and not config.frozen.recalibrated:
        _require_same_values(config, features, feature_matrix(then, features), feature_matrix(now, features))
        compared_by_event = set(now["dataset"].to_pylist())

    frozen_datasets = list(dict.fromkeys(probe["dataset"].to_pylist()))
    compared_by_distribution = []
    for dataset, parts in datasets.items():
        namesake = _namesake(dataset, frozen_datasets)
        if dataset in compared_by_event or not namesake:
            continue
        values_then = feature_matrix(probe.filter(pc.field("dataset") == namesake), features)
        values_now = feature_matrix(_draw(dataset, parts, features, 10 * MOST_EVENTS), features)
        _require_same_distributions(config, dataset, features, values_then, values_now)
        compared_by_distribution.append(dataset)
    return FeatureCheck(features, len(then), compared_by_distribution)


def _namesake(dataset: str, frozen_datasets: Sequence[str]) -> str | None:
    """Return the frozen dataset of the same name, or else the last one whose name differs only in the era."""
    name = _without_era(dataset)
    for candidate in (dataset, name):
        if candidate in frozen_datasets:
            return candidate
    for frozen in reversed(frozen_datasets):
        if _without_era(frozen) == name:
            return frozen
    return None


def _without_era(dataset: str) -> str:
    return dataset.rpartition("/")[2]


def _same_events(probe: pa.Table, datasets: Datasets) -> tuple[pa.Table, pa.Table]:
    """Return the probe's events that are selected again: as they were, and in the same order as they are."""
    no_events = probe.slice(0, 0)
    then = [no_events]
    now = [no_events]
    gone = set(probe["dataset"].to_pylist()) - set(datasets)
    for dataset, parts in datasets.items():
        # Datasets that share a file may differ in their options, so another's events count only if it was renamed.
        of_dataset = probe.filter(pc.field("dataset").isin([dataset, *gone]))
        files = set(of_dataset["file"].to_pylist())
        for part in parts:
            if part.file not in files:
                continue
            of_file = of_dataset.filter(pc.field("file") == part.file)
            entries = of_file["entry"].to_numpy()
            is_in_part = (entries >= part.start) & (entries < part.stop)
            if not is_in_part.any():
                continue
            selected = part.events.load()
            _, rows_then, rows_now = np.intersect1d(entries, selected["entry"].to_numpy(), return_indices=True)
            then.append(of_file.take(rows_then))
            events_now = _with_origin(selected.take(rows_now), dataset, part.file)
            now.append(events_now.select(probe.column_names))
    return pa.concat_tables(then), pa.concat_tables(now)


def _require_same_values(config: Analysis, features: Sequence[str], then: NDArray, now: NDArray) -> None:
    """Refuse features that differ by more than rounding. `then` and `now` have the same events in the same rows."""
    upper_quartile, lower_quartile = np.quantile(np.nan_to_num(then).astype(float), [0.75, 0.25], axis=0)
    spread = upper_quartile - lower_quartile
    differs = ~np.isclose(now, then, rtol=ROUNDING, atol=ROUNDING * spread, equal_nan=True)
    changed = np.flatnonzero(differs.mean(axis=0) > ROUNDED_SHARE).tolist()
    if changed:
        names = [features[column] for column in changed]
        first = changed[0]  # the message shows one event of this feature
        row = differs[:, first].argmax()
        raise AnalysisError(
            f"{config.where('frozen')}: the same events now have other values of "
            f"{_listed(names)} than when they were frozen ({features[first]} is "
            f"{now[row, first]:.6g} where it was {then[row, first]:.6g}); restore the selection or freeze anew, or if "
            "only a calibration has changed, say 'recalibrated: true' beside 'folder'"
        )


def _require_same_distributions(
    config: Analysis, dataset: str, features: Sequence[str], then: NDArray, now: NDArray
) -> None:
    """Refuse features whose distribution has moved far. `then` and `now` are samples with a row for each event."""
    if not len(now):
        return
    allowed = TOLERATED_DISTANCE + CHANCE * np.sqrt(1 / len(then) + 1 / len(now))
    changed = []
    for column, name in enumerate(features):
        if _distance(then[:, column], now[:, column]) > allowed:
            changed.append(name)
    if changed:
        raise AnalysisError(
            f"{config.where('frozen')}: in dataset {dataset!r}, the distribution of {_listed(changed)} is far from the "
            "frozen one; has a unit or a definition changed? Restore it, or freeze anew"
        )


def _distance(first: NDArray, second: NDArray) -> float:
    """Return the largest difference of two samples' cumulative distributions, with NaN as the highest value."""
    values = np.concatenate([first, second])
    share_of_first = np.searchsorted(np.sort(first), values, side="right") / len(first)
    share_of_second = np.searchsorted(np.sort(second), values, side="right") / len(second)
    return float(np.abs(share_of_first - share_of_second).max())


def _listed(names: Sequence[str]) -> str:
    """Return the first few names in quotes, and how many more there are."""
    text = ", ".join(repr(name) for name in names[:MOST_LISTED])
    if len(names) > MOST_LISTED:
        text += f" and {len(names) - MOST_LISTED} more"
    return text
