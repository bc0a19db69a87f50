"""From a dataset's `files` to the files themselves."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from analysis.config.base import expanded
from analysis.config.friends import Friend
from analysis.config.inputs import Source
from analysis.config.model import Analysis
from analysis.errors import AnalysisError, suggestion

if TYPE_CHECKING:
    from analysis.events.readers.remote import RemoteFolders

FORMATS = {"ROOT": (".root",), "Parquet": (".parquet", ".parq", ".pq"), "CSV": (".csv", ".tsv", ".csv.gz", ".tsv.gz")}
LIST_ENDINGS = (".txt", ".list")


class FileStat(NamedTuple):
    """A file, and what shows without opening it that it may have changed."""

    path: str
    size: int
    mtime: float
    target: str = ""
    """Differs once the path leads to another file, even of the same size and time, or once a friend changes."""


class Chunk(NamedTuple):
    """The rows from `start` to before `stop` of a file, with the `identity` that `inspect_file` gave."""

    path: str
    identity: str
    start: int
    stop: int


def is_remote(path: str) -> bool:
    """Whether a path is an XRootD URL."""
    return path.startswith(("root://", "roots://"))


def format_of(path: str) -> str | None:
    """The format that the ending of a file's name stands for."""
    return next((kind for kind, endings in FORMATS.items() if path.lower().endswith(endings)), None)


def find_files(source: Source, config: Analysis) -> list[FileStat]:
    """The files of a dataset, sorted, each once. An entry that matches nothing is an error.

    Args:
        source: The dataset.
        config: The analysis, to whose folder paths are relative.
    """
    finder = _Finder()
    try:
        if not source.dataset.files:
            raise AnalysisError("no files are given")
        found = [file for entry in source.dataset.files for file in finder.expand(entry, config.path.parent)]
    except (AnalysisError, OSError) as error:
        raise AnalysisError(f"{config.where(*source.key, 'files')}: {error}") from None
    # Links and different spellings of a path lead to one file.
    unique = {key: file for file, key in sorted(found, key=lambda pair: pair[0], reverse=True)}
    files = sorted(unique.values())
    try:
        for friend in friends_of(source, config):
            files = finder.with_friend(files, friend)
    except (AnalysisError, OSError) as error:
        raise AnalysisError(f"{config.where(*source.key, 'friends')}: {error}") from None
    return files


def friends_of(source: Source, config: Analysis) -> list[Friend]:
    """A dataset's friends, with paths that hold in any folder.

    Args:
        source: The dataset.
        config: The analysis, to whose folder paths are relative.
    """
    friends = []
    for friend in source.dataset.friends:
        file = expanded(friend.file)
        if not (file.startswith("{folder}") or "://" in file):
            file = os.path.join(config.path.parent, file)
        friends.append(friend.model_copy(update={"file": file}))
    return friends


_Found = tuple[FileStat, object]


class _Finder:
    @cached_property
    def _remote(self) -> "RemoteFolders":
        from analysis.events.readers.remote import RemoteFolders  # loads the XRootD library

        return RemoteFolders()

    def expand(self, entry: str, folder: Path, lists: bool = True) -> Iterator[_Found]:
        entry = expanded(entry)
        if "://" in entry and (options := re.search(r"\?(?=[^/]*=)|(?<=://)[^/@]*:[^/@]*@", entry)):
            # Paths go into manifests, logs and jobs; so does this message.
            raise AnalysisError(
                f"{entry[: options.start()]}...: a URL cannot carry ?key=value options or a password, as paths are "
                "stored and shown; put a token into a file and name that in BEARER_TOKEN_FILE"
            )
        if is_remote(entry):
            for url, listed in self._remote.match(entry):
                yield from [(FileStat(*listed), url)] if listed else self._walk_remote(url)
            return
        if "://" in entry:
            raise AnalysisError(f"{entry!r}: only local paths and root:// URLs can be read")
        for path in _match_local(entry, folder):
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                yield from _event_files(path, self._walk_local(path))
            elif lists and path.lower().endswith(LIST_ENDINGS):
                yield from self._read_list(Path(path))
            else:
                yield _local(path, status)

    def with_friend(self, files: list[FileStat], friend: Friend) -> list[FileStat]:
        owners: dict[object, str] = {}
        stamped = []
        for file in files:
            [(found, key), *others] = self.expand(path := friend.beside(file.path), Path(), lists=False)
            if others or os.path.basename(found.path) != os.path.basename(path):
                raise AnalysisError(f"{path} must be one file; write {{name}} or {{stem}} for a part of its name")
            if owners.setdefault(key, file.path) != file.path:
                raise AnalysisError(
                    f"{path} would be the friend of both {owners[key]} and {file.path}; write {{folder}}, {{name}} or "
                    "{stem} to give each file its own"
                )
            stamped.append(file._replace(target=f"{file.target} {friend.tree} {found}"))
        return stamped

    def _walk_remote(self, url: str) -> list[_Found]:
        return _event_files(url, ((FileStat(*listed), listed[0]) for listed in self._remote.walk(url)))

    def _walk_local(self, folder: str) -> Iterator[_Found]:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
        for entry in visible:
            if entry.is_dir():
                yield from self._walk_local(entry.path)
            elif format_of(entry.name):
                yield _local(entry.path, entry.stat())

    def _read_list(self, path: Path) -> Iterator[_Found]:
        try:
            lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
        except UnicodeDecodeError:
            raise AnalysisError(f"{path}: a list of files must be UTF-8 text") from None
        entries = [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]
        if not entries:
            raise AnalysisError(f"{path} lists no file")
        for number, entry in entries:
            try:
                yield from self.expand(entry, path.parent, lists=False)
            except AnalysisError as error:
                raise AnalysisError(f"{path} is read as a list of files; line {number}: {error}") from None


def _local(path: str, status: os.stat_result) -> _Found:
    # Some network file systems make up inode numbers, so these alone must not merge two files.
    key = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns) if status.st_ino else path
    return FileStat(path, status.st_size, status.st_mtime, f"{status.st_ino}:{status.st_ctime_ns}"), key


def _event_files(folder: str, files: Iterable[_Found]) -> list[_Found]:
    found = [pair for pair in files if format_of(pair[0].path)]
    formats = sorted({str(format_of(file.path)) for file, _ in found})
    if not formats:
        raise AnalysisError(f"the folder {folder} holds no ROOT, Parquet or CSV file")
    if len(formats) > 1:
        raise AnalysisError(f"the folder {folder} holds {' and '.join(formats)} files; choose with a pattern")
    return found


def _match_local(entry: str, folder: Path) -> list[str]:
    whole = os.path.join(folder, entry)
    matches = [entry] if os.path.lexists(whole) else glob.glob(entry, root_dir=folder, recursive=True)
    if not matches:
        parent, name = os.path.split(whole)
        if entry.startswith("/store/"):
            hint = "; put root://SERVER/ before a name that starts with /store"
        elif os.path.isdir(parent):
            hint = f" in {parent}{suggestion(name, os.listdir(parent))}"
        else:
            hint = "" if glob.has_magic(parent) else f"; there is no folder {parent}"
        raise AnalysisError(f"no file matches {entry!r}{hint}")
    paths = [os.path.join(folder, match) for match in matches]
    # After a link, ".." does not undo the step before it.
    return [os.path.realpath(path) if ".." in path.split(os.sep) else os.path.abspath(path) for path in paths]
