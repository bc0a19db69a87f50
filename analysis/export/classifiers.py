"""The built-in classifiers in ONNX. Each function follows its kind's `logits`, with one column an event."""

from typing import Any

import numpy as np

from analysis.classifiers.data import Arrays
from analysis.classifiers.descent import is_residual
from analysis.classifiers.embedding import inverse_gaps
from analysis.classifiers.forward import SOFTNESS
from analysis.classifiers.method import softmax
from analysis.classifiers.model import Model
from analysis.classifiers.network import Network
from analysis.classifiers.scaling import CLIP
from analysis.classifiers.svm import SupportVectors
from analysis.classifiers.trees import Trees


def scores_of(model: Model, features: Any) -> Any:
    """A tensor of scores from one of features."""
    method: Any = model.method
    return softmax(LOGITS[model.kind](method, method.inputs(features))).astype(np.float32)


def _scaled(arrays: Arrays, inputs: Any) -> Any:
    centre, width, mean, gain = arrays["scaling"][:, :, None]
    known = np.isfinite(inputs)
    scaled = np.where(known, (np.arcsinh((inputs - centre) / width) - mean) * gain, 0)
    scaled = np.where(scaled == scaled, scaled, 0).clip(-CLIP, CLIP)  # only NaN differs from itself
    return np.concatenate([scaled, np.where(known[arrays["flagged"]], 0, 1)])


def _embedded(arrays: Arrays, inputs: Any) -> Any:
    knots, values, x = arrays["knots"], arrays["values"].transpose(0, 2, 1), inputs.apply("Unsqueeze", [1])
    ramps = ((x - knots[:, :-1, None]) * inverse_gaps(knots)[:, :, None]).clip(0, 1)
    nodes: Any = np.where(np.isfinite(x), np.diff(values[:, :, :-1]) @ ramps + values[:, :, :1], values[:, :, -1:])
    return nodes.apply("Flatten", axis=2)


def _network(network: Network, inputs: Any) -> Any:
    if not network.is_embedded:
        return network.plain_logits(_scaled(network.arrays, inputs).astype(np.float64))
    nodes = _embedded(network.arrays, inputs)
    for index, layer in enumerate(network.layers[:-1]):
        x = layer[:-1].T @ nodes + layer[-1:].T
        activated = (x + x * x / np.sqrt(x * x + SOFTNESS)) / 2
        nodes = activated + nodes if is_residual(index, layer) else activated
    return network.layers[-1][:-1].T @ nodes + network.layers[-1][-1:].T


def _trees(trees: Trees, inputs: Any) -> Any:
    arrays = trees.arrays
    nodes, root = np.arange(len(arrays["value"])), arrays["root"].astype(np.int64)
    tree = np.searchsorted(root, nodes, side="right") - 1
    number, is_leaf = nodes - root[tree], arrays["children"][:, 0] == nodes
    left, right = np.where(is_leaf, 0, arrays["children"].T - root[tree])
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": number,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": arrays["feature"],
        "nodes_values": arrays["threshold"],
        "nodes_truenodeids": left,
        "nodes_falsenodeids": right,
        "nodes_missing_value_tracks_true": (~arrays["missing_right"]).astype(int),
        "target_treeids": tree[is_leaf],
        "target_nodeids": number[is_leaf],
        "target_ids": arrays["output"][tree[is_leaf]],
        "target_weights": arrays["value"][is_leaf],
    }
    known: Any = np.where(np.isfinite(inputs), inputs, np.nan)
    attributes = {name: column.tolist() for name, column in columns.items()}
    sums = known.T.apply("TreeEnsembleRegressor", domain="ai.onnx.ml", n_targets=len(arrays["baseline"]), **attributes)
    return sums.T + arrays["baseline"][:, None]  # onnxruntime would leave it out for a class without trees


def _support_vectors(svm: SupportVectors, inputs: Any) -> Any:
    if "metric" in svm.arrays:
        inputs = svm.arrays["metric"][:-1].T @ _embedded(svm.arrays, inputs)
    machine, x = svm.machine, _scaled(svm.arrays, inputs).astype(np.float64)
    centres = machine.centres.astype(float)
    squares = np.square(centres).sum(axis=1, keepdims=True) + np.sum(x * x, axis=0, keepdims=True)
    kernel = np.exp(np.maximum(machine.gamma * (2 * centres @ x - squares), -40))
    margin = machine.coefficients[None] @ kernel + machine.intercept
    return np.concatenate([margin, 0 * margin])


LOGITS: dict[str, Any] = {"dnn": _network, "bdt": _trees, "svm": _support_vectors}
