"""Numbers as a reader wants them."""
# ruff: noqa: RUF001, RUF002

import math

NOISE = 1e-9


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, zeros at the end included, or all digits of a whole number."""
    if value == math.inf:
        return "unbounded"
    return f"{value:z,.0f}" if abs(value) >= 10 ** (digits - 1) - 0.05 or not value else f"{value:#.{digits}g}"


def with_error(value: float, error: float) -> str:
    """Both to the error's second digit."""
    if error <= NOISE * max(abs(value), 1):
        return f"{number(value)} ± 0" if abs(value) > NOISE else "0"
    decimals = _decimals(error)
    return f"{value:z,.{decimals}f} ± {error:,.{decimals}f}"


def with_interval(value: float, low: float, high: float) -> str:
    """Such as "1.02 +0.23 −0.17", to the second digit of half the interval."""
    decimals = _decimals(max((high - low) / 2, NOISE))
    return f"{value:z,.{decimals}f} +{high - value:z,.{decimals}f} −{value - low:z,.{decimals}f}"


def _decimals(error: float) -> int:
    return max(0, 1 - math.floor(math.log10(error)))
