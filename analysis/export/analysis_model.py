"""The whole ONNX model: the choice of the fold, its classifier, and the bins of the event's channel."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx

from analysis.binning.bins import Bins
from analysis.classifiers.model import Model
from analysis.events.random_numbers import mix, salt
from analysis.export.classifiers import LOGITS, scores_of
from analysis.export.rules import bin_of
from analysis.export.tensor import Graph
from analysis.study.hypothesis_scores import ScoreView

EVENTS = "events"


def to_onnx(
    models: Sequence[Model],
    bins: Mapping[str, Bins | None],
    classes: Sequence[str],
    numbering: Sequence[str] = (),
    view: ScoreView | None = None,
) -> onnx.ModelProto:
    """The model. Its metadata list the names behind each input and output, as JSON.

    Args:
        models: One for each fold. Without any, or for a user's class, the model starts from the scores.
        bins: The learnt bins of each channel, or None. With several channels, the model takes the channel's index.
        classes: The names of the scores.
        numbering: The columns that number the events. Without any, the model takes our `event_id`.
        view: With several hypotheses, what gives the scores of one from those of the models.
    """
    graph, names = Graph(), {"scores": list(classes)}
    outputs: dict[str, tuple[Any, list[int | str]]] = {}
    if models and models[0].kind in LOGITS:
        models = sorted(models, key=lambda model: model.fold)
        names["features"] = models[0].feature_names
        features = graph.input("features", np.float32, [EVENTS, len(names["features"])])
        if numbering:
            names["event_numbers"] = list(numbering)
            event_id = _event_id(graph.input("event_numbers", np.int64, [EVENTS, len(numbering)]).T, len(numbering))
        else:
            event_id = graph.input("event_id", np.uint64, [EVENTS])
        fold = _fold_of(event_id, len(models))
        scores = _by_group(fold, [partial(scores_of, model) for model in models], features)
        scores = view.of_columns(scores.T).T if view else scores
        outputs = {"scores": (scores, [EVENTS, len(classes)]), "fold": (fold, [EVENTS])}
    else:
        scores = graph.input("scores", np.float32, [EVENTS, len(classes)])

    rules = [partial(bin_of, each) for each in bins.values()]
    if len(rules) > 1:
        names["channel"] = list(bins)
        outputs["bin"] = _by_group(graph.input("channel", np.int64, [EVENTS]), rules, scores), [EVENTS]
    else:
        outputs["bin"] = rules[0](scores.T), [EVENTS]
    model = graph.model(outputs)
    onnx.helper.set_model_props(model, {key: json.dumps(values) for key, values in names.items()})
    return model


def _event_id(numbers: Any, n_numbers: int) -> Any:
    """As `analysis.events.bookkeeping.identity.event_ids`."""
    event_id: Any = np.uint64(0)
    for row in range(n_numbers):
        number = numbers[row]
        wrapped = (number < 0).astype(np.int64) - (number < -(2**31)).astype(np.int64)  # once stored as int32
        event_id = mix(event_id ^ (number + wrapped * 2**32).astype(np.uint64))
    return event_id


def _fold_of(event_id: Any, folds: int) -> Any:
    """As `analysis.classifiers.fold_of`."""
    bits: Any = mix(event_id ^ salt("fold")) >> np.uint64(11)
    return (bits.astype(np.float64) * 2.0**-53 * folds).astype(np.int64)


def _by_group(group: Any, functions: Sequence[Callable[[Any], Any]], rows: Any) -> Any:
    """Apply each function, which has one column an event, to the rows of its own group alone."""
    members = [(group == index).apply("NonZero", dtype=np.int64)[0] for index in range(len(functions))]
    results: Any = np.concatenate([function(rows[own].T).T for function, own in zip(functions, members, strict=True)])
    order: Any = np.concatenate(members)
    # Shaped like `group`, so that an event of no group stops the run instead of shifting the others.
    positions = group.graph.node("CumSum", [group * 0 + 1, group.graph.tensor(0, np.int64)], np.int64) - 1
    place = group.graph.node("ScatterND", [positions, order.apply("Unsqueeze", [1]), positions], np.int64)
    return results[place]
