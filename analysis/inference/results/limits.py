"""CLs tests and upper limits with the test statistic q-tilde."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

from analysis.errors import AnalysisError
from analysis.inference.engine.asymptotics import BANDS, AsymptoticCLs, alpha_of, expected_cls, log_cls
from analysis.inference.engine.criteria import limit_needs_toys, median_needs_toys
from analysis.inference.engine.newton import TOLERANCE, FitError
from analysis.inference.engine.ranges import range_warnings
from analysis.inference.engine.toys.exclusion import Estimates, toy_cls, toy_limits
from analysis.inference.engine.toys.settings import PRECISION, Calculator, ToyCount, ToyRun, ToySettings
from analysis.inference.models.reader import read_model
from analysis.inference.models.spec import Workspace
from analysis.support.progress import Progress
from analysis.support.threads import on_one_thread
from analysis.support.unbounded import MaybeUnbounded

NO_ERRORS = (0.0,) * len(BANDS)
SCAN_TOYS = 500  # of each hypothesis
DISAGREEMENT = 0.01  # between pyhf's limit and ours, above which a result mentions both
EMPTIED = 0.01  # the fraction of its background below which a negative signal has emptied a bin


@dataclass(frozen=True)
class _WithBands:
    observed: float
    expected: tuple[MaybeUnbounded, ...]
    calculator: str = "asymptotic"
    observed_error: float = 0.0
    expected_errors: tuple[float, ...] = NO_ERRORS
    toys: ToyCount | None = None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_toys(cls, estimates: Estimates) -> Self:
        """Return the result that holds the toys' estimates."""
        observed, *expected = estimates.values
        observed_error, *expected_errors = estimates.errors
        return cls(observed, tuple(expected), "toys", observed_error, tuple(expected_errors), estimates.toys)


@dataclass(frozen=True)
class Limit(_WithBands):
    """Upper limits on the parameter of interest.

    Args:
        observed: The limit from the data. For Asimov data it is the median.
        expected: The limits without a signal, from -2 to +2 sigma. One that is unbounded is infinite.
        calculator: `asymptotic` or `toys`, whichever was used.
        observed_error: The statistical error from the number of toys; 0 without toys.
        expected_errors: The same for each expected limit.
        toys: How many toys there were, if any.
        warnings: What a reader must know, first of all whether a parameter's range binds.
    """


@dataclass(frozen=True)
class HypothesisTest(_WithBands):
    """CLs values, in the fields of a `Limit`."""


@on_one_thread()
def cls(
    workspace: Workspace,
    mu: float = 1.0,
    calculator: Calculator = "auto",
    toys: int | None = None,
    seed: int = 0,
    precision: float = PRECISION,
    run: ToyRun | None = None,
) -> HypothesisTest:
    """Return the observed and expected CLs of one signal strength.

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
    if mu and asymptotic.is_impossible(mu):
        warning = f"A signal strength of {mu:g} makes the total of a bin negative, which excludes it."
        return HypothesisTest(0.0, (0.0,) * len(BANDS), warnings=[warning])
    q_asimov = 2 * asymptotic.asimov.at(mu).nll if mu else 0.0
    q = q_asimov
    if not asymptotic.data_are_asimov:
        q, _ = asymptotic.q_observed(mu, TOLERANCE)
    warnings = range_warnings(asymptotic.bindings(mu, expected=[]))
    if mu and settings.wants_toys(lambda: _test_needs_toys(asymptotic)):
        test = HypothesisTest.from_toys(toy_cls(asymptotic, float(mu), settings))
        return replace(test, warnings=warnings)
    expected = tuple(expected_cls(q_asimov, band) for band in BANDS)
    return HypothesisTest(math.exp(log_cls(q, q_asimov)), expected, warnings=warnings)


def _test_needs_toys(asymptotic: AsymptoticCLs) -> bool:
    try:
        return limit_needs_toys(asymptotic)
    except AnalysisError:  # there is no limit to be wrong about, but there is still a CLs
        return False


@on_one_thread()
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
    """Return the signal strengths at which CLs = 1 - confidence_level, wherever the workspace bounds that parameter.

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
    settings = ToySettings(calculator, toys, seed, precision, run)
    alpha = alpha_of(confidence_level)
    asymptotic = AsymptoticCLs(read_model(workspace, needs_background=True))
    observed, expected = _asymptotic_limits(asymptotic, alpha)
    warnings = range_warnings(asymptotic.bindings(observed, expected))
    warnings += _emptied_bins(asymptotic, observed, expected)
    if backend == "pyhf":
        from analysis.inference.results.pyhf_reference import pyhf_limits

        limit = Limit(*pyhf_limits(workspace, alpha, observed, expected))
        if not math.isclose(limit.observed, observed, rel_tol=DISAGREEMENT):
            warnings.append(
                f"The native limit is {observed:.4g}. pyhf's fit can stop short of the minimum, above all "
                "where a free factor is far from 1."
            )
    elif settings.wants_toys(lambda: limit_needs_toys(asymptotic)):
        try:
            limit = Limit.from_toys(toy_limits(asymptotic, alpha, settings))
        except FitError as error:
            if calculator == "toys" or not asymptotic.is_overwhelming:
                raise
            limit = Limit(observed, expected)  # the observed limit of a measurement is worth more than its bands
            warnings.append(f"The expected limits may be far off: this large excess calls for toys, but {error}.")
    else:
        limit = Limit(observed, expected)
    return replace(limit, warnings=warnings + _unbounded_bands(asymptotic, limit))


