"""The upper part of a datacard, down to its `rate` line: the channels, the columns and the `shapes` lines."""

import difflib
import itertools
from dataclasses import dataclass
from typing import NamedTuple

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.cards.lines import Line, is_number

COUNTS = ("imax", "jmax", "kmax")
KEYWORDS = (*COUNTS, "shapes", "bin", "observation", "process", "rate")
FROM_HISTOGRAM = -1  # a rate or an observation that is the sum of its histogram


class Column(NamedTuple):
    """One process in one channel."""

    channel: str
    process: str
    is_signal: bool
    rate: float


@dataclass(frozen=True)
class Header:
    """What the upper part says.

    Attributes:
        channels: Their names, in the card's order.
        columns: The columns of the table, from left to right.
        observations: The observed events by channel; empty if the card has none.
        shapes: The `shapes` lines by process and channel, either of which may be "*".
        lines: The lines that start with imax, jmax, kmax, observation and rate, by that word.
    """

    channels: list[str]
    columns: list[Column]
    observations: dict[str, float]
    shapes: dict[tuple[str, str], Line]
    lines: dict[str, Line]

    @property
    def processes(self) -> list[str]:
        """The names of the processes, each once."""
        return list(dict.fromkeys(column.process for column in self.columns))

    def check_count(self, keyword: str, found: int, what: str) -> None:
        """Raise if the card's imax, jmax or kmax is a number other than `found`."""
        line = self.lines.get(keyword)
        if line is None or line.words[1:2] == ["*"]:
            return
        if len(line.words) < 2:
            raise line.mistake(f"{keyword} needs a number, or *")
        if line.integer(line.words[1]) != found:
            raise line.mistake(f"{keyword} is {line.words[1]}, but the number of {what} is {found}")


def read_header(lines: list[Line], path: str) -> tuple[Header, list[Line]]:
    """Return the header of a card, and the lines below it. As in Combine, a line without a keyword is free text."""
    lines = list(itertools.dropwhile(_is_title, lines))
    first_words = [line.words[0] for line in lines]
    if "rate" not in first_words:
        raise AnalysisError(f"{path}: there is no line that starts with 'rate', so this is not a whole datacard")
    end = first_words.index("rate") + 1

    single: dict[str, Line] = {}
    shapes: dict[tuple[str, str], Line] = {}
    process_lines = []
    bin_line = bins_of_observations = None
    for line in lines[:end]:
        keyword = line.words[0].replace("Observation", "observation")
        if keyword == "shapes":
            _add_shapes(line, shapes)
        elif keyword == "bin":
            bin_line = line
        elif keyword == "process":
            process_lines.append(line)
        elif keyword in single:
            raise line.mistake(f"this is a second line that starts with {keyword!r}")
        elif keyword in KEYWORDS:
            single[keyword] = line
        else:
            _check_is_free_text(line)
        if keyword == "observation":
            bins_of_observations = bin_line

    if bin_line is None or len(process_lines) != 2:
        raise single["rate"].mistake("above 'rate' there must be a line 'bin', and two lines 'process'")
    columns = _columns(bin_line, process_lines, single["rate"])
    channels = _channels(bin_line, bins_of_observations)
    observations = _observations(single["observation"], channels) if "observation" in single else {}
    header = Header(channels, columns, observations, shapes, single)
    header.check_count("imax", len(channels), "channels")
    header.check_count("jmax", len(header.processes) - 1, "processes minus one")
    return header, lines[end:]


def _is_title(line: Line) -> bool:
    """Return whether a line at the top of a card is free text, which may well start with "process" or "rate"."""
    if line.words[0] in ("process", "rate"):
        return True
    if line.words[0].replace("Observation", "observation") in KEYWORDS:
        return False
    _check_is_free_text(line)
    return True


