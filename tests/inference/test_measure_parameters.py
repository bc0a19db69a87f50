"""Intervals of parameters of interest, against closed forms, brute force and published values."""

import warnings

import numpy as np
import pytest
from scipy import optimize, stats

from analysis.errors import AnalysisError
from analysis.inference import RangeWarning, best_fit, fit_parameters, measure_parameters

Q_95 = stats.chi2.ppf(0.95, 1)


def polynomial_model(constant, terms, data, reach=20.0, uncertainty=0.0):
    """One channel whose yields are `constant` plus each formula of `terms` times its yields."""
    names = sorted({letter for formula in terms for letter in formula if letter.isalpha()})
    rate = [{"name": "rate", "type": "normsys", "data": {"hi": 1 + uncertainty, "lo": 1 / (1 + uncertainty)}}]
    samples = [{"name": "constant", "data": list(map(float, constant)), "modifiers": rate if uncertainty else []}]
    for formula, yields in terms.items():
        modifier = {"name": f"term {formula}", "type": "expression", "data": {"formula": formula}}
        samples.append({"name": f"term {formula}", "data": list(map(float, yields)), "modifiers": [modifier]})
    settings = [{"name": name, "inits": [0.0], "bounds": [[-reach, reach]]} for name in names]
    return {
        "version": "clusterbin-1",
        "channels": [{"name": "channel", "samples": samples}],
        "observations": [{"name": "channel", "data": list(map(float, data))}],
        "measurements": [{"name": "fit", "config": {"poi": names[0], "pois": names, "parameters": settings}}],
    }


def deviance(expected, data):
    with np.errstate(invalid="ignore", divide="ignore"):
        terms = 2 * (expected - data + data * np.log(data / expected))
    return np.where(expected > 0, terms, np.inf).sum(axis=-1)


def pieces_on_grid(grid, q, level):
    is_inside = np.concatenate([[False], q <= level, [False]])
    edges = np.flatnonzero(np.diff(is_inside)).reshape(-1, 2)
    return np.array([[grid[first], grid[last - 1]] for first, last in edges])


