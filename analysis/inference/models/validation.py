"""Yields for which no Poisson likelihood exists are refused by name, before any fit."""

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.yields import Yields


def check_yields(model: FitModel, needs_background: bool, needs_signal: bool) -> None:
    """Raise if the nominal total of a bin has no likelihood, or if a signal is needed and there is none.

    Samples and variations may be negative. So may a total far from where the fit goes, as it then stays away.
    """
    if model.other_factors:
        _check_factors(model)
    if model.poi_range:  # a formula may mean nothing at 0 or at 1
        _check_total(
            model, Yields(model, model.parameters.start), "the background" if needs_background else "all samples"
        )
        return
    background = Yields(model, model.with_mu(model.parameters.start, 0.0))
    both = Yields(model, model.with_mu(model.parameters.start, 1.0))
    signal = both.total() - background.total()
    _check_total(model, both, "all samples", exempt=signal != 0)  # these bins have a likelihood at some other mu
    if needs_background:
        _check_total(model, background, "the background")
    if needs_signal and not signal.any():
        raise AnalysisError(f"the samples that {model.names[model.poi]!r} scales have no yield: there is no signal")


def _check_factors(model: FitModel) -> None:
    """Raise if a formula is undefined where every fit starts."""
    with np.errstate(all="ignore"):
        factors = Yields(model, model.parameters.start).factors
    for stack in model.stacks:
        is_undefined = ~np.isfinite(factors[stack.rows])
        if is_undefined.any():
            raise AnalysisError(
                f"{model.describe_bin(stack.bins.start)}, sample {stack.samples[is_undefined.argmax()]!r}: its formula "
                "is not a finite number at the parameters' initial values"
            )


def _check_total(model: FitModel, yields: Yields, what: str, exempt: NDArray | bool = False) -> None:
    total = yields.total()
    impossible = (total < -NEGLIGIBLE) | ((total < NEGLIGIBLE) & (model.counts > 0))
    impossible &= np.logical_not(exempt)
    if impossible.any():
        impossible &= ~_has_free_factor(model, yields)
    if impossible.any():
        index = int(impossible.argmax())
        samples = yields.in_bin(index)
        lowest = min(samples, key=samples.__getitem__)
        raise AnalysisError(
            f"{model.describe_bin(index)}: the total of {what} is {_rounded(total[index])} where "
            f"{model.counts[index]:g} are observed, which has no likelihood (the lowest sample is {lowest!r}, with "
            f"{_rounded(samples[lowest])}); merge the bin with another"
        )


def _has_free_factor(model: FitModel, yields: Yields) -> NDArray:
    """Mark the bins that a free factor changes. Its start value means nothing, so only a fit can judge them."""
    parameters = model.parameters
    is_free = parameters.unconstrained
    if model.mu_range != model.poi_range:  # it is a signal strength, or a limit takes it as one
        is_free[model.poi] = False
    changes_by_factor = yields.jacobians().sum(axis=0)[is_free]
    return (np.abs(changes_by_factor) > NEGLIGIBLE).any(axis=0)


def _rounded(value: float) -> str:
    return f"{value if abs(value) > NEGLIGIBLE else 0:g}"
