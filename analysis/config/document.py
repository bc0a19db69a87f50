"""YAML 1.2 within limits, with the line of every key and with hints for the usual slips."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, nodes
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from analysis.config.base import Key
from analysis.errors import AnalysisError

MAX_BYTES = 20_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 30

_TAG = "tag:yaml.org,2002:"
# 007, 2016_2017 and dates may be names; as text, the first two still serve where a number is needed.
_NOT_TEXT = {"null": ".*", "bool": ".*", "int": r"0|-?[1-9][0-9]{0,99}", "float": r"[-+]?\.?[0-9].*"}
_TAGGED = re.compile("!(?!!str )")
# In the indentation, or after a space, a colon or a dash; not in a comment or after a quote.
_NO_BREAK_SPACE = re.compile(rb"(?m)^[^#'\"\n]*?(?:^|[ :-])\xc2\xa0")
# Tabs after some text, and the indentation of an empty line or of a comment.
_TABS_AS_SPACING = re.compile(rb"(?m)(?<=[^\s\0]) *\t[ \t]*|^[ \t]+(?=\r?$|#)")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_TOO_LONG = f"more than {MAX_VALUES:,} values or lines"
_QUOTE_HINT = "put a value that starts with one of * ! & % @ ` [ { in quotes"


class Place(NamedTuple):
    """Where a key was written: a file and its line, or an option of the command."""

    origin: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.origin}, line {self.line}" if self.line else self.origin


Places = dict[Key, Place]


@dataclass
class Document:
    """The `content` of a YAML text, and the `places` of its keys. `blank` holds the keys with nothing after them."""

    content: Any
    places: Places
    blank: set[Key] = field(default_factory=set)
    text: str = ""


def locate(path: Path, places: Places, key: Key) -> str:
    """Return the start of a message about a key: its file, its line and its name.

    Args:
        path: The file to name if the key has no place.
        places: The place of each key; one that is absent gets its parent's.
        key: The names and positions that lead to the key.
    """
    nearest = key
    while nearest and nearest not in places:
        nearest = nearest[:-1]
    place = str(places[nearest] if nearest else path)

    name = ""
    for part in key:
        name += f"[{part}]" if isinstance(part, int) else f".{part}"
    name = name.removeprefix(".")
    return f"{place}: {name}" if name else place


def read_document(path: Path) -> Document:
    """Return the content of a YAML file, and the place of each key."""
    return parse_document(str(path), _read_bytes(path))


def parse_document(origin: str, content: bytes) -> Document:
    """Return the content of a YAML text, and the place of each key. Messages name the text as `origin`."""
    content = _TABS_AS_SPACING.sub(b" ", content)  # ruamel takes no tab as a space
    try:
        return _parse(origin, content)
    except MaxDepthExceededError as error:
        raise AnalysisError(f"{origin}, line {error.problem_mark.line + 1}: {_TOO_DEEP}") from None
    except MarkedYAMLError as error:
        raise AnalysisError(f"{origin}, {_explain(error, content)}") from None
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise AnalysisError(f"{origin}, line {line}: not UTF-8 text ({error.reason}); save the file as UTF-8") from None


def _read_bytes(path: Path) -> bytes:
    """Return the bytes of a file, unless it is too large or has a no-break space where YAML needs a space."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise AnalysisError(f"{path}: cannot read the configuration: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise AnalysisError(f"{path}: a configuration may have {MAX_BYTES:,} bytes; put long lists of files in a .txt")

    pasted = _NO_BREAK_SPACE.search(content)
    if pasted:
        line = content.count(b"\n", 0, pasted.end()) + 1
        raise AnalysisError(f"{path}, line {line}: YAML takes a no-break space for text; type an ordinary space")
    if content.count(b",") + content.count(b"\n") > MAX_VALUES:  # parsing them would take a minute
        raise AnalysisError(f"{path}: {_TOO_LONG}")
    return content


def _parse(origin: str, content: bytes) -> Document:
    """Return the one document in the content."""
    yaml = YAML(typ="safe", pure=True)  # its parser in C refuses {files: root://...}
    yaml.max_depth = MAX_DEPTH
    yaml.composer.warn_double_anchors = False
    documents = [node for node in yaml.compose_all(content) if node.tag != f"{_TAG}null"]
    if len(documents) > 1:
        cause = "a second document starts here; remove the '---' above it"
        raise AnalysisError(f"{origin}, line {_line(documents[1])}: {cause}")
    if not documents:
        return Document(None, {})

    document = Document(None, {}, text=content.decode(errors="replace"))
    _prepare(origin, documents[0], (), document)
    document.content = yaml.constructor.construct_document(documents[0])
    return document


def _line(node: Any) -> int:
    return node.start_mark.line + 1


def _prepare(origin: str, node: nodes.Node, key: Key, document: Document) -> None:
    """Note the line of each key below a node, with aliases spelt out, and keep names as they were typed."""
    if len(key) > MAX_DEPTH:
        raise AnalysisError(f"{locate(Path(origin), document.places, key[:2])}: {_TOO_DEEP}")
    if len(document.places) > MAX_VALUES:
        raise AnalysisError(f"{locate(Path(origin), document.places, key[:2])}: {_TOO_LONG}")

    kind = str(node.tag).removeprefix(_TAG)
    start = node.start_mark
    if kind.startswith("!") or _TAGGED.match(start.buffer, start.pointer):
        where = locate(Path(origin), document.places, key)
        raise AnalysisError(f"{where}: YAML takes the ! for a tag; {_QUOTE_HINT}")

    if isinstance(node, nodes.SequenceNode):
        for index, item in enumerate(node.value):
            below = (*key, index)
            document.places[below] = Place(origin, _line(item))
            _prepare(origin, item, below, document)
    elif isinstance(node, nodes.MappingNode):
        _prepare_mapping(origin, node, key, document)
    elif kind not in _NOT_TEXT or not re.fullmatch(_NOT_TEXT[kind], node.value):
        node.tag = f"{_TAG}str"


def _prepare_mapping(origin: str, node: nodes.MappingNode, key: Key, document: Document) -> None:
    """Prepare each entry of a mapping, make its name a text, and refuse a name that is given twice."""
    for name, item in node.value:
        if not isinstance(name, nodes.ScalarNode):
            raise AnalysisError(f"{origin}, line {_line(name)}: a key must be a plain name")
        below = (*key, name.value)
        earlier = document.places.get(below)
        document.places[below] = Place(origin, _line(name))
        if earlier:
            where = locate(Path(origin), document.places, below)
            raise AnalysisError(f"{where}: this key is already given on line {earlier.line}")
        if item.tag == f"{_TAG}null" and not item.value:
            document.blank.add(below)
        name.tag = f"{_TAG}merge" if name.value == "<<" else f"{_TAG}str"
        _prepare(origin, item, below, document)


def _explain(error: MarkedYAMLError, content: bytes) -> str:
    """Return the line and the cause of a syntax error, with a hint if the line shows one of the usual slips."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    begun = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    message = f"line {line}: not valid YAML: {error.problem}{begun}"
    text = b"".join(content.splitlines()[line - 1 : line])
    if b"\t" in text:
        return f"{message}; indent with spaces, not tabs"
    if re.search(rb"[:,\[-] *[*!&%@`]", text):
        return f"{message}; {_QUOTE_HINT}"
    if "flow" in str(error.context) and re.search(rb"\w\[|\$\{", text):
        return f"{message}; inside {{...}} or [...], put a value with brackets or commas in quotes"
    return message
