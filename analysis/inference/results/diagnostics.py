"""How well the model describes the data: post-fit yields and goodness of fit, from the best fit with mu >= 0."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.criteria import goodness_needs_toys
from analysis.inference.engine.likelihood import Point, asimov_data
from analysis.inference.engine.ranges import bindings_at, range_warnings
from analysis.inference.engine.toys.ensemble import TIE, Ensemble
from analysis.inference.engine.toys.hypotheses import Hypothesis
from analysis.inference.engine.toys.settings import PRECISION, Calculator, ToyCount, ToyRun, ToySettings
from analysis.inference.models.spec import Workspace
from analysis.inference.results.covariance import best_point, covariance, model_with_mu
from analysis.support.threads import on_one_thread


@dataclass(frozen=True)
class PostfitChannel:
    """The yields of one channel after a fit. Each list has one number for each bin."""

    name: str
    samples: dict[str, list[float]]
    total: list[float]
    total_error: list[float]
    data: list[float]


@dataclass(frozen=True)
class Postfit:
    """The yields of all channels after a fit, which gave or held the signal strength `mu`."""

    mu: float
    channels: list[PostfitChannel]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GoodnessOfFit:
    """The fit against the saturated model.

    Args:
        statistic: Twice their log-likelihood ratio.
        degrees_of_freedom: The bins, less the free parameters.
        p_value: None without a degree of freedom, which leaves nothing to test.
        calculator: `asymptotic` or `toys`, whichever was used.
        p_value_error: The statistical error from the number of toys; 0 without toys.
        toys: How many toys there were, if any.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    statistic: float
    degrees_of_freedom: int
    p_value: float | None
    calculator: str = "asymptotic"
    p_value_error: float = 0.0
    toys: ToyCount | None = None
    warnings: list[str] = field(default_factory=list)


@on_one_thread()
def postfit_yields(workspace: Workspace, mu: float | None = None) -> Postfit:
    """Return each sample's yields after the fit, and the total with its error.

    Args:
        workspace: A pyhf workspace.
        mu: Holds the signal strength, as 0 does for a background-only fit.
    """
    model = model_with_mu(workspace, mu)
    point = best_point(model)
    errors = np.sqrt(np.maximum(point.expected_variance(covariance(model, point)), 0.0))
    channels = []
    for name, bins in model.channels.items():
        channel = PostfitChannel(
            name=name,
            samples=_yields_by_sample(point, bins),
            total=_without_dust(point.expected[bins]),
            total_error=errors[bins].tolist(),
            data=model.counts[bins].tolist(),
        )
        channels.append(channel)
    return Postfit(float(point.values[model.poi]), channels, range_warnings(bindings_at(point)))


def _yields_by_sample(point: Point, bins: slice) -> dict[str, list[float]]:
    """Return the fitted yields of each sample in the bins of one channel."""
    samples: dict[str, list[float]] = {}
    for stack, (rest, scaled) in zip(point.likelihood.model.stacks, point.yields.parts_by_sample, strict=True):
        if not bins.start <= stack.bins.start < bins.stop:
            continue
        yields = rest + scaled * point.gamma[stack.bins]
        for sample, row in zip(stack.samples, yields, strict=True):
            samples.setdefault(sample, []).extend(_without_dust(row))
    return samples


@on_one_thread()
def goodness_of_fit(
    workspace: Workspace,
    mu: float | None = None,
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> GoodnessOfFit:
    """Return the probability of a fit that is at least as bad.

    Args:
        workspace: A pyhf workspace.
        mu: Holds the signal strength, as 0 does for a background-only fit.
        calculator: `asymptotic` for a chi-square, `toys`, or `auto`, which takes toys where bins hold too few events.
        toys: A fixed number of toys, in place of a precision.
        seed: Decides the toys.
        precision: Toys are added until the p-value has this absolute error.
        run: To follow the toys' progress, or to share them among jobs.
    """
    settings = ToySettings(calculator, toys, seed, precision, run)
    model = model_with_mu(workspace, mu)
    point = best_point(model)
    free = np.count_nonzero(model.parameters.unconstrained) + np.count_nonzero(model.bin_factors.unconstrained)
    could_be_filled = point.yields.jacobians().any(axis=(0, 1)) | (point.expected > 0)
    degrees = int(np.count_nonzero(could_be_filled) - free)
    statistic = max(2 * point.nll, 0.0)
    warnings = range_warnings(bindings_at(point))
    if degrees <= 0:
        return GoodnessOfFit(statistic, degrees, None, warnings=warnings)
    if settings.wants_toys(lambda: statistic > TIE and goodness_needs_toys(point.expected[could_be_filled], degrees)):
        return replace(_goodness_from_toys(point, statistic, degrees, settings), warnings=warnings)
    from scipy.special import chdtrc

    return GoodnessOfFit(statistic, degrees, float(chdtrc(degrees, statistic)), warnings=warnings)


def _goodness_from_toys(point: Point, statistic: float, degrees: int, settings: ToySettings) -> GoodnessOfFit:
    model = point.likelihood.model
    fitted = Hypothesis(point.values, asimov_data(model, point.values, point.gamma))
    ensemble = Ensemble(model, [fitted], fitted, settings, hypotheses=1, passes=1)

    def estimate() -> tuple[GoodnessOfFit, float]:
        worse = 2 * ensemble.best().nll >= statistic - TIE
        p_value = float(worse.sum() + 1) / (len(worse) + 1)  # the data count as one more, so it is never zero
        error = math.sqrt(p_value * (1 - p_value) / len(worse))
        return GoodnessOfFit(statistic, degrees, p_value, "toys", error, ensemble.count()), error

    return ensemble.until_precise(estimate)


def _without_dust(yields: NDArray) -> list[float]:
    """Return the yields as a list, with 0 for what the stand-in for a factor of zero has left."""
    return np.where(np.abs(yields) > NEGLIGIBLE, yields, 0.0).tolist()
