"""The global significance: how often background alone shows such an excess for any hypothesis of a scan."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp

DRAWS = 20_000  # gives the trials factor to about 1%, at any significance


def trials_factor(local: float, correlations: NDArray) -> float:
    """Find the global p-value over the local one.

    Without a signal, the signed significances of n hypotheses are correlated standard normals. The chance that any
    exceeds z is n p E[1 / S]: p is the chance for one, and S counts those that exceed z in draws where one is made to
    (Owen, Maximov and Chertkov's importance sampling of a union of rare events).

    Args:
        local: The largest local significance.
        correlations: The correlation matrix of the significances of all hypotheses.

    Returns:
        A factor from 1, if all hypotheses are alike, to their number.
    """
    n_hypotheses = len(correlations)
    rng = np.random.default_rng(0)
    root = _square_root(correlations)
    significances = rng.standard_normal((DRAWS, n_hypotheses)) @ root.T

    # Each draw lifts one hypothesis into the tail, and the others follow by their correlation with it.
    lifted = np.arange(DRAWS) % n_hypotheses
    log_p_in_tail = log_ndtr(-local) - rng.standard_exponential(DRAWS)  # a p-value uniform below the local one
    in_tail = -ndtri_exp(log_p_in_tail)
    lift = in_tail - significances[np.arange(DRAWS), lifted]
    significances += lift[:, None] * (root @ root.T)[lifted]

    exceeding = np.count_nonzero(significances >= local, axis=1).clip(1)
    return max(n_hypotheses * float(np.mean(1 / exceeding)), 1.0)


def global_significance(local: float, correlations: NDArray) -> tuple[float, float]:
    """Correct the largest local significance of a scan for the look-elsewhere effect.

    Args:
        local: The largest local significance.
        correlations: The correlation matrix of the significances of all hypotheses.

    Returns:
        The global significance and its p-value. As for a local one, a p-value above 0.5 is a significance of 0.
    """
    log_local_p = float(log_ndtr(-local))
    log_trials = math.log(trials_factor(local, correlations))
    log_global_p = min(log_local_p + log_trials, 0.0)
    significance = max(0.0, -float(ndtri_exp(log_global_p)))
    return significance, math.exp(log_global_p)


def _square_root(correlations: NDArray) -> NDArray:
    """Return R with R R^T = correlations. Those from different bins need not quite fit together, which this mends."""
    variances, directions = np.linalg.eigh(correlations)
    root = directions * np.sqrt(variances.clip(0))
    return root / np.linalg.norm(root, axis=1, keepdims=True)
