"""One set of toys for every hypothesis of a result.

The toys are drawn in turn from a few sources that span the hypotheses and the tails in question. Weighted with
L(hypothesis) / mean L(source), they stand for any hypothesis among those. They come in blocks that depend only on the
seed and the block's number, so it does not matter who fits a block, or when.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.likelihood import Likelihood, bins_of_negative_signal, nominal_totals
from analysis.inference.engine.many_fits import Fits, Terrain, fit_all
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, joined
from analysis.inference.engine.toys.settings import MAX_TOYS, PRECISION, ToyCount, ToyRun, ToySettings

BLOCK = 500
FIRST_TOYS = 2_000  # at the default precision
MOST_TOYS = 50_000  # likewise; a quantile that falls between two counts is never pinned down
MOST_COSTLY_TOYS = 4_000  # of a large model, where 50,000 would take hours
TIE = 1e-3  # values of a test statistic that differ by less are equal; a fit is good to a tenth of this
REPLICAS = 40
MOST_FAILED = 0.01
KEPT_NUMBERS = 20_000_000  # of the toys' data; beyond that they are drawn again when needed
FIRST_TRY, RETRIED, FAILED = range(3)

Result = TypeVar("Result")


class Ensemble:
    """Fits take their first steps with the curvature at `typical`. `name` tells apart the ensembles of one result."""

    def __init__(
        self,
        model: FitModel,
        sources: Sequence[Hypothesis],
        typical: Hypothesis,
        settings: ToySettings,
        name: str = "toys",
        hypotheses: int = 2,
        block_size: int = BLOCK,
        highest_mu: float = math.inf,
    ) -> None:
        self.model, self.sources, self.settings, self.name = model, sources, settings, name
        self.block_size = block_size
        lower, upper = model.parameters.lower[model.poi], model.parameters.upper[model.poi]
        self.bounds = model.bounds(lower, min(upper, highest_mu))
        self.run, self.observables = settings.run or ToyRun(), Observables(model)
        self.means = np.array([joined(source.means) for source in sources])
        self.effort = (PRECISION / settings.precision) ** 2
        self.size = hypotheses * settings.toys if settings.toys else FIRST_TOYS * min(self.effort, 10)
        point, fixed = Likelihood(model, typical.means)(typical.values), ~model.parameters.floating
        self.terrain = Terrain.around(point, fixed)
        self.conditional_terrain = Terrain.around(point, model.with_mu(fixed, True))
        keep = functools.lru_cache(max(KEPT_NUMBERS // (self.block_size * self.means.shape[1]), 1))
        self._toys, self._best = keep(self._draw), keep(self._fit_best)
        self._log_mixture = functools.cache(self._mix)
        self._outcomes: dict[int, NDArray] = {}

    @property
    def blocks(self) -> range:
        (job, jobs), count = self.run.share, math.ceil(self.size / self.block_size)
        return range(job % count, count, jobs)

    def until_precise(self, estimate: Callable[[], tuple[Result, float]], few: bool = False) -> Result:
        """Add toys until the error that `estimate` returns beside its result is within the precision.

        With `few`, give up as early as for a large model.
        """
        most = min((MOST_COSTLY_TOYS if few or self.model.is_costly else MOST_TOYS) * self.effort, MAX_TOYS)
        while True:
            result, error = estimate()
            if self.settings.toys or error <= self.settings.precision or self.size >= most:
                return result
            self.size = min(
                len(self.blocks) * self.block_size * min(1.2 * (error / self.settings.precision) ** 2, 4), most
            )

    def count(self) -> ToyCount:
        outcomes = np.concatenate([self._outcomes[block] for block in self.blocks])
        count = ToyCount(len(outcomes), int((outcomes >= RETRIED).sum()), int((outcomes == FAILED).sum()))
        if count.failed > MOST_FAILED * count.total:
            raise FitError(f"the fits of {count.failed} of {count.total} toys failed, too many to trust the others")
        return count

    def best(self) -> tuple[NDArray, NDArray]:
        """Each toy's lowest negative log-likelihood with mu in its range, and its mu."""
        nll, mu = self._gather(None, lambda block: self._summary(self._best(block)))
        return nll, mu

    def statistic(self, mu: float, upper: bool = False, fitted: NDArray | None = None) -> NDArray:
        """Return each toy's -2 ln(L(mu) / best L).

        Args:
            mu: The signal strength to test.
            upper: For an upper limit it is zero where the best mu is larger, which makes it q-tilde.
            fitted: The parameters of a fit at this mu. With a negative signal, they are a start with a likelihood.
        """
        lowest = self.best()[0]
        nll = self._gather(mu, lambda block: self._summary(self._fit_at(block, mu, upper, fitted)))[0]
        with np.errstate(invalid="ignore"):  # a toy without any likelihood has been counted as failed
            return np.fmax(2 * (nll - lowest), 0.0)

    def log_weights(self, hypothesis: Hypothesis) -> NDArray:
        """The sum of the weights of some toys is their probability under the hypothesis."""
        slopes, offset = self.observables.log_ratio(hypothesis, self.sources[0])
        name, parts = f"weights {hashlib.sha256(slopes.tobytes()).hexdigest()[:16]}", []
        for block in self.blocks:
            if (key := self._key(name, block)) not in self.run.fits:
                self.run.fits[key] = ((self._toys(block) - self.means[0]) @ slopes - self._log_mixture(block))[None]
            parts.append(self.run.fits[key][0])
        return np.concatenate(parts) + offset - math.log(self.block_size * len(self.blocks))

    def replicas(self, count: int = REPLICAS) -> Iterator[NDArray]:
        """How often each toy counts: first once each, then in bootstrap samples that keep the sources' shares."""
        rounds = np.arange(self.block_size * len(self.blocks)) // len(self.sources)
        yield np.ones(len(rounds))
        rng, size = np.random.default_rng(self.settings.seed), rounds[-1] + 1
        for _ in range(count):
            yield np.bincount(rng.integers(size, size=size), minlength=size)[rounds]

    def _key(self, what: str, block: int) -> str:
        return f"{self.name}, {what}, block {block}"

    def _gather(self, mu: float | None, fit: Callable[[int], NDArray]) -> NDArray:
        parts, what = [], "toys' best fits" if mu is None else f"toys at mu = {mu:.4g}"
        for done, block in enumerate(self.blocks, 1):
            key = self._key(f"mu {mu}", block)
            if key not in self.run.fits:
                self.run.fits[key] = fit(block)
                if self.run.progress:
                    self.run.progress(what, done * self.block_size, len(self.blocks) * self.block_size)
            parts.append(self.run.fits[key][:2])
            self._outcomes[block] = np.maximum(self._outcomes.get(block, FIRST_TRY), self.run.fits[key][2])
        return np.concatenate(parts, axis=1)

    def _summary(self, fits: Fits) -> NDArray:
        outcome = np.where(fits.converged, np.where(fits.retried, RETRIED, FIRST_TRY), FAILED)
        return np.array([fits.nll, fits.values[:, self.model.poi], outcome])

    def _source_of_each(self, block: int) -> NDArray:
        return np.arange(block * self.block_size, (block + 1) * self.block_size) % len(self.sources)

    def _draw(self, block: int) -> NDArray:
        rng = np.random.default_rng([self.settings.seed, block, *self.name.encode()])
        return self.observables.draw(self.means[self._source_of_each(block)], rng)

    def _mix(self, block: int) -> NDArray:
        slopes, offsets = zip(
            *(self.observables.log_ratio(each, self.sources[0]) for each in self.sources), strict=True
        )
        ratios = (self._toys(block) - self.means[0]) @ np.transpose(slopes) + offsets
        return np.logaddexp.reduce(ratios, axis=1) - math.log(len(self.sources))

    def _fit_best(self, block: int) -> Fits:
        start = np.array([source.values for source in self.sources])[self._source_of_each(block)]
        data = self.observables.split(self._toys(block))
        return fit_all(self.model, data, start, self.bounds, self.terrain)

    def _fit_at(self, block: int, mu: float, upper: bool, fitted: NDArray | None) -> Fits:
        model, fits = self.model, Fits(*(column.copy() for column in self._best(block)))
        distance = mu - fits.values[:, model.poi]
        data, refit = self.observables.split(self._toys(block)), distance > 0 if upper else distance != 0
        if mu == 0:  # then nothing explains an event in a bin without background
            impossible = data.counts[:, np.abs(nominal_totals(model)[0]) < NEGLIGIBLE].any(axis=1)
            fits.nll[impossible], refit[impossible] = np.inf, False
        rows = np.flatnonzero(refit)
        tangent = self.terrain.covariance[model.poi] / self.terrain.covariance[model.poi, model.poi]
        best, bounds = fits.values[rows], model.bounds(mu, mu)
        start = best + distance[rows, None] * tangent
        has_negative_signal = bins_of_negative_signal(model).any()
        safe = np.broadcast_to(fitted, start.shape) if has_negative_signal and fitted is not None else best
        refits = fit_all(model, data.of_toys(rows), start, bounds, self.conditional_terrain, safe)
        if has_negative_signal:  # an event in a bin that this mu has emptied rejects it, which is a result
            refits.converged[np.isinf(refits.nll)] = True
        fits.put(rows, refits)
        return fits
