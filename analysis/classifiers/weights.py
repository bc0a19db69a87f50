"""From signed, heavy-tailed event weights to positive weights that describe the same distributions.

A loss with negative weights has no minimum: a flexible model gains without bound by singling out those events. Absolute
values describe another distribution wherever the share of negative weights varies. So each process is cut into cells of
feature space, and the capped absolute weights in a cell are scaled to that cell's signed sum.
"""

import numpy as np
from numpy.typing import NDArray

CAP_QUANTILE = 0.95
MIN_CELL_EVENTS = 50
MAX_TREE_EVENTS = 20_000
SPLIT_CHI2 = 20.0  # above what the best of all cuts gains by chance
FULL_CLASS_EVENTS = 50
SHARE_EXPONENT = 0.75


def positive_weights(features: NDArray, process: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Weights that are never negative, and sum to each process's yield if that is positive."""
    result = np.zeros(len(weight))
    for index in np.unique(process):
        rows = np.flatnonzero((process == index) & (weight != 0))
        signed = weight[rows].astype(float)
        if signed.sum() <= 0:
            continue
        capped = np.minimum(np.abs(signed), np.quantile(np.abs(signed), CAP_QUANTILE))
        cell = _cells(features[rows], signed / capped, capped)
        positive = capped * (np.bincount(cell, signed).clip(0) / np.bincount(cell, capped))[cell]
        result[rows] = positive * (signed.sum() / positive.sum())
    return result


def _cells(features: NDArray, ratio: NDArray, weight: NDArray) -> NDArray[np.intp]:
    """Number the regions between which the mean of `ratio` differs significantly."""
    from sklearn.tree import DecisionTreeRegressor

    sample = slice(None, None, -(-len(ratio) // MAX_TREE_EVENTS))
    target, weight = ratio[sample], weight[sample] / weight[sample].sum()
    chance_gain = np.sum((weight * (target - weight @ target)) ** 2)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=32,
        min_samples_leaf=MIN_CELL_EVENTS,
        min_impurity_decrease=SPLIT_CHI2 * chance_gain,
        random_state=0,
    )
    features = np.where(np.isfinite(features), features.clip(-1e30, 1e30), np.nan)
    leaf = tree.fit(features[sample], target, sample_weight=weight).apply(features)
    return np.unique(leaf, return_inverse=True)[1]


def balanced(label: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Scale positive weights to a mean of one, with the same sum in each class."""
    label = label.astype(np.intp)
    total = np.bincount(label, weight)
    scaled = weight / np.where(total > 0, total, 1)[label]
    return scaled / scaled.mean()


def class_weights(label: NDArray, weight: NDArray, n_classes: int) -> tuple[NDArray, NDArray]:
    """Weights to train a multi-class model with, and what to add to its logits to get those of balanced classes.

    A class's share of the loss only shifts its logit by a known constant, so the shares are free. Equal ones let the
    noise of the poorest sample drown all others. Here a share grows with the class's effective number of events.
    """
    label, weight = label.astype(np.intp), balanced(label, weight)
    count, total, squares = (np.bincount(label, each, n_classes) for each in (weight > 0, weight, weight**2))
    share = np.divide(total**2, squares, out=np.ones(n_classes), where=total > 0) ** SHARE_EXPONENT
    # The score of a class of a handful of events is mostly noise, so it is kept small.
    prior = np.clip(count / np.minimum(FULL_CLASS_EVENTS, count.max()), 1e-6, 1) ** 2
    weight = weight * share[label]
    return weight / weight.mean(), np.log(prior * share.max() / share)
