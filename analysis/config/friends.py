"""An entry of a dataset's `friends`."""

import posixpath
import re
from typing import Any

from pydantic import model_validator

from analysis.config.base import Section

ITSELF = "{folder}/{name}"


class Friend(Section):
    """Further columns of the same events: `file` may hold {folder}, {name} and {stem} of the file that they join."""

    file: str = ITSELF
    tree: str | None = None
    prefix: str = ""

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, content: Any) -> Any:
        return {"file": content} if isinstance(content, str) else content

    def beside(self, path: str) -> str:
        """Return the file that holds this friend of the file at `path`."""
        folder, name = posixpath.split(path)
        if path.startswith("rucio:") and self.file == ITSELF:
            return path
        if path.startswith("rucio:") and not folder:  # rucio:SCOPE:NAME
            folder, _, name = path.rpartition(":")
        stem, _ = posixpath.splitext(name.removesuffix(".gz"))
        parts = {"folder": folder, "name": name, "stem": stem}
        return re.sub(r"\{(folder|name|stem)\}", lambda found: parts[found[1]], self.file)
