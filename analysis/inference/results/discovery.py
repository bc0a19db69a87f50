"""The significance of an excess, from the test statistic q0."""

import math
from dataclasses import dataclass, field

from analysis.inference.engine.asymptotics import log_tail
from analysis.inference.engine.criteria import significance_needs_toys
from analysis.inference.engine.likelihood import asimov_data
from analysis.inference.engine.profile import Conditional, Profile, bindings_of, with_signed_mu
from analysis.inference.engine.ranges import range_warnings
from analysis.inference.engine.toys.excess import Excess, toy_significance
from analysis.inference.engine.toys.hypotheses import hypothesis_of
from analysis.inference.engine.toys.settings import PRECISION, Calculator, ToyCount, ToyRun, ToySettings
from analysis.inference.engine.yields import Yields
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace
from analysis.support.threads import on_one_thread

WALL_DEPTH = 1e-3  # events; a fit leaves an empty bin less negative than this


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
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """

    observed: float
    expected: float
    p_value: float
    calculator: str = "asymptotic"
    observed_error: float = 0.0
    expected_error: float = 0.0
    toys: ToyCount | None = None
    warnings: list[str] = field(default_factory=list)


@on_one_thread()
def discovery_significance(
    workspace: Workspace,
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> Significance:
    """Return the observed significance, and that expected with the nuisance parameters of the fit at mu = 1.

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

    asimov, is_physical = _asimov_with_signal(profile, background)
    signal = asimov.at(1.0) if is_physical else asimov.best()
    null = asimov.at(0.0)
    q_expected = max(2 * (null.nll - signal.nll), 0.0)
    expected = Excess(hypothesis_of(asimov, null), hypothesis_of(asimov, signal), q_expected)

    warnings = range_warnings(bindings_of([background, best, null]))
    if not is_physical:
        warnings.append("The predicted signal makes the total of a bin negative; the expected significance takes zero.")

    def needs_toys() -> bool:
        if significance_needs_toys(model, observed, median=False):
            return True
        return significance_needs_toys(model, expected, median=True)

    if not settings.wants_toys(needs_toys):
        z = math.sqrt(q_observed)
        return Significance(z, math.sqrt(expected.q), math.exp(log_tail(z)), warnings=warnings)
    of_data = toy_significance(model, observed, settings, median=False)
    of_median = toy_significance(model, expected, settings, median=True)
    return Significance(
        observed=of_data.value,
        expected=of_median.value,
        p_value=math.exp(log_tail(of_data.value)),
        calculator="toys",
        observed_error=of_data.error,
        expected_error=of_median.error,
        toys=of_data.toys + of_median.toys,
        warnings=warnings,
    )


def _asimov_with_signal(profile: Profile, background: Conditional) -> tuple[Profile, bool]:
    """Return the profile of Asimov data with mu = 1, and whether no bin of theirs had to be raised to zero."""
    model = profile.model
    # On blind data, a fit with a signal that is known to be absent would drag the background down.
    source = background
    if not background.is_perfect:
        source = profile.at_if_possible(1.0) or background
    values = model.with_mu(source.values, 1.0)
    gamma = profile.likelihood(source.values).gamma
    is_physical = Yields(model, values).total(gamma).min() > -WALL_DEPTH
    return Profile(model, asimov_data(model, values, gamma), values), bool(is_physical)


def signed_significance(workspace: Workspace) -> float:
    """Return the asymptotic significance, negative for a deficit. Without a signal it should be a standard normal.

    Args:
        workspace: A pyhf workspace.
    """
    model = with_signed_mu(read_model(workspace, needs_background=True))
    profile = Profile(model, model.data)
    background = profile.at(0.0)
    best = profile.best()
    q = max(2 * (background.nll - best.nll), 0.0)
    return math.copysign(math.sqrt(q), best.mu)
