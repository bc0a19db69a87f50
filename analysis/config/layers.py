"""A configuration in layers: the files that it includes, its own keys above those, and `--set` on top."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analysis.config.base import Key, expanded
from analysis.config.document import Document, Place, locate, parse_document, read_document
from analysis.config.included_paths import with_paths_from
from analysis.errors import AnalysisError

MAX_FILES = 100
# Sections whose entries are plain values under names of the user's choice. `null` removes such an entry, as it does
# any entry that has keys of its own. Elsewhere it is a value.
NAMED_VALUES = {
    *("cuts", "features", "define", "channels", "feature_sets", "filters"),
    *("selection_options", "options", "cross_sections", "strengths", "points"),
}
LONG_FORM_KEYS = {("classifier",): "kind", ("frozen",): "folder"}  # `classifier: bdt` is `classifier: {kind: bdt}`
_KEY_PART = re.compile(r'\.?"([^"]+)"|\[(\d+)\]|\.?([^."\[\]]+)')


@dataclass(frozen=True)
class Layers:
    """What a configuration was made of: the text of each file, its own first, and each `KEY=VALUE` of `--set`."""

    texts: dict[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()

    @property
    def included(self) -> list[str]:
        """The paths of the included files."""
        return list(self.texts)[1:]

    def as_text(self) -> str:
        """Return the texts of all files, each included one under a comment that names it."""
        parts: list[str] = []
        for path, text in self.texts.items():
            parts.append(f"# Included: {path}\n{text}" if parts else text)
        return "\n".join(parts)


def read_layers(path: Path, settings: Sequence[str] = ()) -> tuple[Document, Layers]:
    """Return a configuration file with all that it includes and with the `settings` applied, and what went into it."""
    texts: dict[str, str] = {}
    document = _with_included(path, including=[], texts=texts)
    for setting in settings:
        _apply(setting, document)
    return document, Layers(texts, tuple(settings))


def _with_included(path: Path, including: list[Path], texts: dict[str, str]) -> Document:
    """Return a file's keys over those of the files that it includes, and add the texts of them all to `texts`."""
    document = read_document(path)
    if not isinstance(document.content, dict):
        raise AnalysisError(f"{path}: expected keys such as 'processes:' and 'datasets:'")
    texts[str(path)] = document.text
    if including:
        document.content = with_paths_from(document.content, os.path.relpath(path.parent, including[0].parent))

    entries = document.content.pop("include", None) or []
    if not entries:
        return document
    where = locate(path, document.places, ("include",))
    merged = Document({}, {})
    for entry in entries if isinstance(entries, list) else [entries]:
        if not isinstance(entry, str):
            raise AnalysisError(f"{where}: expected the name of a file, or a list of names")
        file = Path(os.path.abspath(path.parent / expanded(entry)))
        if not file.is_file():
            raise AnalysisError(f"{where}: there is no file {file}")
        if any(file.samefile(earlier) for earlier in [*including, path]):
            raise AnalysisError(f"{where}: {file} includes this file in turn")
        if len(texts) >= MAX_FILES:
            raise AnalysisError(f"{where}: a configuration may consist of at most {MAX_FILES} files")
        if str(file) not in texts:  # a second time, it would undo what the files between have changed
            _lay_over(merged, _with_included(file, [*including, path], texts))
    _lay_over(merged, document)
    return merged


def _lay_over(lower: Document, upper: Document) -> None:
    """Write the keys of `upper` into `lower`."""

    def merged(below: dict[str, Any], above: dict[str, Any], parent: Key) -> dict[str, Any]:
        section = dict(below)  # a copy, since a YAML alias shares it with other keys
        for name, value in above.items():
            key = (*parent, name)
            if name not in section:
                section[name] = value
            elif key in upper.blank:  # as when all its entries are commented out
                continue
            elif value is None and _can_be_removed(key, section[name]):
                del section[name]
            elif isinstance(value, dict) and (key != ("selection",) or isinstance(section[name], dict)):
                where = locate(Path(), upper.places, key)
                section[name] = merged(_as_section(section[name], key, where, lower), value, key)
            else:
                section[name] = value
        return section

    lower.content = merged(lower.content, upper.content, ())
    lower.places |= upper.places
    lower.blank |= upper.blank


def _can_be_removed(key: Key, value: Any) -> bool:
    is_named_value = len(key) > 1 and key[-2] in NAMED_VALUES
    return is_named_value or value is None or isinstance(value, dict)


def _as_section(value: Any, key: Key, where: str, document: Document) -> dict[str, Any]:
    """Return the value at a key as keys and values to which more can be added, or raise an error about `where`."""
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    if key in LONG_FORM_KEYS:
        return {LONG_FORM_KEYS[key]: value}
    raise AnalysisError(
        f"{where}: keys cannot be added to a list or a single value ({locate(Path(), document.places, key)}); "
        "write that one as keys and values, or replace it with a value of its own form"
    )


def _apply(setting: str, document: Document) -> None:
    """Replace the value at the key of one `KEY=VALUE`."""
    origin = f"--set {setting}"
    dotted, _, text = setting.partition("=")
    if not (dotted.strip() and text.strip()):
        raise AnalysisError(f"{origin}: give a key and its value, such as fit.mc_statistics=false")
    key = _key_of(dotted.strip(), origin)
    if key[0] == "include":
        raise AnalysisError(f"{origin}: only a file can include another")
    value = parse_document(origin, text.encode()).content

    def replaced(section: Any, depth: int) -> Any:
        name = key[depth]
        if isinstance(name, int):
            if not (isinstance(section, list) and name < len(section)):
                raise AnalysisError(f"{origin}: there is no entry [{name}] to replace")
            section = list(section)
            present = section[name]
        else:
            section = dict(_as_section(section, key[:depth], origin, document))
            present = section.get(name)
        if depth + 1 < len(key):
            section[name] = replaced(present, depth + 1)
        elif value is None and name in section and _can_be_removed(key, present):
            del section[name]
        else:
            section[name] = value
        return section

    document.content = replaced(document.content, 0)
    for old_key in [old_key for old_key in document.places if old_key[: len(key)] == key]:
        del document.places[old_key]
    for depth in range(1, len(key) + 1):
        document.places[key[:depth]] = Place(origin)


def _key_of(dotted: str, origin: str) -> Key:
    """Return the parts of a key such as `datasets.TT.files[0]` or `hypotheses.points."0.5"`."""
    if _KEY_PART.sub("", dotted):
        raise AnalysisError(f'{origin}: give a key such as datasets.TT.files[0], and put a name with a dot in "quotes"')
    parts: list[str | int] = []
    for quoted, position, name in _KEY_PART.findall(dotted):
        parts.append(int(position) if position else quoted or name)
    return tuple(parts)


def split_settings(text: str) -> list[str]:
    """Return the settings in `a=1,b=[2,3]`. Only a comma before `KEY=` separates two."""
    return re.split(r',\s*(?=[\w.*"\[\]]+=(?!=))', text)
