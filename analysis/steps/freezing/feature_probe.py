"""Whether the features are still those that a frozen classifier was made for, judged by a few stored events."""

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
from analysis.steps.scoring.tables import feature_matrix

PREFIX = "feature:"
EVENTS_IN_ALL, FEWEST_EVENTS, MOST_EVENTS = 6000, 50, 300  # the last two of one dataset
CHUNKS_READ = 8
ROUNDING = 1e-4  # of a value, or of its feature's spread: another processor may compute other last digits
ROUNDED_SHARE = 0.001  # of the events, in which rounding may have decided which of two objects comes first
TOLERATED_DISTANCE = 0.1  # between two cumulative distributions, on top of what chance gives once in ten million
CHANCE = np.sqrt(np.log(2e7) / 2)


@dataclass(frozen=True)
class SelectedPart:
    """The selected events among the entries `start` to `stop` of the file and tree that `file` identifies."""

    file: str
    start: int
    stop: int
    events: Stored[pa.Table]


Datasets = Mapping[str, Sequence[SelectedPart]]


def draw_probe(datasets: Datasets, features: Sequence[str]) -> pa.Table:
    """Some events of each dataset, with where they came from.

    Args:
        datasets: The simulated ones.
        features: Those that the classifier takes.
    """
    count = int(np.clip(EVENTS_IN_ALL // len(datasets), FEWEST_EVENTS, MOST_EVENTS))
    return pa.concat_tables([_draw(name, parts, features, count) for name, parts in datasets.items()])


def _draw(dataset: str, parts: Sequence[SelectedPart], features: Sequence[str], count: int) -> pa.Table:
    tables = []
    for part in parts[:: -(-len(parts) // CHUNKS_READ)]:
        table = part.events.load().select(["entry", "event_id", *(PREFIX + name for name in features)])
        tables.append(_with_origin(table.take(np.argsort(table["event_id"].to_numpy())[:count]), dataset, part.file))
    return pa.concat_tables(tables).sort_by("event_id").slice(0, count)


def _with_origin(events: pa.Table, dataset: str, file: str) -> pa.Table:
    events = events.replace_schema_metadata().append_column("dataset", pa.repeat(dataset, len(events)))
    return events.append_column("file", pa.repeat(file, len(events)))


def check_features(config: Analysis, probe: pa.Table, datasets: Datasets, known: Sequence[str]) -> FeatureCheck:
    """Refuse features that are missing or have other values now, and events that would change their fold.

    Args:
        config: The sections `frozen` and `classifier`.
        probe: From `draw_probe`, when the analysis was frozen.
        datasets: The simulated ones now.
        known: The selection's features now.
    """
    assert config.frozen
    features = [name.removeprefix(PREFIX) for name in probe.column_names if name.startswith(PREFIX)]
    if missing := [name for name in features if name not in known]:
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
    if len(then) and not config.frozen.recalibrated:
        _require_same_values(config, features, feature_matrix(then, features), feature_matrix(now, features))
    matched = set() if config.frozen.recalibrated else set(now["dataset"].to_pylist())
    stored = list(dict.fromkeys(probe["dataset"].to_pylist()))
    namesakes = {_without_era(name): name for name in stored} | {name: name for name in stored}
    others = {
        name: earlier
        for name in datasets
        if name not in matched and (earlier := namesakes.get(name) or namesakes.get(_without_era(name)))
    }
    for name, earlier in others.items():
        samples = probe.filter(pc.field("dataset") == earlier), _draw(name, datasets[name], features, 10 * MOST_EVENTS)
        _require_same_distributions(config, name, features, *(feature_matrix(each, features) for each in samples))
    return FeatureCheck(features, len(then), list(others))


def _without_era(dataset: str) -> str:
    return dataset.rpartition("/")[2]


def _same_events(probe: pa.Table, datasets: Datasets) -> tuple[pa.Table, pa.Table]:
    """The stored events that are selected again: as they were, and as they are."""
    then, now = [probe.slice(0, 0)], [probe.slice(0, 0)]
    gone = list(set(probe["dataset"].to_pylist()) - set(datasets))
    for name, parts in datasets.items():
        # Datasets that share a file may differ in their options, so another's events count only if it was renamed.
        stored = probe.filter(pc.field("dataset").isin([name, *gone]))
        files = set(stored["file"].to_pylist())
        for part in (part for part in parts if part.file in files):
            own = stored.filter(pc.field("file") == part.file)
            entries = own["entry"].to_numpy()
            if ((entries >= part.start) & (entries < part.stop)).any():
                table = part.events.load()
                _, rows, new_rows = np.intersect1d(entries, table["entry"].to_numpy(), return_indices=True)
                then.append(own.take(rows))
                now.append(_with_origin(table.take(new_rows), name, part.file).select(probe.column_names))
    return pa.concat_tables(then), pa.concat_tables(now)


def _require_same_values(config: Analysis, features: Sequence[str], then: NDArray, now: NDArray) -> None:
    spread = np.subtract(*np.quantile(np.nan_to_num(then).astype(float), [0.75, 0.25], axis=0))
    differs = ~np.isclose(now, then, rtol=ROUNDING, atol=ROUNDING * spread, equal_nan=True)
    if changed := np.flatnonzero(differs.mean(axis=0) > ROUNDED_SHARE).tolist():
        first = changed[0]
        row = differs[:, first].argmax()
        raise AnalysisError(
            f"{config.where('frozen')}: the same events now have other values of "
            f"{_listed([features[index] for index in changed])} than when they were frozen ({features[first]} is "
            f"{now[row, first]:.6g} where it was {then[row, first]:.6g}); restore the selection or freeze anew, or if "
            "only a calibration has changed, say 'recalibrated: true' beside 'folder'"
        )


def _require_same_distributions(
    config: Analysis, dataset: str, features: Sequence[str], then: NDArray, now: NDArray
) -> None:
    if not len(now):
        return
    allowed = TOLERATED_DISTANCE + CHANCE * np.sqrt(1 / len(then) + 1 / len(now))
    if changed := [
        name for name, old, new in zip(features, then.T, now.T, strict=True) if _distance(old, new) > allowed
    ]:
        raise AnalysisError(
            f"{config.where('frozen')}: in dataset {dataset!r}, the distribution of {_listed(changed)} is far from the "
            "frozen one; has a unit or a definition changed? Restore it, or freeze anew"
        )


def _distance(first: NDArray, second: NDArray) -> float:
    """Kolmogorov's, with NaN as the highest value."""
    values = np.concatenate([first, second])
    below = [np.searchsorted(np.sort(each), values, side="right") / len(each) for each in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
