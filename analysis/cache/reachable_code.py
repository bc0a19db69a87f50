"""The code of ours on which a function's result can depend, found by reading the source and without running it.

The unit is a top-level name. A function reaches the names that it mentions, in its own module or through imports, and
whatever those reach.
"""

import functools
import os
from pathlib import Path
from typing import NamedTuple

from analysis.cache.checksums import file_checksum
from analysis.cache.outline import EVERY_NAME, MODULE_BODY, Definition, Outline, read_outline

ROOT = Path(__file__).parents[2]
PACKAGES = ("analysis", "tasks")
IMPORTS_BY_NAME = {"importlib.import_module", "__import__"}
READS_FILES = {"__file__", "jinja2.PackageLoader", "importlib.resources.files"}


class Name(NamedTuple):
    """A module of ours, and a name in its outline."""

    module: str
    member: str


class Reached(NamedTuple):
    """One name that a function reaches.

    Attributes:
        reference: The name, as "module:member".
        definition: What its file says about it.
        data_files: The checksums of the files beside its module, if it reads any.
        next_names: The names that it reaches directly.
        libraries: The top-level packages that it uses.
    """

    reference: str
    definition: Definition
    data_files: list[str]
    next_names: list[Name]
    libraries: set[str]


def reach(*references: str) -> list[Reached]:
    """Return all the code in `analysis` that some of its functions, classes or modules can reach, in a fixed order.

    Args:
        references: Such as "analysis.steps.bins.cluster:fit_bins" or "analysis.events.objects". Others are passed over.
    """
    pending: list[Name] = []
    for reference in references:
        pending += _resolve_in_analysis(reference.replace(":", "."))
    found: dict[Name, Reached] = {}
    while pending:
        name = pending.pop()
        if name not in found:
            found[name] = _visit(name)
            pending += found[name].next_names
    return [found[name] for name in sorted(found)]


@functools.cache
def resolve(dotted: str) -> tuple[Name, ...]:
    """Return the names that a dotted one, such as `analysis.binning.Bins.from_dict`, stands for; none for a library."""
    module, *rest = dotted.split(".")
    if module not in PACKAGES:
        return ()
    names = []
    while rest and f"{module}.{rest[0]}" in _source_files():
        if rest[0] in outline_of(module):  # a function that has the name of a module beside it
            names.append(Name(module, rest[0]))
        module = f"{module}.{rest.pop(0)}"
    is_member = rest and rest[0] in outline_of(module)
    return (*names, Name(module, rest[0] if is_member else EVERY_NAME))


@functools.cache
def outline_of(module: str) -> Outline:
    """Return the outline of one of our modules, as it was when this process first asked."""
    return read_outline(Path(_source_files()[module]), module)


def _resolve_in_analysis(dotted: str) -> tuple[Name, ...]:
    return resolve(dotted) if dotted.partition(".")[0] == "analysis" else ()


@functools.cache
def _visit(name: Name) -> Reached:
    definition = outline_of(name.module)[name.member]
    next_names = [Name(name.module, MODULE_BODY)]
    for dotted in definition.uses:
        next_names += _resolve_in_analysis(dotted)
    for dotted in definition.hints:
        # A step receives only the settings that it names, and each of those counts with the code of its own class.
        hinted = _resolve_in_analysis(dotted)
        next_names += [other for other in hinted if not _is_whole_configuration(other)]

    folder = os.path.dirname(_source_files()[name.module])
    if IMPORTS_BY_NAME.intersection(definition.uses):  # there is no telling which module, so all of its package count
        for module, path in _source_files().items():
            if path.startswith(folder + os.sep):
                next_names.append(Name(module, EVERY_NAME))
    data_files = _data_checksums(Path(folder)) if READS_FILES.intersection(definition.uses) else []
    libraries = {dotted.partition(".")[0] for dotted in definition.uses + definition.hints}
    return Reached(f"{name.module}:{name.member}", definition, data_files, next_names, libraries)


def _is_whole_configuration(name: Name) -> bool:
    """Return whether it is the class `Analysis`, also as another module passes it on."""
    return name.member == "Analysis" and name.module.startswith("analysis.config")


@functools.cache
def _source_files() -> dict[str, str]:
    """The file of each of our modules."""
    files = {}
    for package in PACKAGES:
        for folder, subfolders, names in os.walk(ROOT / package):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            dotted_folder = os.path.relpath(folder, ROOT).replace(os.sep, ".")
            for name in names:
                if name.endswith(".py") and not name.startswith("."):
                    module = f"{dotted_folder}.{name.removesuffix('.py')}".removesuffix(".__init__")
                    files[module] = os.path.join(folder, name)
    return files


def _data_checksums(folder: Path) -> list[str]:
    checksums = []
    for path in sorted(folder.rglob("[!.]*")):
        if path.is_file() and path.suffix != ".py" and "__pycache__" not in path.parts:
            checksums.append(file_checksum(path))
    return checksums
