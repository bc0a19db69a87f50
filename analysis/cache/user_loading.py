"""Run a user's file, and refuse a result that rests on a file which the cache and the batch jobs know nothing of."""

import functools
import importlib.machinery
import inspect
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from analysis.cache.checksums import read_bytes
from analysis.errors import AnalysisError

OWN_PACKAGES = ("analysis", "tasks")
OWN_FOLDERS = tuple(f"{Path(__file__).resolve().parents[2] / name}/" for name in OWN_PACKAGES)
SYSTEM_FOLDERS = ("/etc", "/proc", "/sys", "/usr/share")


class CodeError(AnalysisError):
    """An exception in a user's code, which is its `__cause__`."""

    def __init__(self, frame: traceback.FrameSummary, cause: str) -> None:
        super().__init__(f"{frame.filename}, line {frame.lineno} ({frame.line}): {cause}")
        self.frame = frame

    def __reduce__(self) -> tuple[Any, ...]:
        return AnalysisError, self.args


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), *SYSTEM_FOLDERS]
    # A batch job may unpack the installed packages anywhere.
    folders.append(str(Path(sys.modules["pydantic"].__path__[0]).parent))
    return (*OWN_FOLDERS, *(f"{os.path.realpath(folder)}/" for folder in folders))


def is_library(path: str) -> bool:
    """Return whether a file belongs to the system, to Python, to an installed package or to clusterbin."""
    return any(spelling.startswith(_library_folders()) for spelling in (os.path.abspath(path), os.path.realpath(path)))


class Origin:
    """Where a user's code comes from, and what else it has opened.

    Args:
        originals: The file to run, then all the others that it may use.
        folders: Where its helpers are imported from.
        root: The folder below which a job has copies of all these, or nothing.
    """

    def __init__(self, originals: Sequence[str], folders: Sequence[str], root: str) -> None:
        self.root, self.file = root, root + originals[0]
        self.folders = [root + folder for folder in folders]
        copies = [root + path for path in originals]
        self.known = {os.path.realpath(path) for path in [*originals, *copies]}
        self.untracked: list[str] = []
        self._written: set[str] = set()

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        """As a finder of modules, prefer the copies, though the code may put the originals' folder on `sys.path`."""
        if path is not None or not self.root:
            return None
        entries = map(os.path.abspath, sys.path)
        copies = [entry if entry.startswith(self.root) else self.root + entry for entry in entries]
        spec = importlib.machinery.PathFinder.find_spec(name, copies)
        return spec if spec and spec.origin else None

    def notice(self, path: str, writing: bool) -> None:
        """Remember a file that is being opened, if that is the code's doing and the file is not known."""
        file = Path(path)
        if file.parent.name == "__pycache__":  # compiled code stands for its source
            file = file.parent.with_name(f"{file.name.partition('.')[0]}.py")
        path = os.path.realpath(file)
        if writing:
            self._written.add(path)
        if path in self.known or path in self._written or is_library(path) or not os.path.isfile(path):
            return
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            code = frame.f_code
            if os.path.realpath(code.co_filename) in self.known:
                self.untracked.append(f"{code.co_filename}, line {line} uses {path}")
                return
            # Neither our reading of events nor a library's of its own settings is the user's doing.
            ours = code.co_filename.startswith(OWN_FOLDERS) and code.co_filename != __file__
            if ours or code.co_name == "<module>":
                return


_watching: list[Origin] = []


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watching and not isinstance(arguments[0], int):
        path, _, flags = arguments
        for origin in _watching:
            origin.notice(os.fsdecode(path), writing=bool(flags & (os.O_TRUNC | os.O_APPEND | os.O_EXCL)))


@functools.cache
def _start_auditing() -> None:
    sys.addaudithook(_audit)  # for good: Python cannot remove one


def set_variables(values: Mapping[str, str | None]) -> None:
    """Set variables of the environment; None unsets one."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def running(origin: Origin, environment: Mapping[str, str | None]) -> Iterator[ModuleType]:
    """Run a file as a module, and forget it and its helpers afterwards.

    Python's caches would otherwise serve the code from before an edit, or another analysis's `helpers.py`.

    Args:
        origin: The file and its helpers.
        environment: The variables to set meanwhile; None unsets one.
    """
    module = ModuleType(f"clusterbin_user_{len(_watching)}")
    module.__file__ = origin.file
    earlier_variables = {name: os.environ.get(name) for name in environment}
    _start_auditing()
    set_variables(environment)
    _watching.append(origin)
    try:
        with _importing_from(origin, module):
            exec(compile(read_bytes(origin.file), origin.file, "exec"), vars(module))
            yield module
    except (AnalysisError, MemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        users_frames = [frame for frame in frames if os.path.realpath(frame.filename) in origin.known]
        if not users_frames:
            raise
        cause = str(error).strip().partition("\n")[0]
        raise CodeError(users_frames[-1], f"{type(error).__name__}: {cause}") from error
    finally:
        _watching.remove(origin)
        set_variables(earlier_variables)
    if origin.untracked:
        raise AnalysisError(
            f"{origin.untracked[0]}, which is not tracked: results would not follow its changes, and jobs would lack "
            "it; name it plainly, as in 'import cuts' or open(Path(__file__).parent / 'table.json'), or, for a "
            "selection, list it under 'selection_files'"
        )


@contextmanager
def _importing_from(origin: Origin, module: ModuleType) -> Iterator[None]:
    """Let a module import its helpers, and afterwards leave Python's imports as they were."""
    earlier_modules = set(sys.modules)
    earlier_path = list(sys.path)
    wrote_no_bytecode = sys.dont_write_bytecode
    sys.meta_path.insert(0, origin)
    sys.path[:] = [origin.folders[0], *earlier_path, *origin.folders[1:]]
    for folder in origin.folders:
        sys.path_importer_cache.pop(folder, None)
    sys.modules[module.__name__] = module
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        helpers = [name for name in sys.modules.keys() - earlier_modules if _is_users(sys.modules[name])]
        for name in [*helpers, module.__name__]:
            sys.modules.pop(name, None)
        sys.path[:] = earlier_path
        sys.dont_write_bytecode = wrote_no_bytecode
        sys.meta_path.remove(origin)


def _is_users(module: ModuleType) -> bool:
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return any(not is_library(place) for place in places)
