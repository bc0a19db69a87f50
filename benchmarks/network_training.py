"""How long does one fold of the network take, and how good is it, beside a plain MLPClassifier?

CLUSTERBIN_TEST_DATA=... python -m benchmarks.network_training [--bdt] [--svm]      (a few minutes)
"""

import argparse
import time
from functools import partial

import numpy as np
import uproot
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from analysis.classifiers import TrainingSet, fold_of, train
from analysis.classifiers.performance import roc
from analysis.classifiers.weights import balanced
from analysis.config import load_config
from analysis.config.classifier import BDT, DNN, SVM
from analysis.events.bookkeeping.cutflow import Cutflow, merge
from analysis.events.bookkeeping.summary import summarise
from analysis.events.plan import make_plan
from analysis.events.readers.files import Chunk, find_files
from analysis.events.select import select_chunk
from analysis.study.tables import codes, feature_matrix
from benchmarks.timing import data_folder, print_table


def pythia_events():
    config = load_config(data_folder() / "pythia" / "analysis.yaml")
    tables = {name: [] for name in config.sources}
    for name, source in config.sources.items():
        for file in find_files(source, config):
            chunk = Chunk(file.path, file.path, 0, uproot.open(file.path)["Events"].num_entries)
            tables[name].append(select_chunk(make_plan(config, source), chunk))
    summary = summarise(config, {name: merge(Cutflow.of(t.schema) for t in parts) for name, parts in tables.items()})
    names, processes = summary.features, list(config.processes)
    columns = [
        (
            feature_matrix(table, names),
            codes(table["process"], processes),
            table["event_weight"].to_numpy() * summary.sources[name].scale,
            table["event_id"].to_numpy(),
        )
        for name, parts in tables.items()
        for table in parts
    ]
    features, process, weight, event_id = map(np.concatenate, zip(*columns, strict=True))
    events = TrainingSet(features, names, process, weight, event_id, processes, [0])
    return events.take(np.argsort(event_id, kind="stable"))


def plain(events):
    """The same layers with scikit-learn's own early stopping, on balanced absolute weights."""
    events = events.take(fold_of(events.event_id, 5) != 0)
    scaler = StandardScaler().fit(events.features)
    network = MLPClassifier(DNN().layers, batch_size=DNN().batch_size, early_stopping=True, random_state=0)
    weight = balanced(events.process, np.abs(events.weight)).astype(np.float32)
    network.fit(scaler.transform(events.features), events.process, weight)
    return lambda features: network.predict_proba(scaler.transform(features))


def ours(settings, events):
    return train(settings, events, fold=0).predict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bdt", action="store_true", help="time the boosted trees too")
    parser.add_argument("--svm", action="store_true", help="time the SVM too")
    arguments = parser.parse_args()
    trainings = {"our network": partial(ours, DNN()), "plain MLPClassifier": plain}
    trainings |= {f"our {s.kind.upper()}": partial(ours, s) for s in (BDT(), SVM()) if getattr(arguments, s.kind)}
    events = pythia_events()
    test = events.take(fold_of(events.event_id, 5) == 0)

    def row(name):
        start = time.process_time()
        predict = trainings[name](events)
        seconds = time.process_time() - start
        curve = roc(predict(test.features)[:, 0], test.is_signal, test.weight)
        passing = np.interp(0.3, curve.true_positive_rate, curve.false_positive_rate)
        return name, f"{seconds:.1f}", f"{curve.auc:.4f}", f"{1 / passing:.0f}"

    print_table(["one fold of five", "s", "VH AUC", "background rejection at 30% of VH"], map(row, trainings))


if __name__ == "__main__":
    main()
