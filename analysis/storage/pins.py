"""Datasets by their names in Rucio. Rucio is asked once, and its answer is pinned in a file beside the analysis."""

import hashlib
import json
import re
from pathlib import Path

from analysis.errors import AnalysisError
from analysis.storage import catalogue
from analysis.storage.base import partial_path
from analysis.storage.catalogue import Replica, RucioFile
from analysis.storage.urls import RUCIO_PREFIX
from analysis.support.text import safe_name

PIN_FOLDER = "rucio_lists"
FORMAT = 1
CMS_NAME = re.compile(r"/[\w.-]+/[\w.-]+/((NANO|MINI)?AOD(SIM)?|USER)(#[\w-]+)?")  # /primary/processed/tier#block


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

    def files(self) -> list[RucioFile]:
        """Return the pinned files. Rucio is asked only if there is no list yet."""
        return self.stored() if self.path.exists() else self.refresh()

    def refresh(self, keep_files: bool = False) -> list[RucioFile]:
        """Pin and return what Rucio says now; with `keep_files` only where the replicas of the pinned files lie."""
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

    def stored(self) -> list[RucioFile]:
        """Return the files of the list, which must exist."""
        try:
            content = json.loads(self.path.read_bytes())
            if content["format"] > FORMAT:
                raise AnalysisError(f"{self.path} was written by a later release of clusterbin")
            files = []
            for name, size, adler32, replicas in content["files"]:
                files.append(RucioFile(name, size, adler32, [Replica(*replica) for replica in replicas]))
            if not files or len(files) != content["count"]:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise AnalysisError(f"{self.path} is damaged; restore it, or delete it to ask Rucio again") from None
        return files
