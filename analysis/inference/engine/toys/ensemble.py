"""One set of toys for every hypothesis of a result.

The toys are drawn in turn from a few sources that span the hypotheses and the tails in question. Weighted with
L(hypothesis) / mean L(source), they stand for any hypothesis among those. They come in blocks that depend only on the
seed and the block's number, so it does not matter who fits a block, or when.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.constraints import NEGLIGIBLE
from analysis.inference.engine.likelihood import Likelihood, bins_of_negative_signal, nominal_totals
from analysis.inference.engine.many_fits import Fits, Terrain, fit_all
from analysis.inference.engine.model import FitModel
from analysis.inference.engine.newton import FitError
from analysis.inference.engine.toys.hypotheses import Hypothesis, Observables, joined
from analysis.inference.engine.toys.settings import MAX_TOYS, PRECISION, ToyCount, ToyRun, ToySettings
from analysis.support.progress import Progress

BLOCK = 500
COSTLY_BLOCK = 250
# These numbers of toys are for the default precision.
FIRST_TOYS = 2_000
MOST_TOYS = 50_000  # a quantile that falls between two counts is never pinned down
FIRST_COSTLY_TOYS = 500  # of a large model, where 50,000 would take hours
MOST_COSTLY_TOYS = 4_000
MOST_WORK = 8e10  # of all fits together, in the units of `FitModel.work_of_a_fit`; about a minute
TIE = 1e-3  # values of a test statistic that differ by less are equal; a fit is good to a tenth of this
REPLICAS = 40
MOST_FAILED = 0.01
KEPT_NUMBERS = 20_000_000  # of the toys' data; beyond that they are drawn again when needed
FIRST_TRY, RETRIED, FAILED = range(3)  # the outcomes of a toy's fit, from the best to the worst

Result = TypeVar("Result")


class ToyMinima(NamedTuple):
    """Each toy's lowest negative log-likelihood, and the mu at which it lies."""

    nll: NDArray
    mu: NDArray


