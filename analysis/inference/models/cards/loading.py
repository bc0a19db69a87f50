"""From the statements of a datacard and its shape files to a `Datacard`, with the checks that Combine makes."""

import contextlib

import numpy as np
from numpy.typing import NDArray

from analysis.inference.models.cards.definitions import Definitions
from analysis.inference.models.cards.header import FROM_HISTOGRAM, Column
from analysis.inference.models.cards.histograms import OpenFiles
from analysis.inference.models.cards.lines import card_content
from analysis.inference.models.cards.parser import parse_card
from analysis.inference.models.cards.record import (
    SIGNAL_STRENGTH,
    CardChannel,
    CardProcess,
    Datacard,
    Factor,
    LogNormal,
    Shape,
    Sideband,
)
from analysis.inference.models.cards.shape_files import DATA, SIDES, ShapeFinder
from analysis.inference.models.cards.statements import Entry, Statements, Uncertainty, is_shape
from analysis.inference.models.cards.th1_files import Bins
from analysis.support.garbage_collector import without_collection

# How far the numbers in the text may be from the sums of the histograms, and a rate from its gmN. These are Combine's.
OBSERVATION_TOLERANCE = 0.005
RATE_TOLERANCE = 0.01
SIDEBAND_TOLERANCE = 0.05


def load_datacard(path: str, mass: float | None = None) -> Datacard:
    """Return what the card at `path` and its shape files say. `mass` takes the place of $MASS and MH."""
    card = parse_card(card_content(path), path)
    return with_histograms(card, ShapeFinder(card, path, mass, keywords={}))


@without_collection()
def with_histograms(card: Statements, finder: ShapeFinder) -> Datacard:
    """Return the `Datacard` of some statements, with the histograms to which the `finder` points."""
    definitions = Definitions(card, finder.mass)
    with contextlib.closing(OpenFiles()) as files:
        loader = _Loader(card, definitions, finder, files)
        channels = [loader.channel(name) for name in card.header.channels]
    freezes_strength = SIGNAL_STRENGTH in card.frozen
    return Datacard(finder.path, channels, definitions.used_parameters(), definitions.groups(), freezes_strength)


