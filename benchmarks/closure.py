"""Does background alone show a signal?

The pooled scores are the true population. A draw resamples the simulated events from it, fits the bins, fills them,
and fits Poisson data that are drawn from the population's own background. Z is the signed significance of the signal.
"""

import argparse

import numpy as np

from analysis.binning import ScoredEvents, make_binning
from analysis.binning.partition import guarded
from analysis.inference import ChannelTemplates, Rate, build_workspace
from analysis.inference.engine.profile import Profile, with_signed_mu
from analysis.inference.models.reader import read_model
from benchmarks.binning_quality import NORM, read_events, read_scores
from benchmarks.timing import print_table
from tests.binning.toys import templates

USUAL_K = {"kmeans": 250, "maxscore": 80, "transfod": 110, "fisher": 25}
RATES = [Rate(name, 1 / (1 + size), 1 + size, [name]) for name, size in NORM.items() if size]


def fit(yields, variances, data):
    """Z and the fitted mu."""
    channel = ChannelTemplates("all", yields, variances, data=data)
    model = read_model(build_workspace([channel], list(NORM), ["VH"], RATES).workspace)
    profile = Profile(with_signed_mu(model), model.data)
    background, best = profile.at(0.0), profile.best()
    return np.sign(best.mu) * np.sqrt(max(2 * (background.nll - best.nll), 0)), best.mu


def draw(population, background, size, seed):
    """For each method, Z and mu with the modelled variances and with the bins' own sums of squared weights."""
    rng = np.random.default_rng([size, seed])
    drawn = population.take(rng.integers(len(population.weight), size=size), len(population.weight) / size)
    events = ScoredEvents.checked(drawn.scores, drawn.process, drawn.weight, signal=0)
    for method, k in USUAL_K.items():
        estimator = make_binning(method, norm_uncertainty=population.norm, signal_scores=0, random_state=seed)
        (bins,) = guarded([estimator.partitions([k], events)[k]])
        yields, variances = templates(bins.predict(events.scores), events.process, events.weight)
        data = rng.poisson(np.bincount(bins.predict(background.scores), background.weight, bins.n_bins).clip(0))
        yield fit(yields, bins.mc_variances(yields, variances), data), fit(yields, variances, data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--events", type=int, nargs="+", default=[30_000, 100_000, 600_000])
    parser.add_argument("--scores", nargs="+", metavar="FILE", help="other scored events, weighted to 1/fb together")
    arguments = parser.parse_args()
    population = read_events(arguments.scores) if arguments.scores else read_scores("fit", "test").take(..., 0.5)
    background, rows = population.take(population.process > 0), []
    for size in arguments.events:
        results = np.array([list(draw(population, background, size, seed)) for seed in range(arguments.draws)])
        for method, ((z, mu), (own_z, own_mu)) in zip(USUAL_K, results.transpose(1, 2, 3, 0), strict=True):
            modelled = f"{z.mean():+.2f} ± {z.std() / np.sqrt(len(z)):.2f}", f"{z.std():.2f}"
            rows.append([f"{size:,}", method, *modelled, f"{own_z.mean():+.2f}", f"{mu.std() / own_mu.std():.3f}"])
    print_table(["events", "method", "mean Z", "width", "mean Z with own variances", "spread of mu over theirs"], rows)


if __name__ == "__main__":
    main()
