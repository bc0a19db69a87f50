"""Gaussian classes, for which the perfect network and the unbinned limit are known."""

import numpy as np
from scipy.special import softmax

from analysis.inference import Shape


def gaussian_events(n_classes=4, n_events=20_000, seed=0, uneven=True):
    """Scores, processes and weights. Class 0 is a small signal; the classes do not depend on the seed.

    Uneven weights have a log-normal tail, and a tenth of those of every second class are negative.
    """
    means = np.random.default_rng(n_classes).normal(size=(n_classes, 6)) * 0.35
    rng = np.random.default_rng(seed)
    process = np.arange(n_events) % n_classes
    points = means[process] + rng.normal(size=(n_events, 6))
    scores = softmax(points @ means.T - (means**2).sum(axis=1) / 2, axis=1)
    weight = (class_yields(n_classes) * n_classes / n_events)[process]
    if uneven:
        sign = np.where(process % 2 == 0, 1, np.where(rng.random(n_events) < 0.1, -1, 1) / 0.8)
        weight = weight * sign * rng.lognormal(-0.125, 0.5, n_events)
    return scores, process, weight


def class_yields(n_classes):
    backgrounds = 1 / np.arange(1, n_classes)
    return np.append(50, 2e5 * backgrounds / backgrounds.sum())


def templates(bins, process, weight, n_bins=None):
    """Sums of the weights and of their squares, each of shape (processes, bins)."""
    shape = process.max() + 1, n_bins or bins.max() + 1
    index = np.ravel_multi_index((process, bins), shape)
    return [np.bincount(index, values, np.prod(shape)).reshape(shape) for values in (weight, weight**2)]


def shifted_score(bins, scores, process, weight, size=0.02):
    """The yields, their variances, and the `Shape` of a relative shift of the first score."""

    def fill(index, values):
        slots = process * bins.n_bins + index
        return np.bincount(slots, values, (process.max() + 1) * bins.n_bins).reshape(-1, bins.n_bins)

    nominal, first = bins.predict(scores), np.arange(scores.shape[1]) == 0
    sides = [bins.predict(scores * (1 + change * first)) for change in (size, -size)]
    noise = [fill(side, (side != nominal) * weight**2) + fill(nominal, (side != nominal) * weight**2) for side in sides]
    return fill(nominal, weight), fill(nominal, weight**2), Shape(*(fill(side, weight) for side in sides), *noise)


def uncertainty_of_mu(bins, process, weight, norm=(), changes=(), mc_statistics=False):
    """From the Fisher information of the filled bins; `changes` are each event's change of weight at one sigma."""
    yields, variances = templates(bins, process, weight)
    nuisances = [width * yields[index] for index, width in enumerate(norm)]
    derivatives = np.array([yields[0], *nuisances, *(np.bincount(bins, change) for change in changes)])
    variance = yields[1:].sum(axis=0) + mc_statistics * variances[1:].sum(axis=0)
    information = (derivatives / variance) @ derivatives.T + np.diag(np.arange(len(derivatives)) > 0)
    return np.sqrt(np.linalg.inv(information)[0, 0])
