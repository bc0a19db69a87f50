"""How toys are to be thrown, and what a result says about them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal, get_args

from numpy.typing import NDArray

from analysis.errors import AnalysisError

Calculator = Literal["auto", "asymptotic", "toys"]
MAX_TOYS = 2_000_000
PRECISION = 0.01


@dataclass(frozen=True)
class ToyCount:
    """How many toys a result rests on.

    Args:
        total: The toys of all hypotheses together.
        retried: The toys of which a fit was made again, by the slower and safer method.
        failed: The toys of which a fit failed even then. They count with the best likelihood that it reached.
    """

    total: int
    retried: int
    failed: int

    def __add__(self, other: "ToyCount") -> "ToyCount":
        return ToyCount(self.total + other.total, self.retried + other.retried, self.failed + other.failed)


@dataclass
class ToyRun:
    """Follows a long run of toys, or shares it among jobs.

    Args:
        progress: Called with what is being fitted, the toys done and their total.
        share: `(job, jobs)` fits only that job's share of the toys. It needs a fixed number of them.
        fits: Filled with the toys' fits and weights. Those that it holds, from jobs of the same run, are reused.
    """

    progress: Callable[[str, int, int], None] | None = None
    share: tuple[int, int] = (0, 1)
    fits: dict[str, NDArray] = field(default_factory=dict)


@dataclass(frozen=True)
class ToySettings:
    """Whether a result takes toys and how many: a fixed number, or else enough for the `precision`."""

    calculator: Calculator = "auto"
    toys: int | None = None
    seed: int = 0
    precision: float = PRECISION
    run: ToyRun | None = None

    def __post_init__(self) -> None:
        if self.calculator not in get_args(Calculator):
            raise AnalysisError(f"unknown calculator {self.calculator!r}; choose 'auto', 'asymptotic' or 'toys'")
        if self.toys is not None and not (isinstance(self.toys, Integral) and 0 < self.toys <= MAX_TOYS):
            raise AnalysisError(f"the number of toys must be a whole number from 1 to {MAX_TOYS:,}, not {self.toys}")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise AnalysisError(f"the seed of the toys must be a whole number of 0 or more, not {self.seed}")
        if not 0 < self.precision < math.inf:
            raise AnalysisError(f"the precision must be a fraction above 0, such as 0.01, not {self.precision}")
        if self.run and self.run.share[1] > 1 and self.toys is None:
            raise AnalysisError("jobs can share only a fixed number of toys")

    def wants_toys(self, asymptotics_fail: Callable[[], bool]) -> bool:
        """Return whether to take toys. Only `auto` calls the test, which costs some fits."""
        if self.calculator == "auto":
            return asymptotics_fail()
        return self.calculator == "toys"
