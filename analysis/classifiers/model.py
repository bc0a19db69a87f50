"""A trained classifier as plain arrays: scoring, saving and loading."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers import network, svm, trees
from analysis.classifiers.data import Arrays, fold_of
from analysis.errors import AnalysisError

FORMAT_VERSION = 1
BLOCK_EVENTS = 1024
LOGITS = {"dnn": network.logits, "bdt": trees.logits, "svm": svm.logits}


@dataclass(frozen=True, eq=False)
class Model:
    """The classifier that never saw the events of `fold`."""

    kind: str
    fold: int
    folds: int
    classes: list[str]
    signal_classes: list[int]
    feature_names: list[str]
    history: dict[str, Any]
    arrays: Arrays

    def predict(self, features: ArrayLike) -> NDArray[np.float32]:
        """The probability of each class, were all classes equally common."""
        features = np.asarray(features, np.float32)
        if features.shape[1:] != (len(self.feature_names),):
            raise AnalysisError(
                f"the model takes {len(self.feature_names)} features an event ({', '.join(self.feature_names)}), "
                f"not an array of shape {features.shape}"
            )
        scores = np.empty((len(features), len(self.classes)), np.float32)
        for start in range(0, len(features), BLOCK_EVENTS):
            rows = slice(start, start + BLOCK_EVENTS)
            scores[rows] = np.exp(network.log_softmax(LOGITS[self.kind](self.arrays, features[rows])))
        return scores

    def save(self, path: str | Path) -> None:
        """Write one NumPy .npz archive, whatever the name's suffix."""
        header = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "arrays"}
        text = json.dumps({"format_version": FORMAT_VERSION, **header})
        with open(path, "wb") as file:
            np.savez(file, allow_pickle=False, header=np.array(text.encode()), **self.arrays)


def load_model(path: str | Path) -> Model:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if (version := header["format_version"]) > FORMAT_VERSION:
                raise ValueError(f"its format version is {version}, and this clusterbin reads up to {FORMAT_VERSION}")
            del header["format_version"]
            model = Model(**header, arrays={name: archive[name] for name in archive if name != "header"})
        if model.kind == "bdt":
            trees.check(model.arrays, len(model.feature_names))
        model.predict(np.zeros((1, len(model.feature_names))))  # fails here if the arrays do not fit together
    except (OSError, EOFError, zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
        raise AnalysisError(f"{path}: cannot read the classifier model: {error}") from error
    return model


def score(models: Sequence[Model], features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
    """Score each event with the model of its fold, which never saw it."""
    found = sorted((model.fold, model.folds) for model in models)
    if not found or found != [(fold, len(models)) for fold in range(len(models))]:
        raise AnalysisError(f"scoring needs one model for each fold, but (fold, folds) are {found}")
    if len({(model.kind, tuple(model.classes), tuple(model.feature_names)) for model in models}) > 1:
        raise AnalysisError("the models of the folds differ in their kind, classes or features")
    features, fold = np.asarray(features), fold_of(event_id, len(models))
    if len(features) != len(fold):
        raise AnalysisError(f"there are {len(features)} rows of features for {len(fold)} event ids")
    scores = np.empty((len(fold), len(models[0].classes)), np.float32)
    for model in models:
        rows = fold == model.fold
        scores[rows] = model.predict(features[rows])
    return scores
