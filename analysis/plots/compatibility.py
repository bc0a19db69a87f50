"""The signal strengths of the parts of an analysis, side by side."""

import numpy as np
from matplotlib.figure import Figure

from analysis.plots.fit import UP
from analysis.plots.parts import name_rows, with_minus
from analysis.plots.style import Style, new_figure, styled
from analysis.records.workspace_results import CompatibilityRecord


@styled
def strengths_side_by_side(result: CompatibilityRecord, style: Style) -> Figure:
    """Draw the signal strength of each part in a row of its own, over the band of the one strength of all."""
    parts = result.parts
    common = result.common
    figure = new_figure(8.6, 2.9 + 0.45 * len(parts))
    axes = figure.subplots()
    label = f"All: μ = {round(common.mu, 4):z.3g} +{common.high - common.mu:.2g} -{common.mu - common.low:.2g}"
    band = axes.axvspan(common.low, common.high, color=UP, alpha=0.25, linewidth=0, label=with_minus(label))
    axes.axvline(common.mu, color=UP)

    mu = np.array([part.mu for part in parts])
    errors = [mu - [part.low for part in parts], [part.high for part in parts] - mu]
    label = "Each part, Asimov data" if result.blind else "Each part"
    if result.p_value is not None:
        label += f", p = {result.p_value:.2g}"
    dots = axes.errorbar(mu, range(len(parts)), xerr=errors, fmt="o", color="black", label=label)

    name_rows(axes, [style.channel(part.name, 24) for part in parts])
    axes.set_xlabel("Signal strength μ")
    figure.legend(handles=[band, dots], loc="outside lower center", ncols=2, columnspacing=1)
    style.stamp(axes, data=not result.blind)
    return figure
