"""Does the default limit cover, and is it near the toy limit, from 0.01 to 1,000 background events?

Then the same comparison for random searches, none of which set the coefficients of `auto`'s criterion.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm, poisson

from analysis.inference import cls, quick_expected_limits, upper_limit
from benchmarks.coverage import fraction
from benchmarks.timing import print_table
from tests.inference.models import modifier, random_search, sample, search_workspace, signal, workspace_of

BACKGROUNDS = (0.01, 0.1, 1, 3, 10, 30, 100, 300, 1000)
SIZES = {"efficiency": 1.1, "rate": 1.2}  # log-normal, on the signal and on the background
EXPERIMENTS = 400
SEARCHES = range(2000, 2080)


def one_bin(b, n, auxiliary=None):
    """With uncertainties if their `auxiliary` measurements are given."""
    if auxiliary is None:
        return workspace_of({"SR": ([signal([1.0]), sample("background", [b])], [n])})
    efficiency, rate = (modifier("normsys", name, {"lo": 1 / size, "hi": size}) for name, size in SIZES.items())
    settings = [{"name": name, "auxdata": [value]} for name, value in zip(SIZES, auxiliary, strict=True)]
    return workspace_of({"SR": ([signal([1.0], efficiency), sample("background", [b], rate)], [n])}, settings)


def exact_limit(b, n):
    return brentq(lambda s: poisson.logcdf(n, s + b) - poisson.logcdf(n, b) - math.log(0.05), 1, 1000)


def counts_of(b):
    """From 3 sigma below the background to 3 above."""
    return np.unique(poisson.ppf(norm.cdf(np.arange(-3, 4)), b))


def without_uncertainties(b):
    """The coverage is a sum over all counts, at the signal where it is lowest."""
    counts = np.arange(poisson.ppf(1e-4, b), b + 5 * math.sqrt(b) + 10)
    limits = [upper_limit(one_bin(b, n)) for n in counts]
    observed = np.array([limit.observed for limit in limits])
    # The coverage drops each time that the signal passes a limit.
    coverages = [1 - poisson.pmf(counts[observed <= s], s + b).sum() for s in observed[:-5]]
    worst = int(np.argmin(coverages))
    error = poisson.pmf(counts[worst], observed[worst] + b) * limits[worst].observed_error
    off = [upper_limit(one_bin(b, n)).observed / exact_limit(b, n) - 1 for n in counts_of(b)]
    return [limits[len(limits) // 2].calculator, f"{coverages[worst]:.2%} ± {error:.2%}", f"{max(off, key=abs):+.1%}"]


def with_uncertainties(b):
    """At twice the median limit, where CLs has no coverage to spare. A limit covers if CLs is above 5% there."""
    rng, typical = np.random.default_rng(0), upper_limit(one_bin(b, round(b), [0, 0]))
    s = 2 * typical.expected[2]
    drawn = (one_bin(b, rng.poisson(s + b), rng.normal(size=2)) for _ in range(EXPERIMENTS))
    covered = np.array([cls(each, s, toys=250, seed=seed).observed > 0.05 for seed, each in enumerate(drawn)])
    workspaces = [one_bin(b, n, [0, 0]) for n in counts_of(b)[::2]]
    off = [
        upper_limit(each).observed / upper_limit(each, calculator="toys", seed=1).observed - 1 for each in workspaces
    ]
    return [typical.calculator, fraction(covered), f"{max(off, key=abs):+.1%}"]


def one_sided_search(seed):
    rng = np.random.default_rng(seed)
    return search_workspace(rng.choice([6, 12, 25]), rng.choice([1, 2, 4, 8]), seed, mu=0.0, one_sided=True)


def random_searches():
    offs, chosen, quick = [], [], []
    for workspace in (*map(random_search, SEARCHES), *map(one_sided_search, SEARCHES[:20])):
        toys = upper_limit(workspace, calculator="toys", toys=3_000)
        formulae = upper_limit(workspace, calculator="asymptotic")
        offs.append(np.divide((formulae.observed, *formulae.expected), (toys.observed, *toys.expected)) - 1)
        chosen.append(upper_limit(workspace, toys=1).calculator)
        quick.append(quick_expected_limits(workspace)[2] / toys.expected[2] - 1)
    rows = []
    for name in ("asymptotic", "toys"):
        off = np.abs(offs)[np.array(chosen) == name]
        columns = off[:, 0], off[:, 3], off[:, [2, 4]].max(axis=1), off[:, [1, 5]].max(axis=1)
        rows.append([name, len(off), *(f"{np.median(each):.1%} / {each.max():.1%}" for each in columns)])
    print("\nThe asymptotic limit's distance from the toy limit: median / largest.\n")
    print_table(["auto takes", "searches", "observed", "median", "1 sigma bands", "2 sigma bands"], rows)
    print(f"\nThe scan's quick median is off by {np.std(quick):.1%} (rms), and {np.abs(quick).max():.1%} at most.")


def main():
    header = ["auto takes", "covers", "furthest from toys"]
    rows = ([b, *without_uncertainties(b), *with_uncertainties(b)] for b in BACKGROUNDS)
    print_table(
        ["background", "exact: auto takes", "covers", "furthest from exact", "uncertain: " + header[0], *header[1:]],
        rows,
    )
    random_searches()


if __name__ == "__main__":
    main()
