"""Workspaces from elsewhere: their settings count, and what has no likelihood is refused by name."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.errors import AnalysisError
from tests.inference.asymptotic import cls
from tests.inference.models import counting, modifier, random_workspace, sample, signal, workspace_of
from tests.inference.peers import pyhf_cls


def two_backgrounds(first, second, counts=(12.0, 9.0), s=(2.0, 4.0), parameters=()):
    return workspace_of({"SR": ([signal(s), sample("top", *first), sample("fakes", *second)], counts)}, parameters)


def shape(lo, hi):
    return modifier("histosys", "scale", {"lo_data": lo, "hi_data": hi})


def stat(*errors):
    return modifier("staterror", "mc", list(errors))


def shapesys(*errors):
    return modifier("shapesys", "error", list(errors))


TOP = ([10.0, 8.0],)
REFUSED = {
    "expects 0, observes 1": (
        two_backgrounds(([10.0, 0.0],), ([1.0, 0.0],), counts=(9, 1), s=(2, 0)),
        "channel 'SR', bin 1: the total of all samples is 0 where 1 are observed.*sample",
    ),
    "only signal where there is data": (
        two_backgrounds(([10.0, 0.0],), ([1.0, 0.0],)),
        "channel 'SR', bin 1: the total of the background is 0",
    ),
    "total of -0.5": (
        two_backgrounds(TOP, ([1.0, -8.5],), counts=(9, 0), s=(2, 0)),
        "channel 'SR', bin 1: the total of all samples is -0.5 .*'fakes'",
    ),
    "normsys with lo = 0": (
        two_backgrounds(TOP, ([1.0, 1.0], modifier("normsys", "rate", {"lo": 0, "hi": 2}))),
        "channel 'SR', sample 'fakes', normsys 'rate': in every bin, lo = 0",
    ),
    "staterror on no yield": (
        two_backgrounds(TOP, ([1.0, 0.0], stat(0.3, 0.5))),
        "channel 'SR', bin 1, sample 'fakes': staterror 'mc' puts an uncertainty of 0.5 on a yield of 0",
    ),
    "shapesys on a negative yield": (
        two_backgrounds(TOP, ([-1.0, 1.0], shapesys(0.3, 0.5))),
        "channel 'SR', bin 0, sample 'fakes': shapesys 'error'",
    ),
    "unknown modifier": (two_backgrounds(TOP, ([1, 1], modifier("spline", "x"))), "spline 'x'.*not supported"),
    "one name, two types": (two_backgrounds(TOP, ([1, 1], modifier("shapefactor", "mu"))), "taken by a normfactor"),
    "modifier twice": (two_backgrounds(TOP, ([1, 1], stat(1, 1), stat(1, 1))), "listed twice"),
    "lumi without settings": (two_backgrounds(TOP, ([1, 1], modifier("lumi", "lumi"))), "'sigmas' for 'lumi'"),
    "wrong length": (two_backgrounds(TOP, ([1.0],)), "sample 'fakes': 'data' has 1 values, not 2"),
    "not a number": (two_backgrounds(TOP, ([1.0, float("nan")],)), "sample 'fakes'.* bin 1"),
    "negative count": (two_backgrounds(TOP, TOP, counts=(1, -1)), "bin 1: the observed count -1"),
    "no signal": (two_backgrounds(TOP, TOP, s=(0, 0)), "there is no signal"),
    "fixed mu": (two_backgrounds(TOP, TOP, parameters=[{"name": "mu", "fixed": True}]), "'mu' is fixed"),
    "newer version": (two_backgrounds(TOP, TOP) | {"version": "2.0.0"}, "version '2.0.0'"),
    "too large": (
        counting(*[[1.0] * 10100] * 3, stat(*[0.1] * 10100), shapesys(*[0.1] * 10100)),
        "too large.*each bin of 'error' counts",
    ),
}
LIKE_PYHF = {
    "one sample's variation is negative": two_backgrounds(TOP, ([1.0, 1.0], shape([1.0, -2.0], [1.0, 3.0]))),
    "negative sample with its own factor": two_backgrounds(([10.0, 12.0], stat(1, 1)), ([1.0, -2.0], stat(0.5, 1.5))),
    "bin without MC error": two_backgrounds(([10.0, 8.0], stat(0, 1)), ([1.0, 1.0], shapesys(0.5, 0))),
    "bin with nothing in it": two_backgrounds(([10.0, 0.0], stat(1, 0)), ([1.0, 0.0],), counts=(9, 0), s=(3, 0)),
    "settings of a staterror": two_backgrounds(
        ([10.0, 8.0], stat(1, 1)),
        TOP,
        parameters=[{"name": "mc", "sigmas": [0.3, 0.2], "auxdata": [0.9, 1.1], "bounds": [[0.8, 2], [0.1, 2]]}],
    ),
    "settings of a shapesys": two_backgrounds(
        ([10.0, 8.0], shapesys(1, 1)), TOP, parameters=[{"name": "error", "factors": [9, 20], "auxdata": [7, 25]}]
    ),
    "fixed factors": two_backgrounds(
        ([10.0, 8.0], stat(1, 1)), TOP, parameters=[{"name": "mc", "fixed": True, "inits": [0.5, 0.7]}]
    ),
    "one staterror in two channels": workspace_of(
        {
            "z": ([signal([3.0]), sample("top", [10.0], stat(1))], [8.0]),
            "a": ([signal([3.0, 1.0]), sample("top", [5.0, 7.0], stat(2, 1))], [4.0, 9.0]),
        },
        [{"name": "mc", "auxdata": [0.7, 1.0, 1.2]}],
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_by_name(case):
    workspace, message = REFUSED[case]
    with pytest.raises(AnalysisError, match=message):
        cls(workspace)


@pytest.mark.parametrize("case", LIKE_PYHF)
def test_like_pyhf(case):
    test = cls(LIKE_PYHF[case])
    assert [test.observed, *test.expected] == pytest.approx(pyhf_cls(LIKE_PYHF[case]), abs=1e-5)


def test_mc_error_of_a_sample_without_yield_counts():
    with_error, without = (two_backgrounds(([10.0, 8.0], stat(1, 1)), ([0.0, 0.0], stat(e, e))) for e in (3.0, 0.0))
    assert cls(with_error).expected[2] == pytest.approx(pyhf_cls(with_error)[3], abs=1e-5)
    assert cls(with_error).expected[2] > 1.3 * cls(without).expected[2]


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


@given(
    st.integers(0, 10_000), st.integers(0, 10_000), st.sampled_from([None, "x", [], {}, [[1]], -1, 0, True, 10**400])
)
@settings(max_examples=120)
def test_a_damaged_workspace_gives_a_message_or_a_probability(seed, position, value):
    workspace = copy.deepcopy(random_workspace(seed % 10))
    spots = list(places(workspace))
    parent, key = spots[position % len(spots)]
    parent[key] = value
    try:
        assert 0 <= cls(workspace, calculator="auto", toys=1).observed <= 1
    except AnalysisError as error:
        assert "\n" not in str(error)
