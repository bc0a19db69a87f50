"""How long do the classifiers take and how good are they, beside scikit-learn's and LightGBM?

CLUSTERBIN_TEST_DATA=... python -m benchmarks.network_training dnn bdt svm lightgbm      (a few minutes)
"""

import argparse
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import uproot
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from analysis.classifiers import TrainingSet, fold_of, train
from analysis.classifiers.data import validation_events
from analysis.classifiers.inputs import ObjectInputs, training_inputs
from analysis.classifiers.performance import roc
from analysis.classifiers.weights import balanced, class_weights, positive_weights
from analysis.config import load_config
from analysis.config.classifier import TRAINED
from analysis.config.mentions import list_of
from analysis.events.bookkeeping.cutflow import Cutflow, merge
from analysis.events.bookkeeping.summary import summarise
from analysis.events.plan import make_plan
from analysis.events.readers.files import Chunk, find_files
from analysis.events.select import select_chunk
from analysis.steps.scoring.tables import codes, feature_matrix
from benchmarks.binning_quality import Events, limits
from benchmarks.timing import data_folder, print_table

FOLDS = 5


def pythia_events():
    config = load_config(data_folder() / "pythia" / "analysis.yaml")
    tables = {name: [] for name in config.all_datasets}
    for name, source in config.all_datasets.items():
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


def sampled_events(path, signal):
    """From the sample.parquet of `law run SampleEvents`."""
    table = pq.read_table(path)
    names = [name.removeprefix("feature:") for name in table.column_names if name.startswith("feature:")]
    processes = sorted(set(table["process"].to_pylist()), key=lambda name: (name != signal, name))
    weight, event_id = (table[name].to_numpy() for name in ("event_weight", "event_id"))
    process = codes(table["process"], processes)
    return TrainingSet(feature_matrix(table, names), names, process, weight, event_id, processes, [0])


def without_objects(events):
    named = [index for index, name in enumerate(events.feature_names) if list_of(name) == name]
    return replace(events, features=events.features[:, named], feature_names=[events.feature_names[i] for i in named])


def ours(kind, events, fold):
    return train(TRAINED[kind](), events, fold).predict


def plain(make_model, events, fold):
    """With scikit-learn's own early stopping, on standardised features and balanced absolute weights."""
    events = events.take(fold_of(events.event_id, FOLDS) != fold)
    scaler = StandardScaler().fit(events.features)
    model = make_model(early_stopping=True, random_state=0)
    weight = balanced(events.process, np.abs(events.weight)).astype(np.float32)
    model.fit(scaler.transform(events.features), events.process, sample_weight=weight)
    return lambda features: model.predict_proba(scaler.transform(features))


def light_gbm(events, fold):
    """With our inputs and our weights, and the settings of our BDT."""
    import lightgbm

    events = events.take(fold_of(events.event_id, FOLDS) != fold)
    weight = positive_weights(events.features, events.process, events.weight)
    weight, rebalancing = class_weights(events.process, weight, len(events.processes))
    validation = validation_events(events)
    inputs, kept = training_inputs(events.features, events.feature_names)
    parts = [
        lightgbm.Dataset(inputs.T[rows], events.process[rows], weight=weight[rows])
        for rows in (~validation, validation)
    ]
    options = {"objective": "multiclass", "num_class": len(rebalancing), "num_threads": 1, "verbose": -1}
    options |= {"learning_rate": 0.15, "max_bin": 63, "min_data_in_leaf": 200, "lambda_l2": 10, "feature_fraction": 0.4}
    booster = lightgbm.train(options | {"early_stopping_round": 10}, parts[0], 200, parts[1:])
    derive = ObjectInputs(events.feature_names)

    def predict(features):
        with np.errstate(all="ignore"):
            inputs = derive(features.T)[kept.get("inputs", slice(None))]
        return softmax(booster.predict(inputs.T, raw_score=True, num_threads=1) + rebalancing, axis=1)

    return predict


