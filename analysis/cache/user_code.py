"""An object in a user's Python file, `my_file.py:Name`, with all that it depends on.

The dependencies are read from the syntax trees, so that naming a result runs none of the code. What that cannot find
is refused when the code runs, by `user_loading`.
"""

import functools
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from analysis.cache.checksums import read_bytes
from analysis.cache.user_loading import OWN_PACKAGES, Origin, is_library, running
from analysis.cache.user_source import source_file, syntax_digest
from analysis.config.base import Section, expanded
from analysis.errors import AnalysisError, suggestion


class UserCode(Section):
    """A function or class of a user's, as `user_code` finds it. It can be sent to a batch job as JSON."""

    name: str
    originals: list[str]
    """Its own file, then its helpers and the other files that it reads."""
    folders: list[str] = []
    """Where its helpers are imported from."""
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
        """The same code, for copies of its files that lie under `root` with their whole paths."""
        return self.model_copy(update={"root": os.path.abspath(root)})

    def fingerprint(self, cut_names: bool = True) -> str:
        """A hash that changes with what the code computes, but not with its comments, docstrings or folder.

        Args:
            cut_names: False leaves out the names in `Selected(cuts={...})`, which only label the cutflow.
        """
        sources = [path for path in self.files if path.endswith(".py")]
        cut_names = cut_names or any(source_file(path).looks_at_cuts for path in sources)
        digests = [
            syntax_digest(path, cut_names) if path in sources else hashlib.sha256(read_bytes(path)).hexdigest()
            for path in self.files
        ]
        return hashlib.sha256(json.dumps([self.name, digests, self.environment, self.libraries]).encode()).hexdigest()

    @contextmanager
    def loaded(self) -> Iterator[Any]:
        """Run the file and give the object, to be used inside the block: only there can it import its helpers."""
        with running(Origin(self.originals, self.folders, self.root), self.environment) as module:
            known = {name: value for name, value in vars(module).items() if callable(value)}
            if self.name not in known:
                hint = suggestion(self.name, known)
                raise AnalysisError(f"{self.originals[0]} has no function or class {self.name!r}{hint}")
            yield known[self.name]


def user_code(reference: str, folder: Path, files: Iterable[str] = ()) -> UserCode:
    """Find what an object in a user's file imports and reads from the environment, without running it.

    Args:
        reference: The file and the object, as `my_file.py:Name`.
        folder: The folder to which paths are relative.
        files: Further files that the code opens or imports, by names that it computes as it runs.
    """
    file, _, name = reference.rpartition(":")
    found = dict.fromkeys(os.path.realpath(folder / expanded(p)) for p in (file, *files))
    folders = dict.fromkeys([os.path.dirname(next(iter(found)))])
    variables, own_modules, libraries = set(), set(), {}
    size = 0
    while size < len(found) + len(folders):  # a helper may add the folder in which an earlier import is found
        size = len(found) + len(folders)
        for source in [source_file(path) for path in found if path.endswith(".py")]:
            variables.update(source.variables())
            folders |= dict.fromkeys(source.folders())
            found |= dict.fromkeys(path for path in source.files() if not is_library(path))
            for dots, parts in source.imports():
                if dots:
                    package = os.path.normpath(os.path.join(source.path, *[os.pardir] * dots))
                    found |= dict.fromkeys(_modules(os.path.dirname(package), [os.path.basename(package), *parts]))
                elif parts[0] in OWN_PACKAGES:
                    own_modules.add(".".join(parts))
                else:
                    if version := _installed_version(parts[0]):
                        libraries[parts[0]] = version
                    folders |= dict.fromkeys(_uninstalled_folders(parts[0]))
                    found |= dict.fromkeys(path for each in folders for path in _modules(each, parts))
    return UserCode(
        name=name,
        originals=list(found),
        folders=list(folders),
        environment={variable: os.environ.get(variable) for variable in sorted(variables)},
        own_modules=sorted(own_modules),
        libraries=dict(sorted(libraries.items())),
    )


def _modules(folder: str, parts: list[str]) -> Iterator[str]:
    """The files below a folder that importing a dotted name runs."""
    for length in range(1, len(parts) + 1):
        stem = os.path.join(folder, *parts[:length])
        endings = ("/__init__.py", ".py", *importlib.machinery.EXTENSION_SUFFIXES)
        yield from filter(os.path.isfile, (stem + ending for ending in endings))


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
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return [os.path.dirname(os.path.abspath(place)) for place in places if not is_library(place)]


@functools.cache
def _installed_version(package: str) -> str | None:
    if package in sys.stdlib_module_names:
        return None
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None
