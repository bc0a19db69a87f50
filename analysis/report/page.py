"""The HTML page: one file, with no script and nothing to fetch."""

import base64
import collections
import functools
import io
import platform
import shlex
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from typing import NamedTuple

import jinja2
from ruamel.yaml import YAML

from analysis.cache.library_versions import installed_versions
from analysis.config import Analysis
from analysis.config.inputs import has_data
from analysis.events.bookkeeping.summary import DatasetSummary
from analysis.inference.engine.ranges import is_about_a_range
from analysis.records import fit
from analysis.records.bins import FittedBins
from analysis.records.checks import BestBinsRecord, ClassifierChecksRecord, TemplatesRecord
from analysis.records.classifier import ComparisonRecord, PerformanceRecord, TrainingRecord
from analysis.records.distributions import DistributionsRecord
from analysis.records.hypotheses import HypothesisScan
from analysis.records.report import ListedFile
from analysis.records.scan import BiasRecord, Point, ScanRecord
from analysis.records.selection import CutflowRecord
from analysis.records.strengths import StrengthsRecord
from analysis.records.totals import YieldSummary
from analysis.records.yields import BinnedYields
from analysis.report import exports, hypotheses, strengths, words
from analysis.report.binnings import BinningStudy, spurious_signal
from analysis.report.rounding import number, with_error
from analysis.support.text import counted

LISTED_FILES = 3
MAX_EMBEDDED = 13_000_000
"""The bytes of all pictures in the page, which become a third more as text. The page links to any beyond that."""


class Picture(NamedTuple):
    section: str
    file_stem: str
    caption: str
    png: bytes
    embedded: bool = True

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    @property
    def size(self) -> tuple[int, int]:
        return struct.unpack(">II", self.png[16:24])


@dataclass(frozen=True)
class Origin:
    """What reproduces the report. `command` lacks the method, k and --unblind; `files` holds each dataset's.

    `code` holds the text of each file of the selection, by its name.
    """

    config_text: str
    command: Sequence[str]
    files: Mapping[str, Sequence[ListedFile]]
    code: Mapping[str, str] = field(default_factory=dict)

    def command_for(self, point: Point | BinnedYields | None, unblind: bool = False) -> str:
        options = ["--method", point.method, "--k", str(point.k)] if point else []
        return shlex.join([*self.command, *options, *(["--unblind"] if unblind else [])])


@dataclass(frozen=True)
class Results:
    """All that the page reports. The template knows each by its name here."""

    cutflow: CutflowRecord
    binning: FittedBins
    histograms: BinnedYields
    limit: fit.LimitRecord
    significance: fit.SignificanceRecord
    best_fit: fit.BestFitRecord
    impacts: fit.ImpactsRecord
    parameters: fit.ParametersRecord
    breakdown: fit.BreakdownRecord
    injection: fit.InjectionRecord
    totals: YieldSummary
    best_bins: BestBinsRecord
    goodness_of_fit: fit.GoodnessOfFitRecord
    bias: BiasRecord | None = None
    scan: ScanRecord | None = None
    performance: PerformanceRecord | None = None
    training: TrainingRecord | None = None
    checks: ClassifierChecksRecord | None = None
    comparison: ComparisonRecord | None = None
    distributions: DistributionsRecord | None = None
    templates: TemplatesRecord | None = None
    hypotheses: HypothesisScan | None = None
    strengths: StrengthsRecord | None = None

    @property
    def study(self) -> BinningStudy | None:
        return BinningStudy.of(self.limit, self.histograms, self.bias, self.scan)

    def sentences(self, config: Analysis) -> list[str]:
        """The result in words, the most important first."""
        if config.plots.measurement:
            result = words.strength_sentence(self.best_fit)
        else:
            result = words.limit_sentence(self.limit, self.histograms)
        if not (self.hypotheses and config.hypotheses):
            return [result]
        shown = f"{self.hypotheses.parameter} {config.hypotheses.shown} {self.hypotheses.unit}".strip()
        return [*hypotheses.sentences(self.hypotheses), f"All else is for {shown}.", result]

    def range_warnings(self, config: Analysis) -> list[str]:
        """What must be read before the result: that a parameter's range limits it."""
        return [warning for warning in self._warnings(config) if is_about_a_range(warning)]

    def other_warnings(self, config: Analysis) -> list[str]:
        """What is to be read after the result."""
        return [warning for warning in self._warnings(config) if not is_about_a_range(warning)]

    def _warnings(self, config: Analysis) -> list[str]:
        """Those of the results at the top of the page, each once. Other results have theirs in a figure's caption."""
        shown: list[fit.FitRecord] = [] if config.plots.measurement else [self.limit, self.significance]
        if config.plots.measurement or not self.limit.blind:
            shown.append(self.best_fit)
        if self.strengths:
            shown.append(self.strengths)
        warnings: list[str] = []
        if self.hypotheses:
            warnings += filter(is_about_a_range, self.hypotheses.warnings)
        for result in shown:
            warnings += result.warnings
        return list(dict.fromkeys(warnings + self.totals.warnings))

    def shown_datasets(self, config: Analysis) -> dict[str, DatasetSummary]:
        """With the visible bins, the number of selected collisions would give away the blinded ones."""
        sources = {name: summary for name, summary in self.cutflow.sources.items() if name in config.all_datasets}
        return {
            name: each
            for name, each in sources.items()
            if not (self.limit.blind and config.all_datasets[name].entry.data)
        }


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
    environment.filters |= {"number": number, "count": "{:,}".format, "cell": _cell}
    environment.globals |= {
        "with_error": with_error,
        "counted": counted,
        "spurious_signal": spurious_signal,
        "data_cell": exports.data_cell,
        "process_name": functools.partial(words.process_name, config),
        "describe_best_bins": functools.partial(words.describe_best_bins, config),
        "scan_words": hypotheses,
        "strength_table": strengths.strength_table,
    }
    datasets = results.shown_datasets(config)
    return environment.get_template("page.html.jinja").render(
        vars(results),
        study=results.study,
        sentences=results.sentences(config),
        range_warnings=results.range_warnings(config),
        other_warnings=results.other_warnings(config),
        measurement=config.plots.measurement,
        blind=results.limit.blind,
        config=config,
        cuts=exports.cuts_of(datasets.values()),
        datasets=datasets,
        all_settings=_as_yaml(config),
        has_data=has_data(config.all_datasets),
        origin=origin,
        listed_files=LISTED_FILES,
        pictures=_by_section(list(pictures)),
        versions=_versions(),
        yield_tables=list(exports.stages(config, results.totals)),
    )


def _by_section(pictures: Sequence[Picture]) -> dict[str, list[Picture]]:
    """Where the page would grow too large, the last control plots and templates give way."""
    room, embedded = MAX_EMBEDDED, set()
    for picture in sorted(pictures, key=lambda each: each.section.startswith(("control", "templates"))):
        if (room := room - len(picture.png)) >= 0:
            embedded.add(picture.file_stem)
    sections: dict[str, list[Picture]] = collections.defaultdict(list)
    for picture in pictures:
        sections[picture.section].append(picture._replace(embedded=picture.file_stem in embedded))
    return sections


def _cell(value: object) -> object:
    return number(value) if isinstance(value, float) else "none" if value is None else value


def _as_yaml(config: Analysis) -> str:
    text = io.StringIO()
    YAML().dump(config.model_dump(mode="json"), text)
    return text.getvalue()


def _versions() -> dict[str, str]:
    workflow = {name: metadata.version(name) for name in ("law", "luigi")}
    return {"Python": platform.python_version(), **installed_versions(), **workflow}
