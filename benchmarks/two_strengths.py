"""Do two known signal strengths and a known normalisation come back, within errors that cover?

Each simulation is drawn anew and fits its own bins. The data are drawn from the truth, not from the fitted model.
"""

import argparse

import numpy as np
import yaml

from analysis.config.loader import from_content
from analysis.inference import scan_parameter, with_asimov_data
from analysis.steps.bins.fitting import fit_bins
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Batch, Channel, Scored, batches_of
from benchmarks.timing import print_table
from tests.signals.test_strengths import TRUTH, YIELDS, draw, study

CHANNEL, SIMULATED, K = Channel("", ""), 20_000, 20
NAMES = {"mu_W": TRUTH["W"], "mu_Z": TRUTH["Z"], "mu_top": TRUTH["top"]}


def simulation(rng):
    process, scores = draw(rng, [SIMULATED] * 4)
    weight = np.array(list(YIELDS.values()))[process] / SIMULATED
    return {CHANNEL: [Batch(Scored(np.arange(len(process), dtype=np.uint64), process, 0 * process, scores, weight))]}


def workspace_of(search, bins, sample):
    filled = {CHANNEL: Filled(fill(search, bins, batches_of(sample))[CHANNEL], bins[CHANNEL])}
    return search.workspace_of(filled, observed=(), measured=True).workspace


def expected_errors(workspace):
    scans = [scan_parameter(with_asimov_data(workspace), name) for name in ("mu_W", "mu_Z")]
    return [(each.high - each.low) / 2 for each in scans]


def mean_and_error(values, simulations):
    """The fits to one simulation are correlated, so the error comes from the simulations' means."""
    means = values.reshape(simulations, -1).mean(axis=1)
    return f"{means.mean():.3f} +- {means.std(ddof=1) / simulations**0.5:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--datasets", type=int, default=6, help="for each simulation")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    search, common = (
        Search(from_content(yaml.safe_load(study(strengths=each)), "benchmark"), [CHANNEL]) for each in (["W", "Z"], {})
    )
    scans, errors = {name: [] for name in NAMES}, {"both strengths": [], "one common strength": []}
    for number in range(arguments.simulations):
        sample = simulation(rng)
        bins = fit_bins(search, sample, "fisher", [K], [0, 1])[K]
        workspace = workspace_of(search, bins, sample)
        for _ in range(arguments.datasets):
            truth = TRUTH | {"jets": 1.1 ** rng.normal()}
            _, scores = draw(rng, rng.poisson([YIELDS[name] * truth[name] for name in YIELDS]))
            counts = np.bincount(bins[CHANNEL].predict(scores), minlength=bins[CHANNEL].n_bins).tolist()
            for name in NAMES:
                observed = workspace | {"observations": [{"name": CHANNEL.name, "data": counts}]}
                scans[name].append(scan_parameter(observed, name))
        if number < 4:
            other = simulation(rng)
            for name, each in zip(errors, (bins, fit_bins(common, sample, "fisher", [K], [0, 1])[K]), strict=True):
                errors[name].append(expected_errors(workspace_of(search, each, other)))
    rows = []
    for name, truth in NAMES.items():
        value, low, high = np.transpose([(each.value, each.low, each.high) for each in scans[name]])
        mean = mean_and_error(value, arguments.simulations)
        covered = mean_and_error((low < truth) & (truth < high), arguments.simulations)
        rows.append([name, truth, mean, f"{np.mean(high - low) / 2:.3f}", covered])
    print_table(["parameter", "truth", "mean of the fits", "mean error", "covered, of 0.683"], rows)
    rows = [[name, *np.mean(each, axis=0).round(3)] for name, each in errors.items()]
    print_table(["bins for", "held-out error of mu_W", "of mu_Z"], rows)


if __name__ == "__main__":
    main()
