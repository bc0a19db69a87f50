"""A workspace that is written as a datacard and read back gives the same results."""

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.inference import (
    ChannelTemplates,
    Floating,
    Rate,
    Shape,
    best_fit,
    build_workspace,
    read_datacard,
    uncertainty_breakdown,
    write_datacard,
)
from tests.inference.asymptotic import discovery_significance, upper_limit
from tests.inference.cards.examples import SHAPES, write_card
from tests.inference.combine import assert_agrees_with_combine
from tests.inference.models import odd_workspace, sparse_workspace

PROCESSES = ["W H", "Z H", "top", "fakes"]


def random_analysis(seed, exact):
    """One to three channels, with two signals, rates, shapes, perhaps a free factor, and a deficit or an excess.

    HistFactory and Combine differ in how they join the sides of a log-normal, and in how MC errors follow a fit.
    An `exact` analysis has only symmetric log-normals and no MC errors, so that the two are one likelihood.
    """
    rng = np.random.default_rng(seed)
    channels = []
    for name in ["1 lepton", "2018/ee", "CR"][: rng.integers(1, 4)]:
        bins = rng.integers(2, 7)
        yields = np.array([[2], [1], [30], [10]]) * 10 ** rng.uniform(0, 1, (4, bins))
        variances = yields**2 / rng.uniform(100, 1000, yields.shape)
        shapes = {}
        for shape in ("scale", "resolution"):
            change = yields * rng.normal(0, 0.04, yields.shape)
            quiet = np.zeros_like(yields)
            up, down = yields + change, yields - rng.uniform(0.5, 1.5) * change
            if exact:
                down *= (yields.sum(axis=1) ** 2 / up.sum(axis=1) / down.sum(axis=1))[:, None]
            shapes[shape] = Shape(up, down, quiet, quiet)
        data = rng.poisson(yields.T @ [*[rng.choice([0, 1])] * 2, rng.uniform(0.9, 1.1), 1])
        channels.append(ChannelTemplates(name, yields, variances, shapes, data=data))
    lower, higher = rng.uniform([0.8, 1], [1, 1.3])
    rates = [
        Rate("luminosity", 1 / 1.03, 1.03, PROCESSES),
        Rate("scale", 1 / higher if exact else lower, higher, ["fakes"]),
    ]
    floating = [Floating("top rate", ["top"])] * int(rng.integers(2))
    built = build_workspace(
        channels, PROCESSES, PROCESSES[:2], rates, floating, mc_statistics=not exact, smooth_shapes=False
    )
    return built.workspace


def written_and_read(workspace, folder):
    write_datacard(workspace, folder)
    return read_datacard(folder / "datacard.txt")


def results(workspace):
    limit, fit = upper_limit(workspace), best_fit(workspace)
    return {"observed": limit.observed, "expected": limit.expected, "mu": fit.mu, "error": (fit.high - fit.low) / 2}


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))]


@pytest.mark.parametrize("seed", SEEDS)
def test_where_the_two_likelihoods_are_one(tmp_path, seed):
    workspace = random_analysis(seed, exact=True)
    read_back = written_and_read(workspace, tmp_path)
    ours, again = results(workspace), results(read_back)
    assert [again["observed"], *again["expected"]] == pytest.approx([ours["observed"], *ours["expected"]], rel=0.001)
    assert again["mu"] == pytest.approx(ours["mu"], abs=0.002 * ours["error"])
    significance = discovery_significance(workspace).observed
    assert discovery_significance(read_back).observed == pytest.approx(significance, abs=0.002)


@pytest.mark.parametrize("seed", SEEDS)
def test_with_mc_statistics_and_asymmetric_rates(tmp_path, seed):
    workspace = random_analysis(seed, exact=False)
    assert_agrees_with_combine(workspace, results(written_and_read(workspace, tmp_path)))


OTHER_MINIMUM = pytest.mark.xfail(strict=True, reason="the card's MC errors favour another of two distant minima")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=OTHER_MINIMUM), 3, 4, 5, 6, 7])
def test_with_few_events_and_negative_yields(tmp_path, seed):
    workspace = sparse_workspace(seed)
    assert_agrees_with_combine(workspace, results(written_and_read(workspace, tmp_path)))


@pytest.mark.slow
def test_the_card_with_another_minimum_is_read_as_combine_reads_it(tmp_path):
    limit = upper_limit(written_and_read(sparse_workspace(2), tmp_path))
    assert (limit.observed, limit.expected[2]) == pytest.approx((0.3030, 0.1465), rel=0.005)  # from Combine 10.6


def test_with_odd_names(tmp_path):
    assert_agrees_with_combine(odd_workspace(), results(written_and_read(odd_workspace(), tmp_path)))


def test_a_cards_groups_reach_the_breakdown(tmp_path):
    workspace = read_datacard(write_card(tmp_path, SHAPES), 125)
    by_hand = uncertainty_breakdown(workspace, {"theory": ["lumi"], "detector": ["jes", "tag"]})
    assert uncertainty_breakdown(workspace) == by_hand and by_hand.groups[0].up > 0.01
    assert {part.name for part in uncertainty_breakdown(workspace, {"j": ["j*"]}).groups} == {"j", "other systematics"}


def test_the_backend_pyhf_refuses_a_card_with_one_message(tmp_path):
    with pytest.raises(AnalysisError, match="pyhf cannot express"):
        upper_limit(read_datacard(write_card(tmp_path, SHAPES), 125), backend="pyhf")
