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
    """The prediction of one process in one region, with its shape uncertainties by name."""

    nominal: Counts
    variations: dict[str, VariedCounts] = {}

    def all_counts(self) -> list[Counts]:
        """Return the nominal counts, and those of every side of a variation that is given."""
        counts = [self.nominal]
        for variation in self.variations.values():
            counts.append(variation.up)
            if variation.down:
                counts.append(variation.down)
        return counts


def spelt_out(entry: Any, key: Key, folder: Path, edges: list[float] | None, overflow: bool) -> Any:
    """Return one entry of `histograms` in the form of a `ReadyHistogram`, with numbers in place of each `FILE:NAME`.

    Args:
        entry: What the configuration holds.
        key: Where it stands below `histograms`.
        folder: What paths are relative to.
        edges: The bin edges of the region; None for one bin.
        overflow: Whether the outer bins take what lies beyond them.
    """

    def with_files_read(value: Any, place: Key) -> Any:
        if isinstance(value, str):
            try:
                return _from_file(value, folder, edges, overflow)
            except (OSError, ValueError) as error:
                first_line = str(error).partition("\n")[0]
                raise Mistake(place, first_line) from None
        if isinstance(value, dict) and "yields" not in value:
            return {name: with_files_read(inner, (*place, name)) for name, inner in value.items()}
        return value

    is_nominal_alone = isinstance(entry, str) or (isinstance(entry, dict) and "yields" in entry)
    if is_nominal_alone:
        return {"nominal": with_files_read(entry, key)}
    return with_files_read(entry, key)


def _from_file(text: str, folder: Path, edges: list[float] | None, overflow: bool) -> dict[str, list[float]]:
    """Return the yields and errors of the histogram `FILE:NAME`, with its bins summed into those of the region."""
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
        stored_edges = histogram.axis().edges()
        # Shape (2, stored bins + 2): the yields and the variances, with the underflow first and the overflow last.
        sums = np.array([histogram.values(flow=True), histogram.variances(flow=True)], float)

    wanted_edges = np.array(edges or stored_edges[[0, -1]])
    nearest = np.abs(stored_edges[:, None] - wanted_edges).argmin(axis=0)
    tolerance = 1e-4 * np.diff(stored_edges).min()
    is_missing = np.abs(stored_edges[nearest] - wanted_edges) > tolerance
    if is_missing.any():
        edge = wanted_edges[is_missing][0]
        raise ValueError(f"{text} has no bin edge at {edge:g}, where the region has one")

    # Bin i of the region is the sum of the columns from bounds[i] up to bounds[i + 1].
    bounds = nearest + 1  # past the underflow
    if overflow or not edges:
        bounds[0] = 0
        bounds[-1] = sums.shape[1]
    yields, variances = np.add.reduceat(sums[:, : bounds[-1]], bounds[:-1], axis=1)
    return {"yields": yields.tolist(), "errors": np.sqrt(variances).tolist()}
