from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from analysis.classifiers import TrainingSet, fold_of
from analysis.classifiers.checks import Weighted, area_under_roc, check_folds, same_distribution


def test_without_weights_it_is_the_kolmogorov_smirnov_test():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0, 1, 3000), rng.normal(0.0, 1.07, 2000)
    found = same_distribution(Weighted(first, np.ones(3000)), Weighted(second, np.ones(2000)))
    assert found == pytest.approx(stats.ks_2samp(first, second).pvalue, rel=0.35)


def test_p_values_are_uniform_and_areas_are_covered_with_uneven_and_negative_weights():
    rng, p_values, pulls = np.random.default_rng(1), [], []

    def sample(mean):
        return Weighted(
            rng.normal(mean, 1, 2000), rng.lognormal(0, 0.7, 2000) * np.where(rng.random(2000) < 0.2, -1, 1)
        )

    for _ in range(60):
        p_values.append(same_distribution(sample(0), sample(0)))
        area, error = area_under_roc(sample(1), sample(0))
        pulls.append((area - stats.norm.cdf(0.5**0.5)) / error)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert stats.kstest(pulls, "norm").pvalue > 0.01


def test_the_area_is_scikit_learns_with_ties():
    rng = np.random.default_rng(2)
    label, weight = rng.integers(0, 2, 500), rng.random(500)
    score = rng.normal(label).round()
    area, _ = area_under_roc(*(Weighted(score[label == side], weight[label == side]) for side in (1, 0)))
    assert area == pytest.approx(roc_auc_score(label, score, sample_weight=weight))


def test_a_model_that_remembers_its_training_events_is_found_out():
    rng, ids = np.random.default_rng(3), np.arange(6000, dtype=np.uint64)
    label = rng.integers(0, 2, len(ids))
    columns = [rng.normal(label), rng.normal(size=len(ids)), label + 2 * fold_of(ids, 3)]
    events = TrainingSet(np.float32(columns).T, ["useful", "noise", "memory"], label, np.ones(len(ids)), ids, "BS", [1])

    def model(fold, remembers):
        def predict(features):
            known = remembers * (features[:, 2] // 2 != fold) * (features[:, 2] % 2 - 0.5)
            return stats.norm.cdf(features[:, :1] + known[:, None])

        return SimpleNamespace(fold=fold, signal_classes=[0], predict=predict)

    checks = check_folds([model(2, 0), model(0, 1), model(1, 0)], events)
    assert [each.train_and_test.signal < 0.002 for each in checks.folds] == [True, False, False]
    assert checks.folds[0].train_auc > checks.folds[0].test_auc + 5 * checks.folds[0].test_auc_error
    assert min(each.with_other_folds.background for each in checks.folds) > 0.01
    assert next(iter(checks.importance)) == "useful"
    assert checks.importance["useful"] == pytest.approx(stats.norm.cdf(0.5**0.5) - 0.5, abs=0.04)
    assert checks.importance["noise"] == 0
