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
