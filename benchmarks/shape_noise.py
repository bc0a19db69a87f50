"""Does noise in shape templates fake constraints, and does smoothing spare a real effect?

The noise is that of a shifted object without any effect: a random tenth of the simulated events leave their bins, and
a tenth of an independent sample enter, afresh for up and down. A real effect reweights the backgrounds by a function
of the scores; its noise-free templates, unsmoothed, are the truth.

The second table shifts the signal score of Gaussian classes by 2%. There the truth is a hundred times the simulation.
"""

import numpy as np
import pyarrow.parquet as pq

from analysis.binning import KMeansBinning, make_binning
from analysis.inference import ChannelTemplates, Rate, Shape, build_workspace, pulls_and_impacts, upper_limit
from benchmarks.timing import data_folder, print_table
from tests.binning.toys import gaussian_events, shifted_score

NORMS = {"VH": 0, "TT": 0.1, "DY": 0.15, "VV": 0.15, "QCD": 0.5, "WJets": 0.15, "ST": 0.15, "ttH": 0.2}
PROCESSES = list(NORMS)
RATES = [Rate(f"norm_{process}", 1 / (1 + size), 1 + size, [process]) for process, size in NORMS.items()]
MIGRATING = 0.1
SEEDS = range(10)
EFFECTS = {
    "none": lambda scores: np.zeros(len(scores)),
    "3% slope in the VH score": lambda scores: 0.03 * (2 * scores[:, 0] - 1),
    "10% slope in the VH score": lambda scores: 0.1 * (2 * scores[:, 0] - 1),
    "10% wave in the TT score": lambda scores: 0.1 * np.sin(2 * np.pi * scores[:, 1]),
    "30% above a VH score of 0.8": lambda scores: 0.3 * (scores[:, 0] > 0.8),
}


class Events:
    def __init__(self, name):
        table = pq.read_table(data_folder() / "scores" / name)
        self.scores = np.column_stack([table[f"score_{process}"] for process in PROCESSES]).astype(float)
        self.process = np.array([PROCESSES.index(process) for process in table["process"].to_pylist()])
        self.weight = table["weight"].to_numpy().astype(float)

    def templates(self, bins):
        """Yields, variances and the bins' positions."""
        positions = np.column_stack([np.bincount(self.bin, column) for column in self.scores.T])
        return self.fill(self.weight, bins), self.fill(self.weight**2, bins), positions / np.bincount(self.bin)[:, None]

    def fill(self, weight, bins):
        return np.bincount(self.process * bins + self.bin, weight, len(PROCESSES) * bins).reshape(-1, bins)


def cluster(k, events, *others):
    """Fit K-means bins to `events`, assign every sample to them, and return their number."""
    binning = KMeansBinning(k=k, random_state=0).fit(events.scores, events.process, sample_weight=events.weight)
    for sample in (events, *others):
        sample.bin = binning.predict(sample.scores)
    return events.bin.max() + 1


def variation(events, others, bins, change, migrating, rng):
    """The varied yields and their noise."""
    moved = events.weight * np.where(rng.random(len(change)) < migrating, -1, change)
    entering = others.weight * (rng.random(len(others.weight)) < migrating)
    varied = events.fill(events.weight + moved, bins) + others.fill(entering, bins)
    return varied, events.fill(moved**2, bins) + others.fill(entering**2, bins)


def measure(templates, shape, smooth):
    """The shape parameter's post-fit error, and the median expected limit."""
    channel = ChannelTemplates("all", *templates[:2], {"shape": shape}, templates[2])
    workspace = build_workspace([channel], PROCESSES, ["VH"], RATES, smooth_shapes=smooth).workspace
    errors = [record.error for record in pulls_and_impacts(workspace).parameters if record.name == "shape"]
    return errors[0] if errors else 1.0, upper_limit(workspace, calculator="asymptotic").expected[2]


def rows(events, others, k):
    bins = cluster(k, events, others)
    templates = events.templates(bins)

    def shape(change, migrating, seed):
        rng = np.random.default_rng(seed)
        change = change / (1 - migrating)  # carried by the events that stay
        (up, up_noise), (down, down_noise) = (
            variation(events, others, bins, s * change, migrating, rng) for s in (1, -1)
        )
        return Shape(up, down, up_noise, down_noise)

    for name, effect in EFFECTS.items():
        change = effect(events.scores) * (events.process > 0)
        clean, noisy = shape(change, 0, 0), [shape(change, MIGRATING, seed) for seed in SEEDS]
        results = [measure(templates, clean, smooth) for smooth in (False, True)]
        results += [np.mean([measure(templates, one, smooth) for one in noisy], axis=0) for smooth in (False, True)]
        yield [bins, name, *(f"{error:.2f} / {limit:.2f}" for error, limit in results)]


def shift_rows():
    def limit(yields, variances, shape, centres, smooth):
        channel = ChannelTemplates("all", yields, variances, {"shift": shape}, centres)
        built = build_workspace([channel], PROCESSES[:4], ["VH"], RATES[:4], smooth_shapes=smooth)
        return upper_limit(built.workspace, calculator="asymptotic").expected[2]

    samples, plenty = [gaussian_events(4, 50_000, seed) for seed in range(20, 30)], gaussian_events(4, 5_000_000, 99)
    for method, k in ("kmeans", 25), ("kmeans", 250), ("fisher", 25):
        bins = make_binning(method, k=k, norm_uncertainty=list(NORMS.values())).fit(*samples[0]).bins_
        true_yields, _, true = shifted_score(bins, *plenty)
        limits = []
        for yields, variances, noisy in (shifted_score(bins, *sample) for sample in samples):
            truth = Shape(yields * true.up / true_yields, yields * true.down / true_yields, 0 * yields, 0 * yields)
            cases = (truth, False), (noisy, False), (noisy, True)
            limits.append([limit(yields, variances, shape, bins.centres, smooth) for shape, smooth in cases])
        truth, *others = np.mean(limits, axis=0)
        yield [method, k, *(f"{each / truth - 1:+.1%}" for each in others)]


def main():
    events, others = Events("fit.parquet"), Events("test.parquet")
    print(f"Post-fit error of the shape's parameter / median expected limit. With noise: means of {len(SEEDS)}.\n")
    header = ["bins", "real effect", "truth", "truth, smoothed", "with noise", "with noise, smoothed"]
    print_table(header, [row for k in (25, 250) for row in rows(events, others, k)])
    print("\nThe expected limit against the truth's, with a 2% shift of the signal score.\n")
    print_table(["method", "k", "not smoothed", "smoothed"], list(shift_rows()))


if __name__ == "__main__":
    main()
