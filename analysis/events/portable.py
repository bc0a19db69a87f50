"""Instructions for a dataset as one value, which can be hashed and sent to a batch job."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from analysis.cache.checksums import file_checksum
from analysis.cache.fingerprints import fingerprint
from analysis.config.base import Section
from analysis.config.corrections import Lookup

PATH_FIELDS = ("file", "golden_json")
LABELS = ("dataset", "era")


class Portable(Section):
    """Its fields named in `PATH_FIELDS`, at any depth, are local files that it needs."""

    dataset: str = ""
    era: str = ""
    lookups: dict[str, Lookup] = {}

    @property
    def source(self) -> str:
        """The dataset's name in messages."""
        return f"{self.era}/{self.dataset}" if self.era else self.dataset

    def files(self) -> list[Path]:
        """The local files that it needs, apart from the events."""
        paths: dict[str, str] = {}
        _with_paths(self, lambda path: paths.setdefault(path, path))
        return sorted(map(Path, paths))

    def relocated(self, root: Path) -> Self:
        """The same, for copies of its files that lie under `root`."""
        return _with_paths(self, lambda path: str(Path(root, path.lstrip("/"))))

    def fingerprint(self) -> str:
        """Return a hash of all that its results depend on."""
        return fingerprint(self.content())

    def content(self) -> dict[str, Any]:
        """With checksums for paths, and without the names of the dataset and era unless an expression uses them."""
        unused = set(LABELS) - self._words()
        return _with_paths(self, file_checksum).model_dump(mode="json", exclude=unused)

    def with_lookups(self, lookups: Mapping[str, Lookup]) -> Self:
        """A copy that holds those of the look-ups which its expressions name."""
        words = self._words() if lookups else set()
        return self.model_copy(update={"lookups": {name: each for name, each in lookups.items() if name in words}})

    def _words(self) -> set[str]:
        content = _with_paths(self, lambda path: "").model_dump(mode="json", exclude={*LABELS, "lookups"})
        return set(re.findall(r"\w+", json.dumps(content, ensure_ascii=False).replace("\\n", " ").replace("\\t", " ")))


def _with_paths(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_paths(each, change) for key, each in value.items()}
    if not isinstance(value, Section):
        return value
    fields = {name: change(each) if name in PATH_FIELDS and each else _with_paths(each, change) for name, each in value}
    return value.model_copy(update=fields)
