import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from analysis.inference import FitError
from analysis.inference.engine import newton
from analysis.inference.engine.constraints import BinFactors, Poisson, Walls
from analysis.inference.engine.interpolation import Factors
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.log_normals import NORMSYS_SHARPNESS, LogNormals, normsys_departure
from analysis.inference.engine.model import Parameters
from analysis.inference.engine.yields import Yields
from analysis.inference.models.reader import read_model
from tests.inference.asymptotic import upper_limit
from tests.inference.models import modifier, random_workspace, sample, search_workspace, signal, workspace_of
from tests.inference.peers import pyhf_model


def random_values(model, seed):
    """On both sides of the joints of the interpolations."""
    rng, parameters = np.random.default_rng(seed), model.parameters
    values = np.where(model.interpolated, rng.uniform(-2, 2, len(model.names)), rng.uniform(0.8, 1.2, len(model.names)))
    return np.clip(values, parameters.lower, parameters.upper)


@given(st.integers(0, 10_000))
def test_yields_are_those_of_pyhf(seed):
    workspace = random_workspace(seed, one_sided=True)
    model = read_model(workspace)
    values = np.where(model.per_bin, 1.0, random_values(model, seed))
    total = Yields(model, values).total()
    with pyhf_model(workspace) as (reference, _):
        theirs = reference.config.suggested_init()
        for index in (~model.per_bin).nonzero()[0]:
            theirs[reference.config.par_slice(model.names[index]).start] = values[index]
        expected = reference.expected_actualdata(theirs)
    for channel, bins in model.channels.items():
        assert total[bins] == pytest.approx(expected[reference.config.channel_slices[channel]], rel=1e-12)


@given(st.integers(0, 10_000), st.sampled_from([None, 0.01]))
def test_derivatives_match_finite_differences(seed, soft_wall):
    model = read_model(random_workspace(seed, one_sided=True))
    walls = soft_wall and Walls.soft(model.counts, soft_wall)
    likelihood, values, step = Likelihood(model, model.data, walls), random_values(model, seed), 1e-6
    point = likelihood(values)
    for index, direction in enumerate(np.eye(len(values))):
        up, down = likelihood(values + step * direction), likelihood(values - step * direction)
        assert point.gradient[index] == pytest.approx((up.nll - down.nll) / (2 * step), rel=1e-5, abs=1e-5)
        assert point.hessian[index] == pytest.approx((up.gradient - down.gradient) / (2 * step), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("precision, events", [(25.0, 0.0), (0.0, 9.0), (0.0, 0.0)], ids=["gauss", "poisson", "free"])
@pytest.mark.parametrize("scaled, rest", [(4.0, 0.0), (4.0, 3.0), (-2.0, 5.0), (60.0, -30.0), (500.0, 0.0)])
@pytest.mark.parametrize("count", [0.0, 7.0])
def test_closed_form_factor_is_the_minimum(precision, events, scaled, rest, count):
    parameters = Parameters(*np.array([[1.0], [1e-10], [10.0], [1.1], [precision], [events], [0.0]]))
    poisson = Poisson(np.array([count]))
    factors = BinFactors(parameters, parameters.centre, poisson)

    def nll(gamma):
        return float(poisson(np.array([gamma * scaled + rest]))[0][0] + factors(np.array([gamma]))[0])

    edge = -rest / scaled + np.sign(scaled) * (1e-9 if count else -1e-3)
    bounds = (max(edge, 1e-10), 10) if scaled > 0 else (1e-10, edge)
    with np.errstate(all="ignore"):
        gamma = factors.optimum(np.array([scaled]), np.array([rest]))[0]
        numeric = minimize_scalar(nll, bounds=bounds, options={"xatol": 1e-10})
        assert nll(gamma) <= numeric.fun + 1e-9
    assert gamma == pytest.approx(numeric.x, abs=1e-5)


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(newton, "PATIENCE", 1)
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(newton, "LONGEST_WAY", 1)
    with pytest.raises(FitError, match="did not converge"):
        upper_limit(search_workspace(25, mu=1.0))


@given(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.sampled_from([1, 0.1, 0.01, 0.001]))
def test_a_normsys_departs_from_its_log_normal_by_no_more_than_its_bound(odd, even, asymmetry):
    logs = np.array([[asymmetry * even - odd], [asymmetry * even + odd]])
    alphas = np.linspace(-2, 2, 81)[:, None]
    normsys = Factors([(0, 0, *np.exp(logs[:, 0]))], 1, 1).at(alphas).value
    log_normal = LogNormals(np.array([0]), np.array([0]), logs, 1, 1, NORMSYS_SHARPNESS).at(alphas).value
    departure = np.abs(normsys / log_normal - 1).max()
    assert departure <= normsys_departure(logs)[0] + 1e-13


def test_the_many_small_rates_of_a_large_model_give_the_yields_of_pyhf():
    rng = np.random.default_rng(0)

    def rates():
        sides = np.exp(rng.normal(0, 0.02, 400) * np.array([[-1], [1]]) + rng.normal(0, 3e-4, 400))
        return [modifier("normsys", f"rate{i}", {"lo": lo, "hi": hi}) for i, (lo, hi) in enumerate(sides.T)]

    samples = [signal([5.0, 1.0], *rates()), *(sample(name, [20.0, 70.0], *rates()) for name in "abc")]
    workspace = workspace_of({"SR": (samples, [60, 200])})
    model = read_model(workspace)
    assert 1 < model.factors.size < 600  # the others are log-normals

    values = dict(zip(model.names, rng.normal(0, 0.7, len(model.names)), strict=True)) | {"mu": 1.3}
    with pyhf_model(workspace) as (reference, _):
        expected = reference.expected_actualdata([values[name] for name in reference.config.par_order])
    ours = Yields(model, np.array([values[name] for name in model.names])).total()
    assert ours == pytest.approx(expected, rel=np.sqrt(400) * 1e-6)
