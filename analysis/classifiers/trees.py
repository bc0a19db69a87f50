"""Gradient-boosted trees on binned inputs, with one tree a class and round."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers import tree_growth as growth
from analysis.classifiers.data import Arrays, validation_events
from analysis.classifiers.inputs import training_inputs
from analysis.classifiers.method import Fitted, Fold, Method, cross_entropy, softmax
from analysis.classifiers.tree_walk import sum_leaves
from analysis.classifiers.weights import class_weights
from analysis.config.classifier import BDT

MAX_BINS = growth.MISSING
MAX_EDGE_EVENTS = 100_000  # from which the bins' edges are taken
ABSENT_LOGIT = -30.0  # of a class without events
PENALTY = 10.0  # on the square of a leaf's value, for weights of mean one
# A tree may cut on this share of the inputs, but at least on so many.
INPUT_SHARE = 0.4
MIN_INPUTS = 8
# Its cuts are chosen on this share of the events, but at least on so many.
DRAWN_SHARE = 0.1
MIN_DRAWN = 20_000.0
TABLE = ("baseline", "root", "depth", "output", "feature", "threshold", "missing_right", "children", "value")


class Trees(Method):
    """Trained boosted trees. The arrays in `TABLE` hold the nodes of all trees, as `tree_walk.sum_leaves` explains."""

    def __init__(self, arrays: Arrays, feature_names: Sequence[str]) -> None:
        super().__init__(arrays, feature_names)
        _check(arrays, self.n_inputs)

    @staticmethod
    def fit(settings: BDT, fold: Fold) -> Fitted:
        """Train the trees, and return those up to the round with the lowest validation loss."""
        has_weight = fold.weight > 0
        events = fold.events.take(has_weight)
        n_classes = len(events.processes)
        weight, logit_shift = class_weights(events.process, fold.weight[has_weight], n_classes)
        is_validation = validation_events(events)
        inputs, input_arrays = training_inputs(events.features, events.feature_names)
        booster = Booster(inputs, events.process, weight * ~is_validation, n_classes)
        del inputs  # frees their memory; the booster keeps their bins

        train_loss, validation_loss = [], []
        has_stalled = False
        for step in range(settings.rounds):
            booster.add_round(settings.leaves, settings.learning_rate, fold.rng, all_inputs=has_stalled)
            loss = cross_entropy(booster.probability, events.process)
            train_loss.append(float(np.average(loss, weights=booster.weight)))
            validation_loss.append(float(np.average(loss[is_validation], weights=weight[is_validation])))
            best_step = int(np.argmin(validation_loss))
            if step - best_step >= settings.patience:
                break
            # A random share of the inputs seldom holds all those that separate only together. So the training must not
            # give up before its trees have seen them all.
            has_stalled = step > best_step
            fold.progress((step + 1) / settings.rounds)

        arrays = input_arrays | booster.table(best_step + 1)
        arrays["baseline"] += logit_shift
        history = {"train_loss": train_loss, "validation_loss": validation_loss, "best_step": best_step}
        return Fitted(arrays, history)

    def logits(self, inputs: NDArray[np.float32]) -> NDArray:
        inputs = np.where(np.isfinite(inputs), inputs, np.nan)  # infinity is missing too
        table = [self.arrays[name] for name in TABLE]
        logits = sum_leaves(np.ascontiguousarray(inputs.T), *table)
        return np.ascontiguousarray(logits.T)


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
        self.label = label
        self.weight = weight.astype(np.float32)

        class_sums = np.bincount(label, weight, minlength=n_classes)
        present = np.flatnonzero(class_sums)
        self.baseline = np.full(n_classes, ABSENT_LOGIT)
        self.baseline[present] = np.log(class_sums[present] / class_sums.max())
        # The classes that get trees. Two classes have only one difference to learn.
        self.outputs = present[1:] if len(present) == 2 else present

        self.logits = np.repeat(self.baseline[:, None].astype(np.float32), len(label), axis=1)
        self.probability = softmax(self.logits)
        self.trees: list[NDArray] = []
        self.values: list[NDArray] = []  # of each tree's nodes

    def add_round(self, leaves: int, rate: float, rng: np.random.Generator, all_inputs: bool = False) -> None:
        """Add one tree for each class, and update the probabilities.

        Args:
            leaves: The most leaves in a tree.
            rate: The factor on the values of its leaves.
            rng: Draws its events and its inputs.
            all_inputs: Whether it may cut on every input, and not only on a random share of them.
        """
        n_inputs, n_events = self.bins.shape
        n_drawn = max(DRAWN_SHARE * n_events, MIN_DRAWN)
        n_columns = n_inputs if all_inputs else max(round(INPUT_SHARE * n_inputs), MIN_INPUTS)
        min_leaf_events = float(np.clip(n_events // 50, 5, 200))
        for output in self.outputs:
            is_member = (self.label == output).astype(np.float32)
            probability = self.probability[output]
            rows, sums = growth.draw(is_member, self.weight, probability, n_drawn, rng.random())
            columns = np.sort(rng.permutation(n_inputs)[:n_columns])
            drawn_bins = growth.gather(self.bins_by_event, rows, columns)
            tree = growth.grow(drawn_bins, sums, leaves, min_leaf_events, PENALTY)
            tree[:, growth.COLUMN] = columns[tree[:, growth.COLUMN]]  # it has counted among the drawn inputs

            leaf = growth.leaves_of(tree, self.bins)
            newton_steps = growth.leaf_values(leaf, len(tree), is_member, self.weight, probability, PENALTY)
            values = (rate * newton_steps).astype(np.float32)
            self.logits[output] += values.take(leaf)
            self.trees.append(tree)
            self.values.append(values)
        self.probability = softmax(self.logits)

    def table(self, rounds: int) -> Arrays:
        """Return the arrays in `TABLE` for the first rounds. Their cuts are on the inputs, and not on their bins."""
        n_trees = rounds * len(self.outputs)
        trees = self.trees[:n_trees]
        nodes = np.concatenate(trees)
        sizes = [len(tree) for tree in trees]
        root = np.cumsum(sizes) - sizes

        # A tree counts its nodes from its root, and the table counts through all trees.
        left_child = nodes[:, growth.LEFT] + np.repeat(root, sizes)
        children = np.column_stack([left_child, left_child + 1])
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
            "value": np.concatenate(self.values[:n_trees], dtype=float),
        }


def _edges(values: NDArray) -> NDArray[np.float32]:
    """Return the inclusive upper edges of bins with about equal numbers of events. Those left over are infinite."""
    values = values[np.isfinite(values)]
    stride = len(values) // MAX_EDGE_EVENTS + 1
    values = np.sort(values[::stride])
    distinct = np.unique(values).astype(float)
    # The indices of the distinct values after which a bin ends: all but the last, or those at the quantiles.
    last_in_bin = np.arange(len(distinct) - 1)
    if len(distinct) > MAX_BINS:
        events_below = np.arange(1, MAX_BINS) * len(values) // MAX_BINS
        quantiles = values[events_below - 1]
        last_in_bin = np.intersect1d(last_in_bin, np.searchsorted(distinct, quantiles))
    # Halfway between two values, so that another program's rounding sends no event the other way.
    edges = (distinct[last_in_bin] + distinct[last_in_bin + 1]) / 2
    return np.pad(edges, (0, MAX_BINS - len(edges)), constant_values=np.inf).astype(np.float32)


def _check(arrays: Arrays, n_inputs: int) -> None:
    """Raise a ValueError if the table's arrays do not fit together. The compiled walk would read beyond them."""
    n_nodes, n_trees = len(arrays["value"]), len(arrays["root"])
    shapes = {
        "root": (n_trees,),
        "depth": (n_trees,),
        "output": (n_trees,),
        "feature": (n_nodes,),
        "threshold": (n_nodes,),
        "missing_right": (n_nodes,),
        "children": (n_nodes, 2),
        "value": (n_nodes,),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            raise ValueError("its trees are damaged")

    index_limits = {"root": n_nodes, "children": n_nodes, "feature": n_inputs, "output": len(arrays["baseline"])}
    for name, limit in index_limits.items():
        if arrays[name].dtype != np.uint32 or arrays[name].max() >= limit:
            raise ValueError("its trees are damaged")
