"""What a workspace is built from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    """One shape uncertainty, as arrays of (processes, bins).

    `up` and `down` are the varied signed sums of weights, equal to the nominal ones for a process that is not
    affected. The noise is the MC variance of (varied - nominal): over events, the sum of the squared change in what
    each adds to the bin.
    """

    up: NDArray
    down: NDArray
    up_noise: NDArray
    down_noise: NDArray


@dataclass(frozen=True)
class ChannelTemplates:
    name: str
    yields: NDArray  # (processes, bins): signed sums of weights
    variances: NDArray  # (processes, bins): sums of squared weights
    shapes: dict[str, Shape] = field(default_factory=dict)
    positions: NDArray | None = None  # (bins, classes): each bin's mean score vector, to smooth shapes along
    data: NDArray | None = None  # (bins,); None stands for background-only Asimov data


@dataclass(frozen=True)
class Rate:
    """A change of normalisation: `down` and `up` are factors, such as 0.9 and 1.1. Equal names are correlated."""

    name: str
    down: float
    up: float
    processes: Sequence[str]
    channels: Sequence[str] | None = None
