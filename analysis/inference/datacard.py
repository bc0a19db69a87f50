"""A shape datacard for CMS Combine, with its ROOT file, from a workspace that `build_workspace` made."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.errors import AnalysisError
from analysis.garbage import without_collection
from analysis.inference.root_histograms import Histogram, write_histograms
from analysis.inference.spec import ChannelSpec, SampleSpec, Spec, Workspace, read_spec

SHAPES_FILE = "shapes.root"
# Words that open a line of a datacard, the data's histogram, and Combine's own parameters.
RESERVED = {
    "bin",
    "process",
    "rate",
    "observation",
    "shapes",
    "imax",
    "jmax",
    "kmax",
    "nuisance",
    "data_obs",
    "r",
    "MH",
    "CMS_th1x",
}
EMPTY_VARIATION = 1e-6  # the fraction of the nominal yield that stands in for a variation without events

Column = tuple[ChannelSpec, SampleSpec]


@without_collection()
def write_datacard(workspace: Workspace, folder: Path | str) -> None:
    """Write datacard.txt and shapes.root. Combine's `r` takes the place of `mu`.

    Args:
        workspace: As `build_workspace` makes it.
        folder: Where the two files go; it is created if need be.
    """
    spec, folder = read_spec(workspace), Path(folder)
    _check_supported(spec)
    columns = [(channel, sample) for channel in spec.channels for sample in _with_yield(channel, spec.poi)]
    ids = _process_ids(columns, spec.poi)
    columns.sort(key=lambda column: (spec.channels.index(column[0]), ids[column[1].name]))
    names = _Names(spec, ids)
    shapes = _shapes(columns)
    folders = (
        (names.channels[channel.name], _histograms(channel, columns, shapes, names)) for channel in spec.channels
    )
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / SHAPES_FILE).open("wb") as file:
        write_histograms(file, SHAPES_FILE, folders)
    (folder / "datacard.txt").write_text("\n".join(_lines(spec, columns, ids, names)) + "\n", encoding="ascii")


class _Names:
    """Legal names for Combine and ROOT: ASCII letters, digits and underscores, and no two alike."""

    def __init__(self, spec: Spec, processes: Iterable[str]) -> None:
        self.channels = _legal((channel.name for channel in spec.channels), RESERVED)
        self.processes = _legal(processes, RESERVED)
        nuisances = [name for name, kind in spec.kinds.items() if kind != "staterror" and name != spec.poi]
        self.parameters = _legal(nuisances, RESERVED | {f"pdf_bin{name}" for name in self.channels.values()})


def _legal(names: Iterable[str], reserved: set[str]) -> dict[str, str]:
    legal: dict[str, str] = {}
    for name in sorted(names, key=lambda name: not name.isidentifier()):  # a name that is legal keeps its spelling
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", name)
        candidate = stem = stem if stem[:1].isalpha() else f"x{stem}"
        number = 1
        while candidate in reserved or candidate in legal.values():
            number += 1
            candidate = f"{stem}_{number}"
        legal[name] = candidate
    return legal


def _check_supported(spec: Spec) -> None:
    for name, kind in spec.kinds.items():
        settings = spec.settings.get(name, {}).keys() - {"name"}
        if kind not in ("normfactor", "normsys", "staterror") or settings - (
            {"inits", "bounds"} if kind == "normfactor" else set()
        ):
            raise AnalysisError(
                f"a datacard cannot express the {kind} {name!r}; export a workspace that clusterbin built"
            )
    for channel in spec.channels:
        if len({name for sample in channel.samples for name in sample.per_bin}) > 1:
            raise AnalysisError(f"channel {channel.name!r}: a datacard has one staterror in a channel, or none")
        for sample in channel.samples:
            if sample.nominal.min() < 0:
                raise AnalysisError(f"{sample.where}, bin {sample.nominal.argmin()}: a datacard has no negative yields")


def _with_yield(channel: ChannelSpec, poi: str) -> list[SampleSpec]:
    """Combine refuses a process without a yield, so the largest other takes over its MC error and its variations."""
    kept = [sample for sample in channel.samples if sample.nominal.sum() > 0]
    for empty in (sample for sample in channel.samples if sample.nominal.sum() <= 0):
        alike = [sample for sample in kept if (poi in sample.factors) == (poi in empty.factors)]
        if heir := max(alike, key=lambda sample: sample.nominal.sum(), default=None):
            for name, errors in empty.per_bin.items():
                heir.per_bin[name] = np.hypot(heir.per_bin.get(name, 0), errors)
            for name, sides in empty.shapes.items():
                own = heir.shapes.get(name, dict.fromkeys(sides, heir.nominal))
                heir.shapes[name] = {side: np.add(own[side], sides[side]) for side in sides}
    return kept


def _process_ids(columns: list[Column], poi: str) -> dict[str, int]:
    """Signals count down from 0, backgrounds up from 1."""
    is_signal = {sample.name: poi in sample.factors for _, sample in columns}
    signals, backgrounds = ([name for name in is_signal if is_signal[name] == wanted] for wanted in (True, False))
    return {name: -index for index, name in enumerate(signals)} | {name: i for i, name in enumerate(backgrounds, 1)}


def _histograms(channel: ChannelSpec, columns: list[Column], shapes: list[str], names: _Names) -> list[Histogram]:
    histograms = [Histogram("data_obs", channel.counts, channel.counts)]
    for sample in (sample for owner, sample in columns if owner is channel):
        process = names.processes[sample.name]
        histograms.append(Histogram(process, sample.nominal, sample.variance))
        # One line is either a shape or a lnN, so a rate that shares its name with a shape becomes a template.
        own = [name for name in shapes if name in sample.shapes or name in sample.factors]
        for shape, (down, up) in zip(own, _templates(sample, own), strict=True):
            stem = f"{process}_{names.parameters[shape]}"
            histograms += [Histogram(f"{stem}Down", down), Histogram(f"{stem}Up", up)]
    name, count = Counter(each.name for each in histograms).most_common(1)[0]
    if count > 1:
        path = f"{names.channels[channel.name]}/{name}"
        raise AnalysisError(f"two histograms of the datacard would be called {path}; rename a process or uncertainty")
    return histograms


def _templates(sample: SampleSpec, shapes: list[str]) -> NDArray:
    """Of shape (shapes, 2, bins): down and up, each with its change of rate."""
    variations = dict(zip(sample.shapes, sample.variations(), strict=True))
    varied = np.array([variations.get(name, (sample.nominal,) * 2) for name in shapes]).reshape(
        -1, 2, len(sample.nominal)
    )
    rates = np.reshape([sample.factors.get(name, (1, 1)) for name in shapes], (-1, 2, 1))
    return np.where(varied.sum(axis=2, keepdims=True) > 0, rates * varied, EMPTY_VARIATION * sample.nominal)


def _lines(spec: Spec, columns: list[Column], ids: dict[str, int], names: _Names) -> list[str]:
    channels = [names.channels[channel.name] for channel in spec.channels]
    table = [
        ["bin", "", *(names.channels[channel.name] for channel, _ in columns)],
        ["process", "", *(names.processes[sample.name] for _, sample in columns)],
        ["process", "", *(str(ids[sample.name]) for _, sample in columns)],
        ["rate", "", *(f"{sample.nominal.sum():.12g}" for _, sample in columns)],
    ]
    shapes = _shapes(columns)
    for name in (name for name, kind in spec.kinds.items() if kind == "normsys"):
        effects = [_effect(sample, name, name in shapes) for _, sample in columns]
        if set(effects) != {"-"}:
            table.append([names.parameters[name], "shape" if name in shapes else "lnN", *effects])
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    rule = "-" * 80
    lines = [f"imax {len(channels)}", f"jmax {len(ids) - 1}", f"kmax {len(table) - 4}", rule]
    lines += [f"shapes * * {SHAPES_FILE} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC", rule]
    lines += [" ".join(["bin", *channels])]
    lines += [" ".join(["observation", *(f"{channel.counts.sum():.12g}" for channel in spec.channels)]), rule]
    lines += [*rows[:4], rule, *rows[4:]]
    for channel, sample in columns:
        for name in sample.factors:
            if spec.kinds[name] == "normfactor" and name != spec.poi:
                settings = spec.settings.get(name, {})
                (start,), ((lower, upper),) = settings.get("inits", [1]), settings.get("bounds", [[0, 10]])
                target = f"{names.channels[channel.name]} {names.processes[sample.name]}"
                lines.append(f"{names.parameters[name]} rateParam {target} {start:g} [{lower:g},{upper:g}]")
    # A threshold of 0 gives every bin one Gaussian factor, as in the workspace.
    with_errors = [channel for channel in spec.channels if any(sample.per_bin for sample in channel.samples)]
    lines += [f"{names.channels[channel.name]} autoMCStats 0 1" for channel in with_errors]
    return lines


def _shapes(columns: list[Column]) -> list[str]:
    return list(dict.fromkeys(name for _, sample in columns for name in sample.shapes))


def _effect(sample: SampleSpec, name: str, is_shape: bool) -> str:
    if name not in sample.shapes and name not in sample.factors:
        return "-"
    return "1" if is_shape else "{:.8g}/{:.8g}".format(*sample.factors[name])
