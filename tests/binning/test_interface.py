"""What every method promises."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from analysis.binning import METHODS, REGISTRY, Bins, make_binning
from analysis.errors import AnalysisError
from tests.binning.toys import gaussian_events, templates

pytestmark = pytest.mark.filterwarnings("error")
ROOT = Path(__file__).parents[2]
SCORES, PROCESS, WEIGHT = EVENTS = gaussian_events(n_events=8000)
every_method = pytest.mark.parametrize("method", list(REGISTRY))


@pytest.fixture(scope="module", params=list(REGISTRY))
def fitted(request):
    """With so many bins that the guard has work to do."""
    return make_binning(request.param, k=300, norm_uncertainty=[0, 0.1, np.inf, 0.2]).fit(*EVENTS)


def assert_guarded(bins, scores, process, weight, signal=(0,)):
    index = bins.predict(scores)
    is_signal = np.isin(process, signal)
    background, variance = (np.bincount(index, values * ~is_signal, bins.n_bins) for values in (weight, weight**2))
    assert (background > 0).all()
    assert bins.n_bins == 1 or (background**2 >= 9.999 * variance).all()
    assert (np.diff(np.bincount(index, weight * is_signal)) >= -1e-9).all()
    assert np.bincount(index).tolist() == bins.events.tolist()


def test_bins_are_guarded_and_ordered(fitted):
    assert_guarded(fitted.bins_, *EVENTS)
    assert fitted.bins_.n_merged > 0
    assert fitted.bins_.n_bins + fitted.bins_.n_merged == 300


def test_centres_are_mean_scores(fitted):
    index = fitted.predict(SCORES)
    means = [SCORES[index == number].mean(axis=0) for number in range(fitted.bins_.n_bins)]
    np.testing.assert_allclose(fitted.bins_.centres, means)


def test_the_documented_snippet_gives_the_very_bins(fitted):
    (snippet,) = re.findall(r"```python title=apply\n(.*?)```", (ROOT / "docs/binning.md").read_text(), re.DOTALL)
    saved = json.loads(json.dumps(fitted.bins_.to_dict()))
    for scores in SCORES, SCORES.astype(np.float32), np.round(gaussian_events(seed=1)[0] * 256) / 256, np.eye(4):
        namespace = {"saved": saved, "scores": scores}
        exec(snippet, namespace)
        assert (namespace["bins"] == fitted.predict(scores)).all()


def test_saved_bins_load_without_scikit_learn(fitted):
    script = """
