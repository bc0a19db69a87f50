"""What a workspace is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.formulas import parse_formula


@dataclass(frozen=True)
class Shape:
    """One shape uncertainty, as arrays of (processes, bins).

    Args:
        up: The signed sums of weights at +1 sigma, equal to the nominal ones for a process that is not affected.
        down: The same at -1 sigma.
        up_noise: The MC variance of (up - nominal): over events, the sum of the squared change in what each adds to
            the bin.
        down_noise: The same for down.
    """

    up: NDArray
    down: NDArray
    up_noise: NDArray
    down_noise: NDArray


@dataclass(frozen=True)
class Subtraction:
    """The part of a background from data that is subtracted simulation. It follows that process's free factors.

    Args:
        estimate: The background from data.
        process: The simulated process.
        yields: What the subtraction has added to each bin of the estimate, so mostly negative numbers.
    """

    estimate: str
    process: str
    yields: NDArray


@dataclass(frozen=True)
class ChannelTemplates:
    """The histograms of one channel.

    Args:
        name: Of the channel.
        yields: Signed sums of weights, of shape (processes, bins).
        variances: Their MC variances: sums of squared weights, or better what `Bins.mc_variances` makes of them.
        shapes: The shape uncertainties, by name.
        positions: Each bin's mean scores, of shape (bins, classes), along which shapes are smoothed.
        data: The observed count of each bin; None stands for background-only Asimov data.
        subtractions: What the yields hold of subtracted simulation.
    """

    name: str
    yields: NDArray
    variances: NDArray
    shapes: dict[str, Shape] = field(default_factory=dict)
    positions: NDArray | None = None
    data: NDArray | None = None
    subtractions: Sequence[Subtraction] = ()

    def scaled(self, factors: NDArray, processes: Sequence[str]) -> "ChannelTemplates":
        """Return the histograms with a constant factor on each of the processes, which name the rows."""
        moved = np.zeros_like(self.yields, dtype=float)  # by the factors on what is subtracted
        subtractions = []
        for part in self.subtractions:
            row = processes.index(part.estimate)
            factor = factors[processes.index(part.process)]
            moved[row] += (factor - 1) * part.yields
            subtractions.append(replace(part, yields=factors[row] * factor * part.yields))

        by_row = factors[:, None]
        shapes = {}
        for name, shape in self.shapes.items():
            sides = by_row * (shape.up + moved), by_row * (shape.down + moved)
            shapes[name] = Shape(*sides, by_row**2 * shape.up_noise, by_row**2 * shape.down_noise)
        return replace(
            self,
            yields=by_row * (self.yields + moved),
            variances=by_row**2 * self.variances,
            shapes=shapes,
            subtractions=subtractions,
        )


class _InChannels:
    channels: Sequence[str] | None

    def applies_in(self, channel: str) -> bool:
        """Return whether it acts in the channel of this name."""
        return self.channels is None or channel in self.channels


@dataclass(frozen=True)
class Rate(_InChannels):
    """An uncertainty of normalisation.

    Args:
        name: Of its parameter. Rates and shapes of one name share it.
        down: The factor at -1 sigma, such as 0.9.
        up: The factor at +1 sigma.
        processes: Those that it changes.
        channels: Where it does; None stands for all.
    """

    name: str
    down: float
    up: float
    processes: Sequence[str]
    channels: Sequence[str] | None = None


@dataclass(frozen=True)
class Floating(_InChannels):
    """A free normalisation.

    Args:
        name: Of its parameter, which entries of one name share.
        processes: The backgrounds that it multiplies.
        channels: Where it does; None stands for all.
        bounds: Its lowest and highest value. By default it may have any positive value.
        bin: The number of the one bin that it multiplies in each of these channels; None stands for all.
    """

    name: str
    processes: Sequence[str]
    channels: Sequence[str] | None = None
    bounds: tuple[float, float] | None = None
    bin: int | None = None


@dataclass(frozen=True)
class Parameter:
    """A parameter of interest.

    Args:
        name: As formulas call it.
        value: Its prediction, for which Asimov data stand.
        bounds: Its lowest and highest value. By default they lie far beyond what the data allow a factor to be.
    """

    name: str
    value: float = 1.0
    bounds: tuple[float, float] | None = None


@dataclass(frozen=True)
class Scale:
    """A factor on some processes that is a formula of the parameters of interest, such as `kappa**2`."""

    formula: str
    processes: Sequence[str]

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters in the formula."""
        return parse_formula(self.formula).parameters

    def at(self, values: Mapping[str, float]) -> float:
        """Return the factor for these values of the parameters."""
        return float(parse_formula(self.formula).evaluate(values))
