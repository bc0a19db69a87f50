"""Which binning gives the best expected limit on events that did not fit the bins?

The sample is split in halves at random; each half fits the bins in turn, and the other fills them.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.parquet as pq

from analysis.binning import REGISTRY, guard, make_binning
from analysis.inference import ChannelTemplates, Rate, build_workspace, upper_limit
from benchmarks.timing import data_folder, print_table
from tests.binning.toys import gaussian_events, templates

NORM = {"VH": 0, "TT": 0.1, "DY": 0.15, "VV": 0.15, "QCD": 0.5, "WJets": 0.15, "ST": 0.15, "ttH": 0.2}
RIVAL = "transfod", 110
CURVE = [10, 25, 50, 110, 250, 500]
TABLE = {"maxscore": [80, 240], "transfod": [10, 25, 110], "kmeans": [25, 250, 500], "fisher": [10, 25, 50, 250]}


@dataclass(frozen=True)
class Events:
    scores: np.ndarray
    process: np.ndarray
    weight: np.ndarray
    norm: tuple = tuple(NORM.values())
    signal: tuple = (0,)

    def take(self, rows, scale=1):
        return replace(self, scores=self.scores[rows], process=self.process[rows], weight=scale * self.weight[rows])

    def halves(self, splits, thinning=1):
        """Pairs (train, test). A thinned half keeps that fraction of its events, and its yield."""
        for seed in range(splits):
            shuffled = np.random.default_rng(seed).permutation(len(self.weight))
            first, second = (self.take(np.sort(rows[::thinning]), thinning) for rows in np.array_split(shuffled, 2))
            yield from [(first, second), (second, first)]


def read_scores(*names):
    return read_events([data_folder() / "scores" / f"{name}.parquet" for name in names])


def read_events(paths):
    table = pq.read_table(paths, filters=[("process", "in", list(NORM))])
    process = sum(index * (table["process"].cast("string").to_numpy() == name) for index, name in enumerate(NORM))
    scores = np.column_stack([table[f"score_{name}"] for name in NORM])
    return Events(scores, process, table["weight"].to_numpy().astype(float))


def expected_limit(yields, variances, events, mc_statistics):
    names = [f"process{index}" for index in range(len(yields))]
    signals = [names[index] for index in events.signal]
    rates = [
        Rate(name, 1 / (1 + size), 1 + size, [name])
        for name, size in zip(names, events.norm, strict=False)
        if size and name not in signals
    ]
    channel = ChannelTemplates("channel", yields, variances)
    built = build_workspace([channel], names, signals, rates=rates, mc_statistics=mc_statistics)
    return upper_limit(built.workspace, calculator="asymptotic").expected[2]


def filled(bins, events, cells, guard_again):
    """The templates. Without the guard, a bin that holds no background at all is left out."""
    sums = templates(bins.bin_of_cell[cells], events.process, events.weight, bins.n_bins)
    background = [np.delete(values, events.signal, axis=0) for values in sums]
    if guard_again:
        signal = [values[list(events.signal)].sum(axis=0) for values in sums]
        mapping = guard(*(values.sum(axis=0) for values in background), bins.centres, *signal)
        bins, sums = bins.merged(mapping), [np.array([np.bincount(mapping, row) for row in values]) for values in sums]
    kept = (np.delete(sums[0], events.signal, axis=0) > 0).any(axis=0)
    return sums[0][:, kept], bins.mc_variances(*sums, events.signal)[:, kept]


def limits(folds, ks_by_method, guard_again=False):
    """For each (method, k) an array indexed by fold, by without / with MC statistics, and by test / train."""
    found = {(method, k): [] for method, ks in ks_by_method.items() for k in ks}
    for train, test in folds:
        for method, ks in ks_by_method.items():
            scan = None
            for mc_statistics in False, True:
                if scan is None or REGISTRY[method].uses_uncertainties:
                    options = {"signal": train.signal, "norm_uncertainty": train.norm, "mc_statistics": mc_statistics}
                    scan = make_binning(method, **options).scan(ks, train.scores, train.process, train.weight)
                    rules = {bins.rule for bins in scan.values()}
                    cells = {rule: [rule.cells(events.scores) for events in (test, train)] for rule in rules}
                for k, bins in scan.items():
                    for events, cell in zip((test, train), cells[bins.rule], strict=True):
                        sums = filled(bins, events, cell, guard_again)
                        found[method, k].append(expected_limit(*sums, events, mc_statistics))
    return {key: np.reshape(values, (-1, 2, 2)) for key, values in found.items()}


def paired_ratio(numerator, denominator):
    """The ratio of the means over the folds, with its standard error: without, then with MC statistics."""
    # The two folds of a split are not independent.
    numerator, denominator = (values.reshape(-1, 2, 2).mean(axis=1) for values in (numerator, denominator))
    ratio = numerator.mean(axis=0) / denominator.mean(axis=0)
    error = (numerator - ratio * denominator).std(axis=0, ddof=1) / np.sqrt(len(numerator)) / denominator.mean(axis=0)
    return " / ".join(f"{value:.3f} ± {size:.3f}" for value, size in zip(ratio, error, strict=True))


def report(title, found, ks_by_method):
    print(f"\n{title}, {len(found[RIVAL])} folds (without / with MC statistics)\n")
    rows = []
    for method, ks in ks_by_method.items():
        for k in ks:
            test, train = found[method, k].transpose(2, 0, 1)
            means = " / ".join(f"{value:.2f}" for value in test.mean(axis=0))
            rows.append([method, k, means, paired_ratio(test, found[RIVAL][..., 0]), paired_ratio(train, test)])
    print_table(["method", "k", "limit", "over TransfoD at 110", "train / test"], rows)


def draw(found, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for mc_statistics, panel in enumerate(panels):
        for method, marker in zip(TABLE, "s^vo", strict=True):
            values = np.array([found[method, k][:, mc_statistics, 0] for k in CURVE])
            errors = values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
            panel.errorbar(CURVE, values.mean(axis=1), errors, marker=marker, markersize=4, label=method)
        best = found["fisher", CURVE[-1]][:, mc_statistics, 0].mean()
        panel.set(xscale="log", xlabel="bins asked for, k", ylim=(0.9 * best, 1.7 * best))
        panel.set_title(f"{'with' if mc_statistics else 'without'} MC statistics")
        panel.set_xticks(CURVE, map(str, CURVE))
        panel.minorticks_off()
    panels[0].set_ylabel(r"median expected 95% CL limit on $\mu$")
    panels[1].legend(frameon=False)
    figure.savefig(path, dpi=90)


def main_comparison(splits, figure):
    ks = {method: sorted({*ks, *CURVE}) for method, ks in TABLE.items()}
    found = limits(read_scores("fit", "test").halves(splits), ks)
    report("Eight classes", found, TABLE)
    if figure:
        draw(found, figure)
    print("\nFitted on fit.parquet, filled from test.parquet\n")
    single = limits([(read_scores("fit"), read_scores("test"))], {"fisher": [10, 25]})
    rows = [[*key, *(f"{limit:.2f}" for limit in values[0, :, 0])] for key, values in single.items()]
    print_table(["method", "k", "without MC statistics", "with"], rows)


def short_comparison(title, folds):
    ks = {"transfod": [25, 110], "kmeans": [25], "fisher": [10, 25]}
    report(f"{title}, guarded again on the test half", limits(folds, ks, guard_again=True), ks)


def other_samples(splits):
    pooled = read_scores("fit", "test")
    two_scores = np.column_stack([pooled.scores[:, 0], pooled.scores[:, 1:].sum(axis=1)])
    toy = Events(*gaussian_events(20, 800_000), norm=(0, *[0.2] * 19))
    for title, folds in {
        "Eight classes": pooled.halves(splits),
        "Two classes: VH and the rest": replace(pooled, scores=two_scores).halves(splits),
        "Twenty Gaussian classes": toy.halves(splits),
        "Two signals: VH and VV": replace(pooled, signal=(0, 3)).halves(splits),
        "A hundredth of the events": pooled.halves(5 * splits, thinning=100),
    }.items():
        short_comparison(title, folds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10, help="each gives two folds")
    parser.add_argument("--figure", help="where to draw the limit against k")
    parser.add_argument("--others", action="store_true", help="other numbers of classes, signals and events instead")
    parser.add_argument("--demo", nargs="+", metavar="FILE", help="the Parquet files of the demo's ScoreEvents instead")
    arguments = parser.parse_args()
    if arguments.demo:
        demo = read_events(arguments.demo)
        short_comparison("The demo", replace(demo, weight=2 * demo.weight).halves(arguments.splits))
    elif arguments.others:
        other_samples(arguments.splits)
    else:
        main_comparison(arguments.splits, arguments.figure)
