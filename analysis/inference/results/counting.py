"""The Asimov discovery significance of a counting experiment, and the cut on a score that maximises it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.errors import AnalysisError


@dataclass(frozen=True)
class Cut:
    """What passes `score >= threshold`. The errors are those of the finite simulated sample."""

    threshold: float
    signal: float
    signal_error: float
    background: float
    background_error: float
    significance: float
    significance_error: float


def asimov_significance(s: ArrayLike, b: ArrayLike, sigma_b: ArrayLike = 0.0) -> Any:
    """Return the median significance of `s` signal events over a background `b` that is known to `sigma_b`.

    Cowan's formula is the deviance of two Poisson counts, s + b and a control count (b / sigma_b)^2, from the
    background-only fit. Summed in that form no large terms cancel, however small sigma_b or s / b is.
    Returns a float for scalars, else an array.
    """
    s, b, sigma_b = (np.asarray(value, dtype=float) for value in (s, b, sigma_b))
    if not np.all(np.isfinite(s + b + sigma_b) & (s >= 0) & (b > 0) & (sigma_b >= 0)):
        raise AnalysisError("the Asimov significance needs finite values with s >= 0, b > 0 and sigma_b >= 0")
    variance = sigma_b**2
    excess = s * b / (b + variance)  # the part of s that the fitted background does not absorb
    shift = s * variance / (b * (b + variance))  # the fitted background is b (1 + shift)
    fitted = b * (1 + shift)
    signal_region = excess**2 / fitted * _deviance_ratio(excess / fitted)
    control_region = (excess * sigma_b / b) ** 2 / (1 + shift) * _deviance_ratio(-shift / (1 + shift))
    significance = np.sqrt(signal_region + control_region)
    return significance if significance.ndim else float(significance)


def _deviance_ratio(x: NDArray) -> NDArray:
    """Return 2 ((1 + x) ln(1 + x) - x) / x^2: a Poisson deviance over its chi-square approximation."""
    small = np.abs(x) < 1e-3
    large = np.where(small, 1.0, np.maximum(x, np.nextafter(-1, 0)))
    series = 1 - x * (1 / 3 - x * (1 / 6 - x / 10))
    return np.where(small, series, 2 * ((1 + large) * np.log1p(large) - large) / large**2)


def best_cut(
    score: ArrayLike,
    is_signal: ArrayLike,
    weight: ArrayLike,
    relative_uncertainty: float = 0.25,
    min_effective: float = 10,
) -> Cut:
    """Return the most significant of the cuts that leave `min_effective` effective background events."""
    score, is_signal, weight = _events(score, is_signal, weight)
    order = np.argsort(-score)
    falling = score[order]
    cuts = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))  # equal scores pass together
    background_weight = np.where(is_signal, 0.0, weight)[order]
    s = np.cumsum(np.where(is_signal, weight, 0.0)[order])[cuts]
    b = np.cumsum(background_weight)[cuts]
    b_variance = np.cumsum(background_weight**2)[cuts]
    # The margin keeps rounding from refusing exactly `min_effective` events of equal weight.
    allowed = (b > 0) & (b**2 >= (1 - 1e-9) * min_effective * b_variance)
    if not allowed.any():
        raise AnalysisError(
            f"no cut on the score leaves a positive background of {min_effective:g} effective events; "
            "simulate more background"
        )
    significance = asimov_significance(np.maximum(s[allowed], 0), b[allowed], relative_uncertainty * b[allowed])
    threshold = falling[cuts[allowed][np.argmax(significance)]]
    return evaluate_cut(score, is_signal, weight, threshold, relative_uncertainty)


def evaluate_cut(
    score: ArrayLike, is_signal: ArrayLike, weight: ArrayLike, threshold: float, relative_uncertainty: float = 0.25
) -> Cut:
    """Return the yields and the significance of one cut. With no positive background left, the significance is 0."""
    score, is_signal, weight = _events(score, is_signal, weight)
    passes = score >= threshold
    signal = weight[passes & is_signal]
    background = weight[passes & ~is_signal]
    s, b = float(signal.sum()), float(background.sum())
    s_error, b_error = float(np.linalg.norm(signal)), float(np.linalg.norm(background))
    if s <= 0 or b <= 0:
        return Cut(float(threshold), s, s_error, b, b_error, 0.0, 0.0)
    # The errors of s and b are propagated by finite differences.
    step = 1e-6
    varied_s = s * np.array([1, 1 + step, 1])
    varied_b = b * np.array([1, 1, 1 + step])
    z, more_signal, more_background = asimov_significance(varied_s, varied_b, relative_uncertainty * varied_b)
    error = np.hypot((more_signal - z) * s_error / s, (more_background - z) * b_error / b) / step
    return Cut(float(threshold), s, s_error, b, b_error, float(z), float(error))


def _events(score: ArrayLike, is_signal: ArrayLike, weight: ArrayLike) -> tuple[NDArray, NDArray, NDArray]:
    """Return the three columns as arrays, or raise if they do not describe events."""
    score = np.asarray(score, float)
    is_signal = np.asarray(is_signal, bool)
    weight = np.asarray(weight, float)
    if score.ndim != 1 or not score.size or not score.shape == is_signal.shape == weight.shape:
        raise AnalysisError("a cut needs one score, one label and one weight for each of one or more events")
    if np.isnan(score).any() or not np.isfinite(weight).all():
        raise AnalysisError("a cut needs scores and weights that are numbers, but some are NaN or infinite")
    return score, is_signal, weight
