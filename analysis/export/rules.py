"""The bins' rules in ONNX. Each follows its `cells` in `analysis.binning.rules`, in double precision as there."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from analysis.binning.bins import Bins
from analysis.binning.rules import Discriminant, NearestPoint, WinningScore
from analysis.errors import AnalysisError


def bin_of(bins: Bins | None, scores: Any) -> Any:
    """The bin of each event, from a tensor of scores with one column an event; -1 without learnt bins."""
    if bins is None:
        return 0 * scores.argmax(axis=0) - 1
    if type(bins.rule) not in CELLS:
        raise AnalysisError(f"bins with the rule {type(bins.rule).__name__} cannot be written as ONNX")
    cells = CELLS[type(bins.rule)](bins.rule, scores.astype(np.float64))
    return scores.graph.tensor(bins.bin_of_cell, np.int64)[cells]


def _interval(edges: NDArray, values: Any) -> Any:
    """numpy.searchsorted(edges, values, "right"), by bisection."""
    depth = len(edges).bit_length() or 1
    table = values.graph.tensor(np.pad(edges, (0, 2**depth - len(edges)), constant_values=np.inf), np.float64)
    below = 0
    for step in 2 ** np.arange(depth)[::-1]:
        below = below + (values >= table[below + (step - 1)]).astype(np.int64) * step
    return below


def _nearest(rule: NearestPoint, scores: Any) -> Any:
    half_squares = np.square(rule.points).sum(axis=1, keepdims=True) / 2
    return (rule.points @ np.rint(scores / rule.step) - half_squares).argmax(axis=0)


def _winner(rule: WinningScore, scores: Any) -> Any:
    return _interval(rule.edges, 2 * scores.argmax(axis=0).astype(np.float64) + np.max(scores, axis=0))


def _discriminant(rule: Discriminant, scores: Any) -> Any:
    logs = np.concatenate([np.log(scores + offset[:, None]) for offset in rule.offsets])
    densities = np.exp((rule.slopes[:, :-1] @ logs + rule.slopes[:, -1:]).clip(-300, 300))
    sensitivity = ((rule.numerator[None] @ densities) / (rule.denominator[None] @ densities))[0]
    return _interval(rule.edges, sensitivity) * len(rule.regions) + (rule.regions @ densities).argmax(axis=0)


CELLS: dict[type, Any] = {NearestPoint: _nearest, WinningScore: _winner, Discriminant: _discriminant}
