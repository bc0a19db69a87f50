import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from analysis.classifiers.mlp import Network
from analysis.classifiers.network import _forward, log_softmax
from tests.classifiers.samples import gaussians

OPTIONS = {"hidden_layer_sizes": (16, 8), "batch_size": 50, "shuffle": False, "random_state": 0}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_saved_layers_are_those_of_a_plain_mlp_classifier(n_classes):
    events = gaussians([200] * n_classes, range(1, n_classes + 1))
    sample = events.features, events.process, events.weight.astype(np.float32)
    ours, plain = Network(**OPTIONS), MLPClassifier(learning_rate_init=0.01, **OPTIONS)
    for _ in range(3):
        ours.epoch(*sample, n_classes, rate=0.01, decay=0)
        plain.partial_fit(*sample, classes=range(n_classes))
    found = np.exp(log_softmax(_forward(ours.layers(), events.features)))
    np.testing.assert_allclose(found, plain.predict_proba(events.features), atol=1e-6)


def test_the_learning_rate_and_the_weight_decay_of_a_later_epoch_take_effect(events):
    sample = events.features, events.process, np.ones(6000, np.float32)
    network = Network(**OPTIONS)
    network.epoch(*sample, 3, rate=0.01, decay=0)
    before = network.coefs_[0].copy()
    network.epoch(*sample, 3, rate=1e-12, decay=1)  # steps too short to learn anything
    np.testing.assert_allclose(network.coefs_[0], before / np.e, rtol=1e-5)
