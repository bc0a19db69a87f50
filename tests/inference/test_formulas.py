import itertools
import math

import numpy as np
import pyhf
import pytest

from analysis.errors import AnalysisError
from analysis.inference import best_fit, fit_parameters, mask_channels, postfit_yields, with_asimov_data
from analysis.inference.engine.formulas import parse_formula, rename_parameters
from analysis.inference.engine.likelihood import Likelihood
from analysis.inference.engine.newton import minimize
from analysis.inference.models.reader import read_model
from tests.inference.asymptotic import upper_limit
from tests.inference.extended_models import assert_exact_derivatives, expression, extended, free
from tests.inference.models import counting, modifier, sample, signal

RATE = modifier("normsys", "rate", {"lo": 0.9, "hi": 1.2})
VALUES = {
    "-a**2 + 2**-b / 4": -(0.7**2) + 2**-1.3 / 4,
    "sqrt(a) * exp(b) - log(b) + log10(a)": 0.7**0.5 * math.exp(1.3) - math.log(1.3) + math.log10(0.7),
    "sin(a) * cos(b) + tan(a) - atan(b)": math.sin(0.7) * math.cos(1.3) + math.tan(0.7) - math.atan(1.3),
    "erf(a) * tanh(b) + abs(a - b)": math.erf(0.7) * math.tanh(1.3) + 0.6,
    "max(a, b) / min(a, 1e0) + pow(a, b)": 1.3 / 0.7 + 0.7**1.3,
    "(a > b) + 3 * (a <= b) * `a`\n": 2.1,
    ".5": 0.5,
}


def model_of(*formulas, names="ab"):
    samples = [signal([2, 3], RATE), sample("background", [50, 40], RATE)]
    samples += [sample(formula, [3, -1], expression(formula), RATE) for formula in formulas]
    return read_model(extended({"SR": (samples, [60, 35])}, [free(name, 1, -3, 3) for name in names]))


@pytest.mark.parametrize("formula", VALUES)
def test_value_and_derivatives(formula):
    assert parse_formula(formula).evaluate({"a": 0.7, "b": 1.3}) == pytest.approx(VALUES[formula])
    model = model_of(formula, "a * b", "b * a", "a * rate", "2 * mu", "3 * a")
    values = np.array([{"a": 0.7, "b": 1.3}.get(name, 0.4) for name in model.names])
    assert_exact_derivatives(Likelihood(model, model.data), values)


@pytest.mark.parametrize("scale", [0.0, 1e-14, -0.3])
def test_derivatives_of_231_monomials_where_they_vanish(scale):
    names = [f"c{index}" for index in range(20)]
    monomials = [f"{a}**2" if a == b else f"{a} * {b}" for a, b in itertools.combinations_with_replacement(names, 2)]
    model = model_of("1", *(f"{name}**1" for name in names), *monomials, names=names)
    assert len(model.stacks[0].samples) == 2 + 231
    values = scale * np.random.default_rng(0).uniform(-1, 1, len(model.names))
    assert_exact_derivatives(Likelihood(model, model.data), values)


def test_names_are_listed_and_renamed():
    text = "lambda * `a b`**2 + exp (e1) * 1e1 + exp"
    assert parse_formula(text).parameters == ("lambda", "a b", "e1", "exp")
    assert rename_parameters(text, {"a b": "x", "e1": "y-z", "exp": "w"}) == "lambda * x**2 + exp (`y-z`) * 1e1 + w"


