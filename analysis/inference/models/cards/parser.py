"""From the text of a datacard to its `Statements`: one function for each kind of line below `rate`."""

import math
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from analysis.errors import suggestion
from analysis.inference.models.cards.header import read_header
from analysis.inference.models.cards.lines import Line, is_number, split_lines
from analysis.inference.models.cards.nuisance_edits import apply_edit
from analysis.inference.models.cards.record import AutoMCStats, CardParameter, Gaussian
from analysis.inference.models.cards.statements import (
    Entry,
    RateParam,
    Statements,
    Uncertainty,
    is_shape,
    read_entry,
)

ARGUMENTS = {"lnN": 0, "lnU": 0, "gmN": 1, "gmM": 0, "trG": 0, "unif": 2}  # how many numbers precede the entries
REFUSED = {
    "discrete": "it chooses among the functions of a RooWorkspace",
    "constr": "it constrains a function of several parameters",
    "dFD": "its constraint is a double Fermi-Dirac function",
    "dFD2": "its constraint is a double Fermi-Dirac function",
}
PARAM_REACH = 4  # without a range, Combine lets a `param` go so many widths from its mean


def parse_card(content: bytes, path: str) -> Statements:
    """Return what the text of a card says, after its edits. No shape file is opened; `path` is for messages."""
    header, lines = read_header(split_lines(content, path), path)
    card = Statements(header)
    kinds = []
    for line in lines:
        if len(line.words) < 2:
            raise line.mistake(f"{line.words[0][:40]!r} stands alone; start a comment with #")
        kind = line.words[1]
        _reader_of(kind, line)(card, line)
        kinds.append(kind)
    if "edit" not in kinds:  # with one, Combine does not check either
        header.check_count("kmax", len(card.uncertainties) + kinds.count("param"), "nuisance parameters")
    return card


def _reader_of(kind: str, line: Line) -> Callable[[Statements, Line], None]:
    if kind in ARGUMENTS or is_shape(kind):
        return _read_uncertainty
    if kind in READERS:
        return READERS[kind]
    if kind in REFUSED:
        raise line.mistake(f"a line of the kind {kind} cannot be expressed, as {REFUSED[kind]}")
    hint = suggestion(kind[:40], [*ARGUMENTS, *READERS, "shape", "shapeN", "shape?"]) or "; start a comment with #"
    raise line.mistake(f"{kind[:40]!r} is not a kind of uncertainty{hint}")


def _name(line: Line) -> str:
    """Return the name that Combine gives to a line's parameter. [nofloat] only matters to its Bayesian methods."""
    name = line.words[0].removesuffix("[nofloat]")
    if not name:
        raise line.mistake("the line needs a name")
    return f"theta{name}" if name[0].isdigit() else name


def _arguments(line: Line) -> list[str]:
    """Return the words after the kind, where "[0, 5]" and "a, b" are one word each."""
    text = " ".join(line.words[2:])
    text = re.sub(r" ?, ?", ",", text)
    return text.replace("[ ", "[").replace(" ]", "]").split()


def _read_uncertainty(card: Statements, line: Line) -> None:
    name, kind = _name(line), line.words[1]
    first = 2 + ARGUMENTS.get(kind, 0)
    n_columns = len(card.header.columns)
    words = line.words[first : first + n_columns]
    comment = line.words[first + n_columns :]
    if len(words) < n_columns:
        raise line.mistake(f"{name} has {len(words)} entries for {n_columns} columns")
    if comment and all(word == "-" or is_number(word.partition("/")[0]) for word in comment):
        raise line.mistake(f"{name} has {n_columns + len(comment)} entries for {n_columns} columns")

    meanings = {word: read_entry(word, name, kind, line) for word in dict.fromkeys(words)}
    entries: dict[int, Entry] = {}
    for index, word in enumerate(words):
        if entry := meanings[word]:
            entries[index] = entry
    arguments = [line.number(word) for word in line.words[2:first]]
    card.uncertainties.append(Uncertainty(name, kind, arguments, entries, line))


def _read_param(card: Statements, line: Line) -> None:
    arguments = _arguments(line)
    if len(arguments) < 2:
        raise line.mistake("write 'NAME param MEAN WIDTH [LOW,HIGH]', where the range is optional")
    mean = line.number(arguments[0])
    if sides := re.fullmatch(r"-(.+)/\+(.+)", arguments[1]):
        down, up = map(line.number, sides.groups())
    elif "/" in arguments[1]:
        raise line.mistake(f"{arguments[1]}: write two widths as -0.1/+0.2")
    else:
        down = up = line.number(arguments[1])
    if min(down, up) <= 0:
        raise line.mistake(f"the width {arguments[1]} must be above 0")

    low, high = mean - PARAM_REACH * down, mean + PARAM_REACH * up
    if len(arguments) > 2 and (arguments[2].startswith("[") or is_number(arguments[2])):
        low, high = _range_around(mean, arguments[2], line)
    parameter = CardParameter("param", mean, low, high, Gaussian(mean, down, up), False, line.where)
    earlier = card.params.get(_name(line), parameter)
    if earlier.constraint != parameter.constraint:
        raise line.mistake(f"{_name(line)} has another mean or width in {earlier.where}")
    card.params[_name(line)] = parameter


