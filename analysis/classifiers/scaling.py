"""Features as a network or a kernel wants them: finite, of unit variance, with tamed tails."""

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, evenly_spaced

MAX_EVENTS = 50_000
CLIP = 10.0  # standard deviations; keeps the response to an event far from all training events bounded


def fit_scaling(features: NDArray) -> Arrays:
    """Return the arrays that `scale` needs, from features with one row an event.

    `scaling` has a row for each of the four constants and a column for each feature. `flagged` lists the features whose
    absence gets a column of its own.
    """
    sample = features[evenly_spaced(len(features), MAX_EVENTS)].astype(float)
    constants = []
    # Features that are missing together, such as those of a third jet, share one flag: that of the last of them.
    flagged_by_pattern = {}
    for index, column in enumerate(sample.T):
        is_missing = ~np.isfinite(column)
        constants.append(_constants(column[~is_missing]))
        if is_missing.any():
            flagged_by_pattern[is_missing.tobytes()] = index
    return {
        "scaling": np.array(constants, np.float32).T.copy(),
        "flagged": np.array(sorted(flagged_by_pattern.values()), np.int64),
    }


def _constants(values: NDArray) -> tuple[float, float, float, float]:
    """Return the centre, width, mean and gain of one feature."""
    if not len(values) or values.min() == values.max():
        return 0, 1, 0, 0  # a gain of zero switches the feature off
    low, centre, high = np.quantile(values, [0.16, 0.5, 0.84])
    # The quantiles coincide if most events share one value. The bounds are about those of single precision.
    width = np.clip((high - low) or values.std(), 1e-37, 1e37)
    tamed = np.arcsinh((values - centre) / width)
    return centre, width, tamed.mean(), 1 / tamed.std()


def scale(arrays: Arrays, features: NDArray) -> NDArray[np.float32]:
    """Return the scaled features, with one row an event.

    A feature x becomes (asinh((x - centre) / width) - mean) * gain, or zero where it is missing. After these columns
    come the flags, which are one where a flagged feature is missing.
    """
    centre, width, mean, gain = arrays["scaling"]
    is_missing = ~np.isfinite(features)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (np.arcsinh((features - centre) / width) - mean) * gain
    scaled[is_missing | np.isnan(scaled)] = 0
    scaled.clip(-CLIP, CLIP, out=scaled)
    flags = is_missing[:, arrays["flagged"]]
    return np.hstack([scaled, flags], dtype=np.float32)
