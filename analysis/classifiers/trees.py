"""Gradient-boosted trees on binned inputs, with one tree a class and round."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import tree_growth as growth
from analysis.classifiers.data import Arrays, validation_events
from analysis.classifiers.inputs import training_inputs
from analysis.classifiers.method import Fitted, Fold, Method, softmax
from analysis.classifiers.tree_walk import sum_leaves
from analysis.classifiers.weights import class_weights
from analysis.config.classifier import BDT

MAX_BINS = growth.MISSING
MAX_EDGE_EVENTS = 100_000
ABSENT_LOGIT = -30.0
PENALTY = 10.0  # on the square of a leaf's value, for weights of mean one
INPUT_SHARE = 0.4  # of the inputs, on which one tree may cut
DRAWN_SHARE, MIN_DRAWN = 0.1, 20_000.0  # of the events, which choose one tree's cuts
TABLE = ("baseline", "root", "depth", "output", "feature", "threshold", "missing_right", "children", "value")


class Trees(Method):
    """`arrays` holds the nodes of all trees in one table, which `tree_walk.sum_leaves` reads."""

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        super().__init__(arrays, feature_names)
        _check(arrays, self.n_inputs)

    @staticmethod
    def fit(settings: BDT, fold: Fold) -> Fitted:
        events = fold.events.take(fold.weight > 0)
        weight, rebalancing = class_weights(events.process, fold.weight[fold.weight > 0], len(events.processes))
        validation = validation_events(events)
        inputs, kept = training_inputs(events.features, events.feature_names)
        booster = Booster(inputs, events.process, weight * ~validation, len(events.processes))
        del inputs

        train_loss, validation_loss = [], []
        for step in range(settings.rounds):
            booster.add_round(settings.leaves, settings.learning_rate, fold.rng)
            loss = booster.losses()
            train_loss.append(float(np.average(loss, weights=booster.weight)))
            validation_loss.append(float(np.average(loss[validation], weights=weight[validation])))
            best_step = int(np.argmin(validation_loss))
            if step - best_step >= settings.patience:
                break
            fold.progress((step + 1) / settings.rounds)

        arrays = kept | booster.table(best_step + 1)
        arrays["baseline"] += rebalancing
        return Fitted(arrays, {"train_loss": train_loss, "validation_loss": validation_loss, "best_step": best_step})

    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        known = np.ascontiguousarray(np.where(np.isfinite(inputs), inputs, np.nan).T)
        return np.ascontiguousarray(sum_leaves(known, *(self.arrays[name] for name in TABLE)).T)


class Booster:
    """Trees in training, and the probabilities that they give each event so far.

    Args:
        inputs: One column an event.
        label: Each event's class.
        weight: Of mean about one; zero for an event that only validates.
        n_classes: The number of classes, which need not all have events.
    """

    def __init__(self, inputs: NDArray, label: NDArray, weight: NDArray, n_classes: int) -> None:
        self.edges = np.array([_edges(row) for row in inputs])
        self.bins = growth.bins_of(inputs, self.edges)
        self.bins_by_event = np.ascontiguousarray(self.bins.T)
        self.label, self.weight = label, weight.astype(np.float32)
        totals = np.bincount(label, weight, n_classes)
        present = np.flatnonzero(totals)
        self.baseline = np.full(n_classes, ABSENT_LOGIT)
        self.baseline[present] = np.log(totals[present] / totals.max())
        self.outputs = present[1:] if len(present) == 2 else present  # two classes have only one difference to learn
        self.logits = np.repeat(self.baseline[:, None].astype(np.float32), len(label), axis=1)
        self.probability = softmax(self.logits)
        self.trees: list[NDArray] = []
        self.values: list[NDArray] = []

    def add_round(self, leaves: int, rate: float, rng: np.random.Generator) -> None:
        n_inputs, n_events = self.bins.shape
        min_count = float(np.clip(n_events // 50, 5, 200))
        for output in self.outputs:
            sample = (self.label == output).astype(np.float32), self.weight, self.probability[output]
            rows, sums = growth.draw(*sample, max(DRAWN_SHARE * n_events, MIN_DRAWN), rng.random())
            columns = np.sort(rng.permutation(n_inputs)[: max(round(INPUT_SHARE * n_inputs), 8)])
            tree = growth.grow(growth.gather(self.bins_by_event, rows, columns), sums, leaves, min_count, PENALTY)
            tree[:, growth.COLUMN] = columns[tree[:, growth.COLUMN]]
            leaf = growth.leaves_of(tree, self.bins)
            values = (rate * growth.leaf_values(leaf, len(tree), *sample, PENALTY)).astype(np.float32)
            self.logits[output] += values.take(leaf)
            self.trees.append(tree)
            self.values.append(values)
        self.probability = softmax(self.logits)

    def losses(self) -> NDArray:
        """Each event's cross entropy."""
        return -np.log(np.take_along_axis(self.probability, self.label[None], axis=0)[0].clip(min=1e-30))

    def table(self, rounds: int) -> Arrays:
        """The nodes of the first rounds in one table, with thresholds on the inputs instead of their bins."""
        trees = self.trees[: rounds * len(self.outputs)]
        sizes = [len(tree) for tree in trees]
        nodes, root = np.concatenate(trees), np.cumsum(sizes) - sizes
        children = (nodes[:, growth.LEFT] + np.repeat(root, sizes))[:, None] + [0, 1]
        leaves = np.flatnonzero(nodes[:, growth.LEFT] == 0)
        children[leaves] = leaves[:, None]
        return {
            "baseline": self.baseline.copy(),
            "root": root.astype(np.uint32),
            "depth": np.array([tree[:, growth.DEPTH].max() for tree in trees], np.uint16),
            "output": np.tile(self.outputs, rounds).astype(np.uint32),
            "feature": nodes[:, growth.COLUMN].astype(np.uint32),
            "threshold": self.edges[nodes[:, growth.COLUMN], nodes[:, growth.BIN]],
            "missing_right": nodes[:, growth.MISSING_RIGHT] > 0,
            "children": children.astype(np.uint32),
            "value": np.concatenate(self.values[: len(trees)], dtype=float),
        }


