import numpy as np
import pytest
from scipy.special import softmax

from analysis.config import Analysis
from analysis.steps.likelihood.search import Search
from analysis.steps.scan import splits
from analysis.steps.scan.comparison import summarise_scan
from analysis.steps.scan.splits import SplitLimits, judge_bias, split_limits
from analysis.steps.scoring.batches import Batch, Channel, Scored

CHANNEL = Channel("", "")
DODGED = 20
CONFIG = {
    "processes": {"S": {"signal": True}, "A": {"norm_uncertainty": 0.1}, "B": {"norm_uncertainty": 0.1}},
    "classifier": {"kind": "external", "scores": ["s", "a", "b"]},
    "datasets": {"all": {"files": "x.parquet", "process_column": "process", "weight": 1}},
}


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(1)
    process = rng.integers(0, 3, 30_000)
    scores = softmax(np.eye(3)[process] + rng.normal(size=(len(process), 3)), axis=1).astype(np.float32)
    ids = np.arange(len(process), dtype=np.uint64)
    events = Scored(ids, process, 0 * process, scores, np.where(process == 0, 0.01, 1.0))
    return Search(Analysis.model_validate(CONFIG), [CHANNEL]), {CHANNEL: [Batch(events)]}


class Memorised:
    """Puts the very signal events that it was fitted on, and a little background, into a bin of their own."""

    n_bins, centres = 2, np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0]])

    def __init__(self, events):
        self.known = events.scores[events.process == 0, 0]

    def predict(self, scores):
        return (np.isin(scores[:, 0], self.known) | (scores[:, 0] > 0.7)).astype(int)

    def mc_variances(self, yields, variances, signal):
        return variances

    def merged(self, mapping):
        assert mapping.tolist() == [0, 1]
        return self


def bias(study, k):
    return judge_bias(k, [split_limits(*study, "kmeans", [k], split, [0])[k] for split in range(4)])


def test_kmeans_is_unbiased(study):
    found = bias(study, 20)
    assert found.verdict == "unbiased"
    assert found.ratio == pytest.approx(1, abs=0.02)


def test_a_binning_that_overfits_is_caught(study, monkeypatch):
    monkeypatch.setattr(
        splits, "bin_regions", lambda _, half, *rest: {2: {CHANNEL: Memorised(half[CHANNEL][0].nominal)}}
    )
    found = bias(study, 2)
    assert found.verdict == "biased"
    assert found.ratio > 2


class Dodging(Memorised):
    """Cuts on the signal score, but leaves out a few of the background events that it was fitted on."""

    def __init__(self, events):
        passing = events.scores[(events.process > 0) & (events.scores[:, 0] > 0.4), 0]
        self.known = passing[:DODGED]

    def predict(self, scores):
        return ((scores[:, 0] > 0.4) & ~np.isin(scores[:, 0], self.known)).astype(int)


def test_bins_that_dodge_background_show_the_spurious_signal_of_a_counting_experiment(study, monkeypatch):
    monkeypatch.setattr(splits, "bin_regions", lambda _, half, *rest: {2: {CHANNEL: Dodging(half[CHANNEL][0].nominal)}})
    config = CONFIG | {"processes": {"S": {"signal": True}, "A": {}, "B": {}}, "fit": {"mc_statistics": False}}
    sample = study[1]
    found = bias((Search(Analysis.model_validate(config), [CHANNEL]), sample), 2)

    events = sample[CHANNEL][0].nominal
    bins = (events.scores[:, 0] > 0.4).astype(int)
    signal = np.bincount(bins, events.weight * (events.process == 0))
    background = np.bincount(bins, events.weight * (events.process > 0))
    # A half counts twice, so it misplaces 2 x DODGED events. The mean of both halves has half of those back.
    excess = np.array([-DODGED, DODGED])
    significance = (signal / background) @ excess / np.sqrt((signal / background) @ signal)
    # The halves differ by 2% in this bin, and the Gaussian formula is good to DODGED / background = 1%.
    assert found.spurious == pytest.approx(np.sqrt(2) * significance, rel=0.03)
    assert found.ratio < 1.02  # so the limits alone would pass
    assert found.verdict == "biased"


def test_a_fixed_bin_whose_background_is_negative_in_one_half_is_no_error(study):
    # The second bin holds two events, with a sum of 2. Most splits part them.
    process, weight, variable = np.array([1] * 200 + [1, 2]), np.array([1.0] * 200 + [3, -1]), [0.5] * 200 + [1.5] * 2
    ids = np.arange(len(process), dtype=np.uint64)
    control = Scored(ids, process, 0 * process, np.ones((len(ids), 3), np.float32) / 3, weight, np.array(variable))
    sample = {Channel("", "search"): study[1][CHANNEL], Channel("", "side"): [Batch(control)]}
    config = CONFIG | {"regions": {"side": {"control": True, "variable": "x", "edges": [0, 1, 2]}}}
    with_control = bias((Search(Analysis.model_validate(config), list(sample)), sample), 5)
    assert with_control.verdict == "unbiased"


def limits(train, tests, spurious=0.0):
    return [SplitLimits([train] * 5, [test] * 5, [test, test], spurious) for test in tests]


def test_a_test_too_noisy_to_tell_says_so():
    assert judge_bias(10, limits(1.0, [0.8, 1.3, 0.95])).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("spurious", "verdict"),
    [
        ([9.9, 12.1], "biased"),
        ([-0.31, -0.29, -0.30], "biased"),
        ([0.1, 0.5], "inconclusive"),
        ([-2.0, 2.1], "inconclusive"),
        ([0.14, 0.16, 0.15], "unbiased"),
    ],
)
def test_the_spurious_signal_alone_decides_between_equal_limits(spurious, verdict):
    splits = [SplitLimits([1.0] * 5, [1.0] * 5, [1.0, 1.0], size) for size in spurious]
    assert judge_bias(10, splits).verdict == verdict


def test_two_splits_can_show_that_bins_flatter():
    assert judge_bias(10, limits(1.0, [1.9, 2.1])).verdict == "biased"


def test_the_scan_ranks_by_held_out_limits_and_recommends_the_fewest_bins_that_suffice():
    found = {
        ("standard", 80): limits(4.0, [4.0, 4.0]),
        ("good", 10): limits(3.4, [3.4, 3.4]),
        ("good", 25): limits(3.03, [3.03, 3.03]),
        ("good", 50): limits(3.0, [3.0, 3.0]),
        ("faking", 50): limits(2.0, [2.0, 2.0], spurious=0.25),
        ("flattering", 50): limits(1.0, [2.9, 2.9]),
    }
    scan = summarise_scan({key: (key[1], each[0].train) for key, each in found.items()}, found, ("standard", 80))
    assert (scan.recommended.method, scan.recommended.k) == ("good", 25)
    assert scan.recommended.gain == pytest.approx(1 - 3.03 / 4)
    assert scan.saturation == {"standard": 80, "good": 25, "faking": 50, "flattering": 50}