class Ensemble:
    """Draws toys from the `sources`, fits them, and weights them to any hypothesis.

    Fits take their first steps with the curvature at `typical`. `name` tells apart the ensembles of one result. A fixed
    number of toys is thrown once for each of the `hypotheses`. No toy's best mu goes above `highest_mu`. `passes` is
    about how often each toy will be fitted, which says how long they will take.
    """

    def __init__(
        self,
        model: FitModel,
        sources: Sequence[Hypothesis],
        typical: Hypothesis,
        settings: ToySettings,
        name: str = "toys",
        hypotheses: int = 2,
        block_size: int | None = None,
        highest_mu: float = math.inf,
        passes: int = 2,
    ) -> None:
        self.model = model
        self.sources = sources
        self.settings = settings
        self.name = name
        self.block_size = block_size or (COSTLY_BLOCK if model.is_costly else BLOCK)
        self.passes = passes
        lower, upper = model.mu_range
        self.bounds = model.bounds(lower, min(upper, highest_mu))
        self.run = settings.run or ToyRun()
        self.observables = Observables(model)
        self.means = np.array([joined(source.means) for source in sources])  # (sources, observables)
        self.effort = (PRECISION / settings.precision) ** 2  # an error falls as 1 / sqrt(toys)
        self.size = (FIRST_COSTLY_TOYS if model.is_costly else FIRST_TOYS) * min(self.effort, 10)
        if settings.toys:
            self.size = hypotheses * settings.toys

        point = Likelihood(model, typical.means)(typical.values)
        fixed = ~model.parameters.floating
        self.terrain = Terrain.around(point, fixed)
        self.conditional_terrain = Terrain.around(point, model.with_mu(fixed, True))

        # These three take the number of a block.
        kept_blocks = max(KEPT_NUMBERS // (self.block_size * self.means.shape[1]), 1)
        self._toys = functools.lru_cache(kept_blocks)(self._draw)
        self._best = functools.lru_cache(kept_blocks)(self._fit_best)
        self._log_mixture = functools.cache(self._mix)
        self._outcomes: dict[int, NDArray] = {}  # by block, the worst of each toy's fits
        self._progress = Progress()
        self._blocks_fitted = 0  # in all passes

    @property
    def blocks(self) -> range:
        """The numbers of the blocks that this job fits."""
        job, jobs = self.run.share
        count = math.ceil(self.size / self.block_size)
        return range(job % count, count, jobs)

    @property
    def total(self) -> int:
        """The number of toys in this job's blocks."""
        return len(self.blocks) * self.block_size

    def until_precise(self, estimate: Callable[[], tuple[Result, float]], few: bool = False) -> Result:
        """Add toys until the error that `estimate` returns beside its result is within the precision.

        With `few`, give up as early as for a large model.
        """
        usual_most: float = MOST_TOYS
        if few or self.model.is_costly:
            affordable = MOST_WORK / (self.passes * self.model.work_of_a_fit)
            usual_most = min(max(affordable, FIRST_COSTLY_TOYS), MOST_COSTLY_TOYS)
        most = min(usual_most * self.effort, MAX_TOYS)
        while True:
            result, error = estimate()
            if self.settings.toys or error <= self.settings.precision or self.total >= most:
                return result
            growth = min(1.2 * (error / self.settings.precision) ** 2, 4)
            self.size = min(self.total * growth, most)

    def count(self) -> ToyCount:
        """Return how many toys were fitted and how that went, or raise if too many failed."""
        outcomes = np.concatenate([self._outcomes[block] for block in self.blocks])
        retried = int((outcomes >= RETRIED).sum())
        failed = int((outcomes == FAILED).sum())
        count = ToyCount(len(outcomes), retried, failed)
        if count.failed > MOST_FAILED * count.total:
            raise FitError(f"the fits of {count.failed} of {count.total} toys failed, too many to trust the others")
        return count

    def best(self) -> ToyMinima:
        """Return the toys' minima with mu free in its range."""
        return self._gather(None, self._best)

    def statistic(self, mu: float, upper: bool = False, fitted: NDArray | None = None) -> NDArray:
        """Return each toy's -2 ln(L(mu) / best L).

        Args:
            mu: The signal strength to test.
            upper: For an upper limit it is zero where the best mu is larger, which makes it q-tilde.
            fitted: The parameters of a fit at this mu. With a negative signal, they are a start with a likelihood.
        """
        lowest = self.best().nll
        nll = self._gather(mu, lambda block: self._fit_at(block, mu, upper, fitted)).nll
        with np.errstate(invalid="ignore"):  # a toy without any likelihood has been counted as failed
            return np.fmax(2 * (nll - lowest), 0.0)

    def log_weights(self, hypothesis: Hypothesis) -> NDArray:
        """Return each toy's ln weight. The sum of some toys' weights is their probability under the hypothesis."""
        slopes, offset = self.observables.log_ratio(hypothesis, self.sources[0])
        checksum = hashlib.sha256(slopes.tobytes()).hexdigest()[:16]
        parts = []
        for block in self.blocks:
            key = self._key(f"weights {checksum}", block)
            if key not in self.run.fits:
                log_ratios = (self._toys(block) - self.means[0]) @ slopes - self._log_mixture(block)
                self.run.fits[key] = log_ratios[None]  # all that is kept has the shape (rows, toys)
            parts.append(self.run.fits[key][0])
        return np.concatenate(parts) + offset - math.log(self.total)

    def replicas(self, count: int = REPLICAS) -> Iterator[NDArray]:
        """Yield how often each toy counts: first once each, then in `count` bootstrap samples."""
        yield np.ones(self.total)
        # A round has one toy of each source. Resampling whole rounds keeps the sources' shares.
        round_of_toy = np.arange(self.total) // len(self.sources)
        rounds = round_of_toy[-1] + 1
        rng = np.random.default_rng(self.settings.seed)
        for _ in range(count):
            drawn = rng.integers(rounds, size=rounds)
            yield np.bincount(drawn, minlength=rounds)[round_of_toy]

    def _key(self, what: str, block: int) -> str:
        return f"{self.name}, {what}, block {block}"

    def _gather(self, mu: float | None, fit_block: Callable[[int], Fits]) -> ToyMinima:
        """Return the minima of all blocks at mu, or with mu free for None. Only new blocks are fitted."""
        description = "toys' best fits" if mu is None else f"toys at mu = {mu:.4g}"
        parts = []
        for done, block in enumerate(self.blocks, 1):
            key = self._key(f"mu {mu}", block)
            if key not in self.run.fits:
                self.run.fits[key] = self._summary(fit_block(block))
                self._blocks_fitted += 1
                if self.run.progress:
                    self.run.progress(description, done * self.block_size, self.total)
            nll, fitted_mu, outcomes = self.run.fits[key]
            parts.append([nll, fitted_mu])
            self._outcomes[block] = np.maximum(self._outcomes.get(block, FIRST_TRY), outcomes)
        return ToyMinima(*np.concatenate(parts, axis=1))

    def _report(self, of_block: float) -> None:
        """Show how far the toys are that have been asked for so far, given the fraction done of the current block."""
        if self.run.progress:
            return
        planned = max(self.passes * len(self.blocks), self._blocks_fitted + 1)
        self._progress((self._blocks_fitted + of_block) / planned, f"of the fits of {self.total:,} toys")

    def _summary(self, fits: Fits) -> NDArray:
        """Return what is kept of a block's fits: the rows nll, mu and outcome."""
        outcome = np.where(fits.retried, RETRIED, FIRST_TRY)
        outcome[~fits.converged] = FAILED
        return np.array([fits.nll, fits.values[:, self.model.poi], outcome])

    def _source_indices(self, block: int) -> NDArray:
        """Return the index of each toy's source. The sources take turns."""
        first = block * self.block_size
        return np.arange(first, first + self.block_size) % len(self.sources)

    def _draw(self, block: int) -> NDArray:
        """Return a block's data, as (toys, observables)."""
        rng = np.random.default_rng([self.settings.seed, block, *self.name.encode()])
        return self.observables.draw(self.means[self._source_indices(block)], rng)

    def _mix(self, block: int) -> NDArray:
        """Return each toy's ln(mean L of the sources / L of the first source)."""
        slopes = []
        offsets = []
        for source in self.sources:
            ratio = self.observables.log_ratio(source, self.sources[0])
            slopes.append(ratio.slopes)
            offsets.append(ratio.offset)
        log_ratios = (self._toys(block) - self.means[0]) @ np.transpose(slopes) + offsets  # (toys, sources)
        return np.logaddexp.reduce(log_ratios, axis=1) - math.log(len(self.sources))

    def _fit_best(self, block: int) -> Fits:
        """Fit a block with mu free. Each toy starts from the parameters of its source."""
        source_values = np.array([source.values for source in self.sources])
        start = source_values[self._source_indices(block)]
        data = self.observables.split(self._toys(block))
        return fit_all(self.model, data, start, self.bounds, self.terrain, report=self._report)

    def _fit_at(self, block: int, mu: float, upper: bool, fitted: NDArray | None) -> Fits:
        """Fit a block at mu. A toy whose statistic is zero keeps its best fit. The arguments are as for `statistic`."""
        model = self.model
        fits = Fits(*(column.copy() for column in self._best(block)))
        data = self.observables.split(self._toys(block))
        distance = mu - fits.values[:, model.poi]
        needs_refit = distance > 0 if upper else distance != 0
        if mu == 0:  # then nothing explains an event in a bin without background
            background, _ = nominal_totals(model)
            impossible = data.counts[:, np.abs(background) < NEGLIGIBLE].any(axis=1)
            fits.nll[impossible] = np.inf
            needs_refit[impossible] = False

        # Each starts from its best fit, with the other parameters following mu as the covariance says.
        rows = np.flatnonzero(needs_refit)
        covariance = self.terrain.covariance
        tangent = covariance[model.poi] / covariance[model.poi, model.poi]
        best_values = fits.values[rows]
        start = best_values + distance[rows, None] * tangent
        safe = best_values
        has_negative_signal = bins_of_negative_signal(model).any()
        if has_negative_signal and fitted is not None:
            safe = np.broadcast_to(fitted, start.shape)
        bounds = model.bounds(mu, mu)
        refits = fit_all(model, data.of_toys(rows), start, bounds, self.conditional_terrain, safe, report=self._report)
        if has_negative_signal:  # an event in a bin that this mu has emptied rejects it, which is a result
            refits.converged[np.isinf(refits.nll)] = True
        fits.put(rows, refits)
        return fits
