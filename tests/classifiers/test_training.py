import json
import signal
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from analysis.classifiers import fold_of, score, train
from analysis.config.classifier import BDT, DNN, SVM
from analysis.errors import AnalysisError
from tests.classifiers.samples import QUICK, gaussians, true_probabilities

every_kind = pytest.mark.parametrize("kind", QUICK)


def assert_same_arrays(model, other):
    assert model.arrays.keys() == other.arrays.keys()
    for name, array in model.arrays.items():
        np.testing.assert_array_equal(array, other.arrays[name])


def test_every_fold_learns_the_true_probabilities_of_balanced_classes(models):
    fresh = gaussians(seed=1)
    for model in models:
        error = model.predict(fresh.features) - true_probabilities(fresh, model.kind)
        assert np.abs(error).mean() < 0.05
        assert np.abs(error.mean(axis=0)).max() < 0.03


def test_nothing_of_the_held_out_fold_reaches_the_model(models, events):
    held_out = fold_of(events.event_id, 2) == 0
    changed = replace(
        events,
        features=np.where(held_out[:, None], 5 - events.features, events.features),
        weight=np.where(held_out, 3 * events.weight, events.weight),
    )
    assert_same_arrays(train(QUICK[models[0].kind], changed, 0), models[0])


def test_history_is_json_and_progress_rises_to_one(models, events):
    done = []
    history = train(QUICK[models[0].kind], events, 0, done.append).history
    assert json.loads(json.dumps(history, allow_nan=False)) == history == models[0].history
    assert done == sorted(done) and done[-1] == 1


@pytest.mark.parametrize(
    "settings", [DNN(epochs=300, patience=3, weight_decay=0), BDT(rounds=300, learning_rate=0.5, patience=3)]
)
def test_training_stops_early_when_it_starts_to_overfit(settings):
    history = train(settings, gaussians((100, 100, 100)), 0).history
    assert history["best_step"] == np.argmin(history["validation_loss"])
    assert len(history["train_loss"]) == len(history["validation_loss"]) < 100


@every_kind
def test_negative_weights_subtract(kind):
    """Pairs of background events that cancel sit right on the signal; with absolute weights they would hide it."""
    events = gaussians((2000, 2000), (1.0, 2000.0))
    extra = gaussians((4000, 0), (1, 1), seed=1)
    mixed = replace(
        events,
        features=np.vstack([events.features, extra.features]),
        process=np.r_[events.process, np.ones(4000, int)],
        weight=np.r_[events.weight, np.resize([1.0, -1.0], 4000)],
        event_id=np.r_[events.event_id, extra.event_id],
    )
    probe = np.array([[1.5, 0], [0, 1.5]])
    truth = 1 / (1 + np.exp([-2.25, 2.25]))
    np.testing.assert_allclose(train(QUICK[kind], mixed, 0).predict(probe)[:, 0], truth, atol=0.15)
    absolute = replace(mixed, weight=np.abs(mixed.weight))
    assert train(QUICK[kind], absolute, 0).predict(probe)[0, 0] < truth[0] - 0.2


@pytest.mark.parametrize("settings", [DNN(folds=2), BDT(folds=2), SVM(folds=2)])
def test_the_defaults_work_on_a_few_hundred_events(settings):
    model, fresh = train(settings, gaussians((150, 150, 100)), 0), gaussians(seed=1)
    assert np.abs(model.predict(fresh.features) - true_probabilities(fresh, settings.kind)).mean() < 0.13


@every_kind
def test_a_missing_value_is_information_and_odd_features_do_no_harm(kind):
    events = gaussians((400, 400), (1, 100))
    features = np.zeros((800, 5), np.float32)
    features[:, 0] = np.where(events.process == 0, np.nan, 7)
    features[:, 1] = np.nan
    features[:, 2] = np.resize([np.inf, -np.inf, 3e38, -3e38, 1, 2, 3], 800)
    features[:, 3] = np.resize([-999, 1e-30, 0], 800)
    model = train(QUICK[kind], replace(events, features=features, feature_names=list("abcde")), 0)
    np.testing.assert_array_equal(model.predict(features).argmax(axis=1), events.process)


@pytest.mark.parametrize("kind", ["dnn", "bdt"])
@pytest.mark.parametrize("rare", [0, 1, 3])
def test_a_background_with_hardly_any_events_keeps_its_column(kind, rare):
    events = gaussians((500, rare, 500))
    scores = score([train(QUICK[kind], events, fold) for fold in range(2)], events.features, events.event_id)
    assert scores[:, 1].mean() < 0.05
    assert np.mean(scores.argmax(axis=1) == events.process) > 0.8


@every_kind
@pytest.mark.parametrize(
    ("counts", "yields", "message"),
    [((0, 99), (1, 1), "0 signal"), ((99, 6), (1, 1), "background events"), ((99, 99), (-1, 1), "positive yield")],
)
def test_too_little_to_learn_from_is_refused(kind, counts, yields, message):
    with pytest.raises(AnalysisError, match=message):
        train(QUICK[kind], gaussians(counts, yields), 0)


def test_an_unknown_fold_is_refused(events):
    with pytest.raises(AnalysisError, match="no fold 2"):
        train(QUICK["dnn"], events, 2)


@pytest.mark.parametrize("kind", ["dnn", "bdt"])
def test_scores_are_those_of_balanced_classes_whatever_the_sample_sizes(kind):
    model, fresh = train(QUICK[kind], gaussians((1000, 20_000, 3000)), 0), gaussians((2000, 2000, 2000), seed=1)
    np.testing.assert_allclose(model.predict(fresh.features).mean(axis=0), 1 / 3, atol=0.04)


@every_kind
@pytest.mark.parametrize("delay", [0.002, 0.01, 0.03])
def test_ctrl_c_ends_the_training_wherever_it_falls(kind, delay, events):
    train(QUICK[kind], gaussians((300, 300, 300)), 0)  # so that no time goes into imports
    sent = []

    def interrupt(*_):
        sent.append(True)
        signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, delay)
            while not sent:
                train(QUICK[kind], events, 0)
    finally:
        signal.signal(signal.SIGVTALRM, usual)


@pytest.mark.parametrize("settings", [DNN(), BDT()])
def test_ten_mass_points_are_told_apart_almost_as_well_as_possible(settings):
    masses, rng = np.geomspace(300, 2000, 10), np.random.default_rng(0)

    def sample(seed):
        events = gaussians([600] * 10 + [6000], [0.1] * 10 + [1000], seed)
        peak = np.log(np.append(masses, 500))[events.process]
        log_mass = rng.normal(peak, np.where(events.process < 10, 0.05, 0.7))
        features = np.column_stack([np.exp(log_mass), rng.normal(size=(len(peak), 5))]).astype(np.float32)
        return replace(events, features=features, feature_names=list("mabcde"), signals=range(10))

    model, fresh = train(settings, sample(0), 0), sample(1)
    densities = norm.logpdf(np.log(fresh.features[:, :1]), np.log(np.append(masses, 500)), [0.05] * 10 + [0.7])
    found, best = (
        -np.average(np.log(scores[range(12_000), fresh.process]), weights=np.where(fresh.process < 10, 10, 1))
        for scores in (model.predict(fresh.features), softmax(densities, axis=1))
    )
    assert model.signal_classes == list(range(10)) and found < best + 0.1
