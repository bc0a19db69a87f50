"""With a signal injected into toy experiments, is the fitted mu unbiased, and do intervals and limits cover?

Each toy draws the counts and every auxiliary measurement, MC statistics included, around the true values.
"""

import copy
import math

import numpy as np

from analysis.inference import best_fit, upper_limit
from benchmarks.timing import print_table
from tests.inference.models import search_workspace

TOYS = 500


def toy(workspace, mu, rng):
    (channel,), drawn = workspace["channels"], copy.copy(workspace)
    signal, *backgrounds = (np.array(sample["data"]) for sample in channel["samples"])
    drawn["observations"] = [{"name": channel["name"], "data": rng.poisson(mu * signal + sum(backgrounds)).tolist()}]
    modifiers = [modifier for sample in channel["samples"] for modifier in sample["modifiers"]]
    alphas = sorted({modifier["name"] for modifier in modifiers if modifier["type"] in ("normsys", "histosys")})
    errors = {modifier["name"]: [] for modifier in modifiers if modifier["type"] == "staterror"}
    for modifier in modifiers:
        errors.get(modifier["name"], []).append(modifier["data"])
    auxiliary = {name: [rng.normal()] for name in alphas}
    for name, parts in errors.items():
        auxiliary[name] = rng.normal(1, np.linalg.norm(parts, axis=0) / (signal + sum(backgrounds))).tolist()
    parameters = [{"name": name, "auxdata": values} for name, values in auxiliary.items()]
    drawn["measurements"] = [{"name": "toy", "config": {"poi": "mu", "parameters": parameters}}]
    return drawn


def run_toys(workspace, mu, toys, seed=0):
    """Each toy's fitted mu, whether its 68% interval holds the true mu, and whether its limit lies above it."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(toys):
        drawn = toy(workspace, mu, rng)
        fit = best_fit(drawn)
        results.append((fit.mu, fit.low <= mu <= fit.high, upper_limit(drawn, calculator="asymptotic").observed >= mu))
    return np.array(results).T


def fraction(passed):
    return f"{passed.mean():.1%} ± {math.sqrt(passed.mean() * (1 - passed.mean()) / len(passed)):.1%}"


def main():
    rows = []
    for seed, (bins, shapes, multiple) in enumerate([(25, 3, 0.5), (25, 3, 2), (250, 0, 2)]):
        workspace = search_workspace(bins, shapes)
        mu = round(multiple * upper_limit(workspace, calculator="asymptotic").expected[2])
        fitted, inside, below_limit = run_toys(workspace, mu, TOYS, seed)
        mean = f"{fitted.mean():.2f} ± {fitted.std(ddof=1) / math.sqrt(TOYS):.2f}"
        rows.append(
            [bins, shapes, f"{mu} ({multiple:g} x the expected limit)", mean, fraction(inside), fraction(below_limit)]
        )
    print(f"{TOYS} toys a row. CLs covers more than 95% by design where the search has little sensitivity.\n")
    print_table(["bins", "shapes", "injected mu", "mean fitted mu", "68% interval covers", "95% limit covers"], rows)


if __name__ == "__main__":
    main()
