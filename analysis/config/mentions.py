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
    """Each mention of a feature or feature set that the selection must have, with its key."""
    if isinstance(config.classifier, Trained):
        yield from ((("classifier", "features"), name) for name in config.classifier.features or ())
    if isinstance(config.classifier, Onnx):
        yield from ((("classifier", "features"), name) for name in config.classifier.features)
        if config.classifier.fold not in (None, OWN_FOLDS):
            yield ("classifier", "fold"), str(config.classifier.fold)
    sets = config.comparison.feature_sets if config.comparison else None
    for names in sets.values() if isinstance(sets, dict) else [sets or []]:
        yield from ((("comparison", "feature_sets"), name) for name in names)


def list_of(feature: str) -> str:
    """The list of objects to which a feature belongs: `jets` for `jets[0].pt` and `jets.count`; else its own name."""
    return re.sub(r"(\[\d+\]\.[^.]+|\.count)$", "", feature)


def valid_features(config: Analysis, key: Key, features: Collection[str], sets: Iterable[str]) -> list[str]:
    """The names that may stand at one of the keys of `named_features`.

    Args:
        config: The analysis.
        key: The key.
        features: The selection's features.
        sets: The names of its feature sets.
    """
    if key[0] == "classifier" and isinstance(config.classifier, Onnx):  # the model's inputs, one by one
        return list(features)
    if key[0] == "comparison" and config.comparison and isinstance(config.comparison.feature_sets, list):
        return list(sets)
    return [*features, *map(list_of, features), *sets]
