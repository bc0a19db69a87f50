"""The HTML page: one file, with no script and nothing to fetch."""

import base64
import io
import platform
import shlex
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import NamedTuple

import jinja2
from ruamel.yaml import YAML

from analysis.config import Analysis
from analysis.events.bookkeeping.summary import DatasetSummary
from analysis.libraries import installed_versions
from analysis.records import fit
from analysis.records.bins import FittedBins
from analysis.records.classifier import ComparisonRecord, PerformanceRecord, TrainingRecord
from analysis.records.report import ListedFile
from analysis.records.scan import BiasRecord, ScanRecord
from analysis.records.selection import CutflowRecord
from analysis.records.yields import BinnedYields
from analysis.report.answer import Answer, number, spurious_signal, with_error
from analysis.study.scan import Point

LISTED_FILES = 3


class Picture(NamedTuple):
    section: str
    file_stem: str
    caption: str
    png: bytes

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    @property
    def size(self) -> tuple[int, int]:
        return struct.unpack(">II", self.png[16:24])


@dataclass(frozen=True)
class Origin:
    """What reproduces the report. `command` lacks the method, k and --unblind; `files` holds each dataset's."""

    config_text: str
    command: Sequence[str]
    files: Mapping[str, Sequence[ListedFile]]

    def command_for(self, point: Point, unblind: bool = False) -> str:
        options = ["--method", point.method, "--k", str(point.k)]
        return shlex.join([*self.command, *options, *(["--unblind"] if unblind else [])])


@dataclass(frozen=True)
class Results:
    """All that the page reports. The template knows each by its name here."""

    cutflow: CutflowRecord
    performance: PerformanceRecord
    binning: FittedBins
    histograms: BinnedYields
    limit: fit.LimitRecord
    significance: fit.SignificanceRecord
    best_fit: fit.BestFitRecord
    impacts: fit.ImpactsRecord
    postfit: fit.PostfitRecord
    goodness_of_fit: fit.GoodnessOfFitRecord
    bias: BiasRecord
    scan: ScanRecord
    training: TrainingRecord | None = None
    comparison: ComparisonRecord | None = None


class ProcessYield(NamedTuple):
    """The signed yield over all channels, its MC error, and what the clipping of negative bins added."""

    process: str
    total: float
    error: float
    added: float


def render_page(config: Analysis, results: Results, pictures: Iterable[Picture], origin: Origin) -> str:
    """The whole page.

    Args:
        config: The analysis.
        results: The records of its tasks.
        pictures: The figures.
        origin: What reproduces the report.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "count": "{:,}".format}
    environment.globals |= {"with_error": with_error, "spurious_signal": spurious_signal}
    sections: dict[str, list[Picture]] = {}
    for picture in pictures:
        sections.setdefault(picture.section, []).append(picture)
    blind = results.limit.blind
    # With the visible bins, the number of selected collisions would give away the blinded ones.
    data = [name for name, source in config.sources.items() if source.dataset.data]
    datasets = {name: each for name, each in results.cutflow.sources.items() if not (blind and name in data)}
    return environment.get_template("page.html.jinja").render(
        vars(results),
        answer=Answer.of(results.limit, results.bias, results.scan),
        blind=blind,
        config=config,
        cuts=_cuts(datasets.values()),
        datasets=datasets,
        all_settings=_as_yaml(config),
        has_data=bool(data),
        origin=origin,
        listed_files=LISTED_FILES,
        pictures=sections,
        versions=_versions(),
        yields=_yields(results.histograms),
    )


def _cuts(datasets: Iterable[DatasetSummary]) -> list[str]:
    """The cuts of all datasets, in an order that agrees with each one's."""
    cuts: list[str] = []
    for dataset in datasets:
        position = 0
        for name in (row.cut for row in dataset.cutflow):
            if name not in cuts:
                cuts.insert(position, name)
            position = cuts.index(name) + 1
    return cuts


def _yields(histograms: BinnedYields) -> list[ProcessYield]:
    channels = histograms.channels.values()
    return [
        ProcessYield(
            process,
            sum(sum(channel.yields[row]) for channel in channels),
            sum(sum(channel.variances[row]) for channel in channels) ** 0.5,
            histograms.added_yield[process],
        )
        for row, process in enumerate(histograms.processes)
    ]


def _as_yaml(config: Analysis) -> str:
    text = io.StringIO()
    YAML().dump(config.model_dump(mode="json"), text)
    return text.getvalue()


def _versions() -> dict[str, str]:
    workflow = {name: metadata.version(name) for name in ("law", "luigi")}
    return {"Python": platform.python_version(), **installed_versions(), **workflow}
