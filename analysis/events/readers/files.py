"""From a dataset's `files` to the files themselves."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from analysis.config.base import expanded
from analysis.config.friends import Friend
from analysis.config.inputs import EraDataset
from analysis.config.model import Analysis
from analysis.errors import AnalysisError, suggestion
from analysis.storage.patterns import ListedFile, RemoteFolders
from analysis.storage.pins import Pin, rucio_name
from analysis.storage.replicas import Replicas
from analysis.storage.urls import KINDS_OF_URL, RUCIO_PREFIX, is_remote, is_url, refuse_secrets

FORMATS = {"ROOT": (".root",), "Parquet": (".parquet", ".parq", ".pq"), "CSV": (".csv", ".tsv", ".csv.gz", ".tsv.gz")}
LIST_ENDINGS = (".txt", ".list")


class FileStat(NamedTuple):
    """A file, and what shows without opening it that it may have changed."""

    path: str
    size: int
    mtime: float
    target: str = ""
    """Differs once the path leads to another file, even of the same size and time, or once a friend changes."""
    replicas: Replicas | None = None
    """Where to read a file whose `path` is its name in Rucio."""

    @property
    def state(self) -> tuple[str, int, float, str]:
        """All of it but the replicas, which may move while the file stays the same."""
        return self.path, self.size, self.mtime, self.target


class Chunk(NamedTuple):
    """The rows from `start` to before `stop` of a file, with the `fingerprint` that `inspect_file` gave."""

    path: str
    fingerprint: str
    start: int
    stop: int
    replicas: Replicas | None = None


def format_of(path: str) -> str | None:
    """Return the format that the ending of a file's name stands for; None for an unknown ending."""
    for file_format, endings in FORMATS.items():
        if path.lower().endswith(endings):
            return file_format
    return None


def find_files(dataset: EraDataset, config: Analysis) -> list[FileStat]:
    """Return the files of a dataset, sorted, each once. An entry that matches nothing is an error."""
    finder = _Finder(config)
    found: list[_Found] = []
    try:
        if not dataset.entry.files:
            raise AnalysisError("no files are given")
        for entry in dataset.entry.files:
            found += finder.expand(entry, config.path.parent)
    except (AnalysisError, OSError) as error:
        raise AnalysisError(f"{config.where(*dataset.key, 'files')}: {error}") from None

    # Of several paths to one file, the first in the alphabet stays.
    unique: dict[object, FileStat] = {}
    for file, key in sorted(found, key=attrgetter("file.state")):
        unique.setdefault(key, file)
    files = list(unique.values())

    try:
        for friend in friends_of(dataset, config):
            files = finder.with_friend(files, friend)
    except (AnalysisError, OSError) as error:
        raise AnalysisError(f"{config.where(*dataset.key, 'friends')}: {error}") from None
    return files


def rucio_names(config: Analysis) -> list[str]:
    """Return each `SCOPE:NAME` that the datasets name, in their `files` or in a list of files."""
    entries = []
    for dataset in config.all_datasets.values():
        for entry in map(expanded, dataset.entry.files):
            entries.append(entry)
            if entry.lower().endswith(LIST_ENDINGS) and not is_remote(entry):
                for path in _match_local(entry, config.path.parent):
                    entries += map(expanded, _entries_in(Path(path)).values())
    return list(dict.fromkeys(filter(None, map(rucio_name, entries))))


def friends_of(dataset: EraDataset, config: Analysis) -> list[Friend]:
    """Return a dataset's friends, with paths that no longer depend on the folder of the configuration."""
    friends = []
    for friend in dataset.entry.friends:
        file = expanded(friend.file)
        if not (file.startswith("{folder}") or "://" in file):
            file = os.path.join(config.path.parent, file)
        friends.append(friend.model_copy(update={"file": file}))
    return friends


class _Found(NamedTuple):
    file: FileStat
    key: object
    """The same for all links to a file and all spellings of its path."""