@pytest.mark.parametrize(
    "formula, message",
    [
        ("a^2", r"written with \*\*"),
        ("sqr(a)", "no function 'sqr'.*sqrt"),
        ("pow(a)", "takes 2"),
        ("__import__('os')", "no function"),
        ("a.real", "not arithmetic"),
        ("2a", "not arithmetic"),
        ("a # b", "not arithmetic"),
        ("a if b else c", "not arithmetic"),
        ("", "not arithmetic"),
        ("1e999", "too large"),
        ("-" * 50_000 + "a", "nested too deeply"),
        ("1 / (a - 1)", "not a finite number"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_formula_is_refused_with_its_sample(formula, message):
    samples = [signal([2]), sample("top", [50], expression(formula))]
    with pytest.raises(AnalysisError, match=f"channel 'SR'.*sample 'top'.*{message}"):
        read_model(extended({"SR": (samples, [60])}))


def coupling(formula, counts, setting):
    channels = {
        "SR": ([sample("WH", [10, 20], expression(formula)), sample("background", [100, 50], RATE)], counts),
        "CR": ([sample("background", [300], RATE)], [300]),
    }
    return extended(channels, [setting], poi=setting["name"])


def test_a_coupling_is_the_root_of_the_signal_strength():
    workspace = coupling("kappa**2", [125, 90], free("kappa", 1, 0, 5))
    strength = coupling("1", [125, 90], {"name": "mu"})
    strength["channels"][0]["samples"][0]["modifiers"] = [modifier("normfactor", "mu")]
    kappa, mu = best_fit(workspace), best_fit(strength)
    assert np.square([kappa.mu, kappa.low, kappa.high]) == pytest.approx([mu.mu, mu.low, mu.high], rel=1e-3)
    on_kappa, on_mu = upper_limit(workspace), upper_limit(strength)
    assert on_kappa.observed**2 == pytest.approx(on_mu.observed, rel=2e-3)
    assert np.square(on_kappa.expected) == pytest.approx(on_mu.expected, rel=2e-3)


@pytest.mark.parametrize(
    "formula, setting, truth",
    [("1 + c", free("c", 0, -2, 2), -0.6), ("sqrt(m - 170)", free("m", 172, 170.5, 175), 173.0)],
)
def test_a_parameter_of_interest_keeps_its_range(formula, setting, truth):
    workspace = with_asimov_data(coupling(formula, [100, 50], setting), truth)
    assert postfit_yields(workspace).mu == pytest.approx(truth, abs=1e-4)
    assert best_fit(workspace).mu == pytest.approx(truth, abs=1e-4)
    assert read_model(mask_channels(workspace, ["SR"])).poi_range == tuple(setting["bounds"][0])


def test_abcd_in_each_of_many_bins():
    counts = np.random.default_rng(0).integers(50, 200, (30, 3)).tolist()
    channels = {"extra": ([signal([5]), sample("background", [20])], [25])}
    settings = []
    for index, (b, c, d) in enumerate(counts):
        for region, count in ("b", b), ("c", c), ("d", d):
            name = f"{region}{index}"
            channels[name] = [sample("fakes", [1], expression(name))], [count]
            settings.append(free(name, 100, 0, 1000))
        channels[f"a{index}"] = [sample("fakes", [1], expression(f"b{index} * c{index} / d{index}"))], [b * c / d]
    fit = fit_parameters(extended(channels, settings))
    assert [fit.values[f"d{index}"] for index in range(30)] == pytest.approx([d for _, _, d in counts], rel=1e-5)
    assert fit.deviance == pytest.approx(0, abs=1e-8)


def test_only_the_extended_version_may_hold_a_formula():
    workspace = counting([5], [20], [25], expression("a"))
    with pytest.raises(AnalysisError, match="not supported"):
        read_model(workspace)
    with pytest.raises(pyhf.exceptions.SchemaNotFound):
        pyhf.Workspace(workspace | {"version": "clusterbin-1"})


@pytest.mark.parametrize("start", [0.0, 1e-19, 1e-8])
def test_a_fit_leaves_the_zero_of_a_square(start):
    model = read_model(coupling("kappa**2", [140, 130], free("kappa", 1, 0, 5)))
    likelihood = Likelihood(model, model.data)
    fit = minimize(likelihood, likelihood(model.with_mu(model.parameters.start, start)), *model.bounds(0, math.inf))
    assert fit.values[model.poi] == pytest.approx(2, abs=1e-4)