def test_one_signal_strength_has_the_interval_of_best_fit():
    rate = {"name": "rate", "type": "normsys", "data": {"hi": 1.1, "lo": 0.9}}
    signal = {"name": "signal", "data": [5.0, 20.0], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}
    workspace = {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": [signal, {"name": "b", "data": [500.0, 200.0], "modifiers": [rate]}]}],
        "observations": [{"name": "c", "data": [520.0, 195.0]}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
    }
    expected = best_fit(workspace)
    mu = measure_parameters(workspace).parameters["mu"]
    assert mu.calculator == "asymptotic"
    assert [mu.value, *mu.interval_68[0]] == pytest.approx([expected.mu, expected.low, expected.high], abs=1e-3)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("reach", [12, 1e4])
def test_both_roots_of_a_quadratic_are_found_at_any_scale(unit, reach):
    """1000 + 400 c + 40 c^2 is 1000 again at c = -10."""
    workspace = polynomial_model([1000], {"c": [400 / unit], "c*c": [40 / unit**2]}, [1000], reach * unit)
    measured = measure_parameters(workspace, calculator="asymptotic").parameters["c"]
    assert measured.value == pytest.approx(0, abs=1e-4 * unit)
    for pieces, level in (measured.interval_68, 1.0), (measured.interval_95, Q_95):
        ends = []
        for bracket in (500, 1000), (1000, 1500):
            total = optimize.brentq(lambda total: deviance(np.array([total]), 1000) - level, *bracket)  # noqa: B023
            ends += np.roots([40, 400, 1000 - total]).tolist()
        assert np.ravel(pieces) / unit == pytest.approx(sorted(ends), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_two_coefficients_equal_a_search_on_a_dense_grid(seed):
    rng = np.random.default_rng(seed)
    # Each bin is the square of an amplitude, so it is positive, and the likelihood has several minima.
    standard, first, second = rng.uniform(5, 12, 3), rng.normal(0, 2, 3), rng.normal(0, 2, 3)
    terms = {"c": 2 * standard * first, "d": 2 * standard * second, "c*d": 2 * first * second}
    terms |= {"c*c": first**2, "d*d": second**2}
    data = rng.poisson(standard**2 + 30)
    workspace = polynomial_model(standard**2 + 30, terms, data, reach=15)
    with warnings.catch_warnings(action="ignore", category=RangeWarning):
        measurement = measure_parameters(workspace, calculator="asymptotic", contours=False)

    grid = np.linspace(-15, 15, 1201)
    c, d = grid[:, None, None], grid[None, :, None]
    surface = deviance((standard + c * first + d * second) ** 2 + 30, data)
    step = grid[1] - grid[0]
    for name, profile, alone in ("c", surface.min(axis=1), surface[:, 600]), ("d", surface.min(axis=0), surface[600]):
        for measured, curve in (measurement.parameters[name], profile), (measurement.others_fixed[name], alone):
            expected = pieces_on_grid(grid, curve - curve.min(), Q_95)
            assert np.array(measured.interval_95) == pytest.approx(expected, abs=2 * step)


def test_the_contours_of_a_linear_model_are_its_ellipse():
    slopes = np.array([[1000.0, 0.0, 600.0], [0.0, 1000.0, 800.0]])
    measurement = measure_parameters(polynomial_model([1e6] * 3, dict(zip("cd", slopes, strict=True)), [1e6] * 3))
    information = slopes @ slopes.T / 1e6
    covariance = np.linalg.inv(information)
    assert measurement.correlation[0][1] == pytest.approx(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))
    (contours,) = measurement.contours
    points = np.stack(np.meshgrid(contours.x, contours.y, indexing="ij"), axis=-1)
    q = np.einsum("ijk,kl,ijl->ij", points, information, points)
    assert contours.calculator == "asymptotic"
    assert np.array(contours.p_values) == pytest.approx(stats.chi2.sf(q, 2), abs=1e-3)
    assert q[[0, -1]].min() > stats.chi2.ppf(0.95, 2)  # the grid holds the whole region


# Table X of Feldman and Cousins, Phys. Rev. D 57 (1998) 3873: the mean of a unit Gaussian that cannot be negative.
@pytest.mark.parametrize(
    ("measured", "interval_68", "interval_95"),
    [(-1.0, (0.0, 0.27), (0.0, 1.10)), (1.8, (0.80, 2.80), (0.16, 3.76))],
)
def test_a_purely_quadratic_term_gives_the_intervals_of_feldman_and_cousins(measured, interval_68, interval_95):
    workspace = polynomial_model([1e6], {"c*c": [1e3]}, [1e6 + 1e3 * measured])
    c = measure_parameters(workspace).parameters["c"]
    assert c.calculator == "toys"
    for pieces, (low, high) in (c.interval_68, interval_68), (c.interval_95, interval_95):
        assert len(pieces) == (2 if low else 1)
        squares = np.square(pieces[-1])
        # Three times the precision of 1% of the length, and the table's rounding.
        assert [squares[0] if low else 0.0, squares[1]] == pytest.approx([low, high], abs=0.03 * (high - low) + 0.01)


@pytest.mark.slow
def test_toys_restore_the_coverage_where_the_quadratic_term_dominates():
    """At c = 0 Wilks' 68% interval covers 84%, since half of all data sets have their best value exactly there."""
    rng = np.random.default_rng(0)
    background, square = np.array([400.0, 100.0, 50.0]), [5.0, 8.0, 10.0]
    covered = []
    for _ in range(150):
        workspace = polynomial_model(background, {"c*c": square}, rng.poisson(background))
        pieces = measure_parameters(workspace, toys=200).parameters["c"].interval_68
        covered.append(any(low <= 0 <= high for low, high in pieces))
    assert np.mean(covered) == pytest.approx(0.6827, abs=3 * np.sqrt(0.68 * 0.32 / len(covered)))


def test_every_fit_finds_the_lower_minimum_although_the_other_is_nearer():
    """The first bin allows c = 0 and c = -10, and the second prefers -10."""
    workspace = polynomial_model([1000, 100], {"c": [400, -2], "c*c": [40, 0]}, [1000, 120])
    assert measure_parameters(workspace, calculator="asymptotic").parameters["c"].value == pytest.approx(-10, abs=1e-4)
    assert fit_parameters(workspace).values["c"] == pytest.approx(-10, abs=1e-4)


def test_an_interval_that_reaches_the_range_says_so():
    with pytest.warns(RangeWarning, match="'c' stops at its lower bound of -1"):
        measurement = measure_parameters(polynomial_model([100], {"c": [10]}, [100], reach=1), calculator="asymptotic")
    assert measurement.parameters["c"].interval_95 == [[-1.0, 1.0]]


def test_an_unknown_parameter_is_named():
    with pytest.raises(AnalysisError, match="no parameter 'e'"):
        measure_parameters(polynomial_model([100], {"c": [10]}, [100]), ["e"])
