"""The code in `tasks` that loads a step's inputs and saves its result. It is part of a fingerprint, like the step.

From a method such as `run`, it follows the members of the same task that are mentioned, the functions of `tasks`, and
all that these reach in `analysis`. Other tasks count through the inputs that they give.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

import luigi

from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.cache.reachable_code import Name, outline_of, resolve
from tasks.core.step import Step

PLUMBING = (
    *("tasks.base", "tasks.batch", "tasks.core.pieces"),
    *("tasks.core.workflow", "tasks.core.step", "tasks.core.wiring", "tasks.core.project", "tasks.core.outputs"),
    *("tasks.core.storage", "tasks.core.remote", "tasks.core.parallel", "tasks.core.session", "tasks.core.terminal"),
)
"""The modules of `tasks` that only decide where and how a task runs. An edit to them runs nothing again."""

COUNTED_BY_VALUE = ("analysis", "step_config", "options", "steps", "requires", "label")
"""The members of a task whose code does not matter, as what they return is in the fingerprint or the path."""


def wiring_fingerprint(task: type, *members: str) -> str:
    """Return a fingerprint of the code that some members of a task's class, such as "run", can reach."""
    return _members_fingerprint(task, members)


def loader_fingerprint(load: Callable[[], Any]) -> str | None:
    """Return a fingerprint of the function or method of ours in which `load` is defined; None if there is none."""
    while isinstance(load, functools.partial):
        load = load.func
    module = getattr(load, "__module__", "")
    return _function_fingerprint(module, load.__qualname__) if _is_wiring(module) else None


@functools.cache
def _members_fingerprint(task: type, members: tuple[str, ...]) -> str:
    return _follow(task, _members_named(task, members))


@functools.cache
def _function_fingerprint(module: str, qualified_name: str) -> str:
    outermost, *inner = qualified_name.split(".")
    owner = pkgutil.resolve_name(f"{module}:{outermost}")
    if _is_task(owner):
        return wiring_fingerprint(owner, inner[0])
    return _follow(object, [Name(module, outermost)])


def _follow(task: type, start: list[Name]) -> str:
    """Return the fingerprint of all the code that these names of a task can reach."""
    pending = list(start)
    code: dict[Name, tuple[str, str]] = {}
    in_analysis: set[str] = set()
    while pending:
        name = pending.pop()
        if name in code:
            continue
        definition = outline_of(name.module)[name.member]
        code[name] = definition.syntax, definition.sentences
        pending += _members_named(task, definition.attributes)
        for dotted in definition.uses:
            if dotted.startswith("analysis."):
                in_analysis.add(dotted)
            else:
                pending += filter(_is_helper, resolve(dotted))
    wiring = {f"{name.module}:{name.member}": code[name] for name in sorted(code)}
    return fingerprint(wiring, code_fingerprint(*sorted(in_analysis)))


def _members_named(task: type, attributes: Iterable[str]) -> list[Name]:
    """The definitions of these attributes in a task's class and in its bases."""
    names = []
    for owner in task.__mro__:
        if not _is_wiring(owner.__module__):
            continue
        for attribute in vars(owner).keys() & attributes:
            name = Name(owner.__module__, f"{owner.__name__}.{attribute}")
            is_counted = attribute in COUNTED_BY_VALUE or isinstance(vars(owner)[attribute], luigi.Parameter | Step)
            if not is_counted and name.member in outline_of(name.module):
                names.append(name)
    return names


def _is_helper(name: Name) -> bool:
    """Return whether it is a function, a constant or a class in `tasks`, but neither a task nor plumbing."""
    if not _is_wiring(name.module):
        return False
    return not _is_task(getattr(importlib.import_module(name.module), name.member, None))


def _is_wiring(module: str) -> bool:
    is_plumbing = any(f"{module}.".startswith(f"{plumbing}.") for plumbing in PLUMBING)
    return module.startswith("tasks.") and not is_plumbing


def _is_task(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, luigi.Task)
