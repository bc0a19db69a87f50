import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from analysis.binning import REGISTRY, make_binning
from analysis.classifiers import fold_of, load_model, score, train
from analysis.events.random_numbers import mix
from analysis.export.analysis_model import to_onnx
from tests.classifiers.samples import QUICK, gaussians, jet_events, true_probabilities


def session(*arguments):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(to_onnx(*arguments).SerializeToString(), options)


def fitted(method, k, scores, events):
    return make_binning(method, k=k).fit(scores, events.process, events.weight).bins_


@pytest.mark.parametrize("kind", QUICK)
def test_every_kind_gives_our_folds_scores_and_bins(kind):
    events = jet_events(1500)
    events.features[::5, 0], events.features[3, 0], events.features[4, 5] = np.nan, np.inf, -3e38
    numbers = np.random.default_rng(0).integers(-(2**40), 2**40, (1500, 2)) >> np.array([0, 10])
    unsigned = np.where((numbers < 0) & (numbers >= -(2**31)), numbers + 2**32, numbers).astype(np.uint64)
    events = replace(events, event_id=mix(mix(unsigned[:, 0]) ^ unsigned[:, 1]))
    models = [train(QUICK[kind], events, fold) for fold in (1, 0)]
    expected = score(models, events.features, events.event_id)
    bins = fitted("kmeans", 6, expected, events)
    exported = session(models, {"": bins}, models[0].classes, ["run", "event"])
    assert json.loads(exported.get_modelmeta().custom_metadata_map["features"]) == events.feature_names
    for rows in slice(None), slice(7, 8):  # RDataFrame gives one event at a time, which leaves a fold empty
        scores, fold, found = exported.run(None, {"features": events.features[rows], "event_numbers": numbers[rows]})
        np.testing.assert_array_equal(fold, fold_of(events.event_id[rows], 2))
        np.testing.assert_allclose(scores, expected[rows], atol=1e-4)
        np.testing.assert_array_equal(found, bins.predict(scores))


@pytest.mark.parametrize("kind", QUICK)
def test_models_of_the_first_release_are_exported_too(kind):
    folder = Path(__file__).parents[1] / "classifiers/released"
    stored, model, events = np.load(folder / "scores.npz"), load_model(folder / f"{kind}.npz"), gaussians()
    bins = fitted("kmeans", 3, model.predict(events.features), events)
    exported = session([replace(model, fold=0), model], {"": bins}, model.classes)
    (scores,) = exported.run(["scores"], {"features": stored["features"], "event_id": events.event_id[:42]})
    np.testing.assert_allclose(scores, stored[kind], atol=1e-5)


def test_every_methods_bins_are_found_by_channel():
    events = gaussians()
    scores = true_probabilities(events, "dnn").astype(np.float32)
    bins = {f"{method} {k}": fitted(method, k, scores, events) for method in REGISTRY for k in (3, 12)}
    bins["one bin"] = fitted("transfod", 1, scores, events)
    exported, channel = session([], bins, events.processes), np.arange(len(scores)) % len(bins)
    (found,) = exported.run(None, {"scores": scores, "channel": channel})
    np.testing.assert_array_equal(
        found, np.array([each.predict(scores) for each in bins.values()])[channel, range(6000)]
    )
    with pytest.raises(Exception, match="ScatterND"):
        exported.run(None, {"scores": scores, "channel": channel + 1})
