"""The reference result: limits at which pyhf's own hypothesis test gives the wanted CLs."""

import functools
import math

import pyhf

from analysis.inference.engine.newton import FitError
from analysis.inference.engine.profile import find_root
from analysis.inference.models.spec import Workspace

PRECISION = 1e-4  # relative
FIT_TOLERANCE = 1e-9  # with pyhf's default, a fit along a shallow mu stops early and CLs is off by up to 1%


def pyhf_limits(
    workspace: Workspace, alpha: float, observed: float, expected: tuple[float, ...]
) -> tuple[float, tuple[float, ...]]:
    """Each search starts at the given estimate. That saves most of the tests, and the roots are pyhf's all the same."""
    spec = pyhf.Workspace(workspace)
    model = spec.model()
    data, poi = spec.data(model), model.config.poi_index

    @functools.cache
    def hypotest(mu: float) -> list[float]:
        """The observed CLs, then the five expected."""
        start, bounds = model.config.suggested_init(), model.config.suggested_bounds()
        start[poi], bounds[poi] = 0.0, (0.0, 10 * mu)
        try:
            cls, band = pyhf.infer.hypotest(mu, data, model, start, bounds, return_expected_set=True)
        except pyhf.exceptions.FailedMinimization as error:
            raise FitError(f"pyhf's fit did not converge at {model.config.poi_name} = {mu:g}: {error}") from None
        return [float(cls), *map(float, band)]

    def limit(column: int, guess: float) -> float:
        if math.isinf(guess):  # pyhf's fits cannot follow mu that far
            return guess
        last = (0.0, 0.0)  # CLs is 1 at mu = 0

        def probe(mu: float) -> tuple[float, float]:
            """The secant method on sqrt(-ln CLs), which is nearly linear in mu."""
            nonlocal last
            cls = hypotest(mu)[column]
            if not 0 < cls <= 1:
                raise FitError(f"pyhf gives CLs = {cls} at {model.config.poi_name} = {mu:g}")
            height, target = math.sqrt(-math.log(cls)), math.sqrt(-math.log(alpha))
            slope, last = (height - last[1]) / (mu - last[0]), (mu, height)
            return height / target, mu + (target - height) / slope if slope > 0 else math.nan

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