class _Loader:
    def __init__(self, card: Statements, definitions: Definitions, finder: ShapeFinder, files: OpenFiles) -> None:
        self.card = card
        self.definitions = definitions
        self.finder = finder
        self.files = files
        self.rate_line = card.header.lines["rate"]

    def channel(self, name: str) -> CardChannel:
        processes = []
        for index, column in enumerate(self.card.header.columns):
            if column.channel == name and self.card.has_events(index):
                processes.append(self._process(index, column))
        if not processes:
            raise self.rate_line.mistake(f"all rates of channel {name!r} are 0")

        counts = self._counts(name)
        sizes = {process.name: len(process.yields) for process in processes}
        if counts is not None:
            sizes[DATA] = len(counts)
        first = processes[0].name
        for other, size in sizes.items():
            if size != sizes[first]:
                line = self.finder.line_of(name, other) or self.rate_line
                raise line.mistake(f"in channel {name!r}, {other} has {size} bins and {first} has {sizes[first]}")
        return CardChannel(name, counts, processes, self.card.mc_statistics.get(name))

    def _counts(self, channel: str) -> NDArray | None:
        header = self.card.header
        if not header.observations:
            return None
        line = header.lines["observation"]
        observed = header.observations[channel]
        place = self.finder.place(channel, DATA)
        if place is None:
            if observed == FROM_HISTOGRAM:
                raise line.mistake(f"channel {channel!r} has no histogram, so its observation cannot be -1")
            return np.array([observed])

        counts = self.files.read(place).values
        if counts.min() < 0:
            raise place.line.mistake(f"{place.name} in {place.file} has a negative number of events in a bin")
        tolerance = OBSERVATION_TOLERANCE * observed or RATE_TOLERANCE
        if observed != FROM_HISTOGRAM and abs(counts.sum() - observed) > tolerance:
            raise line.mistake(
                f"the observation of channel {channel!r} is {observed:g}, but {place.name} in {place.file} "
                f"holds {counts.sum():g}"
            )
        return counts

    def _nominal(self, column: Column) -> tuple[float, Bins]:
        """Return a column's rate and histogram."""
        what = f"{column.process} in channel {column.channel!r}"
        place = self.finder.place(column.channel, column.process)
        if place is None:
            if column.rate == FROM_HISTOGRAM:
                raise self.rate_line.mistake(f"{what} has no histogram, so its rate cannot be -1")
            return column.rate, Bins(np.array([column.rate]), None)

        bins = self.files.read(place, with_variances=True)
        total = float(bins.values.sum())
        histogram = f"{place.name} in {place.file}"
        if total <= 0:
            raise self.rate_line.mistake(f"{histogram} holds {total:g} events; to leave out {what}, make its rate 0")
        errors_are_used = column.channel in self.card.mc_statistics
        if errors_are_used and not all(0 <= variance < np.inf for variance in np.asarray(bins.variances)):
            raise place.line.mistake(f"{histogram} has a bin whose error is not a finite number")
        if column.rate == FROM_HISTOGRAM:
            return total, bins
        if abs(total - column.rate) > RATE_TOLERANCE * max(1, column.rate):
            raise self.rate_line.mistake(f"the rate of {what} is {column.rate:g}, but {histogram} holds {total:g}")
        return column.rate, bins

    def _process(self, index: int, column: Column) -> CardProcess:
        rate, nominal = self._nominal(column)
        log_normals = []
        shapes: dict[str, Shape] = {}
        morphs_logarithm = False
        factors = self.definitions.factors(self.card.rate_params.get((column.channel, column.process), []))
        sideband = None
        for uncertainty in self.card.uncertainties:
            entry = uncertainty.entries.get(index)
            if entry is None:
                continue
            name, kind, line = uncertainty.name, uncertainty.kind, uncertainty.line
            if is_shape(kind) and (shape := self._shape(uncertainty, entry, column, len(nominal.values))):
                if name in shapes:
                    raise line.mistake(f"{column.process} in channel {column.channel!r} has the shape {name} twice")
                if shapes and morphs_logarithm != kind.startswith("shapeN"):
                    raise line.mistake(f"{column.process} in channel {column.channel!r} mixes shape and shapeN")
                shapes[name] = shape
                morphs_logarithm = kind.startswith("shapeN")
            elif kind == "gmN":
                if sideband:
                    raise line.mistake(f"{column.process} in channel {column.channel!r} has a second gmN")
                sideband = _sideband(uncertainty, entry, column, rate)
            elif kind == "gmM":
                factors.append(Factor(name))
            elif kind in ("trG", "unif"):
                factors.append(Factor(name, f"1 + {entry.up!r} * {self.definitions.text_of(name, line)}"))
            elif entry.is_one:
                continue
            else:
                log_normals.append(LogNormal(name, *entry.sides))
            self.definitions.used.add(name)
        return CardProcess(
            name=column.process,
            is_signal=column.is_signal,
            rate=rate,
            yields=nominal.values,
            variances=nominal.variances,
            log_normals=log_normals,
            shapes=list(shapes.values()),
            morphs_logarithm=morphs_logarithm,
            factors=factors,
            sideband=sideband,
        )

    def _shape(self, uncertainty: Uncertainty, entry: Entry, column: Column, n_bins: int) -> Shape | None:
        """Return an entry of a shape line with its histograms, or None if it is a `shape?` that has none."""
        line = uncertainty.line
        may_be_log_normal = uncertainty.kind.endswith("?")
        sides: list[NDArray] = []
        for side in reversed(SIDES):  # Up comes first, as Combine decides by that one whether a `shape?` is a shape
            place = self.finder.place(column.channel, column.process, entry.histograms + side)
            bins = self.files.find(place) if place else None
            if bins is None and may_be_log_normal and not sides:
                return None
            if place is None:
                raise line.mistake(
                    f"{uncertainty.name} is a shape, but no 'shapes' line names variations of {column.process} in "
                    f"channel {column.channel!r}"
                )
            if bins is None:
                raise line.mistake(self.files.lack_of(place))
            if len(bins.values) != n_bins:
                raise line.mistake(f"{place.name} in {place.file} has {len(bins.values)} bins, not {n_bins}")
            if bins.values.sum() <= 0:
                raise line.mistake(f"{place.name} in {place.file} holds {bins.values.sum():g} events, and needs more")
            sides.append(bins.values)
        if entry.down is not None:
            raise line.mistake(f"{column.process} has histograms for {uncertainty.name}, so it needs a single number")
        up, down = sides
        return Shape(uncertainty.name, entry.up, down, up)


def _sideband(uncertainty: Uncertainty, entry: Entry, column: Column, rate: float) -> Sideband:
    (count,) = uncertainty.arguments
    alpha = entry.up
    if abs(alpha * count - rate) > max(SIDEBAND_TOLERANCE * max(rate, 1), alpha):
        raise uncertainty.line.mistake(
            f"{count:g} events times {alpha:g} are not the rate of {column.process} in channel {column.channel!r}, "
            f"which is {rate:g}"
        )
    return Sideband(uncertainty.name, alpha)
