"""How long do fitting and assigning take, beside scikit-learn's MiniBatchKMeans at k = 250?"""

from functools import partial

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from analysis.binning import make_binning
from benchmarks.binning_quality import read_scores
from benchmarks.timing import best_time, print_table

SCAN = [5, 10, 15, 25, 50, 75, 100, 150, 250, 500]
METHODS = {"fisher": 25, "kmeans": 250, "transfod": 110, "maxscore": 80}


def measure(events, repeats):
    arrays = events.scores, events.process, events.weight
    # The paper's batch size; with the default of 1024 the peer takes over twice as long.
    peer = MiniBatchKMeans(250, batch_size=10_000, max_iter=100, random_state=0)
    peer_fit = best_time(partial(peer.fit, events.scores), repeats)
    peer_predict = best_time(partial(peer.predict, events.scores), 3 * repeats)
    yield [len(events.weight), "MiniBatchKMeans", 250, f"{peer_fit:.2f}", f"{peer_predict:.3f}", ""]
    for method, k in METHODS.items():
        estimator = make_binning(method, k=k, norm_uncertainty=events.norm)
        fit = best_time(partial(estimator.fit, *arrays), repeats)
        predict = best_time(partial(estimator.predict, events.scores), 3 * repeats)
        scan = best_time(partial(estimator.scan, SCAN, *arrays), repeats)
        times = f"{fit:.2f} ({peer_fit / fit:.1f}x)", f"{predict:.3f} ({peer_predict / predict:.1f}x)"
        yield [len(events.weight), method, k, *times, f"{scan / fit:.2f}"]


if __name__ == "__main__":
    sample = read_scores("fit")
    tenfold = sample.take(np.tile(np.arange(len(sample.weight)), 10), 0.1)
    header = ["events", "method", "k", "fit, s (speed-up)", "assign, s (speed-up)", f"scan of {len(SCAN)} k / fit"]
    print_table(header, [*measure(sample, repeats=3), *measure(tenfold, repeats=1)])
