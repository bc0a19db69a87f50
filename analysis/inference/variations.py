"""From varied histograms to the templates of a shape uncertainty."""

import numpy as np
from numpy.typing import NDArray

from analysis.inference.smoothing import Smoother
from analysis.inference.templates import ChannelTemplates

# A signed total that is less than this part of the clipped one is mostly noise, and no measure for a change.
LEAST_NET_SHARE = 0.5


def fit_variations(channel: ChannelTemplates, is_signal: NDArray, smooth: bool) -> dict[str, tuple[NDArray, NDArray]]:
    """Each shape's yields at -1 and +1 sigma. They are never negative, and change each total as the events do."""
    yields = np.maximum(channel.yields, 0.0, dtype=float)
    smoother = Smoother(yields, channel.variances, channel.positions) if smooth and channel.shapes else None

    def cleaned(varied: NDArray, noise: NDArray) -> NDArray:
        template = varied
        if smoother:
            noisy = (noise.any(axis=1) & (varied != channel.yields).any(axis=1))[:, None]
            template = np.where(noisy & (yields > 0), smoother(varied, noise), varied)
        return _with_total_of(np.maximum(template, 0.0), varied, channel.yields)

    return {
        name: (cleaned(shape.down, shape.down_noise), cleaned(shape.up, shape.up_noise))
        for name, shape in channel.shapes.items()
    }


def _with_total_of(template: NDArray, varied: NDArray, nominal: NDArray) -> NDArray:
    """Scale each process so that its total changes by the same fraction as its signed sum, however it is binned."""
    yields = np.maximum(nominal, 0.0)
    clipped, net, change = yields.sum(axis=1), nominal.sum(axis=1), (varied - nominal).sum(axis=1)
    inflation = np.divide(clipped, net, out=np.ones(len(net)), where=net > LEAST_NET_SHARE * clipped)
    wanted = np.maximum(clipped + inflation * change, 0.0)
    template = np.where(template.any(axis=1, keepdims=True), template, yields)
    total = template.sum(axis=1)
    scaled = template * np.divide(wanted, total, out=np.zeros(len(net)), where=total > 0)[:, None]
    return np.where((varied != nominal).any(axis=1, keepdims=True), scaled, yields)
