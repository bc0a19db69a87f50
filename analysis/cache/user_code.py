"""An object in a user's Python file, `my_file.py:Name`, with all that it depends on.

The dependencies are read from the syntax trees, so that naming a result runs none of the code. What that cannot find
is refused when the code runs, by `user_loading`.
"""

import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

from analysis.cache.checksums import file_checksum
from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.cache.user_data_files import FileNames, existing_files, file_names_in_options
from analysis.cache.user_loading import OWN_PACKAGES, Origin, is_library, running
from analysis.cache.user_source import SourceFile, source_file
from analysis.config.base import Section, expanded
from analysis.errors import AnalysisError, suggestion


class UserCode(Section):
    """A function or class of a user's, as `user_code` finds it. It can be sent to a batch job as JSON."""

    name: str
    originals: list[str]
    """Its own file, then its helpers and the other files that it reads."""
    folders: list[str] = []
    """Where its helpers are imported from."""
    working_folder: str = ""
    """The folder of the run, if the code names files relative to it."""
    environment: dict[str, str | None] = {}
    """The variables that it reads; None for one that is not set."""
    own_modules: list[str] = []
    """What it imports from clusterbin, as dotted names of modules or of their members."""
    libraries: dict[str, str] = {}
    """The versions of the installed packages that it imports."""
    root: str = ""
    """The folder below which a job has copies of the files."""

    @property
    def files(self) -> list[str]:
        """The files to run, and to send with a job."""
        return [self.root + path for path in self.originals]

    def relocated(self, root: Path) -> Self:
        """Return the same code, for copies of its files that lie under `root` with their whole paths."""
        return self.model_copy(update={"root": os.path.abspath(root)})

    @property
    def sources(self) -> list[SourceFile]:
        """Those of its files that are Python, as they are now."""
        return [source_file(path) for path in self.files if path.endswith(".py")]

    def fingerprint(self, named_cuts: Collection[str] | None = None) -> str:
        """Return a hash that changes with what the code computes, but not with its comments, docstrings or folder.

        Args:
            named_cuts: The names in `Selected(cuts={...})` that do more than label the cutflow; None for all.
        """
        sources = self.sources
        if any("cuts" in source.attributes for source in sources):  # it may look one up by its name
            named_cuts = None
        code = [source.checksum(named_cuts) for source in sources]
        data = [(os.path.basename(path), file_checksum(path)) for path in self.files if not path.endswith(".py")]
        our_code = code_fingerprint(*self.own_modules)
        return fingerprint(self.name, code, data, self.environment, self.libraries, our_code)

    @contextmanager
    def loaded(self) -> Iterator[Any]:
        """Run the file and give the object, to be used inside the block: only there can it import its helpers."""
        origin = Origin(self.originals, self.folders, self.root)
        with self._in_working_folder(), running(origin, self.environment) as module:
            known = {name: value for name, value in vars(module).items() if callable(value)}
            if self.name not in known:
                hint = suggestion(self.name, known)
                raise AnalysisError(f"{self.originals[0]} has no function or class {self.name!r}{hint}")
            yield known[self.name]

    def _in_working_folder(self) -> AbstractContextManager[None]:
        """Return a context in which a job's relative names lead to its copies of the files."""
        if not (self.root and self.working_folder):
            return nullcontext()
        os.makedirs(self.root + self.working_folder, exist_ok=True)
        return chdir(self.root + self.working_folder)


def user_code(reference: str, folder: Path, files: Iterable[str] = (), options: Any = None) -> UserCode:
    """Find what an object in a user's file imports, opens and reads from the environment, without running it.

    Args:
        reference: The file and the object, as `my_file.py:Name`.
        folder: The folder to which that file and `files` are relative.
        files: Further files that the code opens or imports, by names that it computes as it runs.
        options: What the object receives from the configuration, which may name files too.
    """
    file, _, name = reference.rpartition(":")
    found = _Dependencies([os.path.realpath(folder / expanded(path)) for path in (file, *files)])
    size = 0
    while size < found.size():  # a helper may add the folder in which an earlier import is found
        size = found.size()
        for path in list(found.files):
            if path.endswith(".py"):
                found.add_source(source_file(path))
    found.add_data(FileNames(file_names_in_options(options), []), os.path.dirname(next(iter(found.files))))
    return UserCode(
        name=name,
        originals=list(found.files),
        folders=list(found.folders),
        working_folder=found.working_folder,
        environment={variable: os.environ.get(variable) for variable in sorted(found.variables)},
        own_modules=sorted(found.own_modules),
        libraries=dict(sorted(found.libraries.items())),
    )


class _Dependencies:
    """Collects the fields of a `UserCode`, starting from some files. Its dicts serve as sets that keep an order."""

    def __init__(self, files: list[str]) -> None:
        self.files = dict.fromkeys(files)
        self.folders = dict.fromkeys([os.path.dirname(files[0])])
        self.working_folder = ""
        self.variables: set[str] = set()
        self.own_modules: set[str] = set()
        self.libraries: dict[str, str] = {}

    def size(self) -> int:
        return len(self.files) + len(self.folders)

    def add_source(self, source: SourceFile) -> None:
        self.variables.update(source.variables())
        self.folders |= dict.fromkeys(source.folders())
        self.add_data(source.file_names(), os.path.dirname(source.path))
        for dots, parts in source.imports():
            if dots:
                package = os.path.normpath(os.path.join(source.path, *[os.pardir] * dots))
                parent, package_name = os.path.split(package)
                self.files |= dict.fromkeys(_modules(parent, [package_name, *parts]))
            elif parts[0] in OWN_PACKAGES:
                self.own_modules.add(".".join(parts))
            else:
                self._add_import(parts)

    def add_data(self, names: FileNames, code_folder: str) -> None:
        """A relative name may be opened as it is, or be joined to the code's folder first."""
        working_folder = os.getcwd()
        for folder in dict.fromkeys([code_folder, working_folder]):
            written = existing_files(names.written, folder)
            for name in names.read:
                paths = [path for path in existing_files([name], folder) if not (path in written or is_library(path))]
                self.files |= dict.fromkeys(paths)
                if paths and folder == working_folder and not os.path.isabs(name):
                    self.working_folder = working_folder

    def _add_import(self, parts: list[str]) -> None:
        package = parts[0]
        if version := _installed_version(package):
            self.libraries[package] = version
        self.folders |= dict.fromkeys(_uninstalled_folders(package))
        for folder in self.folders:
            self.files |= dict.fromkeys(_modules(folder, parts))


def _modules(folder: str, parts: list[str]) -> Iterator[str]:
    """The files below a folder that importing a dotted name runs."""
    for length in range(1, len(parts) + 1):
        stem = os.path.join(folder, *parts[:length])
        for ending in ("/__init__.py", ".py", *importlib.machinery.EXTENSION_SUFFIXES):
            if os.path.isfile(stem + ending):
                yield stem + ending


def _uninstalled_folders(package: str) -> list[str]:
    """Where Python finds a package that people edit in place: through PYTHONPATH, or after `pip install -e`."""
    if package in sys.stdlib_module_names or not package.isidentifier():
        return []
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a module that was made at run time
        return []
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or [])
    if not places and spec.has_location and spec.origin:
        places = [spec.origin]
    return [os.path.dirname(os.path.abspath(place)) for place in places if not is_library(place)]


@functools.cache
def _installed_version(package: str) -> str | None:
    if package in sys.stdlib_module_names:
        return None
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None