import json, sys
from analysis.binning.registry import REGISTRY
assert "numpy" not in sys.modules
from analysis.binning import Bins
stored, scores = json.load(sys.stdin)
print(Bins.from_dict(stored).predict(scores).tolist())
assert "sklearn" not in sys.modules
"""
    given_input = json.dumps([fitted.bins_.to_dict(), SCORES[:200].tolist()])
    output = subprocess.check_output([sys.executable, "-c", script], input=given_input, text=True, cwd=ROOT)
    assert json.loads(output) == fitted.predict(SCORES[:200]).tolist()


def test_the_batch_does_not_matter(fitted):
    whole = fitted.predict(SCORES)
    assert [fitted.predict(row[None])[0] for row in SCORES[:100]] == whole[:100].tolist()
    assert (fitted.predict(np.asfortranarray(np.tile(SCORES, (9, 1)))) == np.tile(whole, 9)).all()
    assert fitted.predict(SCORES[:0]).shape == (0,)


def test_clone_refits_to_the_same_bins(fitted):
    copy = clone(fitted)
    with pytest.raises(NotFittedError):
        copy.predict(SCORES)
    assert copy.fit(*EVENTS) is copy
    assert copy.bins_ == fitted.bins_


def test_further_merges_add_up(fitted):
    bins = fitted.bins_
    mapping = np.arange(bins.n_bins) // 2
    merged = bins.merged(mapping)
    assert (merged.predict(SCORES) == mapping[bins.predict(SCORES)]).all()
    assert merged.n_bins + merged.n_merged == 300
    np.testing.assert_allclose(merged.centres[0], SCORES[bins.predict(SCORES) < 2].mean(axis=0))
    with pytest.raises(AnalysisError, match="skip no number"):
        bins.merged(mapping + 1)
    with pytest.raises(ValueError, match="read-only"):
        bins.bin_of_cell[0] = 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"rule": {"kind": "tree"}}, "unknown key 'tree'"),
        ({"bin_of_cell": [0]}, "one entry for each"),
        ({"centres": [[0.25] * 4]}, "disagree"),
        ({"centres": [[float("nan")]]}, "not finite"),
        ({"events": None}, "damaged"),
    ],
)
def test_damaged_files_are_refused(fitted, change, message):
    with pytest.raises(AnalysisError, match=message):
        Bins.from_dict(fitted.bins_.to_dict() | change)


def test_predict_refuses_bad_scores(fitted):
    with pytest.raises(AnalysisError, match="3 columns"):
        fitted.predict(SCORES[:, :3])
    with pytest.raises(AnalysisError, match="column 1 of event 0 is nan"):
        fitted.predict([[0.5, np.nan, 0.25, 0.25]])


@every_method
def test_scan_equals_fit(method):
    scanned = make_binning(method).scan([30, 1, 3, 30], *EVENTS)
    assert list(scanned) == [30, 1, 3]
    for k, bins in scanned.items():
        assert bins == make_binning(method, k=k).fit(*EVENTS).bins_
        assert bins.n_bins + bins.n_merged == k


@every_method
@pytest.mark.parametrize("n_classes", [2, 8, 20])
def test_ten_bins_for_any_number_of_classes(method, n_classes):
    events = gaussian_events(n_classes, 15_000)
    bins = make_binning(method, k=10).fit(*events).bins_
    assert bins.n_bins + bins.n_merged == 10
    assert bins.n_bins >= 8
    yields, _ = templates(bins.predict(events[0]), *events[1:])
    purity = yields[0] / yields[1:].sum(axis=0)
    assert purity.max() > 2 * yields[0].sum() / yields[1:].sum()


@every_method
def test_processes_need_not_match_the_columns(method):
    scores = np.column_stack([1 - SCORES[:, 0], SCORES[:, 0]])
    process = np.array([5, 0, 1, 3])[PROCESS]
    estimator = make_binning(method, k=8, signal=[5, 6], signal_scores=1, norm_uncertainty=[0.1] * 8)
    assert_guarded(estimator.fit(scores, process, WEIGHT).bins_, scores, process, WEIGHT, signal=[5])
    assert estimator.bins_.n_bins >= 6


@every_method
def test_a_channel_without_signal(method):
    events = [values[PROCESS > 0] for values in EVENTS]
    bins = make_binning(method, k=8).fit(*events).bins_
    assert_guarded(bins, *events)
    assert bins.n_bins == 8


@every_method
@settings(max_examples=30)
@given(
    n_events=st.sampled_from([2, 3, 12, 60, 500]),
    n_classes=st.integers(1, 5),
    n_processes=st.integers(2, 5),
    levels=st.sampled_from([1, 4, 250]),
    k=st.integers(1, 40),
    scale=st.sampled_from([1e-6, 1, 1e6]),
    seed=st.integers(0, 1000),
)
def test_awkward_samples_give_guarded_bins(method, n_events, n_classes, n_processes, levels, k, scale, seed):
    """Tiny samples, scores with ties and zeros, and weights that are zero or negative."""
    rng = np.random.default_rng(seed)
    process = rng.integers(n_processes, size=n_events)
    scores = rng.multinomial(levels, rng.dirichlet(np.full(n_classes, 0.3), n_processes)[process]) / levels
    weight = scale * rng.choice([-1, 0, 1, 1, 1, 1, 2], n_events) * rng.lognormal(size=n_events)
    estimator = make_binning(method, k=min(k, n_events), norm_uncertainty=rng.choice([0, 0.2, np.inf], n_processes))
    if weight[process > 0].sum() > 0:
        assert_guarded(estimator.fit(scores, process, weight).bins_, scores, process, weight)
        assert estimator.bins_.n_bins <= k
    else:
        with pytest.raises(AnalysisError, match="total background"):
            estimator.fit(scores, process, weight)


@every_method
def test_data_frames_give_the_same_bins_and_keep_their_column_order(method):
    frame = pd.DataFrame(SCORES, columns=list("abcd")).convert_dtypes()
    estimator = make_binning(method, k=8).fit(frame, pd.Series(PROCESS, dtype=float), pd.Series(WEIGHT))
    assert (estimator.predict(frame) == make_binning(method, k=8).fit(*EVENTS).predict(SCORES)).all()
    with pytest.raises(AnalysisError, match="fitted on"):
        estimator.predict(frame[list("dcba")])


@every_method
@pytest.mark.parametrize(
    ("options", "events", "message"),
    [
        ({"k": 0}, EVENTS, "k must be"),
        ({"k": 2.5}, EVENTS, "k must be"),
        ({"k": 8001}, EVENTS, "above the number of events, 8000"),
        ({"signal": []}, EVENTS, "at least one"),
        ({"signal": "VH"}, EVENTS, "integer indices"),
        ({"random_state": -1}, EVENTS, "random_state"),
        ({}, (SCORES[:, 0], PROCESS, WEIGHT), "shape"),
        ({}, (SCORES * [1, 1, np.nan, 1], PROCESS, WEIGHT), "column 2 of event 0"),
        ({}, (SCORES, PROCESS[1:], WEIGHT), "process has shape"),
        ({}, ([[0.5, 0.5], [1.0]], [0, 1]), "scores must be an array of numbers"),
        ({}, (SCORES, PROCESS, WEIGHT.astype(str)), "sample_weight must be numbers"),
        ({}, (SCORES, PROCESS + 0.5, WEIGHT), "integer indices"),
        ({}, (SCORES, PROCESS - 1, WEIGHT), "process must lie between"),
        ({}, (SCORES, PROCESS, WEIGHT * np.inf), "sample_weight is not finite"),
    ],
)
def test_bad_input(method, options, events, message):
    with pytest.raises(AnalysisError, match=message):
        make_binning(method, **options).fit(*events)


@pytest.mark.parametrize("method", ["maxscore", "transfod", "fisher"])
@pytest.mark.parametrize("scores", [np.log(SCORES), np.sqrt(SCORES), SCORES[:, :1]])
def test_other_values_than_probabilities_are_refused(method, scores):
    with pytest.raises(AnalysisError, match="probabilities"):
        make_binning(method).fit(scores, PROCESS, WEIGHT)


def test_registry():
    for name, estimator in METHODS.items():
        assert REGISTRY[name].uses_uncertainties == ("norm_uncertainty" in estimator().get_params())
    assert make_binning("fisher", k=7, mc_statistics=False).get_params()["mc_statistics"] is False
    assert "mc_statistics" not in make_binning("kmeans", mc_statistics=False).get_params()
    with pytest.raises(AnalysisError, match="did you mean 'fisher'"):
        make_binning("fischer")
    with pytest.raises(AnalysisError, match="did you mean 'norm_uncertainty'"):
        make_binning("kmeans", norm_uncertainties=[0, 0.1])
