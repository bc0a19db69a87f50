"""From signed, heavy-tailed event weights to positive weights that describe the same distributions.

A loss with negative weights has no minimum: a flexible model gains without bound by singling out those events. Absolute
values describe another distribution wherever the share of negative weights varies. So each process is cut into cells of
feature space, and the capped absolute weights in a cell are scaled to that cell's signed sum.
"""

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import evenly_spaced

CAP_QUANTILE = 0.95  # of a process's absolute weights
MAX_CELLS = 32
MIN_CELL_EVENTS = 50
MAX_TREE_EVENTS = 20_000  # the tree that finds the cells sees no more than these
SPLIT_CHI2 = 20.0  # a cut must gain this much, which is above what the best of all cuts gains by chance
FULL_CLASS_EVENTS = 50  # a class with fewer events gets a lower prior
SHARE_EXPONENT = 0.75  # a class's share of the loss is its effective number of events to this power


def positive_weights(features: NDArray, process: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Return weights that are never negative. They sum to each process's yield, or are zero if that is not positive."""
    result = np.zeros(len(weight))
    for process_index in np.unique(process):
        rows = np.flatnonzero((process == process_index) & (weight != 0))
        signed = weight[rows].astype(float)
        if signed.sum() <= 0:
            continue
        absolute = np.abs(signed)
        capped = np.minimum(absolute, np.quantile(absolute, CAP_QUANTILE))
        cell = _cells(features[rows], signed / capped, capped)
        cell_factor = np.bincount(cell, signed).clip(min=0) / np.bincount(cell, capped)
        positive = capped * cell_factor[cell]
        # Cells with a negative sum were set to zero, which has raised the yield.
        result[rows] = positive * (signed.sum() / positive.sum())
    return result


def _cells(features: NDArray, ratio: NDArray, weight: NDArray) -> NDArray[np.intp]:
    """Return each event's cell, counted from 0. The weighted mean of `ratio` differs significantly between cells."""
    from sklearn.tree import DecisionTreeRegressor

    sample = evenly_spaced(len(ratio), MAX_TREE_EVENTS)
    target = ratio[sample]
    share = weight[sample] / weight[sample].sum()
    # The variance of the mean is also what one cut gains by chance, so it is the unit of the chi-square.
    variance_of_mean = np.sum((share * (target - share @ target)) ** 2)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=MAX_CELLS,
        min_samples_leaf=MIN_CELL_EVENTS,
        min_impurity_decrease=SPLIT_CHI2 * variance_of_mean,
        random_state=0,
    )
    # scikit-learn takes NaN as missing, but refuses infinity and numbers whose sum overflows.
    features = np.where(np.isfinite(features), features.clip(-1e30, 1e30), np.nan)
    tree.fit(features[sample], target, sample_weight=share)
    _, cell = np.unique(tree.apply(features), return_inverse=True)
    return cell


def balanced(label: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Return positive weights scaled to the same sum in each class, and to a mean of one."""
    label = label.astype(np.intp)
    class_sum = np.bincount(label, weight)
    scaled = weight / np.where(class_sum > 0, class_sum, 1)[label]
    return scaled / scaled.mean()


def class_weights(label: NDArray, weight: NDArray, n_classes: int) -> tuple[NDArray, NDArray]:
    """Return the weights to train a multi-class model with, and what to add to its logits to balance the classes.

    A class's share of the loss only shifts its logit by a known constant, so the shares are free. Equal ones let the
    noise of the poorest sample drown all others. Here a share grows with the class's effective number of events.
    """
    label = label.astype(np.intp)
    weight = balanced(label, weight)
    n_events = np.bincount(label, weight > 0, minlength=n_classes)
    sum_weights = np.bincount(label, weight, minlength=n_classes)
    sum_squares = np.bincount(label, weight**2, minlength=n_classes)
    effective_events = np.divide(sum_weights**2, sum_squares, out=np.ones(n_classes), where=sum_weights > 0)
    share, logit_shift = _shares_of_loss(effective_events, n_events)
    weight = weight * share[label]
    return weight / weight.mean(), logit_shift


def _shares_of_loss(effective_events: NDArray, n_events: NDArray) -> tuple[NDArray, NDArray]:
    """Return each class's share of the loss, and what to add to its logit."""
    share = effective_events**SHARE_EXPONENT
    # The score of a class of a handful of events is mostly noise, so it is kept small.
    enough_events = np.minimum(FULL_CLASS_EVENTS, n_events.max())
    prior = np.clip(n_events / enough_events, 1e-6, 1) ** 2
    return share, np.log(prior * share.max() / share)


def _balanced_columns(weight_by_class: NDArray) -> tuple[NDArray, NDArray]:
    """Return weights of shape (events, classes) scaled to a sum of one in each class, and their sums before."""
    sums = weight_by_class.sum(axis=0, dtype=float)
    return (weight_by_class / np.where(sums > 0, sums, 1)).astype(np.float32), sums


def drawn_classes(weight_by_class: NDArray, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return a class and a weight for each event, which on average give these weights of shape (events, classes)."""
    balanced_weights, sums = _balanced_columns(weight_by_class)
    running_sums = balanced_weights.cumsum(axis=1)
    total = running_sums[:, -1]
    label = (running_sums >= ((1 - rng.random(len(total))) * total)[:, None]).argmax(axis=1)
    return label, total * sums[label]


def shared_labels(weight_by_class: NDArray) -> tuple[NDArray[np.float32], NDArray, NDArray]:
    """Return each event's shares in the classes, and then what `class_weights` does for events of one class each.

    A model that learns from the shares sees the ratios among an event's classes without any noise.
    """
    balanced_weights, sums = _balanced_columns(weight_by_class)
    sum_squares = np.square(balanced_weights).sum(axis=0, dtype=float)
    effective_events = np.divide(1, sum_squares, out=np.ones(len(sums)), where=sums > 0)
    share, logit_shift = _shares_of_loss(effective_events, np.count_nonzero(weight_by_class, axis=0))
    balanced_weights *= share.astype(np.float32)
    weight = balanced_weights.sum(axis=1, dtype=float)
    balanced_weights /= np.where(weight > 0, weight, 1)[:, None]
    return balanced_weights, weight / weight.mean(), logit_shift
