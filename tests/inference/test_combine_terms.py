"""The terms of Combine's likelihood, in workspaces that are written by hand."""

import numpy as np
import pytest

from analysis.errors import AnalysisError
from analysis.inference import (
    fit_parameters,
    fix_parameters,
    mask_channels,
    postfit_yields,
    pulls_and_impacts,
    uncertainty_breakdown,
    with_asimov_data,
)
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.products import GRID
from analysis.inference.engine.yields import Yields
from analysis.inference.models.reader import read_model
from analysis.inference.results.propagation import Propagation
from tests.inference.extended_models import assert_exact_derivatives, extended, free, random_card_model
from tests.inference.models import modifier, sample, signal


def random_values(model, seed):
    rng = np.random.default_rng(seed)
    size = len(model.names)
    return np.where(model.interpolated, rng.uniform(-2, 2, size), rng.uniform(0.7, 1.0, size))


@pytest.mark.parametrize("seed", range(12))
def test_derivatives_match_finite_differences(seed):
    model = read_model(random_card_model(seed))
    assert_exact_derivatives(Likelihood(model, model.data), random_values(model, seed))


@pytest.mark.parametrize("kind, has_mc_statistics", [("shape", False), ("shape", True), ("shapeN", False)])
def test_a_shape_reaches_its_histograms_and_its_cut_has_derivatives(kind, has_mc_statistics):
    modifiers = [modifier(kind, "jes", {"lo_data": [12, 8], "hi_data": [5, 16], "scale": 0.5})]
    if has_mc_statistics:
        modifiers.append(modifier("autoMCStats", "statistics", {"errors": [0, 0], "treatments": ["none"] * 2}))
    samples = [signal([1, 1]), sample("top", [10, 10], *modifiers), sample("rest", [3, 3])]
    model = read_model(extended({"SR": (samples, [14, 12])}))
    assert Yields(model, np.array([0, 2.0])).total() == pytest.approx([8, 19])
    assert Yields(model, np.array([0, -2.0])).total() == pytest.approx([15, 11])
    for alpha in (3.79, 3.8, 4.5):  # the first bin of a `shape` reaches zero at 3.82
        assert_exact_derivatives(Likelihood(model, model.data), np.array([0.5, alpha]), step=1e-7)
    if kind == "shape":
        first, second = Yields(model, np.array([0, 4.5])).total() - 3
        assert first == pytest.approx(0, abs=1e-7)
        assert second == pytest.approx((10 + 2.25 * (16 / 1.05 - 10) if has_mc_statistics else 20) * 1.05**2.25)


def test_the_changes_on_the_grid_are_those_of_the_tangent():
    model = read_model(random_card_model(0))
    point = Likelihood(model, model.data)(random_values(model, 0))
    index = model.index_of("rate")
    moved = np.where(np.arange(len(model.names)) == index, GRID[:, None], point.values)
    changes = (Yields(model, moved).parts[0] - point.yields.parts[0]) @ point.slope
    without_pools = type(point.tangent)(point.yields, (point.slope, 0 * point.slope))
    assert without_pools.changes_on_grid()[index] == pytest.approx(changes)


def test_constraints_of_a_free_factor():
    samples = [
        signal([1]),
        sample("a", [1], modifier("normfactor", "a")),
        sample("b", [1], modifier("normfactor", "b")),
    ]
    settings = [
        free("a", 2, 0, 9, auxdata=[2], sigmas=[0.5], sigmas_up=[1]),
        free("b", 5, 0, 99, auxdata=[4], events=[1]),
    ]
    model = read_model(extended({"SR": (samples, [7])}, settings))
    constraints = Likelihood(model, model.data).constraints
    penalties, _ = constraints(np.array([[0, 1.5, 4], [0, 3, 4], [0, 2, 8]]))
    assert penalties == pytest.approx([0.5, 0.5, 4 - 4 * np.log(2)])
    assert model.parameters.width == pytest.approx([0, 0.75, 2])


