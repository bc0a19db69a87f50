"""Workspaces with what HistFactory cannot express."""

import numpy as np

from tests.inference.models import modifier, sample, workspace_of


def expression(formula):
    return modifier("expression", "scale", {"formula": formula})


def extended(channels, parameters=(), poi="mu"):
    workspace = workspace_of(channels, parameters)
    workspace["measurements"][0]["config"]["poi"] = poi
    return workspace | {"version": "clusterbin-1"}


def free(name, start, low, high, **settings):
    return {"name": name, "inits": [start], "bounds": [[low, high]], **settings}


def random_card_model(seed, bins=4):
    """Every extended modifier, in channels with and without autoMCStats. Some shapes reach below zero."""
    rng = np.random.default_rng(seed)

    def random_sample(name, morph, has_mc_statistics, *factors):
        nominal = rng.uniform(3, 30, bins)
        modifiers = [*factors, modifier("normsys", "lumi", {"lo": 0.9, "hi": 1.05})]
        for parameter in ("rate", "jes"):
            modifiers.append(modifier("lnN", parameter, {"lo": rng.uniform(0.7, 1.1), "hi": rng.uniform(0.9, 1.4)}))
        for parameter in ("jes", "jer") if morph else ():
            down, up = (nominal * rng.lognormal(0, 0.3, (2, bins))).tolist()
            data = {"lo_data": down, "hi_data": up, "scale": rng.choice([1, 1, 0.5, 2]).item()}
            modifiers.append(modifier(morph, parameter, data))
        if has_mc_statistics:
            treatments = rng.choice(["pooled", "pooled", "poisson", "gaussian", "none"], bins).tolist()
            data = {"errors": (nominal * rng.uniform(0.05, 0.3, bins)).tolist(), "treatments": treatments}
            modifiers.append(modifier("autoMCStats", "statistics", data))
        return sample(name, nominal.tolist(), *modifiers)

    channels = {}
    for name, has_mc_statistics in ("densities", False), ("histograms", True):
        samples = [
            random_sample("signal", "shape", has_mc_statistics, modifier("normfactor", "mu")),
            random_sample("top", "shape", has_mc_statistics, expression("skewed * count"), expression("1 + jes / 20")),
            random_sample("W", "shapeN", has_mc_statistics, modifier("normfactor", "skewed")),
            random_sample("Z", None, has_mc_statistics),
            random_sample("rest", None, False, modifier("lnN", "flat", {"lo": 0.5, "hi": 2})),
        ]
        total = np.sum([entry["data"] for entry in samples], axis=0)
        channels[name] = samples, rng.poisson(total).tolist()
    parameters = [
        free("skewed", 1, 0.2, 2, auxdata=[1.0], sigmas=[0.1], sigmas_up=[0.2]),
        free("count", 1, 0, 5, auxdata=[1.0], events=[20.0]),
        free("flat", 0, -1, 1, constrained=False),
    ]
    return extended(channels, parameters)


def assert_exact_derivatives(likelihood, values, step=1e-6):
    """They match finite differences, and many points at once give what each gives alone."""
    point = likelihood(values)
    moves = step * np.eye(len(values))
    up, down = likelihood(values + moves), likelihood(values - moves)
    np.testing.assert_allclose(point.gradient, (up.nlls - down.nlls) / (2 * step), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(point.hessian, (up.gradient - down.gradient) / (2 * step), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(likelihood(values + moves[0]).gradient, up.gradient[0], rtol=1e-9, atol=1e-9)
