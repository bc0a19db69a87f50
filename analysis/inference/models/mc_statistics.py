"""What the finite simulation leaves unknown of the signal."""

import re

import numpy as np
from numpy.typing import NDArray

SIGNAL_MC_ERROR = "mc_statistics_signal"
POLYNOMIAL_MC_ERROR = f"{SIGNAL_MC_ERROR}_mode"  # followed by a number
_HIDDEN_SHAPE = re.compile(r".+_hidden_.+_\d+")  # see hidden_shapes.py


def is_mc_statistics(name: str, kind: str) -> bool:
    """Return whether a parameter of this name and type of modifier stands for the noise of one simulated sample."""
    return kind in ("staterror", "shapesys") or name.startswith(SIGNAL_MC_ERROR) or bool(_HIDDEN_SHAPE.fullmatch(name))


def signal_rate_error(signal: NDArray, signal_variance: NDArray, background_variance: NDArray) -> float:
    """Return the relative error of the signal's rate that moves mu as much as the MC errors of all its bins do.

    A fit measures mu by the excess in each bin, weighted with S / D, where D is the bin's whole variance. The bins'
    errors therefore act together as sqrt(sum (S / D)^2 var S) / sum S^2 / D. One parameter then stands for them all,
    which leaves every bin a single factor with a closed-form optimum.

    Args:
        signal: The signed signal in every bin of the fit, in any normalisation.
        signal_variance: Its sums of squared weights.
        background_variance: The background plus its MC variance.
    """
    filled = signal != 0
    signal = signal[filled]
    signal_variance = signal_variance[filled]
    background_variance = background_variance[filled]
    mu = 1 / np.abs(signal).sum()
    for _ in range(20):  # D holds the signal at about the expected limit, so that its normalisation drops out
        weight = signal / (background_variance + mu * np.abs(signal))
        mu = 2 / np.sqrt(weight @ signal)  # two standard deviations
    return float(np.sqrt(weight**2 @ signal_variance) / (weight @ signal))
