"""The reference result: limits at which pyhf's own hypothesis test gives the wanted CLs."""

import functools
import math

import pyhf

from analysis.errors import AnalysisError
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.profile import find_root
from analysis.inference.models.spec import PYHF_VERSION, Workspace

PRECISION = 1e-4  # relative
FIT_TOLERANCE = 1e-9  # with pyhf's default, a fit along a shallow mu stops early and CLs is off by up to 1%


def pyhf_limits(
    workspace: Workspace, alpha: float, observed: float, expected: tuple[float, ...]
) -> tuple[float, tuple[float, ...]]:
    """Return pyhf's observed limit and the five expected. Ours are where the searches start, which saves tests."""
    if workspace["version"] != PYHF_VERSION:
        raise AnalysisError("pyhf cannot express this model, with its formulas or a datacard's terms; use 'native'")
    spec = pyhf.Workspace(workspace)
    model = spec.model()
    data = spec.data(model)
    poi = model.config.poi_index
    target = math.sqrt(-math.log(alpha))

    @functools.cache
    def hypotest(mu: float) -> list[float]:
        """Return the observed CLs, then the five expected."""
        start = model.config.suggested_init()
        start[poi] = 0.0
        bounds = model.config.suggested_bounds()
        bounds[poi] = (0.0, 10 * mu)
        try:
            cls, band = pyhf.infer.hypotest(mu, data, model, start, bounds, return_expected_set=True)
        except pyhf.exceptions.FailedMinimization as error:
            raise FitError(f"pyhf's fit did not converge at {model.config.poi_name} = {mu:g}: {error}") from None
        return [float(cls), *map(float, band)]

    def limit(column: int, guess: float) -> float:
        if math.isinf(guess):  # pyhf's fits cannot follow mu that far
            return guess
        last_mu, last_height = 0.0, 0.0  # CLs is 1 at mu = 0

        def probe(mu: float) -> tuple[float, float]:
            """Take a step of the secant method on sqrt(-ln CLs), which is nearly linear in mu."""
            nonlocal last_mu, last_height
            cls = hypotest(mu)[column]
            if not 0 < cls <= 1:
                raise FitError(f"pyhf gives CLs = {cls} at {model.config.poi_name} = {mu:g}")
            height = math.sqrt(-math.log(cls))
            slope = (height - last_height) / (mu - last_mu)
            last_mu, last_height = mu, height
            estimate = mu + (target - height) / slope if slope > 0 else math.nan
            return height / target, estimate

        root = find_root(probe, guess, 100 * guess, PRECISION)
        if math.isinf(root):
            raise FitError(f"pyhf's CLs stays above {alpha:g} up to {model.config.poi_name} = {100 * guess:g}")
        return root

    users_backend = pyhf.get_backend()
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=FIT_TOLERANCE))
    try:
        return limit(0, observed), tuple(limit(column, guess) for column, guess in enumerate(expected, 1))
    finally:
        pyhf.set_backend(*users_backend)
