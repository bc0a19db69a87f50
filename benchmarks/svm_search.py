"""Is the SVM search at least 20 times faster than the same search with scikit-learn's SVC, and as significant?

python -m benchmarks.svm_search [--events 40000] [--seeds 3]      (a few minutes a seed, nearly all of it SVC)
"""

import argparse
import time
from functools import partial

import numpy as np
from sklearn.svm import SVC

from analysis.classifiers import SVMSearch
from analysis.classifiers.kernel import Machine
from analysis.inference import best_cut
from benchmarks.timing import best_time, print_table


def toy(n_events, rng):
    """The first case study of SVM-HINT: one event in eight is signal, and the yields are 25 and 8,750 at any size."""
    n_s = n_events // 8
    n_b = n_events - n_s
    signal = [
        np.sin(rng.normal(90, 2, n_s)),
        rng.exponential(9, n_s) * rng.normal(2, 0.2, n_s),
        rng.normal(11, 4, n_s),
        np.sqrt(rng.exponential(5, n_s)),
    ]
    background = [
        np.sin(rng.normal(60, 2, n_b)),
        rng.exponential(10, n_b),
        rng.normal(11, 8, n_b),
        np.sqrt(rng.exponential(1, n_b)),
    ]
    is_signal = np.arange(n_events) < n_s
    return np.hstack([signal, background]).T.astype(np.float32), is_signal, np.where(is_signal, 25 / n_s, 8750 / n_b)


class SVCSearch(SVMSearch):
    """The same halves, scaling, weights and grid, with one SVC a point.

    Only SVC.fit is counted against it. Its margins come from our kernel sum, which is faster than decision_function.
    """

    fit_seconds = 0.0

    def solve(self, sample, gamma, costs, landmarks, inputs):
        start = time.process_time()
        fits = [SVC(C=cost, gamma=gamma, cache_size=2000).fit(*sample) for cost in costs]
        self.fit_seconds += time.process_time() - start
        machines = [Machine(fit.support_vectors_, gamma, fit.dual_coef_[0], fit.intercept_[0]) for fit in fits]
        return machines, [machine.margin(inputs) for machine in machines]


def significance(search, features, is_signal, weight):
    return best_cut(search.decision_function(features), is_signal, weight).significance


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    def rows():
        results = []
        for seed in range(arguments.seeds):
            rng = np.random.default_rng(seed)
            events, independent = toy(arguments.events, rng), toy(1_000_000, rng)
            ours, peer = SVMSearch(random_state=seed), SVCSearch(random_state=seed)
            seconds = best_time(partial(ours.fit, *events), repeats=1)
            peer.fit(*events)
            results.append([seconds, peer.fit_seconds, *(significance(each, *independent) for each in (ours, peer))])
            yield row(seed, f"{len(ours.points_)} / {len(peer.points_)}", *results[-1])
        yield row("mean", "", *np.mean(results, axis=0))

    def row(label, points, seconds, peer_seconds, z, peer_z):
        times = [f"{seconds:.1f}", f"{peer_seconds:.0f}", f"{peer_seconds / seconds:.0f}"]
        return [label, points, *times, f"{z:.3f}", f"{peer_z:.3f}", f"{z / peer_z:.3f}"]

    print_table(["seed", "points", "our search, s", "SVC fits, s", "speed-up", "Z_A ours", "Z_A SVC", "ratio"], rows())


if __name__ == "__main__":
    main()
