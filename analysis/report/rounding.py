"""Numbers as a reader wants them."""
# ruff: noqa: RUF001, RUF002

import math
from collections.abc import Sequence

NOISE = 1e-9  # anything smaller is a rounding error


def number(value: float, digits: int = 3) -> str:
    """Return a value with so many significant digits, zeros at the end included. A large one keeps all its digits."""
    if value == math.inf:
        return "unbounded"
    needs_no_decimals = abs(value) >= 10 ** (digits - 1) - 0.05
    if needs_no_decimals or value == 0:
        return f"{value:z,.0f}"
    return f"{value:#.{digits}g}"


def with_error(value: float, error: float) -> str:
    """Return text such as "1.02 ± 0.23", with both rounded to the error's second digit."""
    if error <= NOISE * max(abs(value), 1):
        return f"{number(value)} ± 0" if abs(value) > NOISE else "0"
    decimals = decimals_for(error)
    return f"{value:z,.{decimals}f} ± {error:,.{decimals}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """Return text such as "1.02 +0.23 −0.17", rounded to the second digit of half the interval."""
    decimals = decimals_for((high - low) / 2)
    return f"{value:z,.{decimals}f} +{high - value:z,.{decimals}f} −{value - low:z,.{decimals}f}"


def interval_text(pieces: Sequence[Sequence[float]], joint: str = "and") -> str:
    """Return text such as "[-1.20, -0.85] and [0.11, 0.52]", rounded to the second digit of half the shortest piece."""
    decimals = decimals_for(min(high - low for low, high in pieces) / 2)
    return f" {joint} ".join(f"[{low:z.{decimals}f}, {high:z.{decimals}f}]" for low, high in pieces)


def decimals_for(error: float) -> int:
    """Return how many decimals show two digits of the error."""
    return max(0, 1 - math.floor(math.log10(max(error, NOISE))))
