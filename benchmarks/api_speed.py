"""How long does each public function of the methods take, on a small and on a ten times larger input?

A growth of 10 is linear. The inputs are drawn here, and are unlike those that the code was tuned on.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from scipy.special import softmax

from analysis import binning, calorimeter, classifiers
from analysis.calorimeter.reading import read_hits
from analysis.classifiers.checks import check_folds
from analysis.config.classifier import BDT, DNN, SVM, Comparison
from analysis.export.analysis_model import to_onnx
from analysis.notebook import analyse
from benchmarks.timing import best_time, print_table

PROCESSES = ["signal", "a", "b", "c", "d"]
YIELDS = np.array([40.0, 3e4, 8e3, 900.0, 150.0])
FEATURES = [f"x{index}" for index in range(12)]
SCORES = [f"p_{name}" for name in PROCESSES]
KINDS = [DNN(folds=2), BDT(folds=2, rounds=50), SVM(folds=2)]
LONG = 0.3  # seconds; a call that takes longer is timed once


def events_of(count):
    """Five processes with heavy-tailed features, of which one is often missing, and uneven, partly negative weights."""
    rng = np.random.default_rng(77)
    means = rng.normal(0, 0.4, (len(PROCESSES), len(FEATURES)))
    process = rng.choice(len(PROCESSES), count, p=[0.2, 0.45, 0.2, 0.1, 0.05])
    features = means[process] + rng.standard_t(6, (count, len(FEATURES)))
    scores = softmax(0.7 * (features @ means.T - (means**2).sum(axis=1) / 2), axis=1).astype(np.float32)
    features[rng.random(count) < 0.3, -1] = np.nan
    weight = rng.gamma(3, size=count) * rng.choice([-1, 1], count, p=[0.08, 0.92])
    weight *= (YIELDS / np.bincount(process, weight))[process]
    event_id = rng.permutation(count).astype(np.uint64)
    return classifiers.TrainingSet(features, FEATURES, process, weight, event_id, PROCESSES, [0]), scores


def binning_calls(count, folder):
    events, scores = events_of(count)
    arrays = scores, events.process, events.weight
    for method in binning.REGISTRY:
        estimator = binning.make_binning(method, k=40, norm_uncertainty=[0, 0.1, np.inf, 0.3, 0.5])
        name = type(estimator).__name__
        yield f"{name}.fit", partial(estimator.fit, *arrays)
        yield f"{name}.predict", partial(estimator.predict, scores)
        yield f"{name}.scan", partial(estimator.scan, [7, 40, 130], *arrays)


def bins_calls(count, folder):
    events, scores = events_of(30 * count)
    bins = binning.MaxScoreBinning(count).fit(scores, events.process, events.weight).bins_
    slots, shape = events.process * bins.n_bins + bins.predict(scores), (len(PROCESSES), bins.n_bins)
    sums = [np.bincount(slots, events.weight**power, np.prod(shape)).reshape(shape) for power in (1, 2)]
    rng = np.random.default_rng(78)
    background, signal = rng.exponential(1, (2, count))  # about two bins in three are starved
    centres = rng.dirichlet(np.ones(len(PROCESSES)), count)
    yield "guard", partial(binning.guard, background, background / 10, centres, signal, signal / 100)
    yield "Bins.mc_variances", partial(bins.mc_variances, *sums)
    yield "Bins.merged", partial(bins.merged, np.arange(bins.n_bins) // 2)
    yield "Bins.to_dict, from_dict", lambda: binning.Bins.from_dict(json.loads(json.dumps(bins.to_dict())))


def classifier_calls(count, folder):
    events, scores = events_of(count)
    bins = {"": binning.FisherBinning().fit(scores, events.process, events.weight).bins_}
    for settings in KINDS:
        kind, models = settings.kind, {}

        def trained(fold, settings=settings, models=models):
            models[fold] = classifiers.train(settings, events, fold)

        yield f"train, {kind}", partial(trained, 0)
        trained(1)
        models = [models[0], models[1]]
        yield f"score, {kind}", partial(classifiers.score, models, events.features, events.event_id)
        yield f"Model.save, {kind}", partial(models[0].save, folder / "model.npz")
        yield f"load_model, {kind}", partial(classifiers.load_model, folder / "model.npz")
        if kind == "dnn":
            yield "make_scorer", partial(classifiers.make_scorer, settings, models)
            yield "check_folds", partial(check_folds, models, events)
        yield from export_calls(models, {"": None} if kind == "svm" else bins, events)
    yield "fold_of", partial(classifiers.fold_of, events.event_id, 5)
    yield "evaluate", partial(classifiers.evaluate, scores, events.process, events.weight, [0], [0], len(PROCESSES))
    yield "compare, dnn", partial(classifiers.compare, "dnn", events, Comparison())
    search = classifiers.SVMSearch()
    yield "SVMSearch.fit", partial(search.fit, events.features, events.is_signal, events.weight)
    yield "SVMSearch.decision_function", partial(search.decision_function, events.features)


def export_calls(models, bins, events):
    export = partial(to_onnx, models, bins, models[0].classes)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export().SerializeToString(), options)
    inputs = {"features": events.features, "event_id": events.event_id}
    yield f"to_onnx, {models[0].kind}", export
    yield f"that model in onnxruntime, {models[0].kind}", partial(session.run, None, inputs)


def calorimeter_calls(count, folder):
    """Events of 2,000 hits: a third is noise, and the others lie in blobs of very different widths."""
    rng = np.random.default_rng(79)
    blob = np.arange(count) // 100
    places, widths = rng.uniform(0, 80, (blob[-1] + 1, 2)), rng.lognormal(0, 1, (blob[-1] + 1, 1))
    points = places[blob] + widths[blob] * rng.normal(size=(count, 2))
    points = np.where(rng.random((count, 1)) < 1 / 3, rng.uniform(0, 80, (count, 2)), points)
    hits = calorimeter.Hits(blob // 20, *points.T, rng.integers(0, 30, count), rng.exponential(0.2, count))
    labels = calorimeter.dbscan(points, 0.8, 6, event=hits.event)
    pd.DataFrame(vars(hits)).to_parquet(folder / "hits.parquet")
    yield "dbscan", partial(calorimeter.dbscan, points, 0.8, 6, event=hits.event)
    radius = 100 / np.sqrt(count)  # with as many neighbours at either size
    yield "dbscan, all as one event", partial(calorimeter.dbscan, points, radius, 2.0, hits.energy)
    yield "core_points", partial(calorimeter.core_points, points, radius, 6)
    yield "cone", partial(calorimeter.cone, points, hits.energy, 2.0, 0.5, event=hits.event)
    yield "measure_clusters", partial(calorimeter.measure_clusters, hits, labels)
    yield "read_hits", partial(read_hits, folder / "hits.parquet")


def shower_calls(count, folder):
    yield "simulate_showers", partial(calorimeter.simulate_showers, count, pileup=70, energy=120, seed=80)


def notebook_calls(count, folder):
    events, scores = events_of(count)
    frame = pd.DataFrame(np.hstack([scores, events.features]), columns=[*SCORES, *FEATURES])
    frame = frame.assign(process=np.array(PROCESSES)[events.process], weight=events.weight)
    frame["side"] = np.where(frame.x0 > 0, "forward", "backward")
    processes = {name: {"norm_uncertainty": 0.2} for name in PROCESSES} | {"signal": {"signal": True}}
    shapes = {f"slope_{name}": {"weight": {"up": f"1 + p_{name} / 10"}} for name in PROCESSES}
    shapes["scale"] = {"shift": {"p_signal": {"up": "p_signal * 1.02", "down": "p_signal * 0.98"}}}
    yield "analyse", partial(analyse, frame, SCORES, processes)
    yield "analyse, 2 channels and 6 shapes", partial(analyse, frame, SCORES, processes, shapes, channel="side")


GROUPS = [
    (binning_calls, 100_000, "events"),
    (bins_calls, 2_000, "bins"),
    (classifier_calls, 6_000, "events"),
    (calorimeter_calls, 200_000, "hits"),
    (shower_calls, 50, "events"),
    (notebook_calls, 100_000, "events"),
]


def seconds(call, is_warm):
    """The first call of each function may import or compile, and does not count."""
    if not is_warm:
        call()
    first = best_time(call, 1)
    return first if first > LONG else min(first, best_time(call, 2))


def rows(folder):
    for calls, count, unit in GROUPS:
        small = {name: seconds(call, is_warm=False) for name, call in calls(count, folder)}
        for name, call in calls(10 * count, folder):
            large = seconds(call, is_warm=True)
            times = (f"{1000 * each:,.{0 if each > 0.1 else 2}f}" for each in (small[name], large))
            yield name, f"{count:,} {unit}", *times, f"{large / small[name]:.1f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["call", "small input", "its time, ms", "ten times that input, ms", "growth"], rows(Path(scratch)))
