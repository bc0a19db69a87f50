"""YAML as people mean it, with the line of every key.

PyYAML's own reading follows YAML 1.1, where `NO` is false, `1e-3` is text, `010` is 8 and a repeated key wins silently.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from analysis.config.base import Key
from analysis.errors import AnalysisError

MAX_BYTES = 20_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 30

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_QUOTE_HINT = "put a value that starts with one of * ! & % @ ` [ { in quotes"


def locate(path: Path, lines: dict[Key, int], key: Key) -> str:
    line = next((lines[key[:length]] for length in range(len(key), 0, -1) if key[:length] in lines), None)
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")
    return f"{path}{f', line {line}' if line else ''}{f': {name}' if name else ''}"


def read_document(path: Path) -> tuple[Any, dict[Key, int]]:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise AnalysisError(f"{path}: cannot read the configuration: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise AnalysisError(f"{path}: a configuration may have {MAX_BYTES:,} bytes; put long lists of files in a .txt")
    if pasted := re.search(rb"(?m)^[^#'\"\n]*?(?:^|[ :-])\xc2\xa0", content):
        line = content.count(b"\n", 0, pasted.end()) + 1
        raise AnalysisError(f"{path}, line {line}: YAML takes a no-break space for text; type an ordinary space")
    reader = _Reader(path, yaml.parse(content, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    try:
        return reader.document(), reader.lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        text = b"".join(content.splitlines()[line - 1 : line])
        hint = "; indent with spaces, not tabs" if b"\t" in text else ""
        hint = hint or (f"; {_QUOTE_HINT}" if re.search(rb"[:,\[-] *[*!&%@`]", text) else "")
        if not hint and "flow" in str(error.context) and re.search(rb"\w\[|\$\{", text):
            hint = "; inside {...} or [...], put a value with brackets or commas in quotes"
        raise AnalysisError(f"{path}, line {line}: not valid YAML: {error.problem}{begun}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise AnalysisError(f"{path}, line {line}: not UTF-8 text ({error.reason}); save the file as UTF-8") from None


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text) and len(text) < 100:
        # 007 and 2016_2017 may be names; as text, they still serve where a number is needed.
        return int(text) if str(int(text)) == text else text
    return float(text) if _FLOAT.fullmatch(text) else text


class _Reader:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self.path, self.events = path, events
        self.lines: dict[Key, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def document(self) -> Any:
        content = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, ())
                if value is not None and content is not None:
                    raise self.error(event, (), "a second document starts here; remove the '---' above it")
                content = content if value is None else value
        return content

    def error(self, event: Any, key: Key, cause: str) -> AnalysisError:
        line = _line(event)
        return AnalysisError(f"{locate(self.path, {key: line}, key) if key else f'{self.path}, line {line}'}: {cause}")

    def value(self, event: Any, key: Key) -> Any:
        before = self.values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, key, f"*{event.anchor} refers to no anchor; {_QUOTE_HINT}")
            content, size = self.anchors[str(event.anchor)]
            self.values += size
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.error(event, key, f"YAML takes {event.tag!r} for a tag; {_QUOTE_HINT}")
        elif len(key) > MAX_DEPTH:
            raise self.error(event, key[:2], f"nested more than {MAX_DEPTH} levels deep")
        else:
            if isinstance(event, yaml.ScalarEvent):
                content = event.value if event.style or event.tag else _scalar(event.value)
            else:
                content = self.mapping(key) if isinstance(event, yaml.MappingStartEvent) else self.sequence(key)
            self.values += 1
            if event.anchor:
                self.anchors[event.anchor] = (content, self.values - before)
        if self.values > MAX_VALUES:
            raise self.error(event, key[:2], f"the configuration has more than {MAX_VALUES:,} values")
        return content

    def sequence(self, key: Key) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.lines[(*key, len(items))] = _line(event)
            items.append(self.value(event, (*key, len(items))))
        return items

    def mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, key, "a key must be a plain name")
            name = event.value
            if name in own:
                raise self.error(event, (*key, name), f"this key is already given on line {self.lines[(*key, name)]}")
            self.lines[(*key, name)] = _line(event)
            content = self.value(next(self.events), (*key, name))
            if name != "<<":
                own[name] = content
                continue
            for defaults in content if isinstance(content, list) else [content]:
                if not isinstance(defaults, dict):
                    raise self.error(event, key, "'<<' merges only mappings")
                merged = defaults | merged
        return merged | own