def _asymptotic_limits(asymptotic: AsymptoticCLs, alpha: float) -> tuple[float, tuple[float, ...]]:
    """Return the observed limit and the five expected, by the formulae."""
    progress = Progress()
    expected = []
    for band in BANDS:
        expected.append(asymptotic.expected_limit(alpha, band))
        # The observed limit takes as long as all of these.
        progress(len(expected) / (2 * len(BANDS)), "of the asymptotic limits")
    return asymptotic.observed_limit(alpha), tuple(expected)


def _emptied_bins(asymptotic: AsymptoticCLs, observed: float, expected: tuple[float, ...]) -> list[str]:
    """Return a warning if a limit lies where a negative signal uses up a bin's background, since that alone sets it."""
    model = asymptotic.model
    background = asymptotic.asimov.fits[0].means.counts
    highest = max(filter(math.isfinite, expected), default=observed)
    for fit in (asymptotic.observed.nearest(observed), asymptotic.asimov.nearest(highest)):
        is_emptied = asymptotic.negative_signal & (fit.means.counts <= EMPTIED * background)
        if is_emptied.any():
            return [
                f"Near {model.names[model.poi]} = {fit.mu:.3g} the negative signal cancels the background of "
                f"{model.describe_bin(int(is_emptied.argmax()))}, and a higher one has no likelihood. That sets a "
                "limit; if the signal there is only noise, merge the bin with another."
            ]
    return []


def _unbounded_bands(asymptotic: AsymptoticCLs, limit: Limit) -> list[str]:
    """Return a warning that names the lowest band without a limit, if there is one."""
    model = asymptotic.model
    for band, expected in zip(BANDS, limit.expected, strict=True):
        if math.isinf(expected):
            where = f"{band:+d} sigma" if band else "the median"
            return [
                f"The expected limit is unbounded from {where} on: with such data, the other parameters could absorb "
                f"any value of {model.names[model.poi]!r}."
            ]
    return []


@on_one_thread()
def quick_expected_limits(workspace: Workspace, confidence_level: float = 0.95) -> tuple[float, ...]:
    """Return the expected limits from -2 to +2 sigma, for comparing hundreds of binnings by their medians.

    Toys are taken only where the median needs them, and few: it is then good to about 2%.

    Args:
        workspace: A pyhf workspace.
        confidence_level: From 0.5 to below 1.
    """
    alpha = alpha_of(confidence_level)
    asymptotic = AsymptoticCLs(read_model(workspace, needs_background=True))
    expected = tuple(asymptotic.expected_limit(alpha, band) for band in BANDS)
    asymptotic.require_bounded(expected[BANDS.index(0)])
    if median_needs_toys(asymptotic):
        estimates = toy_limits(asymptotic, alpha, ToySettings("toys", SCAN_TOYS), coarse=True)
        return tuple(estimates.values)
    return expected
