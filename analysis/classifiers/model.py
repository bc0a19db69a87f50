"""A trained classifier as plain arrays: scoring, saving and loading."""

import json
import pkgutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analysis.classifiers.custom import UsersClassifier
from analysis.classifiers.data import Arrays, feature_columns, fold_of
from analysis.classifiers.method import Method
from analysis.config.classifier import TRAINED, Custom, Kind
from analysis.errors import AnalysisError

FORMAT_VERSION = 2  # version 1 had no inputs from objects, and a network without an embedding


@dataclass(frozen=True, eq=False)
class Model:
    """The classifier that never saw the events of `fold`, as `train` and `load_model` give it.

    Args:
        kind: As in `classifier.kind`.
        fold: The fold that it scores, counted from 0.
        folds: The number of folds.
        classes: The names of the score columns.
        signal_classes: The indices of the signal's columns.
        feature_names: The names of the features that `predict` takes.
        history: How the training went, such as the loss after each epoch.
        arrays: All that was learnt.
        custom: For a user's class, the settings that say where it is. They are not saved.
    """

    kind: str
    fold: int
    folds: int
    classes: list[str]
    signal_classes: list[int]
    feature_names: list[str]
    history: dict[str, Any]
    arrays: Arrays
    custom: Custom | None = None

    @cached_property
    def method(self) -> Method | UsersClassifier:
        """The object that turns this model's arrays into scores."""
        if self.custom:
            return UsersClassifier(self.custom, self.arrays, len(self.classes))
        method_class = pkgutil.resolve_name(TRAINED[self.kind].model_construct().code)
        return method_class(self.arrays, self.feature_names)

    def predict(self, features: ArrayLike) -> NDArray[np.float32]:
        """Return the probability of each class, were all classes equally common, with one row an event.

        Args:
            features: One row an event, with the columns `feature_names`. NaN is a missing value.
        """
        columns = feature_columns(features, self.feature_names)
        return _scores([self], columns, np.full(columns.shape[1], self.fold))

    def save(self, path: str | Path) -> None:
        """Write the model to `path` as a NumPy .npz archive, whatever the suffix."""
        header = {}
        for field in fields(self):
            if field.name not in ("arrays", "custom"):
                header[field.name] = getattr(self, field.name)
        text = json.dumps({"format_version": FORMAT_VERSION, **header})
        with open(path, "wb") as file:
            np.savez(file, allow_pickle=False, header=np.array(text.encode()), **self.arrays)


def load_model(path: str | Path, settings: Kind | None = None) -> Model:
    """Return the model that `Model.save` wrote, in this release or an earlier one.

    Args:
        path: The file.
        settings: The `classifier` section. Only a user's class needs it, since a model file never makes code run.
    """
    try:
        header, arrays = _read_archive(path)
        if header["kind"] in TRAINED:
            model = Model(**header, arrays=arrays, custom=None)
            model.predict(np.zeros((1, len(model.feature_names))))  # fails here if the arrays do not fit together
            return model
        if not isinstance(settings, Custom):
            raise ValueError(f"it was trained by {header['kind']}; give load_model the settings that name that class")
        return Model(**header, arrays=arrays, custom=settings)
    except (OSError, EOFError, zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
        raise AnalysisError(f"{path}: cannot read the classifier model: {error}") from error


def _read_archive(path: str | Path) -> tuple[dict[str, Any], Arrays]:
    """Return the header of a model file, without its format version, and the arrays."""
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        header = json.loads(archive["header"].item())
        version = header.pop("format_version")
        if version > FORMAT_VERSION:
            raise ValueError(f"its format version is {version}, and this clusterbin reads up to {FORMAT_VERSION}")
        arrays = {name: archive[name] for name in archive if name != "header"}
    return header, arrays


def score(models: Sequence[Model], features: ArrayLike, event_id: ArrayLike) -> NDArray[np.float32]:
    """Return a row of scores for each event, from the model of its fold, which never saw it.

    Args:
        models: One for each fold, in any order.
        features: One row an event, with the models' `feature_names` as columns. Fortran order saves a copy.
        event_id: Each event's identity, as in the `TrainingSet`.
    """
    given_folds = sorted((model.fold, model.folds) for model in models)
    needed_folds = [(fold, len(models)) for fold in range(len(models))]
    if not models or given_folds != needed_folds:
        raise AnalysisError(f"scoring needs one model for each fold, but (fold, folds) are {given_folds}")
    layouts = {(model.kind, tuple(model.classes), tuple(model.feature_names)) for model in models}
    if len(layouts) > 1:
        raise AnalysisError("the models of the folds differ in their kind, classes or features")

    columns = feature_columns(features, models[0].feature_names)
    fold = fold_of(event_id, len(models))
    if columns.shape[1] != len(fold):
        raise AnalysisError(f"there are {columns.shape[1]} rows of features for {len(fold)} event ids")
    return _scores(models, columns, fold)


def _scores(models: Sequence[Model], columns: NDArray[np.float32], fold: NDArray) -> NDArray[np.float32]:
    """Return a row of scores for each column of features, from the model that `fold` names for it."""
    scores = np.empty((len(fold), len(models[0].classes)), np.float32)
    for model in models:
        events = np.flatnonzero(fold == model.fold)
        if len(events):
            scores[events] = model.method.predict(columns, events)
    return scores
