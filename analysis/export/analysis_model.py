"""The whole ONNX model: the choice of the fold, its classifier, and the bins of the event's channel."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx

from analysis.binning.bins import Bins
from analysis.classifiers.hypothesis_scores import ScoreView
from analysis.classifiers.model import Model
from analysis.export.classifiers import LOGITS, scores_of
from analysis.export.folds import EVENTS, fold_from_floats, fold_from_integers
from analysis.export.rules import bin_of
from analysis.export.tensor import OPSET_13, OPSET_18, Graph, Shape


def to_onnx(
    models: Sequence[Model],
    bins: Mapping[str, Bins | None],
    classes: Sequence[str],
    numbering: Sequence[str] = (),
    view: ScoreView | None = None,
    only_floats: bool = False,
) -> onnx.ModelProto:
    """Return the ONNX model. Its metadata list the names behind each input and output, as JSON.

    Args:
        models: One for each fold. Without any, or for a user's class, the model starts from the scores.
        bins: The learnt bins of each channel, or None. With several channels, the model takes the channel's index.
        classes: The names of the scores.
        numbering: The columns that number the events. Without any, the model takes our `event_id`.
        view: With several hypotheses, what gives the scores of one from those of the models.
        only_floats: Write it for CMSSW, whose wrapper passes only floats, and whose runtime may be old.
    """
    graph = Graph(OPSET_13 if only_floats else OPSET_18)
    index_type = np.float32 if only_floats else np.int64  # of a fold, a channel or a bin
    names = {"scores": list(classes)}
    outputs: dict[str, tuple[Any, Shape]] = {}

    if models and models[0].kind in LOGITS:
        names["features"] = models[0].feature_names
        if numbering:
            names["event_numbers"] = list(numbering)
        features = graph.input("features", np.float32, [EVENTS, len(names["features"])])
        add_fold = fold_from_floats if only_floats else fold_from_integers
        fold = add_fold(graph, numbering, len(models))

        classifiers = [partial(scores_of, model) for model in sorted(models, key=lambda model: model.fold)]
        scores = _by_group(fold, classifiers, features)
        if view:
            scores = view.of_columns(scores.T).T
        outputs["scores"] = scores, [EVENTS, len(classes)]
        outputs["fold"] = fold.astype(index_type), [EVENTS]
    else:
        scores = graph.input("scores", np.float32, [EVENTS, len(classes)])

    rules = [partial(bin_of, channel_bins) for channel_bins in bins.values()]
    if len(rules) > 1:
        names["channel"] = list(bins)
        channel = graph.input("channel", index_type, [EVENTS])
        bin_index = _by_group(channel, rules, scores)
    else:
        bin_index = rules[0](scores.T)
    outputs["bin"] = bin_index.astype(index_type), [EVENTS]

    onnx_model = graph.model(outputs)
    onnx.helper.set_model_props(onnx_model, {key: json.dumps(values) for key, values in names.items()})
    return onnx_model


def _by_group(group: Any, functions: Sequence[Callable[[Any], Any]], rows: Any) -> Any:
    """Apply each function to the events of its group alone, and return the results in the order of the events.

    Args:
        group: The index of each event's function.
        functions: They take and return a column for each event.
        rows: A row for each event.
    """
    members, results = [], []
    for index, function in enumerate(functions):
        events = (group == index).apply("NonZero", dtype=np.int64)[0]
        members.append(events)
        results.append(function(rows[events].T).T)
    event_of_result: Any = np.concatenate(members)

    # Invert that order: result_of_event[event_of_result] = 0, 1, 2, ...
    # The count is as long as `group`, so that an event of no group stops the run instead of shifting the others.
    ones = group.astype(np.int64) * 0 + 1
    count = ones.apply("CumSum", 0) - 1
    result_of_event = count.apply("ScatterND", event_of_result.apply("Unsqueeze", [1]), count)
    return np.concatenate(results)[result_of_event]
