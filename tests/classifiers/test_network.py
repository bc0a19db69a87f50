import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.neural_network import MLPClassifier

from analysis.classifiers import descent_loops as loops
from analysis.classifiers.descent import Descent
from analysis.classifiers.embedding import first_values, fit_knots, inverse_gaps
from analysis.classifiers.network import Network
from tests.classifiers.samples import gaussians


@pytest.fixture(scope="module")
def sample():
    """Inputs that are continuous, partly missing, and whole numbers."""
    events = gaussians((100, 100, 100))
    inputs = events.features.T.copy()
    inputs[1, ::7], inputs[2] = np.nan, inputs[2].round()
    knots = fit_knots(inputs, 9)
    return inputs, knots, loops.locate(inputs, knots, inverse_gaps(knots)), events.process


def started(sample, widths):
    rng = np.random.default_rng(0)
    descent = Descent(first_values(*sample[:2], rng), widths, rng)
    descent.weights.flat += 0.1 * rng.normal(size=len(descent.weights.flat))
    return descent


def plain_logits(inputs, knots, values, layers):
    """The network as the manual describes it, in double precision."""
    columns = []
    for x, own, table in zip(inputs, knots, values, strict=True):
        own = np.unique(own)
        columns += [np.where(np.isnan(x), each[-1], np.interp(x, own, each[: len(own)])) for each in table.T]
    nodes = np.column_stack(columns)
    for index, layer in enumerate(layers[:-1]):
        x = nodes @ layer[:-1] + layer[-1]
        nodes = x * (1 + x / np.hypot(x, 2)) / 2 + (nodes if index and nodes.shape == x.shape else 0)
    return nodes @ layers[-1][:-1] + layers[-1][-1]


def test_training_and_scoring_compute_the_same_network(sample):
    inputs, knots, positions, _ = sample
    weights = started(sample, [6, 5, 5, 3]).weights
    expected = plain_logits(inputs, knots, weights.values, weights.layers)
    arrays = {"knots": knots, "values": weights.values} | {f"layer_{i}": each for i, each in enumerate(weights.layers)}
    np.testing.assert_allclose(Network(arrays, "xyz").logits(inputs[:, :256].copy()).T, expected[:256], atol=1e-5)
    np.testing.assert_allclose(weights.forward(positions)[2].T, expected, atol=2e-3)  # positions are rounded


def test_the_gradient_is_that_of_the_weighted_cross_entropy(sample):
    inputs, knots, positions, label = sample
    descent, weight = started(sample, [6, 5, 5, 5, 3]), np.linspace(0, 0.01, 300, dtype=np.float32)
    descent.differentiate(positions, label, weight)
    parts = [part.astype(float) for part in (descent.weights.values, *descent.weights.layers)]

    def loss():
        return -weight @ log_softmax(plain_logits(inputs, knots, parts[0], parts[1:]), axis=1)[range(300), label]

    expected, start = [], loss()
    for part in parts:
        for index in np.ndindex(part.shape):
            part[index] += 1e-7
            expected.append((loss() - start) / 1e-7)
            part[index] -= 1e-7
    np.testing.assert_allclose(descent.gradient.flat, expected, atol=3e-4)


def test_the_steps_are_those_of_scikit_learn(sample):
    """Without hidden layers, whose activation scikit-learn lacks, and with the embedding held fixed."""
    _, _, positions, label = sample
    descent, weight = started(sample, [3]), np.linspace(0.5, 1.5, 300, dtype=np.float32)
    embedded = descent.weights.forward(positions)[0][0]
    options = {"alpha": 0, "batch_size": 300, "beta_2": 0.99, "random_state": 0}
    # A step too short to move anything shows the weights from which scikit-learn starts.
    start = MLPClassifier((), learning_rate_init=1e-30, **options).partial_fit(embedded, label, classes=range(3))
    descent.weights.layers[0][:] = np.vstack([*start.coefs_, *start.intercepts_])
    plain = MLPClassifier((), learning_rate_init=0.02, **options)
    for _ in range(30):
        plain.partial_fit(embedded, label, weight, classes=range(3))
        descent.differentiate(positions, label, weight / weight.sum())
        descent.gradient.values[:] = 0
        descent.step(rate=0.02, decay=0)
    np.testing.assert_allclose(descent.weights.layers[0], np.vstack([*plain.coefs_, *plain.intercepts_]), atol=1e-4)


def test_decay_shrinks_the_weights_but_not_the_biases(sample):
    descent = started(sample, [4, 3])
    before = descent.weights.layers[0].copy()
    descent.step(rate=0, decay=1)
    np.testing.assert_allclose(descent.weights.layers[0], np.vstack([before[:-1] / np.e, before[-1]]), rtol=1e-6)


def test_a_common_value_takes_one_knot_and_a_rare_one_is_not_lost():
    rng = np.random.default_rng(0)
    mostly_zero = np.where(rng.random(100_000) < 0.9, 0, rng.uniform(20, 100, 100_000))
    flag = np.arange(100_000) == 1
    knots = fit_knots(np.array([mostly_zero, flag], np.float32), 10)
    assert knots[0, 0] == 0 and knots[0, 1] >= 20 and len(set(knots[0])) == 10
    assert set(knots[1]) == {0, 1}
