"""The `nuisance edit` lines of a datacard. Each changes what the lines above it have said."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from analysis.errors import suggestion
from analysis.inference.models.cards.lines import Line
from analysis.inference.models.cards.statements import Entry, Statements, Uncertainty, is_shape, read_entry

LOG_NORMAL = ("lnN", "lnU")


@dataclass(frozen=True)
class _Edit:
    """One such line: the words that its verb needs, and the options after them, such as `ifexists`."""

    card: Statements
    line: Line
    arguments: list[str]
    options: list[str]

    def matching(self, pattern: str, names: Iterable[str]) -> set[str]:
        """Return the names that a regular expression, or *, stands for."""
        if pattern == "*":
            return set(names)
        try:
            compiled = re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise self.line.mistake(f"{pattern!r} is not a regular expression: {error}") from None
        # As in Combine, the first alternative that fits decides: W|WW does not stand for WW, while WW|W does.
        return {name for name in names if (match := compiled.match(name)) and match.group() == name}

    def columns(self) -> list[int]:
        """Return the indices of the columns that the first two arguments stand for, a process and a channel."""
        header = self.card.header
        processes = self.matching(self.arguments[0], header.processes)
        channels = self.matching(self.arguments[1].replace("+", r"\+"), header.channels)
        indices = []
        for index, column in enumerate(header.columns):
            if column.process in processes and column.channel in channels:
                indices.append(index)
        return indices

    def uncertainties(self, pattern: str) -> list[Uncertainty]:
        """Return the uncertainties whose names a pattern stands for."""
        names = self.matching(pattern, self.card.constrained_names())
        return [uncertainty for uncertainty in self.card.uncertainties if uncertainty.name in names]

    def targets(self, pattern: str) -> tuple[list[Uncertainty], list[int]]:
        """Return the uncertainties and the columns to change. With * as the channel, Combine lets them be none."""
        uncertainties = self.uncertainties(pattern)
        columns = self.columns()
        if self.arguments[1] != "*" and not (uncertainties and columns):
            self.found_nothing(pattern)
        return uncertainties, columns

    def found_nothing(self, name: str) -> None:
        """Raise, unless the line has the option `ifexists`."""
        if "ifexists" not in self.options:
            known = self.card.constrained_names() | self.card.free_names()
            hint = "" if name in known else suggestion(name, known)
            raise self.line.mistake(f"this edit finds nothing to change{hint or '; add ifexists if that is fine'}")

    def line_called(self, name: str, kind: str) -> Uncertainty:
        """Return the uncertainty of this name and kind. It is added to the card if there is none."""
        for uncertainty in reversed(self.card.uncertainties):
            if (uncertainty.name, uncertainty.kind) == (name, kind):
                return uncertainty
        if kind not in (*LOG_NORMAL, "trG", "gmM") and not is_shape(kind):
            raise self.line.mistake(f"an edit cannot make an uncertainty of the kind {kind!r}")
        uncertainty = Uncertainty(name, kind, [], {}, self.line)
        self.card.uncertainties.append(uncertainty)
        return uncertainty

    def enter(self, uncertainty: Uncertainty, column: int, entry: Entry | None, options: list[str]) -> None:
        """Put an entry into a column. If there is one already, `options` must hold addq or overwrite."""
        if entry and entry.is_one and is_shape(uncertainty.kind):
            raise self.line.mistake("Combine would ignore a shape that an edit adds with the value 1; give it a line")
        if entry is None or entry.is_one:
            return
        existing = uncertainty.entries.get(column)
        if existing and not existing.is_one:
            if "addq" in options:
                entry = self._in_quadrature(existing, entry, uncertainty.kind)
            elif "overwrite" not in options:
                channel, process, *_ = self.card.header.columns[column]
                raise self.line.mistake(f"{process} in {channel} has {uncertainty.name} already; add addq or overwrite")
        uncertainty.entries[column] = entry

    def _in_quadrature(self, first: Entry, second: Entry, kind: str) -> Entry:
        if kind not in LOG_NORMAL:
            raise self.line.mistake(f"entries of a {kind} cannot be added in quadrature")
        sides = []
        for one, other in zip(first.sides, second.sides, strict=True):
            logarithms = math.log(one), math.log(other)
            if logarithms[0] * logarithms[1] < 0:
                raise self.line.mistake(f"{one:g} and {other:g} go opposite ways, and cannot be added in quadrature")
            size = math.hypot(*logarithms)
            sides.append(_exponential(math.copysign(size, sum(logarithms)), self.line))
        is_symmetric = first.down is None and second.down is None
        return Entry(None if is_symmetric else sides[0], sides[1], first.histograms)


def _exponential(logarithm: float, line: Line) -> float:
    if abs(logarithm) > 100:
        raise line.mistake(f"this edit would give a factor of exp({logarithm:g})")
    return math.exp(logarithm)


def _add(edit: _Edit) -> None:
    name, kind, value = edit.arguments[2:]
    for existing in edit.card.uncertainties:
        if existing.name == name and existing.kind != kind:
            raise edit.line.mistake(f"{name} exists as a {existing.kind}, so no {kind} can be added to it")
    uncertainty = edit.line_called(name, kind)
    entry = read_entry(value, name, kind, edit.line)
    for column in edit.columns():
        edit.enter(uncertainty, column, entry, edit.options)


def _drop(edit: _Edit) -> None:
    uncertainties, columns = edit.targets(edit.arguments[2])
    for uncertainty in uncertainties:
        for column in columns:
            uncertainty.entries.pop(column, None)


def _rename_in_columns(edit: _Edit) -> None:
    old, new = edit.arguments[2:]
    sources = [uncertainty for uncertainty in edit.card.uncertainties if uncertainty.name == old]
    columns = edit.columns()
    if not columns or old not in edit.card.constrained_names():
        edit.found_nothing(old)
    if old == new:
        return
    for source in sources:
        target = edit.line_called(new, source.kind)
        for column in columns:
            target.entries.pop(column, None)  # in Combine even an empty entry takes the place of the target's
            if column in source.entries:
                target.entries[column] = source.entries.pop(column)
        if not source.entries:
            edit.card.uncertainties.remove(source)


def _rename_everywhere(edit: _Edit) -> None:
    old, new = edit.arguments
    card = edit.card
    if old not in card.constrained_names() | card.free_names():
        edit.found_nothing(old)
    for uncertainty in card.uncertainties:
        if uncertainty.name == old:
            uncertainty.name = new
    for rate_param in card.all_rate_params():
        if rate_param.name == old:
            rate_param.name = new
        rate_param.arguments = [new if name == old else name for name in rate_param.arguments]
    for defined in (card.params, card.ext_args):
        if old in defined:
            parameter = defined.pop(old)
            if defined.setdefault(new, parameter).constraint != parameter.constraint:
                raise edit.line.mistake(f"{old} and {new} have different constraints, so they cannot become one")
    for names in (card.flat_params, card.frozen):
        if old in names:
            names.remove(old)
            names.add(new)
    for members in card.groups.values():
        if old in members:
            members[new] = members.pop(old)


def _change_kind(edit: _Edit) -> None:
    pattern, kind = edit.arguments
    for uncertainty in edit.uncertainties(pattern):
        both = {uncertainty.kind, kind}
        if len(both) == 2 and "trG" in both and both & set(LOG_NORMAL):
            uncertainty.entries = _converted(uncertainty, edit.line)
        elif not (len(both) == 1 or both == set(LOG_NORMAL) or all(map(is_shape, both))):
            raise edit.line.mistake(f"{uncertainty.name} cannot be changed from a {uncertainty.kind} to a {kind}")
        uncertainty.kind = kind


def _converted(uncertainty: Uncertainty, line: Line) -> dict[int, Entry]:
    """Return a log-normal's entries as those of a trG, which are their logarithms, or the other way round."""
    entries = {}
    for column, entry in uncertainty.entries.items():
        if entry.down is not None:
            raise line.mistake(f"{uncertainty.name} has entries with two sides, which a trG cannot have")
        if not entry.is_one:
            value = _exponential(entry.up, line) if uncertainty.kind == "trG" else math.log(entry.up)
            entries[column] = entry._replace(up=value)
    return entries


