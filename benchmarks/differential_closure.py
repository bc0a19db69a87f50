"""Does a true spectrum that is harder than the simulated one come back, within errors that cover?

Each simulation is drawn anew and fits its own bins. The data are drawn from the truth, not from the fitted model.
"""

import argparse

import numpy as np

from analysis.config.loader import from_content
from analysis.inference import scan_parameter
from analysis.steps.bins.fitting import fit_bins
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.batches import Batch, Scored, batches_of
from benchmarks.timing import print_table
from benchmarks.two_strengths import CHANNEL, K, mean_and_error
from tests.signals import spectra

OUTSIDE, BACKGROUND = 3, 4  # the rows of the signal in no truth bin, and of the top pairs


def selected_scores(events):
    is_selected = (events.triggered & (events.pt > 40)).to_numpy()
    return is_selected, events[list("abcde")].to_numpy()[is_selected]


def simulation(rng, per_collision):
    """Return the selected events, and the cross section that this simulation predicts in each truth bin."""
    parts = []
    for name, in_pb in spectra.CROSS_SECTIONS.items():
        events = spectra.events(rng, name, round(per_collision * 1000 * spectra.LUMINOSITY * in_pb))
        rows = np.full(len(events), BACKGROUND)
        if name == "H":
            rows = np.digitize(events.true_pt, spectra.EDGES) - 1
            rows[rows < 0] = OUTSIDE
            predictions = in_pb * np.bincount(rows)[:OUTSIDE] / len(rows)
        is_selected, scores = selected_scores(events)
        rows = rows[is_selected]
        ids = rng.integers(2**63, size=len(rows), dtype=np.uint64)
        parts.append(Batch(Scored(ids, rows, 0 * rows, scores, np.full(len(rows), 1 / per_collision))))
    return {CHANNEL: parts}, predictions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--datasets", type=int, default=4, help="for each simulation")
    parser.add_argument("--per-collision", type=float, default=4, help="simulated events")
    parser.add_argument("--slope", type=float, default=110, help="of the true spectrum; the simulated one has 90")
    parser.add_argument("--within-bins", action="store_true", help="alter the shape inside the truth bins too")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    search = Search(from_content(spectra.configuration(), "benchmark"), [CHANNEL])

    results = []  # the value and the ends of the 68% interval in pb, by fit and truth bin
    for _ in range(arguments.simulations):
        sample, predictions = simulation(rng, arguments.per_collision)
        bins = fit_bins(search, sample, "fisher", [K], [0, 1, 2, 3])[K]
        filled = {CHANNEL: Filled(fill(search, bins, batches_of(sample))[CHANNEL], bins[CHANNEL])}
        workspace = search.workspace_of(filled, observed=(), measured=True).workspace
        for _ in range(arguments.datasets):
            _, scores = selected_scores(spectra.collisions(rng, arguments.slope, arguments.within_bins))
            counts = np.bincount(bins[CHANNEL].predict(scores), minlength=bins[CHANNEL].n_bins).tolist()
            observed = workspace | {"observations": [{"name": CHANNEL.name, "data": counts}]}
            scans = [scan_parameter(observed, f"mu_{part}") for part in spectra.PARTS]
            results.append(predictions[:, None] * [(scan.value, scan.low, scan.high) for scan in scans])

    rows = []
    by_bin = np.transpose(results, (1, 2, 0))
    for index, truth in enumerate(spectra.in_bins(arguments.slope)):
        value, low, high = by_bin[index]
        mean = mean_and_error(value, arguments.simulations)
        covered = mean_and_error((low < truth) & (truth < high), arguments.simulations)
        predicted = spectra.in_bins()[index]
        rows.append(
            [spectra.PARTS[index], f"{predicted:.3f}", f"{truth:.3f}", mean, f"{np.mean(high - low) / 2:.3f}", covered]
        )
    print_table(["bin", "simulated", "true", "mean of the fits", "mean error", "covered, of 0.683"], rows)


if __name__ == "__main__":
    main()
