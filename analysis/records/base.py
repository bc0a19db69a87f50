"""The base of all records. Importing it needs no numpy."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from analysis.cache.library_versions import installed_versions
from analysis.errors import AnalysisError

FORMAT_VERSION = 1
Content = TypeVar("Content", covariant=True)


class Stored(Protocol[Content]):
    """Something that a step reads only when it needs it, such as one chunk of events."""

    def load(self) -> Content: ...


class NewerFormat(AnalysisError):
    """A file that is sound, but from a later release."""


class Record:
    """Gives a dataclass a JSON file, which also holds its format version and the versions of the libraries.

    A field that is added later needs a default, so that the files of earlier releases still open.
    """

    def save(self, path: str | Path) -> None:
        """Write this record to a JSON file."""
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Return the record in a file that `save` or a task has written, in this release or an earlier one."""
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except (OSError, ValueError) as error:
            raise AnalysisError(f"{path}: {error}") from error

    def to_bytes(self) -> bytes:
        """Return the content of this record's file."""
        fields = _adapter(type(self)).dump_python(self, by_alias=True, warnings=False)
        content = {**fields, "libraries": installed_versions(), "format_version": FORMAT_VERSION}
        return json.dumps(content, allow_nan=False, default=lambda array: array.tolist()).encode() + b"\n"

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the record for which `to_bytes` gave this content."""
        fields = json.loads(content)
        version = fields.pop("format_version", None) if isinstance(fields, dict) else None
        if not isinstance(version, int):
            raise AnalysisError("it has no format_version")
        if version > FORMAT_VERSION:
            raise NewerFormat(f"its format version is {version}; update clusterbin, which reads up to {FORMAT_VERSION}")
        fields.pop("libraries", None)
        try:
            return _adapter(cls).validate_python(fields)
        except ValidationError as failure:
            first = failure.errors()[0]
            key = ".".join(map(str, first["loc"]))
            raise AnalysisError(f"{key}: {first['msg']}") from None


_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)
