"""What a datacard says, once its histograms are read and its wildcards and `nuisance edit`s are applied.

Each `where` is a file and a line, such as "card.txt, line 12", with which a message can start.
"""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import NDArray

SIGNAL_STRENGTH = "r"
"""What formulas call the factor on all signals. It is not among the `Datacard.parameters`."""


class LogNormal(NamedTuple):
    """An entry of a lnN or lnU line, or of a `shape?` line that has no histograms here.

    It holds the factors on the yield where the parameter is -1 and +1. A single number x gives 1 / x and x.
    """

    parameter: str
    down: float
    up: float


class Shape(NamedTuple):
    """An entry of a shape line.

    Attributes:
        parameter: The name of the parameter.
        scale: The number in the card. The histograms hold where the parameter times this is -1 and +1.
        down: The histogram, as it is in the file.
        up: The same for the other side.
    """

    parameter: str
    scale: float
    down: NDArray
    up: NDArray


class Factor(NamedTuple):
    """A factor on a yield: a rateParam, or an entry of a gmM, trG or unif line.

    Attributes:
        name: The first word of its line.
        formula: None if the factor is the parameter `name` itself. Otherwise it is in our syntax, and names only
            `Datacard.parameters` and `SIGNAL_STRENGTH`, each in back quotes.
    """

    name: str
    formula: str | None = None


class Sideband(NamedTuple):
    """An entry of a gmN line. The yield is `alpha` times the parameter, which is the sideband's expected count."""

    parameter: str
    alpha: float


@dataclass(frozen=True, eq=False)
class CardProcess:
    """One column of the card. A column whose rate is 0 is left out, as in Combine.

    Attributes:
        name: The name of the process.
        is_signal: Whether its number is 0 or less.
        rate: The card's rate, or the sum of the histogram where that is -1. The two may differ by 1%.
        yields: The histogram as it is in the file, without under- and overflow; [rate] in a counting experiment.
        variances: The histogram's squared errors, or None in a counting experiment.
        log_normals: Its entries of lnN and lnU lines. One parameter may have several, which multiply.
        shapes: Its entries of shape lines. The sums of the nominal and of these histograms are positive.
        morphs_logarithm: Whether those lines are shapeN.
        factors: Its other factors.
        sideband: Its entry of a gmN line, if any.
    """

    name: str
    is_signal: bool
    rate: float
    yields: NDArray
    variances: NDArray | None
    log_normals: list[LogNormal]
    shapes: list[Shape]
    morphs_logarithm: bool
    factors: list[Factor]
    sideband: Sideband | None


class AutoMCStats(NamedTuple):
    """The numbers of an autoMCStats line. `histogram_mode` is 1 or 2."""

    threshold: float
    include_signal: bool
    histogram_mode: int
    where: str


@dataclass(frozen=True, eq=False)
class CardChannel:
    """One `bin` of the card. All its arrays have one length. `counts` is None if the card has no observation."""

    name: str
    counts: NDArray | None
    processes: list[CardProcess]
    mc_statistics: AutoMCStats | None


class Gaussian(NamedTuple):
    """A Gaussian constraint, with the widths below and above its mean."""

    mean: float
    down: float
    up: float


@dataclass(frozen=True)
class Poisson:
    """The constraint that `count` events were seen where the parameter times `events` are expected.

    A gmN line has events = 1. A gmM line with the relative error x has events = 1 / x^2 and count = events - 1.
    """

    count: float
    events: float


@dataclass(frozen=True)
class CardParameter:
    """A parameter of the card.

    Attributes:
        kind: The second word of the line that defines it, such as "lnN", "shape", "param" or "rateParam".
        start: Its value before a fit.
        low: The lower end of its range; it may be -inf.
        high: The upper end; it may be inf.
        constraint: None for a free parameter.
        is_frozen: Whether it is held at `start`.
        where: That line.
    """

    kind: str
    start: float
    low: float
    high: float
    constraint: Gaussian | Poisson | None
    is_frozen: bool
    where: str


@dataclass(frozen=True, eq=False)
class Datacard:
    """A binned datacard.

    Attributes:
        path: The card's file, as the user named it.
        channels: Its channels.
        parameters: By name, exactly those that some process depends on.
        groups: The names of the `parameters` in each group. No group is empty.
        freezes_strength: Whether `r` is held at 1, so that the free factors on the signals are what is measured.
    """

    path: str
    channels: list[CardChannel]
    parameters: dict[str, CardParameter]
    groups: dict[str, list[str]]
    freezes_strength: bool = False