class _Finder:
    """Finds files on disk, in Rucio and on remote storage, whose listings it keeps."""

    def __init__(self, config: Analysis) -> None:
        self._config = config
        self._remote = RemoteFolders()

    def expand(self, entry: str, folder: Path, may_be_list: bool = True) -> Iterator[_Found]:
        """Yield the files that one entry stands for: a file, a pattern, a folder, a name in Rucio, or a list."""
        entry = expanded(entry)
        if name := rucio_name(entry):
            yield from self._expand_name(name)
            return
        if "://" in entry:
            yield from self._expand_url(entry)
            return
        for path in _match_local(entry, folder):
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                yield from _event_files(path, self._walk_local(path))
            elif may_be_list and path.lower().endswith(LIST_ENDINGS):
                yield from self._read_list(Path(path))
            else:
                yield _local(path, status)

    def with_friend(self, files: list[FileStat], friend: Friend) -> list[FileStat]:
        """Return the files, each with the state of its friend in its `target`. Each must have a friend of its own."""
        owners: dict[object, str] = {}
        stamped = []
        for file in files:
            path = friend.beside(file.path)
            if file.replicas and path == file.path:  # another tree of the same file
                stamped.append(file._replace(target=f"{file.target} {friend.tree}"))
                continue
            if path.startswith(RUCIO_PREFIX):
                raise AnalysisError(f"{file.path} lies in no {{folder}}; give the path or the URL of its friend")
            found, *others = self.expand(path, Path(), may_be_list=False)
            if others or os.path.basename(found.file.path) != os.path.basename(path):
                raise AnalysisError(f"{path} must be one file; write {{name}} or {{stem}} for a part of its name")
            owner = owners.setdefault(found.key, file.path)
            if owner != file.path:
                raise AnalysisError(
                    f"{path} would be the friend of both {owner} and {file.path}; write {{folder}}, {{name}} or "
                    "{stem} to give each file its own"
                )
            stamped.append(file._replace(target=f"{file.target} {friend.tree} {found.file.state}"))
        return stamped

    def _expand_name(self, name: str) -> Iterator[_Found]:
        for file in Pin(self._config.path.parent, name).files():
            path = RUCIO_PREFIX + file.name
            yield _Found(FileStat(path, file.size, 0, file.adler32, file.in_order(self._config.sites)), path)

    def _expand_url(self, pattern: str) -> Iterator[_Found]:
        refuse_secrets(pattern)
        if not is_url(pattern):
            raise AnalysisError(f"{pattern!r}: a URL must start with {KINDS_OF_URL}")
        for url, file in self._remote.match(pattern):
            if file is None:  # a folder
                yield from _event_files(url, map(_remote, self._remote.walk(url)))
            else:
                yield _remote(file)

    def _walk_local(self, folder: str) -> Iterator[_Found]:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
        for entry in visible:
            if entry.is_dir():
                yield from self._walk_local(entry.path)
            elif format_of(entry.name):
                yield _local(entry.path, entry.stat())

    def _read_list(self, path: Path) -> Iterator[_Found]:
        for number, entry in _entries_in(path).items():
            try:
                yield from self.expand(entry, path.parent, may_be_list=False)
            except AnalysisError as error:
                raise AnalysisError(f"{path} is read as a list of files; line {number}: {error}") from None


def _entries_in(path: Path) -> dict[int, str]:
    """Return the entries in a list of files, by the numbers of their lines."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise AnalysisError(f"{path}: a list of files must be UTF-8 text") from None
    entries = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            entries[number] = line
    if not entries:
        raise AnalysisError(f"{path} lists no file")
    return entries


def _local(path: str, status: os.stat_result) -> _Found:
    file = FileStat(path, status.st_size, status.st_mtime, f"{status.st_ino}:{status.st_ctime_ns}")
    if not status.st_ino:
        return _Found(file, path)
    # Some network file systems make up inode numbers, so these alone must not merge two files.
    return _Found(file, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


def _remote(file: ListedFile) -> _Found:
    return _Found(FileStat(file.url, file.size, file.mtime), file.url)


def _event_files(folder: str, contents: Iterable[_Found]) -> list[_Found]:
    """Those of a folder's files that hold events, which must all be of one format."""
    event_files = [found for found in contents if format_of(found.file.path)]
    formats = sorted({str(format_of(found.file.path)) for found in event_files})
    if not formats:
        raise AnalysisError(f"the folder {folder} holds no ROOT, Parquet or CSV file")
    if len(formats) > 1:
        raise AnalysisError(f"the folder {folder} holds {' and '.join(formats)} files; choose with a pattern")
    return event_files


def _match_local(entry: str, folder: Path) -> list[str]:
    """The absolute paths that an entry matches. A file whose very name holds * or [ is taken as it is."""
    whole = os.path.join(folder, entry)
    matches = [entry] if os.path.lexists(whole) else glob.glob(entry, root_dir=folder, recursive=True)
    if not matches:
        raise AnalysisError(f"no file matches {entry!r}{_hint_for_no_match(entry, whole)}")
    paths = []
    for match in matches:
        path = os.path.join(folder, match)
        # After a link, ".." does not undo the step before it.
        paths.append(os.path.realpath(path) if ".." in path.split(os.sep) else os.path.abspath(path))
    return paths


def _hint_for_no_match(entry: str, whole_path: str) -> str:
    if entry.startswith("/store/"):
        return "; put root://SERVER/ before a name that starts with /store"
    parent, name = os.path.split(whole_path)
    if os.path.isdir(parent):
        return f" in {parent}{suggestion(name, os.listdir(parent))}"
    return "" if glob.has_magic(parent) else f"; there is no folder {parent}"
