"""Ready histograms, which stand for a process in a region. They are read with the configuration and travel in it."""

from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat

from analysis.config.base import Key, Mistake, Section, expanded
from analysis.errors import suggestion


class Counts(Section):
    """The yield of each bin, and its statistical error if it has one."""

    yields: list[float]
    errors: list[NonNegativeFloat] | None = None


class VariedCounts(Section):
    """The two sides of a shape uncertainty. Without `down`, `up` is mirrored."""

    up: Counts
    down: Counts | None = None


class ReadyHistogram(Section):
    nominal: Counts
    variations: dict[str, VariedCounts] = {}

    def all_counts(self) -> list[Counts]:
        return [self.nominal, *(side for each in self.variations.values() for side in (each.up, each.down) if side)]


def spelt_out(entry: Any, key: Key, folder: Path, edges: list[float] | None, overflow: bool) -> Any:
    """One entry of `histograms` in the form of a `ReadyHistogram`, with numbers in the place of each `FILE:NAME`.

    Args:
        entry: What the configuration holds.
        key: Where it stands below `histograms`.
        folder: What paths are relative to.
        edges: Those of the region; None for one bin.
        overflow: Whether the outer bins take what lies beyond them.
    """

    def read(value: Any, place: Key) -> Any:
        if isinstance(value, dict):
            return value if "yields" in value else {name: read(each, (*place, name)) for name, each in value.items()}
        if not isinstance(value, str):
            return value
        try:
            return _from_file(value, folder, edges, overflow)
        except (OSError, ValueError) as error:
            raise Mistake(place, str(error).partition("\n")[0]) from None

    is_short = isinstance(entry, str) or (isinstance(entry, dict) and "yields" in entry)
    return {"nominal": read(entry, key)} if is_short else read(entry, key)


def _from_file(text: str, folder: Path, edges: list[float] | None, overflow: bool) -> dict[str, list[float]]:
    import numpy as np  # only an analysis with such files pays for these imports
    import uproot

    file, _, name = text.rpartition(":")
    if not file:
        raise ValueError(f"expected FILE.root:HISTOGRAM, or 'yields' and 'errors', but found {text!r}")
    with uproot.open(folder / expanded(file)) as opened:
        names = opened.keys(cycle=False, filter_classname="TH1*")
        if name not in names:
            raise ValueError(f"{file} has no one-dimensional histogram {name!r}{suggestion(name, names)}")
        histogram = opened[name]
        own = histogram.axis().edges()
        sums = np.array([histogram.values(flow=True), histogram.variances(flow=True)], float)
    wanted = np.array(edges or own[[0, -1]])
    places = np.abs(own[:, None] - wanted).argmin(axis=0)
    for edge in wanted[np.abs(own[places] - wanted) > 1e-4 * np.diff(own).min()]:
        raise ValueError(f"{text} has no bin edge at {edge:g}, where the region has one")
    bounds = places + 1  # past the underflow
    if overflow or not edges:
        bounds[[0, -1]] = 0, sums.shape[1]
    yields, variances = np.add.reduceat(sums[:, : bounds[-1]], bounds[:-1], axis=1)
    return {"yields": yields.tolist(), "errors": np.sqrt(variances).tolist()}