def _range_around(start: float, word: str, line: Line) -> tuple[float, float]:
    low, high = line.interval(word)
    if not low <= start <= high:
        raise line.mistake(f"the value {start:g} lies outside the range {word}")
    return low, high


def _free_parameter(arguments: list[str], line: Line) -> CardParameter:
    """Return the parameter of a rateParam or an extArg, from its value and its optional range."""
    kind = line.words[1]
    if ":" in arguments[0]:
        raise line.mistake(f"this {kind} is an object in a RooWorkspace, which cannot be read; give its value")
    start = line.number(arguments[0])
    low, high = -math.inf, math.inf
    is_constant = arguments[1:] == ["[const]"]
    if len(arguments) > 1 and not is_constant:
        low, high = _range_around(start, arguments[1], line)
    return CardParameter(kind, start, low, high, None, is_constant or low == high, line.where)


def _read_ext_arg(card: Statements, line: Line) -> None:
    arguments = _arguments(line)
    if len(arguments) not in (1, 2):
        raise line.mistake("write 'NAME extArg VALUE', and after it a range such as [0,5], or [const], or nothing")
    card.ext_args[_name(line)] = _free_parameter(arguments, line)


def _read_flat_param(card: Statements, line: Line) -> None:
    card.flat_params.add(_name(line))


def _read_rate_param(card: Statements, line: Line) -> None:
    arguments = _arguments(line)
    if len(arguments) < 3:
        raise line.mistake("write 'NAME rateParam CHANNEL PROCESS', and then 'VALUE [LOW,HIGH]' or 'FORMULA NAMES'")
    channel_pattern, process_pattern, *definition = arguments
    if len(definition) == 1 or (len(definition) == 2 and definition[1].startswith("[")):
        rate_param = RateParam(_name(line), line, parameter=_free_parameter(definition, line))
    elif is_number(definition[0]) and not any("@" in word for word in definition):
        raise line.mistake(f"after the value {definition[0]} comes a range such as [0,5], or a comment after #")
    else:
        formula = " ".join(definition[:-1])
        rate_param = RateParam(_name(line), line, formula=formula, arguments=definition[-1].split(","))

    channels = _matching(channel_pattern, card.header.channels, "channel", line)
    for process in _matching(process_pattern, card.header.processes, "process", line):
        for channel in channels:
            card.rate_params.setdefault((channel, process), []).append(rate_param)


def _matching(pattern: str, names: list[str], what: str, line: Line) -> list[str]:
    """Return the channels or processes that a name or a wildcard stands for, and raise if there is none."""
    if pattern in names:
        return [pattern]
    matches = [name for name in names if fnmatchcase(name, pattern)]
    if not matches:
        raise line.mistake(f"no {what} is called {pattern!r}{suggestion(pattern, names)}")
    return matches


def _read_group(card: Statements, line: Line) -> None:
    name = line.words[0]
    sign = line.words[2] if len(line.words) > 2 else ""
    if sign not in ("=", "+="):
        raise line.mistake("write 'NAME group = MEMBERS', or += to add members")
    if sign == "=" and name in card.groups:
        raise line.mistake(f"the group {name!r} exists already; add members with +=")
    if sign == "+=" and name not in card.groups:
        raise line.mistake(f"there is no group {name!r} to add to{suggestion(name, card.groups)}")
    card.groups.setdefault(name, {}).update(dict.fromkeys(line.words[3:], line))


def _read_auto_mc_stats(card: Statements, line: Line) -> None:
    arguments = line.words[2:]
    if not 1 <= len(arguments) <= 3:
        raise line.mistake("write 'CHANNEL autoMCStats THRESHOLD [INCLUDE_SIGNAL [HISTOGRAM_MODE]]'")
    threshold = line.number(arguments[0])
    include_signal = len(arguments) > 1 and line.integer(arguments[1]) != 0
    histogram_mode = line.integer(arguments[2]) if len(arguments) > 2 else 1
    if histogram_mode not in (1, 2):
        raise line.mistake(f"the histogram mode is 1 or 2, not {histogram_mode}")
    for channel in _matching(line.words[0], card.header.channels, "channel", line):
        card.mc_statistics[channel] = AutoMCStats(threshold, include_signal, histogram_mode, line.where)


READERS = {
    "param": _read_param,
    "extArg": _read_ext_arg,
    "flatParam": _read_flat_param,
    "rateParam": _read_rate_param,
    "group": _read_group,
    "autoMCStats": _read_auto_mc_stats,
    "edit": apply_edit,
}
