"""CLs tests and upper limits with the test statistic q-tilde."""

import math
from dataclasses import dataclass

from analysis.errors import AnalysisError
from analysis.inference.asymptotics import BANDS, AsymptoticCLs, alpha_of, expected_cls, log_cls
from analysis.inference.criteria import limit_needs_toys, median_needs_toys
from analysis.inference.newton import TOLERANCE
from analysis.inference.reader import read_model
from analysis.inference.spec import Workspace
from analysis.inference.toys.exclusion import Estimates, toy_cls, toy_limits
from analysis.inference.toys.settings import PRECISION, Calculator, ToyCount, ToyRun, ToySettings

NO_ERRORS = (0.0,) * len(BANDS)
SCAN_TOYS = 500  # of each hypothesis


@dataclass(frozen=True)
class _WithBands:
    observed: float
    expected: tuple[float, ...]
    calculator: str = "asymptotic"
    observed_error: float = 0.0
    expected_errors: tuple[float, ...] = NO_ERRORS
    toys: ToyCount | None = None


@dataclass(frozen=True)
class Limit(_WithBands):
    """Upper limits on the parameter of interest.

    Args:
        observed: The limit from the data. For Asimov data it is the median.
        expected: The limits without a signal, from -2 to +2 sigma.
        calculator: `asymptotic` or `toys`, whichever was used.
        observed_error: The statistical error from the number of toys; 0 without toys.
        expected_errors: The same for each expected limit.
        toys: How many toys there were, if any.
    """


@dataclass(frozen=True)
class HypothesisTest(_WithBands):
    """CLs values, in the fields of a `Limit`."""


def _from_toys(estimates: Estimates) -> tuple:
    (observed, *expected), (observed_error, *errors), toys = estimates
    return observed, tuple(expected), "toys", observed_error, tuple(errors), toys


def cls(
    workspace: Workspace,
    mu: float = 1.0,
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> HypothesisTest:
    """The observed and expected CLs of one signal strength.

    Args:
        workspace: A pyhf workspace.
        mu: The signal strength to test.
        calculator: `asymptotic`, `toys`, or `auto` for the one that `upper_limit` would take.
        toys: A fixed number of toys for each of the two hypotheses, in place of a precision.
        seed: Decides the toys.
        precision: As for the limit; the observed and the median CLs get four times this relative error.
        run: To follow the toys' progress, or to share them among jobs.
    """
    if not 0 <= mu < math.inf:
        raise AnalysisError(f"the signal strength to test must be a number of 0 or more, not {mu}")
    settings = ToySettings(calculator, toys, seed, precision, run)
    asymptotic = AsymptoticCLs(read_model(workspace, needs_background=True))
    if mu and settings.wants_toys(lambda: _test_needs_toys(asymptotic)):
        return HypothesisTest(*_from_toys(toy_cls(asymptotic, float(mu), settings)))
    q_asimov = 2 * asymptotic.asimov.at(mu).nll if mu else 0.0
    q = q_asimov if asymptotic.data_are_asimov else asymptotic.q_observed(mu, TOLERANCE)[0]
    return HypothesisTest(math.exp(log_cls(q, q_asimov)), tuple(expected_cls(q_asimov, band) for band in BANDS))


def _test_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    try:
        return limit_needs_toys(asymptotic)
    except AnalysisError:  # there is no limit to be wrong about, but there is still a CLs
        return False


def upper_limit(
    workspace: Workspace,
    confidence_level: float = 0.95,
    backend: str = "native",
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> Limit:
    """The signal strengths at which CLs = 1 - confidence_level, wherever the workspace bounds that parameter.

    Args:
        workspace: A pyhf workspace.
        confidence_level: From 0.5 to below 1.
        backend: `native`, or `pyhf` for the roots of pyhf's own asymptotic test.
        calculator: `asymptotic`, `toys`, or `auto`, which takes toys where they would change a limit by over 3%.
        toys: A fixed number of toys for each of the two hypotheses, in place of a precision.
        seed: Decides the toys.
        precision: Toys are added until each of the six limits has this relative error.
        run: To follow the toys' progress, or to share them among jobs.
    """
    if backend not in ("native", "pyhf"):
        raise AnalysisError(f"unknown backend {backend!r}; choose 'native' or 'pyhf'")
    if backend == "pyhf" and calculator == "toys":
        raise AnalysisError("the backend 'pyhf' is asymptotic only; toys need the backend 'native'")
    settings, alpha = ToySettings(calculator, toys, seed, precision, run), alpha_of(confidence_level)
    asymptotic = AsymptoticCLs(read_model(workspace, needs_background=True))
    expected = tuple(asymptotic.expected_limit(alpha, band) for band in BANDS)
    observed = asymptotic.observed_limit(alpha)
    if backend == "pyhf":
        from analysis.inference.reference import pyhf_limits

        return Limit(*pyhf_limits(workspace, alpha, observed, expected))
    if settings.wants_toys(lambda: limit_needs_toys(asymptotic)):
        return Limit(*_from_toys(toy_limits(asymptotic, alpha, settings)))
    return Limit(observed, expected)


def quick_expected_limits(workspace: Workspace, confidence_level: float = 0.95) -> tuple[float, ...]:
    """Expected limits from -2 to +2 sigma, for comparing hundreds of binnings by their medians.

    Toys are taken only where the median needs them, and few: it is then good to about 2%.

    Args:
        workspace: A pyhf workspace.
        confidence_level: From 0.5 to below 1.
    """
    alpha, asymptotic = alpha_of(confidence_level), AsymptoticCLs(read_model(workspace, needs_background=True))
    expected = tuple(asymptotic.expected_limit(alpha, band) for band in BANDS)
    if median_needs_toys(asymptotic):
        return tuple(toy_limits(asymptotic, alpha, ToySettings("toys", SCAN_TOYS), coarse=True).values)
    return expected
