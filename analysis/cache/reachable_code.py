"""What a function's result can depend on in the code, found by reading the source and without running it.

Code is compared as syntax trees, so comments, docstrings and layout do not count. The unit is a top-level name: a
function reaches the names that it mentions, in its own module or through imports, and whatever those reach.
"""

import functools
import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from analysis.cache.outline import EVERY_NAME, MODULE_BODY, Definition, Outline, cached_outline

ROOT = Path(__file__).parents[2]
PACKAGE = "analysis"
CONFIG = "analysis.config."
IMPORTS_BY_NAME = {"importlib.import_module", "__import__"}
READS_FILES = {"__file__", "jinja2.PackageLoader", "importlib.resources.files"}

Name = tuple[str, str]
"""A module, and one of its top-level names."""


class Reach(NamedTuple):
    """A hash of some code, and the top-level packages of others that it uses."""

    digest: str
    libraries: frozenset[str]


@functools.cache
def reach(*references: str) -> Reach:
    """All the code in `analysis` that some of its functions, classes or modules can reach.

    Args:
        references: Such as "analysis.stages.bins:fit_bins" or "analysis.events.objects". Others are passed over.
    """
    seen, digests, libraries = set(), [], set()
    pending = [name for reference in references for name in _resolve(reference.replace(":", "."))]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            digest, reached, used_libraries = _step(name)
            digests.append(digest)
            pending += reached
            libraries |= used_libraries
    return Reach(hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest(), frozenset(libraries))


def method_digest(owner: type, method: str) -> str:
    """A hash of one method of a class of ours, without what it calls.

    Args:
        owner: The class that defines it.
        method: Its name.
    """
    return _outline(owner.__module__)[f"{owner.__name__}.{method}"].digest


@functools.cache
def _step(name: Name) -> tuple[str, list[Name], set[str]]:
    module, key = name
    definition = _outline(module)[key]
    uses, digest = _followed_uses(module, definition), f"{module}:{key}:{definition.digest}"
    reached = [(module, MODULE_BODY), *(each for dotted in uses for each in _resolve(dotted))]
    folder = os.path.dirname(_sources()[module])
    if IMPORTS_BY_NAME & uses:  # there is no telling which module, so all of its package count
        reached += [(each, EVERY_NAME) for each, path in _sources().items() if path.startswith(folder + os.sep)]
    if READS_FILES & uses:
        digest += "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in _data_files(Path(folder)))
    return digest, reached, {dotted.partition(".")[0] for dotted in uses} - {PACKAGE}


def _followed_uses(module: str, definition: Definition) -> set[str]:
    """Settings count by their values, so an annotation such as `config: Analysis` does not reach all sections."""
    hints = (hint for hint in definition.hints if module.startswith(CONFIG) or not hint.startswith(CONFIG))
    return {*definition.uses, *hints}


@functools.cache
def _resolve(dotted: str) -> tuple[Name, ...]:
    """The names that `analysis.binning.Bins.from_dict` stands for; none for the code of others."""
    module, *rest = dotted.split(".")
    if module != PACKAGE:
        return ()
    while rest and f"{module}.{rest[0]}" in _sources():
        if rest[0] in _outline(module):  # a function that has the name of a module beside it
            return ((module, rest[0]), *_resolve_in(f"{module}.{rest[0]}", rest[1:]))
        module = f"{module}.{rest.pop(0)}"
    return _resolve_in(module, rest)


def _resolve_in(module: str, attributes: list[str]) -> tuple[Name, ...]:
    known = attributes and attributes[0] in _outline(module)
    return ((module, attributes[0] if known else EVERY_NAME),)


@functools.cache
def _sources() -> dict[str, str]:
    """The file of each of our modules."""
    sources = {}
    for folder, subfolders, names in itertools.chain(*(os.walk(ROOT / package) for package in (PACKAGE, "tasks"))):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        package = os.path.relpath(folder, ROOT).replace(os.sep, ".")
        for name in (name for name in names if name.endswith(".py") and not name.startswith(".")):
            sources[f"{package}.{name[:-3]}".removesuffix(".__init__")] = os.path.join(folder, name)
    return sources


@functools.cache
def _outline(module: str) -> Outline:
    return cached_outline(Path(_sources()[module]), module)


def _data_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("[!.]*")):
        if path.is_file() and path.suffix != ".py" and "__pycache__" not in path.parts:
            yield path
