"""Yields for which no Poisson likelihood exists are refused by name, before any fit."""

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.constraints import NEGLIGIBLE
from analysis.inference.likelihood import Yields
from analysis.inference.model import FitModel


def check_yields(model: FitModel, needs_background: bool, needs_signal: bool) -> None:
    background, both = (Yields(model, model.with_mu(model.parameters.start, mu)) for mu in (0.0, 1.0))
    _check_total(model, both, "all samples")
    if needs_background:
        _check_total(model, background, "the background")
    if needs_signal and not np.any(both.total() != background.total()):
        raise AnalysisError(f"the samples that {model.names[model.poi]!r} scales have no yield: there is no signal")
    if any(stack.shape_parameters.size for stack in model.stacks):
        for sign, side in ((-1, "lo_data"), (1, "hi_data")):
            _check_variations(model, both, sign, side)


def _check_total(model: FitModel, yields: Yields, what: str) -> None:
    total = yields.total()
    for index in ((total < -NEGLIGIBLE) | ((total < NEGLIGIBLE) & (model.counts > 0))).nonzero()[0].tolist():
        samples = yields.in_bin(index)
        lowest = min(samples, key=samples.__getitem__)
        raise AnalysisError(
            f"{model.describe_bin(index)}: the total of {what} is {_rounded(total[index])} where "
            f"{model.counts[index]:g} are observed, which has no likelihood (the lowest sample is {lowest!r}, with "
            f"{_rounded(samples[lowest])}); merge the bin with another"
        )


def _check_variations(model: FitModel, yields: Yields, sign: int, side: str) -> None:
    """One sample's variation may be negative in a bin; the total over all samples may not."""
    total = yields.total()
    varied: NDArray = np.tile(total * (1 + 1e-12) + NEGLIGIBLE, (len(model.names), 1))
    for stack in model.stacks:
        odd, even = yields.factors[stack.rows] @ stack.shifts
        varied[stack.shape_parameters, stack.bins] += even + sign * odd
    for parameter, index in np.argwhere(varied < 0):
        changes = {
            sample: yields.factors[stack.rows][row]
            * (stack.shifts[:, shape, row, index - stack.bins.start] @ (sign, 1))
            for stack in model.stacks
            if stack.bins.start <= index < stack.bins.stop
            for shape in (stack.shape_parameters == parameter).nonzero()[0]
            for row, sample in enumerate(stack.samples)
        }
        raise AnalysisError(
            f"{model.describe_bin(index)}, sample {min(changes, key=changes.__getitem__)!r}: {side} of histosys "
            f"{model.names[parameter]!r} makes the total over all samples negative ({varied[parameter, index]:g})"
        )


def _rounded(value: float) -> str:
    return f"{value if abs(value) > NEGLIGIBLE else 0:g}"
