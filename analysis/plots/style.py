"""The look of every figure: mplhep's style with no global state, and one colour a process.

Users' text stays as it is: only with `plots.tex` is a label parsed as mathtext. Write symbols in Unicode: μ, √B, 10⁴.
"""

import colorsys
import functools
import io
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from PIL import Image

from analysis.config import Analysis
from analysis.config.plots import Plots
from analysis.config.statistics import Process
from analysis.errors import AnalysisError
from analysis.plots.labels import is_tex, labels_of
from analysis.plots.names import Names
from analysis.records.report import FORMATS

DPI = 130
MAX_LABEL = 24
MAX_TITLE = 40
GOLDEN_ANGLE = 0.381966  # in turns; hues that follow one another by it stay far apart
SIGNAL_COLORS = ("#e42536", "#000080", "#e000c0", "#00755e")
# M. Petroff's sequence for colour-blind readers (arXiv:2107.02270) without its red, then lighter tones.
COLORS = (
    *("#3f90da", "#ffa90e", "#94a4a2", "#832db6", "#a96b59", "#92dadd", "#b9ac70", "#e76300", "#717581"),
    *("#2ca02c", "#f7b6d2", "#1f4e79", "#dbdb8d", "#c5b0d5", "#98df8a", "#5b3a29", "#ffd9a0", "#17becf", "#d9d9d9"),
    *("#7a8b1e", "#aec7e8", "#b5367d", "#f5e625", "#5254a3", "#ff9896", "#1b6b3a", "#c49c94", "#303030", "#d47fe0"),
)
RC: Any = {key: value for key, value in mplhep.style.CMS.items() if not key.startswith("mathtext")} | {
    "font.family": ["Fira Sans", "DejaVu Sans"],  # mplhep ships the first, which has Greek and all superscripts
    "font.size": 17,
    "text.parse_math": False,
    "text.hinting": "none",
    "mathtext.default": "regular",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-7, 12),  # a common power of ten would stand where the experiment does
    "axes.linewidth": 1.2,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.titlesize": "small",
    "axes.titley": 1.0,  # or each drawing would search for its place
    "axes.unicode_minus": True,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.09,
    "figure.constrained_layout.hspace": 0,
    "legend.borderpad": 0.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.8,
    "xtick.major.size": 7,
    "ytick.major.size": 7,
    "xtick.major.pad": 10,  # clear of the lowest label of the y axis
    "xtick.minor.visible": False,  # they would take half of the drawing time
    "ytick.minor.visible": False,
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Style:
    """The processes in the order of the configuration, and the words on a figure.

    `luminosities` are the eras', and `labels` those of variables and cuts. `invented` says that even the data
    are simulated. Without `names`, as for someone else's workspace, channels and parameters keep theirs.
    """

    processes: Mapping[str, Process] = field(default_factory=dict)
    plots: Plots = field(default_factory=Plots.model_construct)
    luminosities: Mapping[str, float | None] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    invented: bool = False
    names: Names | None = None

    def in_era(self, era: str) -> "Style":
        """Return the style for a figure that shows only this era."""
        return replace(self, luminosities={era: self.luminosities[era]})

    @property
    def luminosity(self) -> float | None:
        """The total in 1/fb, or None unless that of every era is known."""
        known = [value for value in self.luminosities.values() if value]
        return sum(known) if known and len(known) == len(self.luminosities) else None

    @functools.cached_property
    def colors(self) -> dict[str, str]:
        """The colour of each process: its own, or else the next one that no process has chosen."""
        chosen = {process.color.lower() for process in self.processes.values() if process.color}
        signal_colors = _spare_colors(SIGNAL_COLORS, 0.3, chosen)
        background_colors = _spare_colors(COLORS, 0.65, chosen)
        colors = {}
        for name, process in self.processes.items():
            colors[name] = process.color or next(signal_colors if process.signal else background_colors)
        return colors

    @property
    def signals(self) -> list[str]:
        return [name for name, process in self.processes.items() if process.signal]

    def label(self, name: str) -> str:
        """Return the label of a process, or of a class that may be named after one."""
        label = self.processes[name].label if name in self.processes else None
        return self._labelled(name, label, MAX_LABEL)

    def title(self, name: str, length: int = MAX_TITLE) -> str:
        """Return the title of a variable or a cut."""
        return self._labelled(name, self.labels.get(name), length)

    def channel(self, name: str, length: int = 30) -> str:
        """Return the title of a channel or a region."""
        return self._labelled(name, self.names.channel(name) if self.names else None, length)

    def parameter(self, name: str, length: int = 30) -> str:
        """Return the title of a parameter of the fit, or of a group of them."""
        return self._labelled(name, self.names.parameter(name) if self.names else None, length)

    def _labelled(self, name: str, label: str | None, length: int) -> str:
        return label if label and is_tex(self.plots, label) else shorten(label or name, length)

    def class_colors(self, classes: Sequence[str]) -> list[str]:
        """Return a colour for each class: that of the process with its name, or else one that no process has."""
        spare = _spare_colors(("#000000", "#00b0a0", *COLORS), 0.45, taken=self.colors.values())
        return [self.colors.get(name) or next(spare) for name in classes]

    def stamp(self, axes: Axes, right: Axes | None = None, data: bool = False) -> None:
        """Write the experiment above the axes on the left, and the luminosity and energy on the right.

        A figure that rests on no collision `data` says "Simulation".
        """
        name = axes.set_title(shorten(self.plots.experiment), loc="left", fontweight="bold", fontsize="large")
        status = shorten(self.plots.status, MAX_TITLE)
        if (self.invented or not data) and "simulation" not in status.lower():
            status = f"Simulation {status}".strip()
        if status:
            follows_name = bool(self.plots.experiment)
            axes.annotate(
                status,
                xy=(1 if follows_name else 0, 1),
                xycoords=(name if follows_name else axes.transAxes, axes.transAxes),
                xytext=(5 if follows_name else 0, mpl.rcParams["axes.titlepad"]),
                textcoords="offset points",
                fontstyle="italic",
                fontsize=min(14, 330 / len(status)),  # a long one must not reach the luminosity
            )

        conditions = []
        if self.luminosity:
            conditions.append(f"{self.luminosity:.4g} fb⁻¹")
        if self.plots.energy:
            conditions.append(f"{self.plots.energy:.4g} TeV")
        (right or axes).set_title(", ".join(conditions), loc="right")


