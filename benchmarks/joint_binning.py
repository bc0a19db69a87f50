"""Does binning the channels together beat binning each alone, on events that did not fit the bins?

The Pythia sample is cut into three channels by its highest score, and its two largest backgrounds float.
"""

import argparse

import numpy as np

from analysis.config import Analysis
from analysis.inference import upper_limit
from analysis.steps.bins.fitting import fit_bins
from analysis.steps.likelihood.guarding import fill, guard_again
from analysis.steps.likelihood.search import Search
from analysis.steps.scoring.batches import Batch, Channel, Scored, batches_of
from benchmarks.binning_quality import NORM, read_scores
from benchmarks.timing import print_table

WINNERS = {"signal": ["VH", "VV"], "top": ["TT", "ST", "ttH"], "jets": ["DY", "WJets", "QCD"]}
CHANNELS = [Channel("", name) for name in WINNERS]
FLOATING = ["TT", "WJets"]
KS = [3, 5, 10, 25]


def search(joint):
    processes = {name: {"norm_uncertainty": size} for name, size in NORM.items()}
    processes |= {name: {"floating": True} for name in FLOATING} | {"VH": {"signal": True}}
    datasets = {"all": {"files": "scores.parquet", "process_column": "process", "weight": 1}}
    config = {"processes": processes, "datasets": datasets, "binning": {"joint": joint}}
    return Search(Analysis.model_validate(config), CHANNELS)


def in_channels(events):
    winner, found = np.array(list(NORM))[events.scores.argmax(axis=1)], {}
    for index, channel in enumerate(CHANNELS):
        part = events.take(np.isin(winner, WINNERS[channel.category]))
        ids = np.arange(len(part.weight), dtype=np.uint64)
        found[channel] = [Batch(Scored(ids, part.process, np.full(len(ids), index), part.scores, part.weight))]
    return found


def held_out_limits(model, train, test):
    for bins in fit_bins(model, train, "fisher", KS, [0]).values():
        filled = guard_again(model, bins, fill(model, bins, batches_of(test)))
        yield upper_limit(model.workspace(filled).workspace, calculator="asymptotic").expected[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3, help="each gives two folds")
    folds = (map(in_channels, fold) for fold in read_scores("fit", "test").halves(parser.parse_args().splits))
    found = [[list(held_out_limits(search(joint), train, test)) for joint in (False, True)] for train, test in folds]
    rows = []
    for k, (separate, joint) in zip(KS, np.transpose(found, (2, 1, 0)), strict=True):
        ratio = (joint / separate).reshape(-1, 2).mean(axis=1)  # the two folds of a split are not independent
        error = ratio.std(ddof=1) / np.sqrt(len(ratio))
        rows.append([k, f"{separate.mean():.2f}", f"{joint.mean():.2f}", f"{ratio.mean():.3f} ± {error:.3f}"])
    print_table(["bins in each channel", "separate", "joint", "joint / separate"], rows)


if __name__ == "__main__":
    main()
