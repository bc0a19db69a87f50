import numpy as np
from scipy.special import softmax

from analysis.binning import FisherBinning
from analysis.config import Analysis
from analysis.inference import upper_limit
from analysis.steps.bins.fitting import OwnBinning, fit_bins
from analysis.steps.likelihood.guarding import fill, guard_again
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch, Channel, Scored, batches_of
from tests.binning.toys import templates

SIGNAL, CONTROL = Channel("", "signal"), Channel("", "control")


def search(joint):
    config = {
        "processes": {"S": {"signal": True}, "A": {"floating": True}, "B": {"floating": True}},
        "datasets": {"all": {"files": "x.parquet", "process_column": "process", "weight": 1}},
        "binning": {"joint": joint},
    }
    return Search(Analysis.model_validate(config), [SIGNAL, CONTROL])


def sample(seed):
    rng, found = np.random.default_rng(seed), {}
    for channel, first, weights in (SIGNAL, 0, [0.003, 0.3, 0.3]), (CONTROL, 1, [0, 3, 3]):
        process, ids = rng.integers(first, 3, 24_000), np.arange(24_000, dtype=np.uint64)
        scores = softmax(0.8 * np.eye(3)[process] + rng.normal(size=(len(process), 3)), axis=1).astype(np.float32)
        found[channel] = [Batch(Scored(ids, process, 0 * process + first, scores, np.array(weights)[process]))]
    return found


def held_out_limit(joint, own=None):
    bins = fit_bins(search(joint), sample(0), "fisher", [4], [0], choices=own)[4]
    filled = guard_again(search(joint), bins, fill(search(joint), bins, batches_of(sample(1))))
    return upper_limit(search(joint).workspace(filled).workspace).expected[2], bins


def test_bins_that_know_of_a_control_region_give_a_better_limit_also_if_its_bins_are_fixed():
    (joint, bins), (separate, _) = held_out_limit(True), held_out_limit(False)
    given, kept = held_out_limit(True, {CONTROL: bins[CONTROL]})
    assert max(joint, given) < 0.98 * separate and kept[CONTROL] is bins[CONTROL]


def test_a_channel_can_have_its_own_method_and_k():
    bins = held_out_limit(True, {CONTROL: OwnBinning("kmeans", 7)})[1]
    assert [(each.rule.kind, each.n_bins) for each in bins.values()] == [("discriminant", 4), ("nearest", 7)]


def test_bins_for_two_strengths_measure_each_better_than_those_for_their_sum():
    rng = np.random.default_rng(0)
    process = rng.integers(0, 3, 45_000)
    scores = softmax(np.eye(3)[process] + rng.normal(size=(len(process), 3)), axis=1)
    weight = np.array([0.003, 0.001, 1])[process]

    def errors(strengths):
        bins = FisherBinning(8, signal=[0, 1], strengths=strengths).fit(scores, process, weight).predict(scores)
        yields = templates(bins, process, weight)[0]
        return np.sqrt(np.linalg.inv((yields[:2] / yields[2]) @ yields[:2].T).diagonal())

    assert (errors([[0], [1]]) < 0.9 * errors(None)).all()
