import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.stats import norm

from analysis.classifiers import compare
from analysis.config.classifier import Comparison
from analysis.errors import AnalysisError
from tests.classifiers.samples import SEPARATION, gaussians


@pytest.mark.parametrize("kind", Comparison().classifiers)
def test_a_row_lies_near_the_ideal_roc_curve_at_full_luminosity(kind):
    row = compare(kind, gaussians((1500, 4500, 100), (40, 400, 1e-3)), Comparison())
    distance = SEPARATION * np.sqrt(2)
    assert row.auc == pytest.approx(norm.cdf(distance / np.sqrt(2)), abs=0.02)
    assert row.signal == pytest.approx(40 * norm.sf(norm.isf(row.background / 400) - distance), rel=0.2)
    assert row.signal_error == pytest.approx(np.sqrt(row.signal * 2 * 40 / 1500))
    for response in row.train_signal, row.train_background, row.test_signal, row.test_background:
        assert sum(response.values) == pytest.approx(1)
    assert np.argmax(row.test_signal.values) > np.argmax(row.test_background.values)
    assert json.loads(json.dumps(asdict(row), allow_nan=False))["kind"] == kind


def test_useless_features_gain_no_signal_by_chance():
    """A cut that is counted on the events that chose it would pick a downward fluctuation of the background."""
    signal = background = 0
    for seed in range(12):
        events = gaussians((1000, 1000), (100, 100), seed)
        noise = np.random.default_rng(seed + 100).normal(size=(2000, 2)).astype(np.float32)
        row = compare("bdt", replace(events, features=noise), Comparison(background_uncertainty=10))
        signal, background = signal + row.signal, background + row.background
    assert signal / background == pytest.approx(1, abs=0.1)


def test_an_unknown_classifier_is_refused(events):
    with pytest.raises(AnalysisError, match="dnn, bdt, svm"):
        compare("forest", events, Comparison())
