import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from analysis.classifiers import SVMSearch, fold_of, train
from analysis.classifiers.kernel import approximate_machines, choose_landmarks, exact_machines
from analysis.classifiers.search import objective
from analysis.classifiers.svm import calibrate
from analysis.classifiers.weights import balanced
from analysis.config.classifier import SVM
from analysis.errors import AnalysisError
from analysis.inference import asimov_significance
from tests.classifiers.samples import SEPARATION, gaussians


def ring(n_events, seed=0):
    """Signal on a circle, which no straight cut finds."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(n_events, 2))
    return (
        inputs,
        np.abs(np.hypot(*inputs.T) + rng.normal(0, 0.15, n_events) - 1.2) < 0.3,
        rng.uniform(0.2, 2, n_events),
    )


@pytest.mark.parametrize("gamma", [0.2, 2.0])
def test_both_solvers_agree_with_libsvm(gamma):
    inputs, is_signal, weight = ring(1500)
    weight = balanced(is_signal, weight)
    sample = inputs, is_signal, weight
    costs, probe = [0.3, 3.0, 30.0], ring(300, seed=1)[0]
    landmarks = choose_landmarks(inputs, weight, 150, np.random.default_rng(0))
    solutions = exact_machines(*sample, gamma, costs), approximate_machines(*sample, gamma, costs, landmarks)
    for cost, exact, approximate in zip(costs, *solutions, strict=True):
        expected = SVC(C=cost, gamma=gamma).fit(inputs, is_signal, weight).decision_function(probe)
        np.testing.assert_allclose(exact.margin(probe), expected, atol=1e-8)
        assert np.std(approximate.margin(probe) - expected) < 0.1 * np.std(expected)


def test_the_objective_punishes_a_gap_in_either_direction():
    assert objective(z_train=3, z_test=3) == 3
    assert objective(z_train=6, z_test=2) == pytest.approx(1)
    assert objective(z_train=2, z_test=6) == pytest.approx(3)
    assert objective(z_train=0, z_test=0) == 0


def test_the_search_narrows_around_its_best_point_and_ignores_the_number_of_jobs():
    inputs, is_signal, weight = ring(3000)
    weight = weight * np.where(is_signal, 0.02, 1)
    one, two = (SVMSearch(landmarks=50, n_jobs=n_jobs).fit(inputs, is_signal, weight) for n_jobs in (1, 2))
    assert one.points_ == two.points_
    np.testing.assert_array_equal(one.decision_function(inputs), two.decision_function(inputs))

    assert one.best_.objective == max(point.objective for point in one.points_)
    centre = max((point for point in one.points_ if point.stage < 2), key=lambda point: point.objective)
    last = [point for point in one.points_ if point.stage == 2]
    assert len(last) == 8
    assert all(0.5 < point.C / centre.C < 2 and 0.5 < point.gamma / centre.gamma < 2 for point in last)

    inputs, is_signal, _ = ring(10_000, seed=1)
    ideal = -np.abs(np.hypot(*inputs.T) - 1.2)
    assert roc_auc_score(is_signal, one.decision_function(inputs)) > roc_auc_score(is_signal, ideal) - 0.03


@pytest.mark.parametrize("search_events", [2500, 80_000])
def test_the_held_out_significance_matches_the_closed_form(search_events):
    events = gaussians((5000, 15_000), (30, 1000))
    model = train(SVM(folds=4, landmarks=30, search_events=search_events), events, 1)
    cut = model.history["held_out"]
    # The signal efficiency of the ideal cut with the same background.
    ideal = 30 * norm.sf(norm.isf(cut["background"] / 1000) - SEPARATION * np.sqrt(2))
    assert cut["signal"] == pytest.approx(ideal, rel=0.25)
    assert cut["significance"] == pytest.approx(
        asimov_significance(cut["signal"], cut["background"], 0.25 * cut["background"])
    )

    held_out = events.take(fold_of(events.event_id, 4) == 1)
    passes = model.predict(held_out.features)[:, 0] >= cut["threshold"]
    assert cut["signal"] == pytest.approx(4 * held_out.weight[passes & held_out.is_signal].sum())


def test_calibration_finds_the_log_odds_of_two_gaussians():
    rng = np.random.default_rng(0)
    is_signal = rng.random(40_000) < 0.2
    margin = 1e-3 * rng.normal(np.where(is_signal, 3.0, 1.0))
    np.testing.assert_allclose(calibrate(margin, is_signal, np.ones(40_000)), [2000, -4], rtol=0.05)


@pytest.mark.parametrize(
    ("features", "is_signal", "message"),
    [
        (np.zeros(20), np.arange(20) % 2, "shape"),
        (np.zeros((20, 1)), np.arange(20), "true or false"),
        (np.zeros((20, 1)), np.zeros(20), "at least"),
        (np.zeros((20, 1)), np.arange(20) % 2, "effective"),
    ],
)
def test_the_search_refuses_bad_input(features, is_signal, message):
    with pytest.raises(AnalysisError, match=message):
        SVMSearch().fit(features, is_signal)


@given(st.integers(0, 1000), st.sampled_from([0, 1, 20]), st.floats(-3.5, 1.5), st.floats(-2, 3), st.floats(0, 4))
def test_the_solver_converges_from_a_cold_start(seed, distance, log_gamma, log_cost, weight_spread):
    rng = np.random.default_rng(seed)
    is_signal = np.arange(1200) < 300
    inputs = rng.normal(size=(1200, 3)) + distance * is_signal[:, None]
    weight = balanced(is_signal, rng.lognormal(0, weight_spread, 1200))
    landmarks = choose_landmarks(inputs, weight, 60, rng)
    (machine,) = approximate_machines(inputs, is_signal, weight, 10**log_gamma, [10**log_cost], landmarks)
    hinge = np.maximum(0, 1 - np.where(is_signal, 1, -1) * machine.margin(inputs))
    assert np.average(hinge, weights=weight) <= 1 + 1e-3  # what a constant reaches
