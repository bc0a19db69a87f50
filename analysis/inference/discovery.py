"""The significance of an excess, from the test statistic q0."""

import math
from dataclasses import dataclass

from analysis.inference.asymptotics import log_tail
from analysis.inference.criteria import significance_needs_toys
from analysis.inference.likelihood import asimov_data
from analysis.inference.profile import Profile
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace
from analysis.inference.toys.excess import Excess, toy_significance
from analysis.inference.toys.hypotheses import hypothesis_of
from analysis.inference.toys.settings import PRECISION, Calculator, ToyCount, ToyRun, ToySettings


@dataclass(frozen=True)
class Significance:
    """In standard deviations.

    Args:
        observed: 0 without an excess.
        expected: The median for mu = 1.
        p_value: Belongs to `observed`.
        calculator: `asymptotic` or `toys`, whichever was used.
        observed_error: The statistical error from the number of toys; 0 without toys.
        expected_error: The same for `expected`.
        toys: How many toys there were, if any.
    """

    observed: float
    expected: float
    p_value: float
    calculator: str = "asymptotic"
    observed_error: float = 0.0
    expected_error: float = 0.0
    toys: ToyCount | None = None


def discovery_significance(
    workspace: Workspace,
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> Significance:
    """The observed significance, and that expected with the nuisance parameters of the fit to the data at mu = 1.

    Args:
        workspace: A pyhf workspace.
        calculator: `asymptotic`, `toys`, or `auto`, which takes toys where the formulae would be off.
        toys: A fixed number of toys for each of the two hypotheses, in place of a precision.
        seed: Decides the toys.
        precision: Toys are added until the significance has this relative error; below 1 sigma, this absolute one.
        run: To follow the toys' progress, or to share them among jobs.
    """
    settings = ToySettings(calculator, toys, seed, precision, run)
    model = read_model(workspace, needs_background=True)
    profile = Profile(model, model.data)
    background = profile.at(0.0)
    best = profile.best()
    q_observed = max(2 * (background.nll - best.nll), 0.0) if best.mu > 0 else 0.0
    observed = Excess(hypothesis_of(profile, background), hypothesis_of(profile, best), q_observed)
    # On blind data, a fit with a signal that is known to be absent would drag the background down.
    source = background if background.is_perfect else profile.at(1.0)
    values, gamma = model.with_mu(source.values, 1.0), profile.likelihood(source.values).gamma
    asimov = Profile(model, asimov_data(model, values, gamma), values)
    signal, null = asimov.at(1.0), asimov.at(0.0)
    expected = Excess(hypothesis_of(asimov, null), hypothesis_of(asimov, signal), max(2 * null.nll, 0.0))
    results = (observed, False), (expected, True)
    if not settings.wants_toys(lambda: any(significance_needs_toys(model, *each) for each in results)):
        return Significance(math.sqrt(q_observed), math.sqrt(expected.q), math.exp(log_tail(math.sqrt(q_observed))))
    z, error, count = toy_significance(model, observed, settings, median=False)
    median, median_error, more = toy_significance(model, expected, settings, median=True)
    return Significance(z, median, math.exp(log_tail(z)), "toys", error, median_error, count + more)


def signed_significance(workspace: Workspace) -> float:
    """The asymptotic significance, negative for a deficit. Without a signal it should be a standard normal.

    Args:
        workspace: A pyhf workspace.
    """
    model = read_model(workspace, needs_background=True)
    profile = Profile(model, model.data)
    background, best = profile.at(0.0), profile.best(floor=-math.inf)
    return math.copysign(math.sqrt(max(2 * (background.nll - best.nll), 0.0)), best.mu)
