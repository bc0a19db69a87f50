"""Gaussian classes, for which the best possible classifier is known."""

import numpy as np
from scipy.special import softmax

from analysis.classifiers import TrainingSet
from analysis.config.classifier import BDT, DNN, SVM

SEPARATION = 1.5
QUICK = {
    "dnn": DNN(folds=2, layers=[32, 32], epochs=10),
    "bdt": BDT(folds=2, rounds=40, leaves=6),
    "svm": SVM(folds=2, landmarks=40),
}


def gaussians(counts=(2000, 3000, 1000), yields=(20.0, 1000.0, 50.0), seed=0):
    """Process i is a unit Gaussian, shifted along feature i. Process 0 is the signal."""
    rng = np.random.default_rng(seed)
    process = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    features = rng.normal(size=(len(process), len(counts))) + SEPARATION * np.eye(len(counts))[process]
    return TrainingSet(
        features.astype(np.float32),
        [f"x{index}" for index in range(len(counts))],
        process,
        (np.array(yields) / np.maximum(counts, 1))[process],
        rng.integers(2**63, size=len(process), dtype=np.uint64),
        [f"p{index}" for index in range(len(counts))],
        [0],
    )


def true_probabilities(events, kind):
    """With balanced classes; the SVM's two are the signal and the backgrounds mixed by yield."""
    likelihood = softmax(SEPARATION * events.features.astype(float), axis=1)
    if kind == "svm":
        yields = np.bincount(events.process, events.weight)[1:]
        likelihood = np.column_stack([likelihood[:, 0], likelihood[:, 1:] @ yields / yields.sum()])
    return likelihood / likelihood.sum(axis=1, keepdims=True)


JET_FIELDS = ("pt", "eta", "phi", "mass", "tag")
JET_NAMES = ["noise", *(f"jets[{i}].{field}" for i in range(3) for field in JET_FIELDS), "met[0].pt", "met[0].phi"]


def jet_events(n_events, seed=0):
    """Two or three random jets and MET. In the signal, the first two have a mass near 125."""
    rng = np.random.default_rng(seed)
    shape, process = (3, n_events), rng.integers(2, size=n_events)
    pt, eta, phi = 20 + rng.exponential(50, shape), rng.normal(size=shape), rng.uniform(-np.pi, np.pi, shape)
    mass = np.sqrt(2 * pt[0] * pt[1] * (np.cosh(eta[0] - eta[1]) - np.cos(phi[0] - phi[1])))
    pt[:2] *= np.where(process == 0, rng.normal(125, 3, n_events) / mass, 1)
    jets = np.array([pt, eta, phi, rng.uniform(0, 5, shape), rng.random(shape)]).transpose(1, 0, 2)
    jets[2] *= rng.random(n_events) < 0.6
    met = rng.exponential(40, n_events), rng.uniform(-np.pi, np.pi, n_events)
    features = np.vstack([rng.normal(size=n_events), *jets, *met]).T.astype(np.float32)
    event_id = rng.integers(2**63, size=n_events, dtype=np.uint64)
    return TrainingSet(features, JET_NAMES, process, np.where(process, 1.0, 0.02), event_id, ["H", "QCD"], [0])


def write_linear_onnx(path, matrix, batch="events"):
    """A model as PyTorch exports a linear layer: logits = features @ matrix."""
    from onnx import TensorProto, helper, numpy_helper

    matrix = np.asarray(matrix, np.float32)
    ends = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [batch, w]) for n, w in zip("xy", matrix.shape, strict=True)
    ]
    node, weights = helper.make_node("MatMul", ["x", "w"], ["y"]), numpy_helper.from_array(matrix, "w")
    graph = helper.make_graph([node], "linear", ends[:1], ends[1:], [weights])
    path.write_bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )
    return str(path)