def _merge(edit: _Edit) -> None:
    kept, merged = edit.arguments[2:]
    sources, columns = edit.targets(merged)
    for source in sources:
        if source.name == kept:
            raise edit.line.mistake(f"{kept} cannot be merged into itself")
        target = edit.line_called(kept, source.kind)
        for column in columns:
            edit.enter(target, column, source.entries.pop(column, None), ["addq"])


def _split(edit: _Edit) -> None:
    sources, columns = edit.targets(edit.arguments[2])
    names, values = edit.arguments[3:5], edit.arguments[5:]
    for source in sources:
        if is_shape(source.kind):
            raise edit.line.mistake(f"{source.name} is a shape, which cannot be split")
        if source.name in names:  # Combine would lose that part
            raise edit.line.mistake(f"both parts of {source.name} need a new name")
        for column in columns:
            entry = source.entries.pop(column, None)
            if entry is None or entry.is_one:
                continue
            for name, value in zip(names, values, strict=True):
                part = read_entry(value, name, source.kind, edit.line)
                edit.enter(edit.line_called(name, source.kind), column, part, ["overwrite"])


def _freeze(edit: _Edit) -> None:
    (pattern,) = edit.arguments
    # Combine looks at the constrained parameters only if no free one fits.
    names = edit.matching(pattern, edit.card.free_names()) or edit.matching(pattern, edit.card.constrained_names())
    if not names:
        edit.found_nothing(pattern)
    edit.card.frozen |= names


