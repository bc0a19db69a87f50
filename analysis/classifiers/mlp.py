"""scikit-learn's MLPClassifier with what it lacks; in a file of its own because importing scikit-learn is slow."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier, _base

from analysis.classifiers.data import Arrays

NEGLIGIBLE = 1e-15  # its square is still a normal float32


class Network(MLPClassifier):
    def epoch(
        self, inputs: NDArray, label: NDArray, weight: NDArray, n_classes: int, rate: float, decay: float
    ) -> None:
        """Shrink the weights by exp(-decay), then make one pass with Adam at the given learning rate."""
        self.learning_rate_init = rate
        if hasattr(self, "coefs_"):
            # The optimiser keeps its own copy of the rate, and has no public setter.
            self._optimizer.learning_rate_init = rate
            for matrix in self.coefs_:
                matrix *= np.float32(np.exp(-decay))
                matrix[np.abs(matrix) < NEGLIGIBLE] = 0
            # The moments of idle nodes decay into subnormal numbers, which some processors multiply 100 times slower.
            for moment in self._optimizer.ms + self._optimizer.vs:
                moment[np.abs(moment) < NEGLIGIBLE**2] = 0
        with _fast_relu_derivative():
            self.partial_fit(inputs, label, weight, classes=np.arange(n_classes))

    def layers(self) -> Arrays:
        """A copy of each layer, as a matrix whose last row is the bias."""
        layers = [np.vstack(layer) for layer in zip(self.coefs_, self.intercepts_, strict=True)]
        if self.n_outputs_ == 1:  # for two classes scikit-learn keeps only the second one's logit
            layers[-1] = np.pad(layers[-1], [(0, 0), (1, 0)])
        return {f"layer_{index}": layer for index, layer in enumerate(layers)}


@contextmanager
def _fast_relu_derivative() -> Iterator[None]:
    """scikit-learn assigns through a mask, which takes 30% of the training time. A product gives the same numbers."""
    original = _base.DERIVATIVES["relu"]
    _base.DERIVATIVES["relu"] = lambda output, delta: np.multiply(delta, output > 0, out=delta)
    try:
        yield
    finally:
        _base.DERIVATIVES["relu"] = original
