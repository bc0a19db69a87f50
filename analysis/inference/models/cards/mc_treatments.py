"""How an autoMCStats line treats each process in each bin, as Combine's manual describes it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analysis.inference.engine.bundles import FLOOR
from analysis.inference.models.cards.record import AutoMCStats, CardProcess
from analysis.inference.models.combine_channel import GAUSSIAN, NONE, POISSON, POOLED, effective_events

ONE_EVENT = 0.999  # a yield over its error, allowing for rounding


@np.errstate(divide="ignore", invalid="ignore")  # what has no error gets no parameter
def mc_treatments(processes: Sequence[CardProcess], factors: NDArray, options: AutoMCStats) -> NDArray:
    """Return the name of each treatment, as (processes, bins).

    Args:
        processes: Those of one channel.
        factors: The factor on each one's histogram before any fit.
        options: The numbers of the channel's line.
    """
    yields = np.maximum([process.yields for process in processes], FLOOR)
    errors = np.sqrt(np.array([process.variances for process in processes]))
    if options.threshold < 0:
        return np.full(yields.shape, NONE)

    # The signal's normalisation is arbitrary, so by default it has no say in this. Its errors always count in the fit.
    weights = factors * [options.include_signal or not process.is_signal for process in processes]
    bin_errors = np.sqrt(weights**2 @ errors**2)
    is_pooled = effective_events(weights @ yields, bin_errors) > options.threshold
    is_counted = (yields >= ONE_EVENT * errors) & (effective_events(yields, errors) <= options.threshold)
    treatments = np.where(is_pooled, POOLED, np.where(is_counted, POISSON, GAUSSIAN))
    return np.where((bin_errors > 0) & (errors > 0), treatments, NONE)
