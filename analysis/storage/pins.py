"""Datasets by their names in Rucio. Rucio is asked once, and its answer is pinned in a file beside the analysis."""

import hashlib
import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from analysis.errors import AnalysisError
from analysis.storage.base import partial_path
from analysis.storage.replicas import Replicas
from analysis.storage.urls import RUCIO_PREFIX
from analysis.support.text import safe_name

PIN_FOLDER = "rucio_lists"
FORMAT = 1
CMS_NAME = re.compile(r"/[\w.-]+/[\w.-]+/((NANO|MINI)?AOD(SIM)?|USER)(#[\w-]+)?")  # /primary/processed/tier#block


class Replica(NamedTuple):
    """One copy of a file, by one protocol."""

    url: str
    site: str
    on_tape: bool


class PinnedFile(NamedTuple):
    """A file as Rucio knew it. `name` is `SCOPE:NAME`, and `adler32` is in hexadecimal digits, or empty."""

    name: str
    size: int
    adler32: str
    replicas: list[Replica]

    def in_order(self, sites: Sequence[str]) -> Replicas:
        """Return its replicas: disk before tape, and then in the order of `sites`, which may be patterns."""

        def rank(replica: Replica) -> tuple[bool, int]:
            matches = [index for index, pattern in enumerate(sites) if fnmatchcase(replica.site, pattern)]
            return replica.on_tape, min(matches, default=len(sites))

        urls = tuple(replica.url for replica in sorted(self.replicas, key=rank))
        return Replicas(urls, self.size, int(self.adler32, 16) if self.adler32 else None)


def rucio_name(entry: str) -> str | None:
    """Return the `SCOPE:NAME` for which an entry of `files` stands; None if it is a path or a URL."""
    if CMS_NAME.fullmatch(entry) and not Path(entry).exists():
        return f"cms:{entry}"
    if not entry.startswith(RUCIO_PREFIX):
        return None
    name = entry.removeprefix(RUCIO_PREFIX)
    if CMS_NAME.fullmatch(name):
        return f"cms:{name}"
    if not re.fullmatch(r"[\w.-]+:[^\s*?]+", name):
        raise AnalysisError(f"{entry!r} is not of the form rucio:SCOPE:NAME, without spaces or wildcards")
    return name


class Pin:
    """The pinned list of the dataset, container or file `SCOPE:NAME`, for the analysis in `folder`."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.path = folder / PIN_FOLDER / f"{safe_name(name)}_{hashlib.sha256(name.encode()).hexdigest()[:12]}.json"

    def files(self) -> list[PinnedFile]:
        """Return the pinned files. Rucio is asked only if there is no list yet."""
        return self.stored() if self.path.exists() else self.refresh()

    def refresh(self, keep_files: bool = False) -> list[PinnedFile]:
        """Pin and return what Rucio says now; with `keep_files` only where the replicas of the pinned files lie."""
        from analysis.storage import catalogue

        if keep_files and self.path.exists():
            files = catalogue.with_replicas(self.stored())
        else:
            files = catalogue.files_of(self.name)

        lines = ",\n".join(map(json.dumps, files))  # one a file, so that version control shows what has changed
        partial = Path(partial_path(str(self.path)))
        self.path.parent.mkdir(exist_ok=True)
        partial.write_text(
            f'{{"format": {FORMAT}, "name": {json.dumps(self.name)}, "count": {len(files)}, "files": [\n{lines}\n]}}\n'
        )
        partial.replace(self.path)
        return files

    def stored(self) -> list[PinnedFile]:
        """Return the files of the list, which must exist."""
        try:
            content = json.loads(self.path.read_bytes())
            if content["format"] > FORMAT:
                raise AnalysisError(f"{self.path} was written by a later release of clusterbin")
            files = []
            for name, size, adler32, replicas in content["files"]:
                files.append(PinnedFile(name, size, adler32, [Replica(*replica) for replica in replicas]))
            if not files or len(files) != content["count"]:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise AnalysisError(f"{self.path} is damaged; restore it, or delete it to ask Rucio again") from None
        return files
