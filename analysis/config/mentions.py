"""The channels and features that analysis.yaml names, and that the selection must therefore have."""

import re
from collections.abc import Collection, Iterable, Iterator

from analysis.config.base import Key
from analysis.config.classifier import OWN_FOLDS, Onnx, Trained
from analysis.config.model import Analysis
from analysis.config.regions import INCLUSIVE


def channels_of_regions_and_factors(config: Analysis) -> Iterator[tuple[Key, str]]:
    """Give each channel that a region or a free factor names, with its key."""
    for name in config.regions:
        if name != INCLUSIVE:
            yield ("regions", name), name
    for name, factor in config.normalisations.items():
        for channel in factor.channels or ():
            yield ("normalisations", name, "channels"), channel


def named_features(config: Analysis) -> Iterator[tuple[Key, str]]:
    """Give each mention of a feature or feature set that the selection must have, with its key."""
    classifier = config.classifier
    if isinstance(classifier, Trained | Onnx):
        for name in classifier.features or ():
            yield ("classifier", "features"), name
    if isinstance(classifier, Onnx) and classifier.fold not in (None, OWN_FOLDS):
        yield ("classifier", "fold"), str(classifier.fold)
    for name in _compared_features(config):
        yield ("comparison", "feature_sets"), name


def _compared_features(config: Analysis) -> list[str]:
    """Return the names in `comparison.feature_sets`, which is a list of sets or a mapping that defines some."""
    if config.comparison is None:
        return []
    sets = config.comparison.feature_sets
    if not isinstance(sets, dict):
        return list(sets or [])
    names: list[str] = []
    for members in sets.values():
        names += members
    return names


def list_of(feature: str) -> str:
    """Return the list of objects of a feature: `jets` for `jets[0].pt` and `jets.count`; else the feature's name."""
    return re.sub(r"(\[\d+\]\.[^.]+|\.count)$", "", feature)


def valid_features(config: Analysis, key: Key, features: Collection[str], sets: Iterable[str]) -> list[str]:
    """Return the names that may stand at a key of `named_features`, given the selection's features and sets."""
    if key[0] == "classifier" and isinstance(config.classifier, Onnx):  # the model's inputs, one by one
        return list(features)
    if key[0] == "comparison" and config.comparison and isinstance(config.comparison.feature_sets, list):
        return list(sets)
    return [*features, *map(list_of, features), *sets]
