import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from analysis.inference import FitError
from analysis.inference.engine import newton
from analysis.inference.engine.constraints import BinFactors, Poisson, Walls
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.model import Parameters
from analysis.inference.engine.yields import Yields
from analysis.inference.models.reader import read_model
from tests.inference.asymptotic import upper_limit
from tests.inference.models import random_workspace, search_workspace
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
