"""The identity of the input files. Each is opened once; later runs only compare its size and time."""

import itertools
import os
from typing import TYPE_CHECKING, NamedTuple

from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.errors import AnalysisError
from analysis.events.readers.files import find_files, friends_of, is_remote
from analysis.support.text import safe_name
from tasks.core import outputs, storage, terminal
from tasks.core.parallel import parallel_map

if TYPE_CHECKING:
    from analysis.config import Analysis

INSPECTION = "analysis.events.readers.opening:inspect_file"


class InputFile(NamedTuple):
    """One line of a manifest. `identity` tells its content from any other, and `target` is where a link points."""

    path: str
    size: int | None  # None for a file that we simulate ourselves
    mtime: float | None
    entries: int
    identity: str
    target: str = ""

    @property
    def stat(self) -> tuple[object, ...]:
        return self.path, self.size, self.mtime, self.target

    def check_unchanged(self) -> None:
        """Refuse a local file whose size or time is no longer the one in the manifest."""
        if self.mtime is None or is_remote(self.path):
            return
        now = os.stat(self.path)  # machines that share a file system may disagree on fractions of a second
        if now.st_size != self.size or abs(now.st_mtime - self.mtime) >= 1:
            raise AnalysisError(f"{self.path} changed during this run; run again")


def input_files(config: "Analysis", name: str) -> list[InputFile]:
    """Return the files of a dataset. Those that its manifest does not know yet are opened, and entered there."""
    source = config.all_datasets[name]
    found = find_files(source, config)
    _refuse_vanished(name, source.entry.files, {file.path for file in found if is_remote(file.path)})
    tree = source.entry.tree
    key = fingerprint(name, tree, code_fingerprint(INSPECTION))
    target = outputs.output(storage.folder("manifests"), f"{safe_name(name)}_{key}.json")
    stored = target.load() if target.exists() else []
    known = {file.path: file for file in itertools.starmap(InputFile, stored)}

    new = [file for file in found if file.path not in known or known[file.path].stat != file]
    if new:
        from analysis.events.readers.opening import inspect_file

        report = terminal.progress(f"opening the {len(new)} new files of {name}")
        try:
            contents = parallel_map(lambda file: inspect_file(file.path, tree, friends_of(source, config)), new)
            for done, (file, content) in enumerate(zip(new, contents, strict=True), 1):
                known[file.path] = InputFile(file.path, file.size, file.mtime, *content, file.target)
                report(done / len(new))
        finally:
            target.dump(list(known.values()))
    return [known[file.path] for file in found]


def _refuse_vanished(name: str, entries: list[str], urls: set[str]) -> None:
    """A redirector forgets a server that has long been dead, and then lists the other servers' files as if all."""
    patterns = [entry for entry in map(os.path.expandvars, entries) if is_remote(entry)]
    if not patterns:
        return
    target = outputs.output(storage.folder("manifests"), f"{safe_name(name)}_{fingerprint(entries, patterns)}.json")
    seen = set(target.load() if target.exists() else [])
    if gone := sorted(seen - urls):
        raise AnalysisError(
            f"dataset {name!r} has lost {len(gone)} of its files since an earlier run, such as {gone[0]}; a server "
            f"may be down. If they were removed on purpose, delete {target.abspath}"
        )
    if urls != seen:
        target.dump(sorted(urls))
