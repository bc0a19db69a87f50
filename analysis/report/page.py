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
from analysis.records.report import ListedFile
from analysis.records.scan import Point
from analysis.records.yields import BinnedYields
from analysis.report import agreement, compatibility, exports, hypotheses, measurement, strengths, words
from analysis.report.binnings import bias_sentences, spurious_signal
from analysis.report.cross_sections import cross_section_table
from analysis.report.results import Results, WorkspaceResults
from analysis.report.rounding import number, with_error
from analysis.report.subject import Subject, WorkspaceSubject
from analysis.report.yield_tables import yield_tables
from analysis.support.text import counted

LISTED_FILES = 3
MAX_EMBEDDED = 13_000_000
"""The bytes of all pictures in the page, which become a third more as text. The page links to any beyond that."""


class Picture(NamedTuple):
    """A figure as the page shows it. One that is not `embedded` gets a link to its file."""

    section: str
    file_stem: str
    caption: str
    png: bytes
    embedded: bool = True

    @property
    def uri(self) -> str:
        """The picture as text, for the `src` of an image."""
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height in pixels, which a PNG file has in its header."""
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
        """Return the shell command that writes the report for the binning of `point`."""
        arguments = list(self.command)
        if point:
            arguments += ["--method", point.method, "--k", str(point.k)]
        if unblind:
            arguments.append("--unblind")
        return shlex.join(arguments)


def _environment(subject: Subject) -> jinja2.Environment:
    """Return the templates, with the functions that both kinds of page may call."""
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
        "data_cell": exports.data_cell,
        "process_name": functools.partial(words.process_name, subject),
        "part_words": compatibility,
        "measurement_words": measurement,
        "cross_section_table": cross_section_table,
    }
    return environment


def render_workspace_page(
    subject: WorkspaceSubject, results: WorkspaceResults, pictures: Iterable[Picture], command: Sequence[str]
) -> str:
    """Return the page on a workspace or a combination as HTML. `command` has the words that write it again."""
    totals = results.workspace_yields.summary
    template = _environment(subject).get_template("workspace.html.jinja")
    return template.render(
        vars(results),
        name=subject.name,
        sentences=results.sentences(),
        warnings=results.warnings(),
        measurement=False,
        blind=results.main_fit.blind,
        fitted_data=results.main_fit.data,
        has_data=True,
        totals=totals,
        yield_tables=yield_tables(subject, totals),
        pictures=_by_section(list(pictures)),
        command=shlex.join(command),
        versions=_versions(),
    )


def render_page(config: Analysis, results: Results, pictures: Iterable[Picture], origin: Origin) -> str:
    """Return the whole page on an analysis as HTML."""
    environment = _environment(config)
    environment.globals |= {
        "spurious_signal": spurious_signal,
        "bias_sentences": bias_sentences,
        "describe_best_bins": functools.partial(words.describe_best_bins, config),
        "agreement": agreement,
        "scan_words": hypotheses,
        "strength_table": strengths.strength_table,
    }
    datasets = results.shown_datasets(config)
    return environment.get_template("page.html.jinja").render(
        vars(results),
        study=results.study,
        own_bias=results.own_bias,
        quantity=results.quantity,
        sentences=results.sentences(config),
        range_warnings=results.range_warnings(config),
        other_warnings=results.other_warnings(config),
        measurement=config.plots.measurement,
        blind=results.main_fit.blind,
        config=config,
        cuts=exports.cuts_of(datasets.values()),
        datasets=datasets,
        all_settings=_as_yaml(config),
        has_data=has_data(config.all_datasets),
        origin=origin,
        listed_files=LISTED_FILES,
        pictures=_by_section(list(pictures)),
        versions=_versions(),
        yield_tables=yield_tables(config, results.totals),
    )


def _by_section(pictures: Sequence[Picture]) -> dict[str, list[Picture]]:
    """Return the pictures of each section, marked with whether there is room for them in the page."""
    room = MAX_EMBEDDED
    embedded_stems = set()
    for picture in sorted(pictures, key=_gives_way):
        room -= len(picture.png)
        if room >= 0:
            embedded_stems.add(picture.file_stem)

    sections: dict[str, list[Picture]] = collections.defaultdict(list)
    for picture in pictures:
        is_embedded = picture.file_stem in embedded_stems
        sections[picture.section].append(picture._replace(embedded=is_embedded))
    return sections


def _gives_way(picture: Picture) -> bool:
    """Where the page would grow too large, the last control plots and templates are left out first."""
    return picture.section.startswith(("control", "templates"))


def _cell(value: object) -> object:
    """Return a value as a table shows it."""
    if value is None:
        return "none"
    return number(value) if isinstance(value, float) else value


def _as_yaml(config: Analysis) -> str:
    text = io.StringIO()
    YAML().dump(config.model_dump(mode="json"), text)
    return text.getvalue()


def _versions() -> dict[str, str]:
    workflow = {name: metadata.version(name) for name in ("law", "luigi")}
    return {"Python": platform.python_version(), **installed_versions(), **workflow}
