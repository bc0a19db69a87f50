"""The templates that the shape uncertainties change most, as the events give them and as the fit takes them."""

import heapq
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from analysis.config import Analysis
from analysis.inference.models.templates import ChannelTemplates
from analysis.inference.models.variations import fit_variations
from analysis.records.bins import FittedBins
from analysis.records.checks import Template, TemplatesRecord
from analysis.steps.likelihood.guarding import fill
from analysis.steps.likelihood.search import Filled, Search
from analysis.steps.scoring.datasets import ScoredDatasets

TEMPLATES = 48
"""How many the parameters share by default. Each has one at least, and at most `TEMPLATES_EACH`."""
TEMPLATES_EACH = 4


def compare_templates(config: Analysis, fitted: FittedBins, events: ScoredDatasets) -> TemplatesRecord:
    """For each shape parameter its largest effects on backgrounds, and if there is room its largest on a signal.

    Args:
        config: The keys that define the likelihood, and how many templates to keep.
        fitted: The bins.
        events: The simulation with all its variations.
    """
    bins = fitted.by_channel()
    search, count = Search(config, list(bins)), 0
    share = int(np.clip(TEMPLATES // max(len(search.nuisances.shapes), 1), 1, TEMPLATES_EACH))
    wanted = share if config.plots.templates is None else config.plots.templates
    largest: dict[str, dict[bool, list[tuple[float, int, Template]]]] = {}
    histograms = fill(search, bins, events.stream())
    components = search.components(histograms)
    for channel, sums in histograms.items():
        if (described := fitted.channels[channel.name]).kind == "validation":
            continue
        templates = search.templates(channel, Filled(sums, bins[channel]), False, components)
        for parameter, row, effect, up, down in _effects(search, templates):
            count += 1
            heap = largest.setdefault(parameter, {False: [], True: []})[bool(search.is_signal[row])]
            if wanted and (len(heap) < wanted or effect > heap[0][0]):
                shape = templates.shapes[parameter]
                noise = np.sqrt((shape.up_noise[row] + shape.down_noise[row]) / 2)
                rows = (each.tolist() for each in (sums.yields[row], shape.up[row], shape.down[row], noise, up, down))
                place = channel.name, search.processes[row], described.edges
                template = replace(Template(parameter, *place, *rows), label=described.label)
                (heapq.heappush if len(heap) < wanted else heapq.heapreplace)(heap, (effect, count, template))
    kept = []
    for heaps in largest.values():
        backgrounds, signals = (sorted(heaps[is_signal], reverse=True) for is_signal in (False, True))
        ranked = [*backgrounds[:1], *signals[:1], *backgrounds[1:], *signals[1:]]
        kept += [template for *_, template in ranked[:wanted]]
    return TemplatesRecord(count, kept)


def _effects(search: Search, channel: ChannelTemplates) -> Iterator[tuple[str, int, float, np.ndarray, np.ndarray]]:
    """Each parameter and process that it changes, the change in units of the data's error, and the fit's templates."""
    nominal, is_signal = channel.yields, search.is_signal
    variance = (nominal + channel.variances)[~is_signal].sum(axis=0)
    precision = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
    for parameter, (down, up) in fit_variations(channel, is_signal, search.config.fit.smooth_shapes).items():
        shape, effects = channel.shapes[parameter], ((up - nominal) ** 2 + (down - nominal) ** 2) @ precision
        for row in np.flatnonzero(((shape.up != channel.yields) | (shape.down != channel.yields)).any(axis=1)).tolist():
            yield parameter, row, float(effects[row]), up[row], down[row]
