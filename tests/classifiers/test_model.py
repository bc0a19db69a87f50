import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from analysis.classifiers import fold_of, load_model, score, train
from analysis.classifiers import model as model_module
from analysis.errors import AnalysisError
from tests.classifiers.samples import QUICK


@given(features=arrays(np.float32, (6, 3), elements=st.floats(width=32)))
def test_any_input_gives_probabilities(models, features):
    scores = models[0].predict(features)
    assert scores.dtype == np.float32 and (scores >= 0).all()
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)


def test_a_score_does_not_depend_on_its_batch(models, events):
    whole = models[0].predict(events.features)
    for rows in slice(0), slice(17, 18), slice(1001, 4004), slice(None, None, -3):
        np.testing.assert_array_equal(models[0].predict(events.features[rows]), whole[rows])


def test_each_event_is_scored_by_the_model_of_its_fold(models, events):
    first, second = (model.predict(events.features) for model in models)
    expected = np.where(fold_of(events.event_id, 2)[:, None] == 0, first, second)
    np.testing.assert_array_equal(score(models, events.features, events.event_id), expected)
    np.testing.assert_array_equal(score(models[::-1], events.features, events.event_id), expected)
    assert score(models, events.features[:0], events.event_id[:0]).shape == (0, first.shape[1])


def test_models_that_do_not_belong_together_are_refused(models, events):
    renamed = replace(models[1], feature_names=list("abc"))
    for wrong in [], models[:1], [models[0], models[0]], [models[0], renamed]:
        with pytest.raises(AnalysisError, match="fold"):
            score(wrong, events.features, events.event_id)
    with pytest.raises(AnalysisError, match="3 features"):
        models[0].predict(events.features[:, :2])


def test_a_saved_model_comes_back_the_same_and_scores_without_scikit_learn(models, events, tmp_path):
    models[0].save(tmp_path / "model.tmp")
    loaded = load_model(tmp_path / "model.tmp")
    np.testing.assert_array_equal(loaded.predict(events.features), models[0].predict(events.features))
    assert (loaded.classes, loaded.history) == (models[0].classes, models[0].history)
    script = "import sys, analysis.classifiers as c; c.load_model(sys.argv[1]); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.tmp"], check=True)


def test_newer_and_damaged_files_are_refused(events, tmp_path, monkeypatch):
    model, path = train(QUICK["bdt"], events, 0), tmp_path / "model.npz"
    with monkeypatch.context() as patch:
        patch.setattr(model_module, "FORMAT_VERSION", 99)
        model.save(path)
    with pytest.raises(AnalysisError, match=r"model\.npz.*version is 99"):
        load_model(path)

    replace(model, arrays=model.arrays | {"children": model.arrays["children"] + 1}).save(path)
    with pytest.raises(AnalysisError, match="damaged"):
        load_model(path)

    network = train(QUICK["dnn"], events, 0)
    for name in "knots", "values", "layer_1":
        replace(network, arrays=network.arrays | {name: network.arrays[name][1:]}).save(tmp_path / "network.npz")
        with pytest.raises(AnalysisError, match="damaged"):
            load_model(tmp_path / "network.npz")

    for content in b"", b"text", path.read_bytes()[:500]:
        path.write_bytes(content)
        with pytest.raises(AnalysisError, match=r"model\.npz: cannot read"):
            load_model(path)


@pytest.mark.parametrize("kind", QUICK)
def test_a_model_of_the_first_release_scores_the_same(kind, tmp_path):
    """Release 0.1.0 wrote these files and scores. Its features' names look like an object's, but are plain ones."""
    folder = Path(__file__).with_name("released")
    expected, model = np.load(folder / "scores.npz"), load_model(folder / f"{kind}.npz")
    # The last bits depend on the processor.
    scores = model.predict(expected["features"])
    np.testing.assert_allclose(scores, expected[kind], rtol=1e-5)
    assert (model.kind, model.fold, model.folds) == (kind, 1, 2) and model.history
    model.save(tmp_path / "again.npz")
    np.testing.assert_array_equal(load_model(tmp_path / "again.npz").predict(expected["features"]), scores)
