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
    """Instructions for one dataset. The fields named in `PATH_FIELDS`, at any depth, are local files that it needs."""

    dataset: str = ""
    era: str = ""
    lookups: dict[str, Lookup] = {}

    @property
    def full_name(self) -> str:
        """The dataset's name together with its era's, as messages give it."""
        return f"{self.era}/{self.dataset}" if self.era else self.dataset

    def files(self) -> list[Path]:
        """Return the local files that it needs, apart from the events."""
        paths: set[str] = set()

        def note(path: str) -> str:
            paths.add(path)
            return path

        _with_paths(self, note)
        return sorted(map(Path, paths))

    def relocated(self, root: Path) -> Self:
        """Return the same instructions for copies of their files that lie under `root`."""
        return _with_paths(self, lambda path: str(Path(root, path.lstrip("/"))))

    def fingerprint(self) -> str:
        """Return a hash of all that its results depend on."""
        return fingerprint(self.content())

    def content(self) -> dict[str, Any]:
        """Return all that its results depend on, as JSON values.

        Checksums stand for the paths. The names of the dataset and the era are left out unless an expression uses them.
        """
        unused = set(LABELS) - self._words()
        return _with_paths(self, file_checksum).model_dump(mode="json", exclude=unused)

    def with_lookups(self, lookups: Mapping[str, Lookup]) -> Self:
        """Return a copy that holds those of the look-ups which its expressions name."""
        words = self._words() if lookups else set()
        named = {name: lookup for name, lookup in lookups.items() if name in words}
        return self.model_copy(update={"lookups": named})

    def _words(self) -> set[str]:
        """Return every word in its fields, apart from paths, labels and look-ups."""
        without_paths = _with_paths(self, lambda path: "")
        content = without_paths.model_dump(mode="json", exclude={*LABELS, "lookups"})
        text = json.dumps(content, ensure_ascii=False)
        text = text.replace("\\n", " ").replace("\\t", " ")  # or the letter of an escape would join the next word
        return set(re.findall(r"\w+", text))


def _with_paths(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a value in which `change` has been applied to every path, at any depth."""
    if isinstance(value, dict):
        return {key: _with_paths(item, change) for key, item in value.items()}
    if not isinstance(value, Section):
        return value
    fields = {}
    for name, field in value:
        if name in PATH_FIELDS and field:
            fields[name] = change(field)
        else:
            fields[name] = _with_paths(field, change)
    return value.model_copy(update=fields)
