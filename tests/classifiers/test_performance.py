import json
from dataclasses import asdict

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, roc_auc_score

from analysis.classifiers import evaluate
from tests.classifiers.samples import gaussians, true_probabilities


@given(st.integers(0, 1000), st.integers(1, 4))
def test_areas_and_confusion_agree_with_scikit_learn(seed, decimals):
    events = gaussians((100, 200, 100), seed=seed)
    scores = true_probabilities(events, "dnn").round(decimals)
    weight = np.random.default_rng(seed).lognormal(size=400)
    result = evaluate(scores, events.process, weight, [0, 2], [0, 2], 3)
    for index, curve in enumerate(result.roc):
        assert curve.auc == pytest.approx(
            roc_auc_score(events.process == index, scores[:, index], sample_weight=weight)
        )
    signal_score = scores[:, 0] + scores[:, 2]
    assert result.signal_auc == pytest.approx(roc_auc_score(events.process != 1, signal_score, sample_weight=weight))
    expected = confusion_matrix(events.process, scores.argmax(axis=1), sample_weight=weight, normalize="true")
    np.testing.assert_allclose(result.confusion, expected)


def test_a_negative_weight_cancels_its_twin(events):
    scores = true_probabilities(events, "dnn")
    rows = np.r_[np.arange(6000), np.flatnonzero(scores[:, 0] > 0.7)]
    weight = events.weight[rows] * np.where(np.arange(len(rows)) < 6000, 1, -1)
    kept = scores[:, 0] <= 0.7
    with_twins = evaluate(scores[rows], events.process[rows], weight, [0], [0], 3)
    without = evaluate(scores[kept], events.process[kept], events.weight[kept], [0], [0], 3)
    assert with_twins.signal_auc == pytest.approx(without.signal_auc)


def test_two_columns_for_three_processes(events):
    result = evaluate(true_probabilities(events, "svm"), events.process, events.weight, [0], [0], 3)
    assert np.shape(result.confusion) == (3, 2)
    assert [curve.auc for curve in result.roc] == pytest.approx([result.signal_auc] * 2)
    curve = result.signal_roc
    assert len(curve.true_positive_rate) <= 202
    assert np.trapezoid(curve.true_positive_rate, curve.false_positive_rate) == pytest.approx(curve.auc, abs=1e-3)


@pytest.mark.parametrize("counts", [(50, 50, 0), (0, 0, 0)])
def test_a_process_without_events_has_no_curve(counts):
    events = gaussians(counts)
    result = evaluate(true_probabilities(events, "dnn"), events.process, events.weight, [0], [0], 3)
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["roc"][2]["auc"] is None
    assert result.confusion[2] == [0, 0, 0]


def test_the_reference_scores_have_their_stated_area(shared_data):
    table = pq.read_table(shared_data / "scores" / "fit.parquet", columns=["score_VH", "process", "weight"])
    is_background = table["process"].to_numpy() != "VH"
    result = evaluate(table["score_VH"].to_numpy()[:, None], is_background, table["weight"].to_numpy(), [0], [0], 2)
    assert result.signal_auc == pytest.approx(0.879, abs=5e-4)
