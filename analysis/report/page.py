"""The HTML page: one file, with no script and nothing to fetch."""

import base64
import platform
import shlex
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, NamedTuple

import jinja2
import yaml

from analysis.config import Analysis
from analysis.report.answer import Answer, Result, number, with_error

PACKAGES = (
    *("clusterbin", "law", "luigi", "coffea", "awkward", "uproot", "pyarrow", "correctionlib"),
    *("numpy", "scipy", "scikit-learn", "numba", "pyhf", "matplotlib", "mplhep"),
)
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
    files: Mapping[str, Sequence[Result]]

    def command_for(self, point: Result, unblind: bool = False) -> str:
        return shlex.join(
            [*self.command, "--method", point["method"], "--k", str(point["k"]), *["--unblind"] * unblind]
        )


def render_page(config: Analysis, results: Mapping[str, Result], pictures: Iterable[Picture], origin: Origin) -> str:
    """`results` holds the results that `GROUPS` names, and "cutflow"; "training" and "comparison" may be absent."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "count": "{:,}".format}
    environment.globals["with_error"] = with_error
    sections: dict[str, list[Picture]] = {}
    for picture in pictures:
        sections.setdefault(picture.section, []).append(picture)
    blind = results["limit"]["blind"]
    # With the visible bins, the number of selected collisions would give away the blinded ones.
    data = [name for name, source in config.sources.items() if source.dataset.data]
    datasets = {name: each for name, each in results["cutflow"]["sources"].items() if not (blind and name in data)}
    return environment.get_template("page.html.jinja").render(
        {"training": None, "comparison": None, **results},
        answer=Answer.of(results["limit"], results["bias"], results["scan"]),
        blind=blind,
        config=config,
        cuts=_cuts(datasets.values()),
        datasets=datasets,
        all_settings=yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True),
        has_data=bool(data),
        origin=origin,
        listed_files=LISTED_FILES,
        pictures=sections,
        versions=_versions(),
        yields=_yields(results["histograms"]),
    )


def _cuts(datasets: Iterable[Result]) -> list[str]:
    """The cuts of all datasets, in an order that agrees with each one's."""
    cuts: list[str] = []
    for dataset in datasets:
        position = 0
        for name in (row["cut"] for row in dataset["cutflow"]):
            if name not in cuts:
                cuts.insert(position, name)
            position = cuts.index(name) + 1
    return cuts


def _yields(histograms: Result) -> list[dict[str, Any]]:
    """Each process's signed yield over all channels, its MC error, and what the clipping of negative bins added."""
    channels = histograms["channels"].values()
    return [
        {
            "process": process,
            "yield": sum(sum(channel["yields"][row]) for channel in channels),
            "error": sum(sum(channel["variances"][row]) for channel in channels) ** 0.5,
            "added": histograms["added_yield"][process],
        }
        for row, process in enumerate(histograms["processes"])
    ]


def _versions() -> dict[str, str]:
    installed = {name: each.version for name in PACKAGES for each in metadata.distributions(name=name)}
    return {"Python": platform.python_version(), **installed}
