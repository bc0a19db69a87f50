"""Are our boosted trees as good as scikit-learn's HistGradientBoostingClassifier, and how much faster?

CLUSTERBIN_TEST_DATA=... python -m benchmarks.boosted_trees [--thin 4]      (a few minutes)

Both get the same inputs, positive weights, validation events and settings. The loss is that of the signal against the
backgrounds, on independent events with their signed weights.
"""

import argparse
import time

import numpy as np
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from analysis.classifiers import TrainingSet, fold_of, train
from analysis.classifiers.data import validation_events
from analysis.classifiers.inputs import ObjectInputs, training_inputs
from analysis.classifiers.trees import PENALTY
from analysis.classifiers.weights import class_weights, positive_weights
from analysis.config.classifier import BDT
from benchmarks.network_training import pythia_events, quality, without_objects
from benchmarks.timing import print_table

SETTINGS = BDT()
TOY_EVENTS = 100_000
TOY_FEATURES = 20
# The log odds of signal, from Gaussian features with one row a feature.
TOYS = {
    "a sum of all features": lambda x: np.linspace(0, 0.4, TOY_FEATURES) @ x,
    "a product, a wave and a slope": lambda x: x[0] * x[1] + np.sin(2 * x[2]) + 0.5 * x[3],
    "a product alone": lambda x: 1.5 * x[0] * x[1],
    "a narrow peak and a far tail": lambda x: 4 * np.exp(-(((x[0] - 0.5) / 0.03) ** 2) / 2) + 3 * (x[1] > 2.4),
}


def toy(log_odds, seed):
    """Return events with uneven weights, of which a tenth are negative."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(TOY_EVENTS, TOY_FEATURES))
    is_signal = rng.random(TOY_EVENTS) < expit(log_odds(features.T))
    weight = rng.lognormal(0, 0.5, TOY_EVENTS) * np.where(rng.random(TOY_EVENTS) < 0.1, -1, 1)
    names = [f"x{index}" for index in range(TOY_FEATURES)]
    event_id = np.arange(TOY_EVENTS, dtype=np.uint64)
    return TrainingSet(features, names, np.where(is_signal, 0, 1), weight, event_id, ["S", "B"], [0])


def ours(events):
    return train(SETTINGS, events, fold=0).predict


def scikit_learn(events):
    events = events.take(fold_of(events.event_id, SETTINGS.folds) != 0)
    weight = positive_weights(events.features, events.process, events.weight)
    weight, logit_shift = class_weights(events.process, weight, len(events.processes))
    inputs, input_arrays = training_inputs(events.features, events.feature_names)
    is_validation = validation_events(events)
    model = HistGradientBoostingClassifier(
        learning_rate=SETTINGS.learning_rate,
        max_iter=SETTINGS.rounds,
        max_leaf_nodes=SETTINGS.leaves,
        l2_regularization=PENALTY,
        early_stopping=True,
        n_iter_no_change=SETTINGS.patience,
        random_state=0,
    )
    model.fit(
        inputs.T[~is_validation],
        events.process[~is_validation],
        sample_weight=weight[~is_validation],
        X_val=inputs.T[is_validation],
        y_val=events.process[is_validation],
        sample_weight_val=weight[is_validation],
    )
    object_inputs = ObjectInputs(events.feature_names)

    def predict(features):
        with np.errstate(all="ignore"):
            inputs = object_inputs(features.T)[input_arrays.get("inputs", slice(None))]
        return softmax(np.log(model.predict_proba(inputs.T)) + logit_shift, axis=1)

    return predict


def row(name, training, test):
    losses, seconds = [], []
    for fit in ours, scikit_learn:
        start = time.process_time()
        predict = fit(training)
        seconds.append(f"{time.process_time() - start:.1f}")
        loss, _, _ = quality(predict(test.features), test)
        losses.append(loss)
    return [name, *losses, *seconds]


def rows(thin):
    for name, log_odds in TOYS.items():
        yield row(name, toy(log_odds, seed=0), toy(log_odds, seed=1))
    pythia = pythia_events()
    for name, events in ("Pythia, named features", without_objects(pythia)), ("Pythia, with objects", pythia):
        test = events.take(fold_of(events.event_id, SETTINGS.folds) == 0)
        yield row(name, events.take(np.arange(0, len(events.weight), thin)), test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thin", type=int, default=4, help="train on every n-th Pythia event")
    arguments = parser.parse_args()
    ours(toy(TOYS["a product alone"], seed=0).take(np.arange(1000)))  # compiles the loops
    with threadpool_limits(1):
        print_table(["sample", "our loss", "its loss", "our CPU s", "its CPU s"], rows(arguments.thin))


if __name__ == "__main__":
    main()
