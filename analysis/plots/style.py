"""The look of every figure: mplhep's style with no global state, and one colour a process.

No text is ever parsed as mathtext, so users' names stay as they are. Write symbols in Unicode: μ, √B, 10⁴.
"""

import functools
import io
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import mplhep
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from analysis.config import Analysis
from analysis.config.plots import Plots
from analysis.config.statistics import Process

FORMATS = ("png", "pdf")
DPI = 130
MAX_LABEL = 24
SIGNAL_COLORS = ("#e42536", "#000080", "#e000c0", "#00755e")
# M. Petroff's sequence for colour-blind readers (arXiv:2107.02270) without its red, then lighter tones.
COLORS = (
    *("#3f90da", "#ffa90e", "#94a4a2", "#832db6", "#a96b59", "#92dadd", "#b9ac70", "#e76300", "#717581"),
    *("#2ca02c", "#f7b6d2", "#1f4e79", "#dbdb8d", "#c5b0d5", "#98df8a", "#5b3a29", "#ffd9a0", "#17becf", "#d9d9d9"),
)
RC: Any = {key: value for key, value in mplhep.style.CMS.items() if not key.startswith("mathtext")} | {
    "font.family": ["Fira Sans", "DejaVu Sans"],  # mplhep ships the first, which has Greek and all superscripts
    "font.size": 17,
    "text.parse_math": False,
    "axes.formatter.useoffset": False,
    "axes.linewidth": 1.2,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.titlesize": "small",
    "axes.unicode_minus": True,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.09,
    "figure.constrained_layout.hspace": 0,
    "legend.borderpad": 0.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.8,
    **{f"{axis}tick.major.size": 7 for axis in "xy"},
    "xtick.major.pad": 10,  # clear of the lowest label of the y axis
    **{f"{axis}tick.minor.visible": False for axis in "xy"},  # they would take half of the drawing time
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Style:
    """The processes in the order of the configuration, and the line above the axes. `luminosities` are the eras'."""

    processes: Mapping[str, Process] = field(default_factory=dict)
    plots: Plots = field(default_factory=Plots)
    luminosities: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Analysis) -> "Style":
        return cls(config.processes, config.plots, {name: era.luminosity for name, era in config.periods.items()})

    def in_era(self, era: str) -> "Style":
        return replace(self, luminosities={era: self.luminosities[era]})

    @property
    def luminosity(self) -> float | None:
        """In 1/fb; None unless that of every era is known."""
        known = [value for value in self.luminosities.values() if value]
        return sum(known) if known and len(known) == len(self.luminosities) else None

    @functools.cached_property
    def colors(self) -> dict[str, str]:
        chosen = {process.color.lower() for process in self.processes.values() if process.color}
        signal, background = (
            itertools.cycle([color for color in palette if color not in chosen] or palette)
            for palette in (SIGNAL_COLORS, COLORS)
        )
        return {name: p.color or next(signal if p.signal else background) for name, p in self.processes.items()}

    @property
    def signals(self) -> list[str]:
        return [name for name, process in self.processes.items() if process.signal]

    def label(self, name: str) -> str:
        """Of a process, or of a class that may be named after one."""
        return shorten((self.processes[name].label if name in self.processes else None) or name)

    def class_colors(self, classes: Sequence[str]) -> list[str]:
        """A class that is named after a process has its colour; the others get colours that no process has."""
        palette = ("#000000", "#00b0a0", *COLORS)
        spare = itertools.cycle([color for color in palette if color not in self.colors.values()] or palette)
        return [self.colors.get(name) or next(spare) for name in classes]

    def stamp(self, axes: Axes, right: Axes | None = None) -> None:
        """Write the experiment above the axes on the left, and the luminosity and energy on the right."""
        name = axes.set_title(self.plots.experiment, loc="left", fontweight="bold", fontsize="large")
        if self.plots.status:
            anchor: Any = (name if self.plots.experiment else axes.transAxes, axes.transAxes)
            x, gap = (1, 5) if self.plots.experiment else (0, 0)
            size = min(14, 330 / len(self.plots.status))  # a long one must not reach the luminosity
            options: Any = {"textcoords": "offset points", "fontstyle": "italic", "fontsize": size}
            axes.annotate(self.plots.status, (x, 1), (gap, mpl.rcParams["axes.titlepad"]), xycoords=anchor, **options)
        parts = [(self.luminosity, "fb⁻¹"), (self.plots.energy, "TeV")]
        (right or axes).set_title(", ".join(f"{value:.4g} {unit}" for value, unit in parts if value), loc="right")


def shorten(text: str, length: int = MAX_LABEL) -> str:
    """One line of bounded length, so that no name can squeeze the axes away. The end of a name often tells it apart."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 9]}…{text[-8:]}"


def styled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function that builds or draws a figure under our style, whatever the user's matplotlibrc says."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with mpl.rc_context():
            mpl.rcdefaults()
            mpl.rcParams.update(RC)
            return function(*args, **kwargs)

    return wrapper


def new_figure(width: float = 8.0, height: float = 6.0) -> Figure:
    """In inches. Call it in a `styled` function."""
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis at powers of ten; matplotlib's own labels are mathtext."""

    def power(value: float, _: object) -> str:
        exponent = int(f"{value:e}".partition("e")[2])
        return f"{value:g}" if exponent in (0, 1) else "10" + str(exponent).translate(_SUPERSCRIPTS)

    axis.set_major_locator(LogLocator(numticks=9))
    axis.set_major_formatter(FuncFormatter(power))
    axis.set_minor_locator(NullLocator())


@styled
def render(figure: Figure) -> dict[str, bytes]:
    """The figure's file in each of `FORMATS`. The same figure gives the same bytes."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)  # or each format would lay it out again, and draw twice
    files = {}
    for suffix, metadata in zip(FORMATS, ({}, {"CreationDate": None}), strict=True):
        stream = io.BytesIO()
        figure.savefig(stream, format=suffix, metadata=metadata)
        files[suffix] = stream.getvalue()
    return files
