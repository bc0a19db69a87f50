"""The bins' rules in ONNX. Each follows its `cells` in `analysis.binning.rules`, in double precision as there.

All tensors here have a column for each event.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.rules import Discriminant, NearestPoint, NearestResponse, WinningScore
from analysis.errors import AnalysisError

NO_BIN = -1
LARGEST_EXPONENT = 300


def bin_of(bins: Bins | None, scores: Any) -> Any:
    """Return the tensor of each event's bin. Without learnt bins, that is `NO_BIN`."""
    if bins is None:
        zeros = 0 * scores.argmax(axis=0)  # one for each event
        return zeros + NO_BIN
    kind = type(bins.rule)
    if kind not in CELLS:
        raise AnalysisError(f"bins with the rule {kind.__name__} cannot be written as ONNX")
    cells = CELLS[kind](bins.rule, scores.astype(np.float64))
    bin_of_cell = scores.graph.tensor(bins.bin_of_cell, np.int64)
    return bin_of_cell[cells]


def _interval(edges: NDArray, values: Any) -> Any:
    """Return `numpy.searchsorted(edges, values, "right")`, found by bisection."""
    n_steps = len(edges).bit_length() or 1
    padded_edges = np.pad(edges, (0, 2**n_steps - len(edges)), constant_values=np.inf)
    table = values.graph.tensor(padded_edges, np.float64)

    n_edges_below = 0
    for step in 2 ** np.arange(n_steps)[::-1]:
        is_beyond = values >= table[n_edges_below + (step - 1)]
        n_edges_below = n_edges_below + is_beyond.astype(np.int64) * step
    return n_edges_below


def _nearest(rule: NearestPoint, scores: Any) -> Any:
    return _nearest_of(rule.points, np.rint(scores / rule.step))


def _nearest_of(points: NDArray, vectors: Any) -> Any:
    """The point p that is nearest to x has the largest p.x - p.p / 2."""
    half_squares = np.square(points).sum(axis=1, keepdims=True) / 2
    return (points @ vectors - half_squares).argmax(axis=0)


def _winner(rule: WinningScore, scores: Any) -> Any:
    winner = scores.argmax(axis=0).astype(np.float64)
    return _interval(rule.edges, 2 * winner + np.max(scores, axis=0))


def _densities(rule: Discriminant | NearestResponse, scores: Any) -> Any:
    logs = np.concatenate([np.log(scores + offset[:, None]) for offset in rule.offsets])
    slopes, intercepts = rule.slopes[:, :-1], rule.slopes[:, -1:]
    exponents = slopes @ logs + intercepts
    return np.exp(exponents.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))


def _response(rule: NearestResponse, scores: Any) -> Any:
    densities = _densities(rule, scores)
    responses = (rule.numerators @ densities) / (rule.denominator[None] @ densities)
    return _nearest_of(rule.points, responses)


def _discriminant(rule: Discriminant, scores: Any) -> Any:
    """Return each event's cell, from its region and its interval of the sensitivity."""
    densities = _densities(rule, scores)
    numerator = rule.numerator[None] @ densities
    denominator = rule.denominator[None] @ densities
    sensitivity = (numerator / denominator)[0]
    region = (rule.regions @ densities).argmax(axis=0)
    return _interval(rule.edges, sensitivity) * len(rule.regions) + region


CELLS: dict[type, Any] = {
    NearestPoint: _nearest,
    WinningScore: _winner,
    Discriminant: _discriminant,
    NearestResponse: _response,
}
