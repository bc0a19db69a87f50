import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from analysis.classifiers import trees
from analysis.classifiers.network import log_softmax
from tests.classifiers.samples import gaussians


@pytest.mark.parametrize("counts", [(600, 600, 600), (600, 600, 0), (0, 600, 600)])
def test_exported_trees_predict_what_scikit_learn_does(counts):
    events = gaussians(counts)
    features = events.features.copy()
    features[:, 2] = features[:, 2].round()
    features[(events.process == 1) & (features[:, 0] > 0), 1] = np.nan
    edges = [trees._edges(column) for column in features.T]

    def binned(features):
        return np.column_stack([trees._bin(*pair) for pair in zip(features.T, edges, strict=True)])

    booster = HistGradientBoostingClassifier(max_iter=12, max_bins=trees.MAX_BINS).fit(binned(features), events.process)
    fresh = np.vstack([features, 3 * gaussians(seed=1).features, np.full((1, 3), np.nan, np.float32)])
    found = np.exp(log_softmax(trees.logits(trees.export(booster, 9, edges, 3), fresh)))
    expected = list(booster.staged_predict_proba(binned(fresh)))[8]
    np.testing.assert_allclose(found[:, booster.classes_], expected, atol=1e-9)
