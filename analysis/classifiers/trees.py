"""Boosted trees: scikit-learn's histogram gradient boosting, kept as plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.classifiers.data import Arrays, TrainingSet, validation_events
from analysis.classifiers.weights import class_weights
from analysis.config.classifier import BDT

MAX_BINS = 64
ABSENT_LOGIT = -30.0


def fit(settings: BDT, events: TrainingSet, weight: NDArray, rng: np.random.Generator) -> tuple[Arrays, dict[str, Any]]:
    from sklearn.ensemble import HistGradientBoostingClassifier

    events = events.take(weight > 0)
    weight, rebalancing = class_weights(events.process, weight[weight > 0], len(events.processes))
    validation = validation_events(events)
    # Binned here because scikit-learn's weighted quantiles take longer than the boosting itself.
    edges = [_edges(column) for column in events.features.T]
    bins = np.column_stack([_bin(*pair) for pair in zip(events.features.T, edges, strict=True)])
    # scikit-learn fails on a feature that is missing in all the events that it draws to find its bins.
    bins[:, np.average(np.isfinite(bins[~validation]), axis=0, weights=weight[~validation]) < 1e-4] = 0
    booster = HistGradientBoostingClassifier(
        learning_rate=settings.learning_rate,
        max_iter=settings.rounds,
        max_leaf_nodes=settings.leaves,
        min_samples_leaf=int(np.clip(len(weight) // 50, 5, 200)),
        l2_regularization=10.0,
        max_features=0.5,
        max_bins=MAX_BINS,
        early_stopping=True,
        n_iter_no_change=settings.patience,
        random_state=rng.integers(2**32),
    )
    booster.fit(
        bins[~validation],
        events.process[~validation],
        weight[~validation],
        X_val=bins[validation],
        y_val=events.process[validation],
        sample_weight_val=weight[validation],
    )
    best_step = int(np.argmax(booster.validation_score_[1:]))  # the first score is that of no tree at all
    history = {
        "train_loss": (-booster.train_score_[1:]).tolist(),
        "validation_loss": (-booster.validation_score_[1:]).tolist(),
        "best_step": best_step,
    }
    arrays = export(booster, best_step + 1, edges, len(events.processes))
    arrays["baseline"] += rebalancing
    return arrays, history


def _edges(column: NDArray) -> NDArray[np.float32]:
    """The inclusive upper edges of bins with about equal numbers of events."""
    values = np.sort(column[np.isfinite(column)])
    distinct = np.unique(values)
    if len(distinct) > MAX_BINS:
        distinct = np.unique(values[np.arange(1, MAX_BINS + 1) * len(values) // MAX_BINS - 1])
    return np.append(distinct[:-1], np.inf).astype(np.float32)


def _bin(column: NDArray, edges: NDArray) -> NDArray:
    return np.where(np.isfinite(column), np.searchsorted(edges, column), np.nan)


def export(booster: Any, rounds: int, edges: list[NDArray], n_classes: int) -> Arrays:
    """The nodes of the first rounds in one table, with thresholds on the features instead of their bins.

    scikit-learn has no public view of its trees. Reading them only here keeps saved models free of its version.
    """
    trees = [tree.nodes for one_round in booster._predictors[:rounds] for tree in one_round]
    sizes = [len(tree) for tree in trees]
    nodes, root = np.concatenate(trees), np.cumsum(sizes) - sizes
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(root, sizes)[:, None]
    leaves = np.flatnonzero(nodes["is_leaf"])
    children[leaves] = leaves[:, None]
    table = np.array([np.pad(column, (0, MAX_BINS - len(column)), "edge") for column in edges])
    # For two classes there is one tree a round, which gives the second one's logit.
    outputs = booster.classes_[-booster.n_trees_per_iteration_ :]
    baseline = np.full(n_classes, ABSENT_LOGIT)
    baseline[booster.classes_] = 0
    baseline[outputs] = booster._baseline_prediction.ravel()
    return {
        "baseline": baseline,
        "root": root.astype(np.uint32),
        "depth": np.array([tree["depth"].max() for tree in trees], np.uint16),
        "output": np.tile(outputs, rounds).astype(np.uint32),
        "feature": nodes["feature_idx"].astype(np.uint32),
        "threshold": table[nodes["feature_idx"], nodes["num_threshold"].clip(0, MAX_BINS - 1).astype(int)],
        "missing_right": nodes["missing_go_to_left"] == 0,
        "children": children.astype(np.uint32),
        "value": nodes["value"].copy(),
    }


def check(arrays: Arrays, n_features: int) -> None:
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


def logits(arrays: Arrays, features: NDArray) -> NDArray:
    from analysis.classifiers.tree_walk import sum_leaves

    return sum_leaves(np.where(np.isfinite(features), features, np.nan), **arrays)
