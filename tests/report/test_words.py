from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.inference import Injection, ToyCount
from analysis.records.scan import BiasRecord
from analysis.report.binnings import BinningStudy
from analysis.report.rounding import number, with_error, with_interval
from analysis.report.words import injection_caption, limit_sentence
from analysis.steps.scan.splits import SplitLimits, judge_bias
from tests.report.results import make_case

RESULTS = make_case("usual")[1]


def point(method, k, gain=0.0, error=0.0, n_bins=None):
    return replace(
        RESULTS.scan.standard,
        method=method,
        k=k,
        n_bins=n_bins or k,
        expected=[1, 2, 4 * (1 - gain), 5, 6],
        held_out=5 * (1 - gain),
        gain=gain,
        gain_error=error,
        verdict="unbiased",
        spurious=0.05,
        spurious_error=0.02,
        bias_ratio=1.004,
        bias_ratio_error=0.003,
    )


STANDARD = point("maxscore", 80)


def sentences(asked, recommended=None, others=(), tests=(), observed=None, level=0.95, **fields):
    best = recommended or asked
    scan = replace(RESULTS.scan, standard=STANDARD, recommended=best, points=[STANDARD, asked, best, *others])
    limit = replace(RESULTS.limit, method=asked.method, k=asked.k, expected=asked.expected, confidence_level=level)
    limit = replace(limit, observed=observed, blind=observed is None)
    histograms = replace(RESULTS.histograms, method=asked.method, k=asked.k, n_bins=asked.n_bins, **fields)
    study = BinningStudy.of(limit, histograms, BiasRecord(asked.method, 5, tests), scan)
    return [limit_sentence(limit, histograms), *study.sentences()]


def test_the_whole_answer():
    asked, best = point("kmeans", 250, 0.05, 0.01, n_bins=243), point("fisher", 25, 0.15, 0.002)
    assert sentences(asked, best, [point("maxscore", 250, 0.06, 0.004)]) == [
        "With kmeans at k = 250 (243 bins in the fit), the expected 95% CL upper limit is 3.80 times the predicted "
        "signal.",
        "On held-out events the limit is 5.0% ± 1.0% better than the standard binning's; the standard method at the "
        "same k is 6.0% ± 0.4% better.",
        "The bias test finds no bias that matters. The limit from the test half is 1.004 ± 0.003 times that from the "
        "training half. The spurious signal in background alone is +0.05 ± 0.02 standard deviations, and 0.2 is "
        "tolerated.",
        "The scan recommends fisher at k = 25: its expected limit is 3.40, and on held-out events its limit is "
        "15.0% ± 0.2% better than the standard binning's.",
    ]


@pytest.mark.parametrize(
    ("gain", "words"),
    [
        (0.030, "is 3.0% ± 1.0% better than"),
        (0.029, "is not significantly different from the standard binning's (2.9% ± 1.0% better)"),  # t is 2.92
        (-0.004, "is not significantly different from the standard binning's (0.4% ± 1.0% worse)"),
        (-0.2, "is 20.0% ± 1.0% worse than"),
    ],
)
def test_a_gain_is_claimed_only_if_it_is_significant(gain, words):
    assert words in sentences(point("kmeans", 25, gain, 0.01))[1]


def test_the_standard_is_not_compared_with_itself():
    found = sentences(STANDARD)
    assert found[1] == "On held-out events the limit is that of the standard binning."
    assert found[3] == "The scan over methods and k recommends this binning."


def test_a_limit_from_the_control_fit_is_not_compared_with_those_from_before_it():
    advice = sentences(point("kmeans", 250, 0.05, 0.01), point("fisher", 25, 0.15, 0.002), from_control_fit=True)[3]
    assert "its expected limit is 3.40 before any fit to data, where this binning's is 3.80" in advice


def test_an_observed_limit_comes_first():
    headline = sentences(point("kmeans", 25), observed=7.0, level=0.9)[0]
    assert headline.endswith("the observed 90% CL upper limit is 7.00 times the predicted signal (4.00 expected).")


def test_the_bias_test_overrules_the_scans_fewer_splits():
    tests = [replace(RESULTS.bias.tests[0], k=500, ratio=1.2, ratio_error=0.01, verdict="biased")]
    found = sentences(point("kmeans", 500, 0.1, 0.01), tests=tests)
    assert found[2].startswith("The bins are biased, so do not publish this limit. The limit from the test half is 1.2")
    assert found[3].startswith("The scan recommends maxscore at k = 80")


@pytest.mark.parametrize(
    ("spurious", "verdict", "advice"),
    [
        ([9.9, 12.1], "The bins are biased", "even its best, maxscore at k = 80, is biased."),
        ([0.1, 0.5], "The bias test is inconclusive", "maxscore at k = 80, the bias test is inconclusive."),
    ],
)
def test_the_advice_repeats_the_verdict(spurious, verdict, advice):
    test = judge_bias(80, [SplitLimits([1.0] * 5, [1.0] * 5, [1.0, 1.0], size) for size in spurious])
    found = sentences(STANDARD, tests=[test])
    assert found[2].startswith(verdict)
    assert found[3].startswith("The scan recommends no binning") and advice in found[3]


def test_a_binning_has_one_median_and_one_held_out_limit():
    study = RESULTS.study
    (test,) = [test for test in RESULTS.bias.tests if test.k == RESULTS.limit.k]
    assert study.asked.expected not in [point.expected for point in RESULTS.scan.points]
    assert study.asked.expected == list(RESULTS.limit.expected)
    longer_test = replace(RESULTS.bias, tests=[replace(test, test=[1, 2, 3, 4, 5])])
    assert replace(RESULTS, bias=longer_test).study.asked.held_out == 3


@pytest.mark.parametrize(
    ("toys", "fitted", "words"),
    [
        (200, 1.0, "comes back: from Asimov data, and as the median of 200 toys, which scatters by 0.34"),
        (200_000, 1.0, "does not come back: for μ = 1, the toys give 0.520 ± 0.011."),
        (200, 0.5, "does not come back: for μ = 1, the Asimov data give 0.500."),
    ],
)
def test_the_injection_test_is_judged_by_its_errors(toys, fitted, words):
    found = Injection(1.0, fitted, -2.8, 4.8, (0, 0.52, 4.8), 0.8, 0.03, ToyCount(toys, 0, 0))
    assert words in injection_caption(replace(RESULTS.injection, injections=[found]))


@given(st.floats(1e-12, 1e12), st.sampled_from([1, -1]))
def test_numbers_keep_three_digits(size, sign):
    text = number(sign * size)
    assert float(text.replace(",", "")) == pytest.approx(sign * size, rel=5.1e-3, abs=0)
    assert not text.endswith(".")


def test_rounding():
    assert [number(x) for x in (12.0, 99.96, 12345.6, -0.0)] == ["12.0", "100", "12,346", "0"]
    assert [with_error(11.009, 0.0731), with_error(22948.2, 188)] == ["11.009 ± 0.073", "22,948 ± 188"]
    assert with_interval(1.0173, 0.85, 1.2501) == "1.02 +0.23 \N{MINUS SIGN}0.17"
