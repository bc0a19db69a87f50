"""What does one more direction of a shift cost, from the files to the limit? Real `law run` on the Pythia sample.

python -m benchmarks.one_read [SOURCES...]    (default: 1 10 30)
"""

import sys
import tempfile
import time
import warnings

import numpy as np
import yaml

from analysis.classifiers import load_model, score
from benchmarks.runs import timed
from benchmarks.selection_speed import bare_read
from benchmarks.timing import best_time, data_folder, print_table
from benchmarks.variation_speed import SHIFTED, coffea_loop, further_direction
from tests.tasks.law_runner import Law

# The default network, and so its speed of scoring, but a short training: that is not what is timed.
CLASSIFIER = {"max_events": 30_000}


def sources(count):
    columns = ["_".join(column) for column in SHIFTED]
    return {
        f"jes{index}": {"shift": {c: {"up": f"{c} * {1 + size}", "down": f"{c} * {1 - size}"} for c in columns}}
        for index, size in enumerate(0.005 + 0.001 * np.arange(count))
    }


def stored_mb(law):
    return sum(path.stat().st_size for path in law.output.rglob("*") if path.is_file()) / 1e6


def coffea_direction(paths, models):
    """Its selection has only the 49 features without the lists of objects, and it fills no histogram."""
    seconds, counts = zip(*(further_direction(coffea_loop(str(path))) for path in paths), strict=True)
    events = sum(each[0] for each in counts)
    features = np.random.default_rng(0).normal(size=(len(models[0].feature_names), events)).astype(np.float32).T
    score(models, features[:1000], np.arange(1000))
    start = time.process_time()
    score(models, features, np.arange(events))
    return sum(seconds) + time.process_time() - start


def main(counts):
    warnings.simplefilter("ignore", RuntimeWarning)
    folder = data_folder() / "pythia"
    config = yaml.safe_load((folder / "analysis.yaml").read_text()) | {"classifier": CLASSIFIER}
    for dataset in config["datasets"].values():
        dataset["files"] = [str(folder / each) for each in np.atleast_1d(dataset["files"])]
    paths = sorted(folder.rglob("*.root"))
    bare = sum(best_time(lambda path=path: bare_read(str(path)), repeats=2) for path in paths)
    with tempfile.TemporaryDirectory() as scratch:
        law, before = Law(scratch), 0
        law.write(yaml.safe_dump(config, sort_keys=False))
        timed(law, "ComputeLimit", "--workers", 1)
        header = ["sources", "CPU seconds a new direction", "against the bare read", "MB a direction", "memory, GB"]
        print_table(header, [["uproot, bare read", f"{bare:.2f}", "1.00", "", ""]])
        for count in counts:
            law.write(yaml.safe_dump(config | {"uncertainties": sources(count)}, sort_keys=False))
            size, run = stored_mb(law), timed(law, "ComputeLimit", "--workers", 1)
            each, mb = np.array([run.cpu_seconds, stored_mb(law) - size]) / (2 * (count - before))
            print(
                f"| from {before} to {count} | {each:.2f} | {each / bare:.2f} | {mb:.1f} | {run.peak_gb:.2f} |",
                flush=True,
            )
            print(dict(run.task_seconds()), file=sys.stderr)
            before = count
        peer = coffea_direction(paths, [load_model(path) for path in law.output.rglob("fold_*.npz")])
        print(f"| a coffea loop with the same network | {peer:.2f} | {peer / bare:.2f} | | |")


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1, 10, 30])
