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


def session(*arguments, **keywords):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(to_onnx(*arguments, **keywords).SerializeToString(), options)


def in_pieces(numbers):
    """As the manual says: four floats of 16 bits for each number, the lowest first."""
    return np.stack([(numbers.astype(np.uint64) >> shift) & 0xFFFF for shift in range(0, 64, 16)], -1).astype("f4")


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
    of_floats = session(models, {"": bins}, models[0].classes, ["run", "event"], only_floats=True)
    for rows in slice(None), slice(7, 8):  # an event loop gives one event at a time, which leaves a fold empty
        scores, fold, found = exported.run(None, {"features": events.features[rows], "event_numbers": numbers[rows]})
        np.testing.assert_array_equal(fold, fold_of(events.event_id[rows], 2))
        np.testing.assert_allclose(scores, expected[rows], atol=1e-4)
        np.testing.assert_array_equal(found, bins.predict(scores))

        floats = of_floats.run(None, {"features": events.features[rows], "event_numbers": in_pieces(numbers[rows])})
        for output, same in zip(floats, (scores, fold, found), strict=True):
            np.testing.assert_array_equal(output, same.astype(np.float32), strict=True)


def test_the_model_of_floats_suits_cmssw_and_refuses_a_rounded_event_number():
    model, events = load_model(Path(__file__).parents[1] / "classifiers/released/bdt.npz"), gaussians()
    bins = {"learnt": fitted("kmeans", 3, model.predict(events.features), events), "fixed": None}
    arguments = [replace(model, fold=fold) for fold in range(5)], bins, model.classes
    written = to_onnx(*arguments, only_floats=True)
    assert (written.ir_version, [opset.version for opset in written.opset_import]) == (7, [13, 1])

    exported = session(*arguments, only_floats=True)
    for tensor in exported.get_inputs() + exported.get_outputs():  # the wrapper fills in only the first axis
        assert tensor.type == "tensor(float)" and all(isinstance(size, int) for size in tensor.shape[1:])
    event_id = mix(np.arange(200))
    inputs = {"features": events.features[:200], "event_id": in_pieces(event_id), "channel": np.ones(200, "f4")}
    fold, found = exported.run(["fold", "bin"], inputs)
    np.testing.assert_array_equal(fold, fold_of(event_id, 5))
    assert set(found) == {-1}
    for name, value in [("event_id", 2**24 + 1), ("event_id", 0.5), ("event_id", np.nan), ("channel", 0.5)]:
        mistaken = inputs[name].copy()
        mistaken.flat[0] = value
        with pytest.raises(Exception, match="ScatterND"):
            exported.run(None, inputs | {name: mistaken})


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