def _edges(values: NDArray) -> NDArray[np.float32]:
    """The inclusive upper edges of bins with about equal numbers of events; those left over are infinite."""
    values = values[np.isfinite(values)]
    values = np.sort(values[:: len(values) // MAX_EDGE_EVENTS + 1])
    distinct = np.unique(values).astype(float)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > MAX_BINS:
        quantiles = values[np.arange(1, MAX_BINS) * len(values) // MAX_BINS - 1]
        below = np.intersect1d(below, np.searchsorted(distinct, quantiles))
    # Halfway between two values, so that another program's rounding sends no event the other way.
    edges = (distinct[below] + distinct[below + 1]) / 2
    return np.pad(edges, (0, MAX_BINS - len(edges)), constant_values=np.inf).astype(np.float32)


def _check(arrays: Arrays, n_features: int) -> None:
    """Refuse a table that would make the compiled walk, which checks no index, leave its arrays."""
    n_nodes, n_trees = len(arrays["value"]), len(arrays["root"])
    shapes = dict.fromkeys(["feature", "threshold", "missing_right", "value"], (n_nodes,))
    shapes |= dict.fromkeys(["root", "depth", "output"], (n_trees,))
    limits = {"root": n_nodes, "children": n_nodes, "feature": n_features, "output": len(arrays["baseline"])}
    if (
        arrays["children"].shape != (n_nodes, 2)
        or any(arrays[name].shape != shape for name, shape in shapes.items())
        or any(arrays[name].dtype != np.uint32 or arrays[name].max() >= limit for name, limit in limits.items())
    ):
        raise ValueError("its trees are damaged")