TRAININGS = {kind: partial(ours, kind) for kind in TRAINED} | {
    "plain-mlp": partial(plain, partial(MLPClassifier, (128, 128, 64), batch_size=512)),
    "plain-bdt": partial(plain, HistGradientBoostingClassifier),
    "lightgbm": light_gbm,
}


def quality(scores, events):
    """The cross entropy of the signal against the backgrounds mixed by yield, the AUC, and the rejection at 30%."""
    yields = np.bincount(events.process, events.weight)[1:]
    background = scores[:, 1:] @ (yields / yields.sum()) if scores.shape[1] > 2 else scores[:, 1]
    log_odds = np.log(scores[:, 0] + 1e-30) - np.log(background + 1e-30)
    loss = sum(
        np.average(np.logaddexp(0, sign * log_odds[side]), weights=events.weight[side]) / 2
        for sign, side in ((-1, events.is_signal), (1, ~events.is_signal))
    )
    curve = roc(scores[:, 0], events.is_signal, events.weight)
    return (
        f"{loss:.4f}",
        f"{curve.auc:.4f}",
        f"{1 / np.interp(0.3, curve.true_positive_rate, curve.false_positive_rate):.0f}",
    )


def expected_limits(scores, events, splits):
    """25 fisher bins, fitted on one half and filled from the other, each at twice its weights."""
    found = limits(Events(scores, events.process, 2 * events.weight).halves(splits), {"fisher": [25]})
    return " / ".join(f"{limit:.2f}" for limit in found["fisher", 25][..., 0].mean(axis=0))


def measure(name, events, arguments):
    fold, training, scoring, parts = fold_of(events.event_id, FOLDS), 0, 0, []
    thinned = events.take(np.arange(0, len(fold), arguments.thin))
    for index in range(arguments.folds):
        start = time.process_time()
        predict = TRAININGS[name](thinned, index)
        training += time.process_time() - start
        features, start = np.asfortranarray(events.features[fold == index]), time.process_time()
        parts.append(predict(features))
        scoring += time.process_time() - start
    rows = np.argsort(fold, kind="stable")[: sum(map(len, parts))]
    scores, tested = np.concatenate(parts)[np.argsort(rows)], events.take(np.sort(rows))
    if arguments.save:
        columns = {"process": np.array(events.processes)[tested.process], "weight": tested.weight}
        columns |= {f"score_{process}": column for process, column in zip(events.processes, scores.T, strict=False)}
        pq.write_table(pa.table(columns), f"{arguments.save}/{name}.parquet")
    limit = expected_limits(scores, tested, arguments.splits) if arguments.splits else ""
    return (
        name,
        f"{training / arguments.folds:.1f}",
        f"{1e6 * scoring / len(rows):.1f}",
        *quality(scores, tested),
        limit,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classifiers", nargs="+", choices=TRAININGS)
    parser.add_argument("--folds", type=int, default=1, choices=range(1, FOLDS + 1), help="how many of the five to do")
    parser.add_argument("--splits", type=int, default=0, help="also the Pythia sample's limit, from this many splits")
    parser.add_argument("--thin", type=int, default=1, help="train on every n-th event; all are scored")
    parser.add_argument("--named", action="store_true", help="leave out the objects")
    parser.add_argument("--sample", nargs=2, metavar=("FILE", "SIGNAL"), help="a sample.parquet, not Pythia's events")
    parser.add_argument("--save", metavar="FOLDER", help="write the held-out scores there")
    arguments = parser.parse_args()
    if arguments.splits and (arguments.sample or arguments.folds < FOLDS):
        parser.error("the limit needs all five folds of the Pythia sample")
    events = sampled_events(*arguments.sample) if arguments.sample else pythia_events()
    events = without_objects(events) if arguments.named else events
    header = ["", "training, s a fold", "scoring, us an event", "loss", "AUC", "rejection at 30%", "limit"]
    print_table(header, (measure(name, events, arguments) for name in arguments.classifiers))


if __name__ == "__main__":
    main()