def test_asimov_data_give_back_their_parameters():
    truth = {"jes": 0.7, "rate": -0.4, "skewed": 1.2, "count": 0.9, "flat": 0.3}
    fit = fit_parameters(with_asimov_data(random_card_model(1), 1.5, truth))
    assert {name: fit.values[name] for name in [*truth, "mu"]} == pytest.approx(truth | {"mu": 1.5}, abs=1e-3)
    assert fit.deviance == pytest.approx(0, abs=1e-7)


def test_yields_after_a_fit_add_up():
    workspace = random_card_model(2)
    channels = postfit_yields(workspace).channels
    total = np.concatenate([channel.total for channel in channels])
    errors = np.concatenate([channel.total_error for channel in channels])
    for channel in channels:
        assert np.sum(list(channel.samples.values()), axis=0) == pytest.approx(channel.total)
    after = Propagation.before_fit(workspace).after_fit(workspace, [channel.name for channel in channels])
    bins = np.arange(len(total))
    assert np.array(after.total(channels[0].samples, bins)) == pytest.approx(np.array([total, errors]))
    top = np.concatenate([channel.samples["top"] for channel in channels])
    assert after.total(["top"], bins)[0] == pytest.approx(top)


def test_the_jacobian_of_some_samples():
    model = read_model(random_card_model(3))
    values = random_values(model, 3)
    is_chosen = np.array([name in ("top", "Z") for stack in model.stacks for name in stack.samples])
    jacobians = Yields(model, values).jacobians(is_chosen)
    for index, move in enumerate(1e-6 * np.eye(len(values))):
        up, down = (Yields(model, values + sign * move).parts_of(is_chosen) for sign in (1, -1))
        assert jacobians[:, index] == pytest.approx((up - down) / 2e-6, abs=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::analysis.inference.RangeWarning")
def test_impacts_and_the_breakdown_agree_with_refits():
    workspace = fix_parameters(with_asimov_data(random_card_model(4), 2.0), {"flat": 0.0})
    impacts = pulls_and_impacts(workspace)
    for impact in impacts.parameters:
        if impact.name in ("jes", "rate"):
            moved = fit_parameters(workspace, {impact.name: impact.error_up}).values["mu"]
            assert impact.postfit_up == pytest.approx(moved - 2, abs=5e-3)
    assert len(impacts.parameters) == 6
    breakdown = uncertainty_breakdown(workspace)
    assert 0 < breakdown.mc_statistics.up < breakdown.systematics.up < breakdown.total.up


def test_a_masked_channel_takes_its_mc_parameters_along():
    names = read_model(mask_channels(random_card_model(0), ["histograms"])).names
    assert sorted(names) == ["count", "flat", "jer", "jes", "lumi", "mu", "rate", "skewed"]


SHAPE = {"lo_data": [9], "hi_data": [11]}


@pytest.mark.parametrize(
    "modifiers, message",
    [
        ([modifier("shape", "a", SHAPE), modifier("shapeN", "b", SHAPE)], "cannot be mixed"),
        ([modifier("shape", "a", SHAPE), modifier("staterror", "b", [1])], "cannot have a staterror"),
        ([modifier("shape", "a", SHAPE | {"lo_data": [0]})], "shape 'a'.*must be positive"),
        ([modifier("shape", "a", SHAPE | {"scale": "half"})], "'scale' must be"),
        ([modifier("lnN", "a", {"lo": 0, "hi": 2})], "above 0"),
        ([modifier("autoMCStats", "a", {"errors": [1], "treatments": ["lite"]})], "'treatments' must hold"),
    ],
)
def test_bad_modifiers_are_refused_with_their_sample(modifiers, message):
    with pytest.raises(AnalysisError, match=f"channel 'SR', sample 'top'.*{message}"):
        read_model(extended({"SR": ([signal([1]), sample("top", [10], *modifiers)], [10])}))
