"""How close do bins for parameters come to the unbinned likelihood?

    python -m benchmarks.parameter_bins [--toys angles2 hidden1] [--events 100000]

Each toy runs through the workflow with the default classifier. Its bins are then filled with the toy's truth, so that
neither MC noise nor MC errors have a part in the ratio of the intervals.
"""

import argparse
import os
import tempfile
from pathlib import Path

import luigi
import numpy as np
from sklearn.cluster import KMeans

import tasks
from analysis.classifiers import score
from tests.signals.eft_toys import Angles, Gaussians, Hidden, Resonance, Truth, write_analysis

TOYS = {
    "angles1": Angles(1, signal=300, background=3000),
    "angles2": Angles(2, signal=1000, background=5000),
    "angles3": Angles(3, signal=1000, background=5000),
    "gaussians2": Gaussians(2, signal=100, background=5000),
    "gaussians3": Gaussians(3, signal=5000, background=5000),
    "hidden1": Hidden(1, signal=30, background=1000),
    "hidden2": Hidden(2, signal=2000, background=2000),
    "resonance1": Resonance(1, signal=200, background=4000),
    "resonance3": Resonance(3, signal=600, background=4000),
}


def bins_of_truth(folder, truth, method, k):
    """Run the workflow up to the bins, and return the bin of each of the truth's events."""
    task = tasks.ClusterScores(config=str(folder / "analysis.yaml"), method=method, k=k)
    assert luigi.build([task], workers=1)
    (channel,) = task.output().load().channels.values()
    models = tasks.training.training_task(task).models().load()
    return channel.bins.predict(score(models, truth.x, np.arange(len(truth.x), dtype=np.uint64)))


def bins_of_true_slopes(truth, k):
    """K-means on each event's true linear terms: about the best that k bins can do where those dominate."""
    prediction = truth.background + truth.terms[:, 0]
    slopes = truth.terms[:, 1 : 1 + truth.toy.n_parameters] / prediction[:, None]
    slopes /= np.sqrt(prediction @ slopes**2)
    return KMeans(k, n_init=3, random_state=0).fit_predict(slopes, sample_weight=prediction)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toys", nargs="+", choices=TOYS, default=list(TOYS))
    parser.add_argument("--events", type=int, default=100_000, help="of the signal, and as many of the background")
    parser.add_argument("--methods", nargs="+", default=["fisher"], help="binning methods, or `truth`")
    parser.add_argument("--own-datasets", action="store_true", help="give each point its own events")
    parser.add_argument("--folder", type=Path, help="keep the analyses here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = arguments.folder or Path(temporary)
        os.environ["CLUSTERBIN_OUTPUT"] = str(root / "output")
        for name in arguments.toys:
            folder = root / name
            if not folder.exists():
                folder.mkdir(parents=True)
                write_analysis(TOYS[name], folder, arguments.events, own_datasets=arguments.own_datasets)
            truth = Truth(TOYS[name], events=50_000)
            unbinned = truth.widths()
            for method in arguments.methods:
                for k in 25, 100:
                    if method == "truth":
                        bins = bins_of_true_slopes(truth, k)
                    else:
                        bins = bins_of_truth(folder, truth, method, k)
                    ratios = truth.widths(bins) / unbinned
                    print(
                        f"| {name} | {method} | {bins.max() + 1} | {', '.join(f'{r:.3f}' for r in ratios)} |",
                        unbinned.round(2),
                    )


if __name__ == "__main__":
    main()
