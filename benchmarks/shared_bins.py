"""What does it cost that eras share their bins, on events that did not fit the bins?

The Pythia sample is cut at random into the four eras of Run 2. In the first, noise on the scores stands for a
poorer detector.
"""

import argparse

import numpy as np
from scipy.special import softmax

from analysis.config import Analysis
from analysis.inference import upper_limit
from analysis.steps.bins.fitting import fit_bins
from analysis.steps.likelihood.guarding import fill, guard_again
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch, Channel, Scored, batches_of
from benchmarks.binning_quality import NORM, read_scores
from benchmarks.timing import print_table

LUMINOSITIES = {"2016 early": 19.5, "2016 late": 16.8, "2017": 41.5, "2018": 59.8}
CHANNELS = [Channel(era, "") for era in LUMINOSITIES]
BINNINGS = [("fisher", 10), ("fisher", 25), ("kmeans", 250), ("transfod", 110)]
NOISE = 0.5  # on the logarithm of each score


def search(share_eras):
    processes = {name: {"norm_uncertainty": size} for name, size in NORM.items()} | {"VH": {"signal": True}}
    datasets = {"all": {"files": "scores.parquet", "process_column": "process", "weight": 1}}
    eras = {era: {"luminosity": luminosity, "datasets": datasets} for era, luminosity in LUMINOSITIES.items()}
    config = {"processes": processes, "eras": eras, "binning": {"share_eras": share_eras}}
    return Search(Analysis.model_validate(config), CHANNELS)


def in_eras(events, rng):
    shares = np.array(list(LUMINOSITIES.values())) / sum(LUMINOSITIES.values())
    eras = rng.choice(len(CHANNELS), len(events.weight), p=shares)
    sample = {}
    for index, channel in enumerate(CHANNELS):
        part = events.take(eras == index)
        scores = part.scores
        if index == 0:
            noisy = np.log(scores + 1e-6) + rng.normal(0, NOISE, scores.shape)
            scores = softmax(noisy, axis=1).astype(scores.dtype)
        ids = np.flatnonzero(eras == index).astype(np.uint64)
        sample[channel] = [Batch(Scored(ids, part.process, np.full(len(ids), index), scores, part.weight))]
    return sample


def held_out_limit(model, train, test, method, k):
    bins = fit_bins(model, train, method, [k], [0])[k]
    filled = guard_again(model, bins, fill(model, bins, batches_of(test)))
    return upper_limit(model.workspace(filled).workspace, calculator="asymptotic").expected[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3, help="each gives two folds")
    parser.add_argument("--thinning", type=int, default=1, help="keep one event in so many")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    halves = read_scores("fit", "test").halves(arguments.splits, arguments.thinning)
    folds = [(in_eras(train, rng), in_eras(test, rng)) for train, test in halves]
    rows = []
    for method, k in BINNINGS:
        own = np.array([held_out_limit(search(False), *fold, method, k) for fold in folds])
        shared = np.array([held_out_limit(search(True), *fold, method, k) for fold in folds])
        ratio = (shared / own).reshape(-1, 2).mean(axis=1)  # the two folds of a split are not independent
        error = ratio.std(ddof=1) / np.sqrt(len(ratio))
        rows.append([method, k, f"{own.mean():.2f}", f"{shared.mean():.2f}", f"{ratio.mean():.3f} ± {error:.3f}"])
    print_table(["method", "k", "each era's own", "shared", "shared / own"], rows)


if __name__ == "__main__":
    main()
