"""Features as a network or a kernel wants them: finite, of unit variance, with tamed tails."""

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays

MAX_EVENTS = 50_000
CLIP = 10.0  # standard deviations; keeps the response to an event far from all training events bounded


def fit_scaling(features: NDArray) -> Arrays:
    """Learn `scale`'s constants from evenly spaced events."""
    sample = features[:: -(-len(features) // MAX_EVENTS)].astype(float)
    missing = ~np.isfinite(sample)
    constants = np.array([_constants(column[np.isfinite(column)]) for column in sample.T], np.float32)
    # Features that are missing together, such as those of a third jet, share one flag.
    first_of_pattern = {column.tobytes(): index for index, column in enumerate(missing.T) if column.any()}
    return {"scaling": constants.T.copy(), "flagged": np.array(sorted(first_of_pattern.values()), np.int64)}


def _constants(values: NDArray) -> tuple[float, float, float, float]:
    if not len(values) or values.min() == values.max():
        return 0, 1, 0, 0
    low, centre, high = np.quantile(values, [0.16, 0.5, 0.84])
    width = np.clip((high - low) or values.std(), 1e-37, 1e37)
    tamed = np.arcsinh((values - centre) / width)
    return centre, width, tamed.mean(), 1 / tamed.std()


def scale(arrays: Arrays, features: NDArray) -> NDArray[np.float32]:
    """Standardised asinh((x - median) / width), zero where x is missing, then one flag a pattern of missing values."""
    centre, width, mean, gain = arrays["scaling"]
    missing = ~np.isfinite(features)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (np.arcsinh((features - centre) / width) - mean) * gain
    scaled[missing | np.isnan(scaled)] = 0
    return np.hstack([scaled.clip(-CLIP, CLIP, out=scaled), missing[:, arrays["flagged"]]], dtype=np.float32)
