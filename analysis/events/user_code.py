"""A user's selection file: the modules beside it that it imports, and loading it."""

import ast
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from analysis.errors import AnalysisError

MODULE_NAME = "clusterbin_selection"
OWN_PACKAGES = ("analysis", "tasks")


def local_modules(file: Path) -> list[Path]:
    """The files in or below the folder of `file` that it imports, directly or not, at any place in its code."""
    root, found, pending = file.parent, {file}, [file]
    while pending:
        current = pending.pop()
        for level, parts in _imports(current.read_bytes(), current):
            if not level and parts[0] in OWN_PACKAGES:
                continue
            base = current.parents[min(level, len(current.parents)) - 1] if level else root
            for length in range(1, len(parts) + 1):
                stem = base.joinpath(*parts[:length])
                for candidate in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
                    if candidate not in found and candidate.is_file():
                        found.add(candidate)
                        pending.append(candidate)
    return sorted(found - {file})


@functools.lru_cache(maxsize=256)
def _imports(code: bytes, file: Path) -> list[tuple[int, list[str]]]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError) as error:
        raise AnalysisError(f"{file}, line {getattr(error, 'lineno', 1)}: {error.args[0]}") from None
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            imports += [(node.level, [*package, alias.name]) for alias in node.names]
    return imports


@contextmanager
def loaded(file: Path) -> Iterator[ModuleType]:
    """Run a file as a module that can import its neighbours, and forget them all afterwards.

    Python's caches would otherwise serve the code from before an edit, or another analysis's `helpers.py`.
    """
    module, helpers = ModuleType(MODULE_NAME), {str(path) for path in local_modules(file)}
    module.__file__ = str(file)
    before, bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(file.parent))
    sys.path_importer_cache.pop(str(file.parent), None)
    sys.modules[MODULE_NAME], sys.dont_write_bytecode = module, True
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        yield module
    finally:
        sys.dont_write_bytecode = bytecode
        sys.path.remove(str(file.parent))
        local = {Path(path).relative_to(file.parent).parts[0].removesuffix(".py") for path in helpers}
        for name in set(sys.modules) - before:
            origin = getattr(sys.modules[name], "__file__", None)
            if name == MODULE_NAME or origin in helpers or (origin is None and name.partition(".")[0] in local):
                del sys.modules[name]
