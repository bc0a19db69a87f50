import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from analysis.classifiers import TrainingSet, train
from analysis.classifiers import tree_growth as growth
from analysis.classifiers.trees import Booster, Trees
from analysis.config.classifier import BDT
from tests.classifiers.samples import gaussians


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_has_the_leaves_of_scikit_learns(seed):
    """For a squared error, the gradient is the weighted target and the Hessian the weight."""
    rng = np.random.default_rng(seed)
    bins = rng.integers(growth.MISSING, size=(2000, 4), dtype=np.uint8)
    bins[rng.random(2000) < 0.2, 1] = growth.MISSING
    values = np.where(bins == growth.MISSING, np.nan, bins)
    target = np.sin(values[:, 0] / 9) + np.nan_to_num(values[:, 1] / 30, nan=seed / 2) + rng.normal(size=2000)
    weight = rng.uniform(0.5, 2, 2000)
    sums = np.column_stack([weight * target, weight, np.ones(2000)]).astype(np.float32)

    ours = growth.leaves_of(growth.grow(bins, sums, 12, 30.0, 0.0), bins.T.copy())
    plain = DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=30).fit(values, target, weight).apply(values)
    assert len(set(zip(ours, plain, strict=True))) == len(set(ours)) == len(set(plain)) == 12


def test_drawn_events_stand_for_all():
    rng = np.random.default_rng(0)
    probability, weight = rng.beta(0.3, 3, 100_000).astype(np.float32), rng.exponential(size=100_000).astype(np.float32)
    label = (rng.random(100_000) < 1.5 * probability).astype(np.float32)
    rows, sums = growth.draw(label, weight, probability, 10_000.0, 0.5)
    assert 8000 < len(rows) <= 10_000
    expected = weight @ (probability - label), weight @ (probability * (1 - probability))
    np.testing.assert_allclose(sums.sum(axis=0)[:2], expected, rtol=0.05)


@pytest.mark.parametrize("counts", [(600, 600, 600), (600, 600, 0), (0, 600, 600)])
def test_the_stored_trees_give_the_boosters_probabilities_and_learn_as_well_as_scikit_learn(counts):
    def with_gaps(events):
        features = events.features.copy()
        features[:, 2] = features[:, 2].round()
        features[(events.process == 1) & (features[:, 0] > 0), 1] = np.nan
        return features, events.process

    (features, label), (fresh, fresh_label) = (with_gaps(gaussians(counts, seed=seed)) for seed in (0, 1))
    booster, rng = Booster(features.T.copy(), label, np.ones(len(label)), 3), np.random.default_rng(0)
    for _ in range(30):
        booster.add_round(6, 0.15, rng)
    trees, everyone = Trees(booster.table(30), "xyz"), np.arange(len(label))
    np.testing.assert_allclose(trees.predict(features.T, everyone), booster.probability.T, atol=1e-5)

    plain = HistGradientBoostingClassifier(learning_rate=0.15, max_iter=30, max_leaf_nodes=6, l2_regularization=10)
    expected = log_loss(fresh_label, plain.fit(features, label).predict_proba(fresh))
    assert log_loss(fresh_label, trees.predict(fresh.T, everyone), labels=range(3)) < expected + 0.01


def test_the_trees_find_two_inputs_among_many_that_separate_only_together():
    def product_of_two(seed):
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(5000, 20))
        process = features[:, 0] * features[:, 1] > 0
        names = [f"x{index}" for index in range(20)]
        return TrainingSet(features, names, process.astype(int), np.ones(5000), np.arange(5000), ["S", "B"], [0])

    fresh = product_of_two(seed=99)
    for seed in range(5):
        scores = train(BDT(rounds=30), product_of_two(seed), 0).predict(fresh.features)
        assert np.mean(scores.argmax(axis=1) == fresh.process) > 0.9  # half is chance, and the ideal is all