def _flip(edit: _Edit) -> None:
    if "p2n" not in edit.options and "n2p" not in edit.options:
        raise edit.line.mistake("add p2n to flip the entries that raise a yield, n2p for those that lower it, or both")
    uncertainties, columns = edit.targets(edit.arguments[2])
    for uncertainty in uncertainties:
        if uncertainty.kind != "lnN":
            raise edit.line.mistake(f"{uncertainty.name} is a {uncertainty.kind}, and only a lnN can be flipped")
        for column in uncertainty.entries.keys() & columns:
            entry = uncertainty.entries[column]
            down, up = entry.sides
            if (down < 1 and "p2n" in edit.options) or (down > 1 and "n2p" in edit.options):
                flipped_down = None if entry.down is None else 1 / down
                uncertainty.entries[column] = entry._replace(down=flipped_down, up=1 / up)


class _Verb(NamedTuple):
    apply: Callable[[_Edit], None]
    arguments: str


VERBS = {
    "add": _Verb(_add, "PROCESS CHANNEL NAME KIND VALUE"),
    "drop": _Verb(_drop, "PROCESS CHANNEL NAME"),
    "rename": _Verb(_rename_in_columns, "PROCESS CHANNEL OLD NEW"),
    "changepdf": _Verb(_change_kind, "NAME KIND"),
    "merge": _Verb(_merge, "PROCESS CHANNEL KEPT MERGED"),
    "split": _Verb(_split, "PROCESS CHANNEL OLD FIRST SECOND FIRST_VALUE SECOND_VALUE"),
    "freeze": _Verb(_freeze, "NAME"),
    "flip": _Verb(_flip, "PROCESS CHANNEL NAME"),
}
OPTIONS = ("ifexists", "addq", "overwrite", "p2n", "n2p")


def apply_edit(card: Statements, line: Line) -> None:
    """Change the statements of a card as a line `nuisance edit VERB ...` says."""
    name = line.words[2] if len(line.words) > 2 else ""
    if name not in VERBS:
        raise line.mistake(f"after 'nuisance edit' comes one of {', '.join(VERBS)}")
    verb = VERBS[name]
    words = line.words[3:]
    if name == "rename" and words[2:] in ([], ["ifexists"]):
        verb = _Verb(_rename_everywhere, "OLD NEW")

    n_arguments = len(verb.arguments.split())
    arguments, options = words[:n_arguments], words[n_arguments:]
    if len(arguments) < n_arguments:
        raise line.mistake(f"write 'nuisance edit {name} {verb.arguments}'")
    for option in options:
        if option not in OPTIONS:
            raise line.mistake(f"{option!r} is not an option of an edit{suggestion(option, OPTIONS)}")
    verb.apply(_Edit(card, line, arguments, options))
