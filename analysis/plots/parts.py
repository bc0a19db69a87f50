"""What several figures share."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

LEGEND_ROWS = 24
SLANTED: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
"""The options for labels below an axis that have no room side by side."""


def side_legend(figure: Figure, handles: Sequence[Any], title: str | None = None) -> None:
    """Put a legend beside the axes, where it hides nothing. The figure grows by the legend's width."""
    legend = figure.legend(
        handles,
        [handle.get_label() for handle in handles],  # given outright, or "_x" would be left out
        loc="outside right center",
        title=title,
        title_fontsize="small",
        ncols=math.ceil(len(handles) / LEGEND_ROWS),
        fontsize="small" if len(handles) <= 17 else "xx-small",
    )
    legend_width = legend.get_window_extent().width / figure.dpi
    figure.set_figwidth(figure.get_figwidth() + legend_width)


def top_legend(axes: Axes, handles: Sequence[Any], columns: int = 2) -> None:
    """Put a legend inside the axes, whose range grows upwards to make room for it."""
    labels = [handle.get_label() for handle in handles]
    axes.legend(handles, labels, loc="upper center", ncols=columns, borderaxespad=0.8, columnspacing=1.2)

    n_rows = math.ceil(len(handles) / columns)
    grow_upwards(axes, share=0.06 + 0.062 * n_rows)


def grow_upwards(axes: Axes, share: float) -> None:
    """Extend the range of the y axis, so that this share of its height is free."""
    scale = axes.yaxis.get_transform()  # linear or logarithmic
    low, high = scale.transform(axes.get_ylim())
    high = low + (high - low) / (1 - share)
    axes.set_ylim(*scale.inverted().transform([low, high]))


def name_rows(axes: Axes, labels: Sequence[str], **text_options: Any) -> None:
    """Label the rows at y = 0, 1, 2 and so on, with the first at the top."""
    axes.set_yticks(range(len(labels)), labels, **text_options)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def joined(*parts: str) -> str:
    """Return the parts that are not empty, with commas between them."""
    return ", ".join(filter(None, parts))


def with_minus(numbers: str) -> str:
    """Return the text with minus signs in place of hyphens."""
    return numbers.replace("-", "\N{MINUS SIGN}")


def note(axes: Axes, *parts: str) -> None:
    """Write a note in the upper left corner."""
    text = joined(*parts)
    axes.annotate(text, (0, 1), (12, -11), xycoords="axes fraction", textcoords="offset points", va="top", size="small")


def integer_ticks(axes: Axes) -> None:
    """Put the ticks of the x axis at whole numbers."""
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def limit_label(level: float) -> str:
    """Return the title of an axis of limits at this confidence level."""
    return f"{100 * level:g}% CL upper limit on μ"
