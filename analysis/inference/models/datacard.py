"""A shape datacard for CMS Combine, with its ROOT file, from a workspace that `build_workspace` made."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from analysis.errors import AnalysisError
from analysis.inference.engine.formulas import Formula
from analysis.inference.models.card_columns import Column, columns_of
from analysis.inference.models.card_formulas import in_roots_spelling
from analysis.inference.models.first_fit import HEADROOM
from analysis.inference.models.root_histograms import Histogram, write_histograms
from analysis.inference.models.spec import ChannelSpec, Spec, Workspace, read_spec
from analysis.support.garbage_collector import without_collection

SHAPES_FILE = "shapes.root"
MINUS_ONE = "minus_one"  # the fixed factor on subtracted columns
CARD_WORDS = {"bin", "process", "rate", "observation", "shapes", "imax", "jmax", "kmax", "nuisance", "data_obs"}
RESERVED = CARD_WORDS | {"r", "MH", "CMS_th1x", MINUS_ONE}
RULE = "-" * 80
# What a card can hold, with the settings of each. It needs no `sigmas`: Combine scales the MC errors by itself.
SUPPORTED = {"normfactor": {"name", "inits", "bounds"}, "normsys": {"name"}, "staterror": {"name", "sigmas"}}


@without_collection()
def write_datacard(workspace: Workspace, folder: Path | str) -> None:
    """Write datacard.txt and shapes.root. Combine's `r` takes the place of `mu`.

    In a model with other parameters of interest, or with formulas, `r` is frozen at 1 and they keep their names.

    Args:
        workspace: As `build_workspace` makes it.
        folder: Where the two files go; it is created if need be.
    """
    spec = read_spec(workspace)
    _check_supported(spec)
    card = _Card(spec)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / SHAPES_FILE).open("wb") as file:
        write_histograms(file, SHAPES_FILE, card.histograms())
    (folder / "datacard.txt").write_text("\n".join(card.lines()) + "\n", encoding="ascii")


def _check_supported(spec: Spec) -> None:
    for name, kind in spec.kinds.items():
        if kind not in SUPPORTED or spec.settings.get(name, {}).keys() - SUPPORTED[kind]:
            raise AnalysisError(
                f"a datacard cannot express the {kind} {name!r}; export a workspace that clusterbin built"
            )
    for channel in spec.channels:
        for sample in channel.samples:
            if sample.log_normals or sample.has_combines_templates:
                raise AnalysisError(f"{sample.where}: a datacard cannot be written for this sample's modifiers")
        staterrors = {name for sample in channel.samples for name in sample.per_bin}
        if len(staterrors) > 1:
            raise AnalysisError(f"channel {channel.name!r}: a datacard has one staterror in a channel, or none")


class _Card:
    """The columns of a workspace, and the names that Combine knows everything by."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.formulas: dict[str, Formula] = {}
        for channel in spec.channels:
            for sample in channel.samples:
                self.formulas |= {formula.text: formula for formula in sample.formulas}
        self.in_formulas = {name for formula in self.formulas.values() for name in formula.parameters}
        self.uses_r = not spec.declares_pois and spec.poi not in self.in_formulas  # as the parameter of interest

        self.columns: list[tuple[ChannelSpec, Column]] = []
        for channel in spec.channels:
            for sample in channel.samples:
                self.columns += [(channel, column) for column in columns_of(sample)]
        self.process_ids = self._process_ids()
        self.columns.sort(key=lambda pair: (spec.channels.index(pair[0]), self.process_ids[_process(pair[1])]))
        # One line is either a shape or a lnN, so a rate that shares its name with a shape becomes a template.
        self.shapes = dict.fromkeys(name for _, column in self.columns for name in column.shapes)

        self.channel_names = _legal_names([channel.name for channel in spec.channels], RESERVED)
        wishes = [f"{name}_negative" if is_subtracted else name for name, is_subtracted in self.process_ids]
        self.process_names = dict(zip(self.process_ids, _legal(wishes, RESERVED), strict=True))
        parameters = [name for name, kind in spec.kinds.items() if kind != "staterror" and not self._is_r(name)]
        combines_names = {f"pdf_bin{name}" for name in self.channel_names.values()}
        self.parameter_names = _legal_names(parameters, RESERVED | combines_names)
        wishes = [f"scale_{number}" for number in range(len(self.formulas))]
        taken = RESERVED | set(self.parameter_names.values())
        self.formula_names = dict(zip(self.formulas, _legal(wishes, taken), strict=True))

    def _is_r(self, parameter: str) -> bool:
        return self.uses_r and parameter == self.spec.poi

    def _process_ids(self) -> dict[tuple[str, bool], int]:
        """Signals count down from 0, backgrounds up from 1."""
        is_signal = {}
        for _, column in self.columns:
            is_signal[_process(column)] = any(map(column.sample.is_scaled_by, self.spec.pois))
        if not self.uses_r:  # the kind then has no effect, but Combine wants a background in every channel
            for channel in self.spec.channels:
                processes = [_process(column) for column in self._columns_in(channel)]
                if all(is_signal[process] for process in processes):
                    is_signal[processes[-1]] = False
        signals = [process for process in is_signal if is_signal[process]]
        backgrounds = [process for process in is_signal if not is_signal[process]]
        signal_ids = {process: -index for index, process in enumerate(signals)}
        return signal_ids | {process: index for index, process in enumerate(backgrounds, 1)}

    def _columns_in(self, channel: ChannelSpec) -> list[Column]:
        return [column for owner, column in self.columns if owner is channel]

    def histograms(self) -> Iterator[tuple[str, list[Histogram]]]:
        """Give the name of each channel's folder in the ROOT file, and what it holds."""
        for channel in self.spec.channels:
            histograms = [Histogram("data_obs", channel.counts, channel.counts)]
            for column in self._columns_in(channel):
                process = self.process_names[_process(column)]
                histograms.append(Histogram(process, column.nominal, column.variance))
                for name in filter(column.depends_on, self.shapes):
                    down, up = column.templates(name)
                    stem = f"{process}_{self.parameter_names[name]}"
                    histograms += [Histogram(f"{stem}Down", down), Histogram(f"{stem}Up", up)]
            folder = self.channel_names[channel.name]
            name, count = Counter(histogram.name for histogram in histograms).most_common(1)[0]
            if count > 1:
                raise AnalysisError(
                    f"two histograms of the datacard would be called {folder}/{name}; rename a process or uncertainty"
                )
            yield folder, histograms

    def lines(self) -> list[str]:
        """Return the text of the card."""
        channels = [self.channel_names[channel.name] for channel in self.spec.channels]
        observations = [f"{channel.counts.sum():.12g}" for channel in self.spec.channels]
        header, uncertainties = self._header_rows(), self._uncertainty_rows()
        table = _aligned(header + uncertainties)
        return [
            *self._command_lines(),
            f"imax {len(channels)}",
            f"jmax {len(self.process_ids) - 1}",
            f"kmax {len(uncertainties)}",
            RULE,
            f"shapes * * {SHAPES_FILE} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
            RULE,
            " ".join(["bin", *channels]),
            " ".join(["observation", *observations]),
            RULE,
            *table[: len(header)],
            RULE,
            *table[len(header) :],
            *self._free_factor_lines(),
            *self._formula_lines(),
            *self._sign_lines(),
            *self._mc_error_lines(),
        ]

    def _header_rows(self) -> list[list[str]]:
        channels, processes, ids, rates = ["bin", ""], ["process", ""], ["process", ""], ["rate", ""]
        for channel, column in self.columns:
            channels.append(self.channel_names[channel.name])
            processes.append(self.process_names[_process(column)])
            ids.append(str(self.process_ids[_process(column)]))
            rates.append(f"{column.nominal.sum():.12g}")
        return [channels, processes, ids, rates]

    def _uncertainty_rows(self) -> list[list[str]]:
        rows = []
        for name, kind in self.spec.kinds.items():
            if kind != "normsys":
                continue
            effects = [self._effect(column, name) for _, column in self.columns]
            if set(effects) != {"-"}:
                rows.append([self.parameter_names[name], "shape" if name in self.shapes else "lnN", *effects])
        return rows

    def _effect(self, column: Column, name: str) -> str:
        if not column.depends_on(name):
            return "-"
        if name in self.shapes:
            return "1"
        down, up = column.sample.factors[name]
        return f"{down:.8g}/{up:.8g}"

    def _place(self, channel: ChannelSpec, column: Column) -> str:
        return f"{self.channel_names[channel.name]} {self.process_names[_process(column)]}"

    def _free_factor_lines(self) -> Iterator[str]:
        for channel, column in self.columns:
            for name in column.sample.factors:
                if self.spec.kinds[name] == "normfactor" and not self._is_r(name):
                    place = self._place(channel, column)
                    yield f"{self.parameter_names[name]} rateParam {place} {self._start_and_range(name)}"

    def _start_and_range(self, name: str) -> str:
        settings = self.spec.settings.get(name, {})
        (start,) = settings.get("inits", [1])
        ((lower, upper),) = settings.get("bounds", [[0, 10]])
        if name in self.spec.pois or name in self.in_formulas:
            return f"{start:.12g} [{lower:.12g},{upper:.12g}]"
        if upper >= HEADROOM * start:  # Minuit does better without a far end
            upper = float("inf")
        return f"{start:g} [{lower:g},{upper:g}]"

    def _formula_lines(self) -> Iterator[str]:
        for name in self.spec.only_in_formulas:
            yield f"{self.parameter_names[name]} extArg {self._start_and_range(name)}"
        for channel, column in self.columns:
            for formula in column.sample.formulas:
                arguments = ",".join(self.parameter_names[name] for name in formula.parameters)
                place = self._place(channel, column)
                yield f"{self.formula_names[formula.text]} rateParam {place} {in_roots_spelling(formula)} {arguments}"
        if not self.uses_r:
            yield "r extArg 1 [0,2]"  # Combine has made it already, but can freeze only what the card names
            yield "nuisance edit freeze r"

    def _command_lines(self) -> list[str]:
        """Return a comment that says how to fit the card, unless Combine's defaults do."""
        if self.uses_r:
            return []
        names = ",".join(self.parameter_names[name] for name in self.spec.pois)
        return [f"# combine -M MultiDimFit datacard.txt --algo singles --robustFit 1 --redefineSignalPOIs {names}"]

    def _sign_lines(self) -> list[str]:
        places = [self._place(channel, column) for channel, column in self.columns if column.is_subtracted]
        if not places:
            return []
        return [f"{MINUS_ONE} rateParam {place} -1" for place in places] + [f"nuisance edit freeze {MINUS_ONE}"]

    def _mc_error_lines(self) -> Iterator[str]:
        for channel in self.spec.channels:
            name = self.channel_names[channel.name]
            if any(sample.per_bin for sample in channel.samples):
                yield f"{name} autoMCStats 0 1"  # a threshold of 0 gives each bin one Gaussian factor, as we have
            elif self.formulas or not self.uses_r or any(column.is_subtracted for column in self._columns_in(channel)):
                yield f"{name} autoMCStats -1"  # no factors, but the sum of histograms that allows negative terms


def _process(column: Column) -> tuple[str, bool]:
    return column.sample.name, column.is_subtracted


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _legal_names(names: list[str], reserved: set[str]) -> dict[str, str]:
    return dict(zip(names, _legal(names, reserved), strict=True))


def _legal(wishes: list[str], reserved: Iterable[str]) -> list[str]:
    """Names that Combine and ROOT accept: ASCII letters, digits and underscores, and no two alike."""
    legal, taken = list(wishes), set(reserved)
    # A name that is legal keeps its spelling, so those choose first.
    for index in sorted(range(len(wishes)), key=lambda index: not wishes[index].isidentifier()):
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", wishes[index])
        if not stem[:1].isalpha():
            stem = f"x{stem}"
        candidate, number = stem, 1
        while candidate in taken:
            number += 1
            candidate = f"{stem}_{number}"
        legal[index] = candidate
        taken.add(candidate)
    return legal