def _check_is_free_text(line: Line) -> None:
    """Refuse a mistyped keyword or a misplaced uncertainty, which would silently change the model."""
    first, *rest = line.words
    if len(rest) < 1:
        return
    close = difflib.get_close_matches(first.lower(), ["shapes", "observation"], cutoff=0.8)
    if close and (is_number(rest[0]) or any(word.endswith(".root") for word in rest)):
        raise line.mistake(f"{first!r} is not a keyword; did you mean {close[0]!r}?")
    has_entries = len(rest) > 1 and (is_number(rest[1].partition("/")[0]) or rest[1] == "-")
    if rest[0] in ("rateParam", "autoMCStats") or (has_entries and rest[0] in ("lnN", "lnU", "gmN", "shape", "param")):
        raise line.mistake(f"a line of the kind {rest[0]} belongs below the line 'rate'")


def _add_shapes(line: Line, shapes: dict[tuple[str, str], Line]) -> None:
    if len(line.words) < 4 or (len(line.words) == 4 and line.words[3] != "FAKE"):
        raise line.mistake("write 'shapes PROCESS CHANNEL FILE HISTOGRAM [HISTOGRAM_WITH_SYSTEMATIC]'")
    process, channel, file = line.words[1:4]
    if (process, channel) in shapes:
        raise line.mistake(f"the shapes of process {process!r} in channel {channel!r} are given a second time")
    if file != "FAKE" and ":" in line.words[4] and not file.endswith(".csv"):
        raise line.mistake(
            f"{line.words[4]!r} names an object in a RooWorkspace or a tree, which cannot be read; "
            "shapes must be TH1 histograms"
        )
    shapes[process, channel] = line


def _columns(bin_line: Line, process_lines: list[Line], rate_line: Line) -> list[Column]:
    for line in (*process_lines, rate_line):
        if len(line.words) != len(bin_line.words) or len(line.words) == 1:
            raise line.mistake(
                f"this line has {len(line.words) - 1} entries, and the line 'bin' above it {len(bin_line.words) - 1}"
            )
    name_line, number_line = process_lines
    if not is_number(number_line.words[1]):  # the two may come in either order
        name_line, number_line = number_line, name_line

    columns: dict[tuple[str, str], Column] = {}
    is_signal: dict[str, bool] = {}
    for index in range(1, len(bin_line.words)):
        channel = bin_line.words[index]
        process = name_line.words[index]
        has_signal_number = number_line.integer(number_line.words[index]) <= 0
        if is_signal.setdefault(process, has_signal_number) != has_signal_number:
            raise number_line.mistake(f"{process!r} is a signal in one channel and a background in another")
        if (channel, process) in columns:
            raise name_line.mistake(f"channel {channel!r} has two columns of the process {process!r}")
        rate = rate_line.number(rate_line.words[index])
        columns[channel, process] = Column(channel, process, has_signal_number, rate)
    return list(columns.values())


def _channels(bin_line: Line, bins_of_observations: Line | None) -> list[str]:
    """Return the channels in the order of the observations."""
    of_columns = list(dict.fromkeys(bin_line.words[1:]))
    if bins_of_observations is None or bins_of_observations is bin_line:
        return of_columns
    declared = bins_of_observations.words[1:]
    for channel in of_columns:
        if channel not in declared:
            raise bin_line.mistake(f"channel {channel!r} has no observation{suggestion(channel, declared)}")
    if len(declared) != len(of_columns):
        raise bins_of_observations.mistake("a channel is listed twice here, or has no column in the table of rates")
    return declared


def _observations(line: Line, channels: list[str]) -> dict[str, float]:
    counts = [line.number(word) for word in line.words[1:]]
    if len(counts) != len(channels):
        raise line.mistake(f"there are {len(counts)} observations for {len(channels)} channels")
    for count in counts:
        if count < 0 and count != FROM_HISTOGRAM:
            raise line.mistake(f"the observation {count:g} is negative")
    return dict(zip(channels, counts, strict=True))