def style_of(config: Analysis) -> Style:
    """Return the style with an analysis's processes, luminosities and labels."""
    if config.plots.tex:
        _check_tex(config)
    luminosities = {name: era.luminosity for name, era in config.all_eras.items()}
    of_processes = {name: process.label for name, process in config.processes.items() if process.label}
    names = Names(list(config.all_eras), of_processes | config.plots.labels)
    return Style(config.processes, config.plots, luminosities, labels_of(config), config.simulation is not None, names)


def _spare_colors(palette: Sequence[str], lightness: float, taken: Collection[str]) -> Iterator[str]:
    """Yield the colours of the palette that are not taken, and then new ones of this lightness without end."""
    hues = (GOLDEN_ANGLE * step % 1 for step in itertools.count(1))
    further = (to_hex(colorsys.hls_to_rgb(hue, lightness, 0.6)) for hue in hues)
    for color in itertools.chain(palette, further):
        if color not in taken:
            yield color


def _check_tex(config: Analysis) -> None:
    labels = {("plots", "labels", name): label for name, label in config.plots.labels.items()}
    for name, process in config.processes.items():
        if process.label:
            labels["processes", name, "label"] = process.label
    for name, region in config.regions.items():
        if region.label:
            labels["regions", name, "label"] = region.label
    for name, parameter in config.parameters.items():
        if parameter.label:
            labels["parameters", name, "label"] = parameter.label
    for key, label in labels.items():
        try:
            MathTextParser("path").parse(label)
        except (ValueError, RecursionError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise AnalysisError(f"{config.where(*key)}: matplotlib cannot read this TeX: {cause}") from None


def shorten(text: str, length: int = MAX_LABEL) -> str:
    """Return one line of bounded length, so that no name can squeeze the axes away. Call it in a `styled` function.

    The end of a name often tells it apart, and stays.
    """
    text = " ".join(text.split())
    if len(text) > length:
        text = f"{text[: length - 9]}…{text[-8:]}"
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def styled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a function that builds or draws a figure under our style, whatever the user's matplotlibrc says."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        styles = [argument for argument in (*args, *kwargs.values()) if isinstance(argument, Style)]
        tex = any(style.plots.tex for style in styles)
        with mpl.rc_context():
            mpl.rcdefaults()
            mpl.rcParams.update(RC | {"text.parse_math": tex})
            return function(*args, **kwargs)

    return wrapper


def new_figure(width: float = 8.0, height: float = 6.0) -> Figure:
    """Return an empty figure of this size in inches. Call it in a `styled` function."""
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def power_of_ten(exponent: int) -> str:
    """Return the label of a tick, such as "10³". Those of matplotlib are mathtext."""
    return str(10**exponent) if exponent in (0, 1) else "10" + str(exponent).translate(_SUPERSCRIPTS)


def log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis at powers of ten."""
    axis.set_major_locator(LogLocator(numticks=9))
    axis.set_major_formatter(FuncFormatter(lambda value, _: power_of_ten(round(math.log10(value)))))
    axis.set_minor_locator(NullLocator())


@styled
def render(figure: Figure) -> dict[str, bytes]:
    """Return the figure's file in each of `FORMATS`. The same figure gives the same bytes."""
    engine = figure.get_layout_engine()
    if engine:
        engine.execute(figure)
        figure.set_layout_engine(None)  # or each format would lay it out again, and draw twice
    png = _as_png(figure)
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return dict(zip(FORMATS, (png, pdf.getvalue()), strict=True))


def _as_png(figure: Figure) -> bytes:
    """Return a PNG file with a palette, which is a third of the usual size and sooner written."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture = picture.quantize(method=Image.Quantize.FASTOCTREE)

    palette = np.reshape(picture.getpalette() or [], (-1, 3))
    paper = np.asarray(picture)[0, 0]
    palette[paper] = 255  # it stays pure white
    picture.putpalette(palette.ravel().tolist())
    png = io.BytesIO()
    picture.save(png, "png")
    return png.getvalue()
