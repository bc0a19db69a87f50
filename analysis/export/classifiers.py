"""The built-in classifiers in ONNX. Each function follows its kind's `logits`, with one column an event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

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

SMALLEST_KERNEL_EXPONENT = -40


def scores_of(model: Model, features: Any) -> Any:
    """Return the tensor of a model's scores, given that of its features."""
    method: Any = model.method
    logits = LOGITS[model.kind](method, method.inputs(features))
    return softmax(logits).astype(np.float32)


def _scaled(arrays: Arrays, inputs: Any) -> Any:
    """Follows `analysis.classifiers.scaling.scale`."""
    centre, width, mean, gain = arrays["scaling"][:, :, None]
    is_known = np.isfinite(inputs)
    standardised = (np.arcsinh((inputs - centre) / width) - mean) * gain
    scaled = np.where(is_known, standardised, 0)
    scaled = np.where(scaled == scaled, scaled, 0)  # only NaN differs from itself
    missing_flags = np.where(is_known[arrays["flagged"]], 0, 1)
    return np.concatenate([scaled.clip(-CLIP, CLIP), missing_flags])


def _embedded(arrays: Arrays, inputs: Any) -> Any:
    """Follows `analysis.classifiers.forward.embed`, with each piecewise-linear function as a sum of ramps."""
    knots = arrays["knots"]  # (inputs, knots)
    values = arrays["values"].transpose(0, 2, 1)  # (inputs, functions, knots and one for "missing")
    at_knots, if_missing = values[:, :, :-1], values[:, :, -1:]
    inputs = inputs.apply("Unsqueeze", [1])  # (inputs, 1, events)

    # A ramp rises from 0 at one knot to 1 at the next.
    ramps = ((inputs - knots[:, :-1, None]) * inverse_gaps(knots)[:, :, None]).clip(0, 1)
    interpolated = np.diff(at_knots) @ ramps + at_knots[:, :, :1]
    nodes: Any = np.where(np.isfinite(inputs), interpolated, if_missing)
    return nodes.apply("Flatten", axis=2)  # (inputs x functions, events)


def _dense(layer: NDArray, nodes: Any) -> Any:
    weights, bias = layer[:-1], layer[-1:]
    return weights.T @ nodes + bias.T


def _network(network: Network, inputs: Any) -> Any:
    """Return a network's logits."""
    if not network.is_embedded:
        return network.plain_logits(_scaled(network.arrays, inputs).astype(np.float64))

    nodes = _embedded(network.arrays, inputs)
    *hidden_layers, last_layer = network.layers
    for index, layer in enumerate(hidden_layers):
        x = _dense(layer, nodes)
        activated = (x + x * x / np.sqrt(x * x + SOFTNESS)) / 2
        nodes = activated + nodes if is_residual(index, layer) else activated
    return _dense(last_layer, nodes)


def _trees(trees: Trees, inputs: Any) -> Any:
    baseline = trees.arrays["baseline"]
    inputs = np.where(np.isfinite(inputs), inputs, np.nan)  # ONNX takes only NaN for missing
    attributes = _tree_attributes(trees.arrays)
    sums = inputs.T.apply("TreeEnsembleRegressor", domain="ai.onnx.ml", n_targets=len(baseline), **attributes)
    return sums.T + baseline[:, None]  # onnxruntime would leave it out for a class without trees


def _tree_attributes(arrays: Arrays) -> dict[str, list]:
    """Describe the trees to ONNX. Our table numbers the nodes of all trees through, and ONNX those of each from 0."""
    rows = np.arange(len(arrays["value"]))
    roots = arrays["root"].astype(np.int64)
    tree = np.searchsorted(roots, rows, side="right") - 1
    node = rows - roots[tree]
    is_leaf = arrays["children"][:, 0] == rows  # a leaf is its own child
    left, right = np.where(is_leaf, 0, arrays["children"].T - roots[tree])
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": arrays["feature"],
        "nodes_values": arrays["threshold"],
        "nodes_truenodeids": left,
        "nodes_falsenodeids": right,
        "nodes_missing_value_tracks_true": (~arrays["missing_right"]).astype(int),
        "target_treeids": tree[is_leaf],
        "target_nodeids": node[is_leaf],
        "target_ids": arrays["output"][tree[is_leaf]],
        "target_weights": arrays["value"][is_leaf],
    }
    return {name: column.tolist() for name, column in columns.items()}


def _support_vectors(svm: SupportVectors, inputs: Any) -> Any:
    if "metric" in svm.arrays:
        inputs = svm.arrays["metric"][:-1].T @ _embedded(svm.arrays, inputs)
    points = _scaled(svm.arrays, inputs).astype(np.float64)
    machine = svm.machine
    centres = machine.centres.astype(float)

    # The kernel is exp(-gamma |c - x|^2), and |c - x|^2 = c.c + x.x - 2 c.x.
    squares = np.square(centres).sum(axis=1, keepdims=True) + np.sum(points * points, axis=0, keepdims=True)
    exponents = machine.gamma * (2 * centres @ points - squares)
    kernel = np.exp(np.maximum(exponents, SMALLEST_KERNEL_EXPONENT))
    margin = machine.coefficients[None] @ kernel + machine.intercept
    return np.concatenate([margin, 0 * margin])  # the logits of the signal and of the background


LOGITS: dict[str, Any] = {"dnn": _network, "bdt": _trees, "svm": _support_vectors}
