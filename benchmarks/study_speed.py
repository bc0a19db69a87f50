"""How long does the whole study take through `law run`, and as one plain script on coffea, scikit-learn and pyhf?

python -m benchmarks.study_speed [demo] [pythia] [plain]    (default: all)
"""

import subprocess
import sys
import tempfile
import time

import awkward as ak
import numpy as np
import pyhf
import uproot
import yaml
from sklearn.cluster import MiniBatchKMeans
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.runs import timed
from benchmarks.timing import best_time, data_folder, print_table
from tests.events.plain_coffea import plain_coffea
from tests.tasks.law_runner import Law

SCAN, BIAS_TEST = (10, 25, 50, 100, 250, 500), (100, 250, 500)
TESTS_PER_LIMIT = 40
LARGEST_TIMED_K = 250


def ours(title, *arguments):
    """Returns the wall time of the cold run on two workers."""
    with tempfile.TemporaryDirectory() as folder:
        serial = timed(Law(folder), "Report", "--workers", 1, *arguments)
    with tempfile.TemporaryDirectory() as folder:
        cold = timed(Law(folder), "Report", "--workers", 2, *arguments)
        finished = min(timed(Law(folder), "Report", *arguments).seconds for _ in range(10))
    bare = best_time(lambda: subprocess.run([sys.executable, "-c", "import law"], check=True), 10, time.perf_counter)
    inside = serial.task_seconds()
    overhead = serial.seconds - inside.total()
    rows = [[name, f"{seconds:.1f} s"] for name, seconds in inside.most_common()]
    rows += [
        ["outside any task: start-up, imports, scheduling", f"{overhead:.1f} s, {overhead / serial.seconds:.0%}"],
        ["cold `law run Report`, one worker", f"{serial.seconds:.0f} s"],
        ["cold `law run Report`, two workers", f"{cold.seconds:.0f} s"],
        ["largest process", f"{cold.peak_gb:.2f} GB"],
        ["finished `law run Report`", f"{finished:.2f} s, {finished / bare:.1f} x `import law`"],
    ]
    print_table([title, "time"], rows)
    return cold.seconds


def plain_events(config, folder):
    features, process, weight = [], [], []
    for dataset in config["datasets"].values():
        patterns = dataset["files"] if isinstance(dataset["files"], list) else [dataset["files"]]
        paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
        total = sum(uproot.open(path)["Runs/genEventSumw"].array(library="np").sum() for path in paths)
        for path in paths:
            columns = {name: ak.to_numpy(column) for name, column in plain_coffea(path).items()}
            weight.append(columns.pop("genWeight") * dataset["cross_section"] * 1000 * config["luminosity"] / total)
            features.append(np.nan_to_num(np.column_stack(list(columns.values())[3:])).astype(np.float32))
            process.append(np.full(len(weight[-1]), list(config["processes"]).index(dataset["process"])))
    return map(np.concatenate, (features, process, weight))


def plain_scores(features, process):
    scores, fold = np.empty((len(process), process.max() + 1)), np.arange(len(process)) % 2
    for held_out in (0, 1):
        train = fold != held_out
        network = MLPClassifier((128, 64), batch_size=512, early_stopping=True, n_iter_no_change=3, random_state=0)
        balance = {"mlpclassifier__sample_weight": compute_sample_weight("balanced", process[train])}
        model = make_pipeline(StandardScaler(), network).fit(features[train], process[train], **balance)
        scores[~train] = model.predict_proba(features[~train])
    return scores


def plain_model(config, scores, process, weight, k):
    bins = MiniBatchKMeans(k, batch_size=10_000, max_iter=100, random_state=0).fit_predict(scores)
    samples = []
    for index, (name, each) in enumerate(config["processes"].items()):
        yields, variances = (np.bincount(bins, weight**power * (process == index), k) for power in (1, 2))
        high = 1 + each.get("norm_uncertainty", 0)
        rate = {"name": name, "type": "normsys", "data": {"hi": high, "lo": 1 / high}}
        modifiers = [
            {"name": "mu", "type": "normfactor", "data": None} if each.get("signal") else rate,
            {"name": "stat", "type": "staterror", "data": np.sqrt(variances).tolist()},
        ]
        samples.append({"name": name, "data": yields.clip(0).tolist(), "modifiers": modifiers})
    model = pyhf.Model({"channels": [{"name": "all", "samples": samples}]}, poi_name="mu")
    return model, np.sum([sample["data"] for sample in samples[1:]], axis=0).tolist() + model.config.auxdata


def plain():
    """The least that the study needs: two folds of a small network, K-means alone, one split in one direction."""
    folder = data_folder() / "pythia"
    config, marks = yaml.safe_load((folder / "analysis.yaml").read_text()), [time.perf_counter()]
    features, process, weight = plain_events(config, folder)
    marks.append(time.perf_counter())
    scores = plain_scores(features, process)
    marks.append(time.perf_counter())
    test = {}
    for k in (k for k in SCAN if k <= LARGEST_TIMED_K):
        model, data = plain_model(config, scores, process, weight, k)
        test[k] = best_time(lambda: pyhf.infer.hypotest(4.0, data, model), 1, time.perf_counter)  # noqa: B023
    limits = sum(TESTS_PER_LIMIT * test[min(k, LARGEST_TIMED_K)] for k in SCAN + 2 * BIAS_TEST)
    selection, training = np.diff(marks)
    rows = [["selection", f"{selection:.0f} s"], ["training", f"{training:.0f} s"]]
    rows += [[f"one hypothesis test at k = {k}", f"{seconds:.2f} s"] for k, seconds in test.items()]
    print_table(["plain script", "time"], [*rows, ["12 limits, extrapolated", f"{limits:,.0f} s"]])
    return selection + training + limits


if __name__ == "__main__":
    parts = {
        "demo": lambda: ours("demo"),
        "pythia": lambda: ours("Pythia sample", "--config", data_folder() / "pythia/analysis.yaml"),
        "plain": plain,
    }
    seconds = {}
    for name in sys.argv[1:] or parts:
        seconds[name] = parts[name]()
        print()
    if {"plain", "pythia"} <= set(seconds):
        print(f"The plain script takes {seconds['plain'] / seconds['pythia']:.0f} times as long.")
