"""The manifests of the input files. Each is opened once; later runs only compare its size and time."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.errors import AnalysisError
from analysis.events.readers.files import FileStat, find_files, friends_of
from analysis.storage.replicas import Replicas
from analysis.storage.urls import is_remote, is_url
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
    replicas: Replicas | None = None  # of a file in Rucio; a manifest does not keep them

    @classmethod
    def restored(cls, values: list[Any]) -> "InputFile":
        """Return the file of which JSON has kept these values."""
        file = cls(*values)
        return file._replace(replicas=Replicas(*file.replicas)) if file.replicas else file

    @property
    def state(self) -> tuple[object, ...]:
        """What a listing tells of the file. It equals `FileStat.state` while the file has not changed."""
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
    dataset = config.all_datasets[name]
    listed = find_files(dataset, config)
    urls = {file.path for file in listed if is_url(file.path)}
    _refuse_vanished(name, dataset.entry.files, urls)

    manifest = _manifest(name, fingerprint(name, dataset.entry.tree, code_fingerprint(INSPECTION)))
    known: dict[str, InputFile] = {}
    if manifest.exists():
        for line in manifest.load():
            stored = InputFile(*line)
            known[stored.path] = stored

    new = [file for file in listed if file.path not in known or known[file.path].state != file.state]
    if new:
        try:
            for opened in _open_all(new, config, name):
                known[opened.path] = opened
        finally:  # after an error or Ctrl-C, the next run goes on from here
            manifest.dump(list(known.values()))
    return [known[file.path]._replace(replicas=file.replicas) for file in listed]


def _manifest(dataset: str, key: str) -> outputs.Output:
    return outputs.output(storage.folder("manifests"), f"{safe_name(dataset)}_{key}.json")


def _open_all(files: list[FileStat], config: "Analysis", name: str) -> Iterator[InputFile]:
    """Open some files of a dataset on all workers, and yield each one's line of the manifest."""
    from analysis.events.readers.opening import inspect_file

    dataset = config.all_datasets[name]

    def open_file(file: FileStat) -> InputFile:
        entries, identity = inspect_file(file.path, dataset.entry.tree, friends_of(dataset, config), file.replicas)
        return InputFile(file.path, file.size, file.mtime, entries, identity, file.target)

    report = terminal.progress(f"opening the {len(files)} new files of {name}")
    for n_done, opened in enumerate(parallel_map(open_file, files), 1):
        yield opened
        report(n_done / len(files))


def _refuse_vanished(name: str, patterns: list[str], urls: set[str]) -> None:
    """Refuse a dataset that lacks remote files which an earlier run has seen.

    A redirector forgets a server that has long been dead, and then lists the other servers' files as if all.
    """
    expanded = [os.path.expandvars(pattern) for pattern in patterns]
    remote_patterns = [pattern for pattern in expanded if is_url(pattern)]
    if not remote_patterns:
        return
    manifest = _manifest(name, fingerprint(patterns, remote_patterns))
    seen_before = set(manifest.load()) if manifest.exists() else set()
    if gone := sorted(seen_before - urls):
        raise AnalysisError(
            f"dataset {name!r} has lost {len(gone)} of its files since an earlier run, such as {gone[0]}; a server "
            f"may be down. If they were removed on purpose, delete {manifest.abspath}"
        )
    if urls != seen_before:
        manifest.dump(sorted(urls))
