"""What several figures share."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

LEGEND_ROWS = 24


def side_legend(figure: Figure, handles: Sequence[Any], title: str | None = None) -> None:
    """Beside the axes, where it hides nothing. The figure grows by the legend's width."""
    legend = figure.legend(
        handles,
        [handle.get_label() for handle in handles],  # given outright, or "_x" would be left out
        loc="outside right center",
        title=title,
        title_fontsize="small",
        ncols=math.ceil(len(handles) / LEGEND_ROWS),
        fontsize="small" if len(handles) <= 17 else "xx-small",
    )
    figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)


def top_legend(axes: Axes, handles: Sequence[Any], columns: int = 2) -> None:
    """Inside the axes, which grow upwards to make room for it."""
    labels = [handle.get_label() for handle in handles]
    axes.legend(handles, labels, loc="upper center", ncols=columns, borderaxespad=0.8, columnspacing=1.2)
    share, scale = 0.06 + 0.062 * math.ceil(len(handles) / columns), axes.yaxis.get_transform()
    low, high = scale.transform(axes.get_ylim())
    axes.set_ylim(*scale.inverted().transform([low, low + (high - low) / (1 - share)]))


def joined(*parts: str) -> str:
    """Those that are not empty, with commas between them."""
    return ", ".join(filter(None, parts))


def with_minus(numbers: str) -> str:
    """With minus signs in place of hyphens."""
    return numbers.replace("-", "\N{MINUS SIGN}")


def note(axes: Axes, *parts: str) -> None:
    """Write in the upper left corner."""
    text = joined(*parts)
    axes.annotate(text, (0, 1), (12, -11), xycoords="axes fraction", textcoords="offset points", va="top", size="small")


def integer_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def limit_label(level: float) -> str:
    return f"{100 * level:g}% CL upper limit on μ"
