"""A function of `analysis.steps` as a task sees it: its code, and the part of the configuration that it receives."""

import functools
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from analysis.cache.fingerprints import code_fingerprint, fingerprint

if TYPE_CHECKING:
    from tasks.base import Task

WHOLE = ("",)
"""The settings of a step that needs all of the configuration."""


class Step:
    """Set as an attribute of a task's class. Calling it on the task imports the function and calls that.

    Args:
        function: Such as "analysis.steps.bins.cluster:cluster_scores".
        settings: Dotted keys of the configuration, where * stands for every entry: "processes.*.signal". If there
            are any, the function's first argument is the configuration, cut down to these keys.
    """

    def __init__(self, function: str, settings: Iterable[str] = ()) -> None:
        self.function, self.settings = function, tuple(settings)

    def __get__(self, task: "Task | None", owner: type) -> Any:
        return self if task is None else BoundStep(self, task)


@dataclass(frozen=True)
class BoundStep:
    """A step together with the task whose configuration it receives."""

    step: Step
    task: "Task"

    @property
    def module(self) -> str:
        return self.step.function.partition(":")[0]

    @property
    def config(self) -> Any:
        """The configuration, cut down to the step's settings."""
        keys = [key.split(".") for key in self.step.settings]
        return _cut_down(self.task.step_config, keys, place="")

    @property
    def fingerprint(self) -> str:
        return fingerprint(code_fingerprint(self.step.function), self.config if self.step.settings else None)

    def resolve(self) -> Callable[..., Any]:
        """Import the function, and return it with the configuration filled in if it takes any."""
        function = pkgutil.resolve_name(self.step.function)
        return functools.partial(function, self.config) if self.step.settings else function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.resolve()(*args, **kwargs)


class _Part:
    """A section of the configuration that has only some of its keys."""

    def __init__(self, whole: Any, place: str, values: dict[str, Any]) -> None:
        vars(self).update(values)
        self._whole = whole
        self._place = place
        self._values = values

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._values)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._whole, name)
        if name in ("path", "where", "key"):  # for messages
            return value
        raise LookupError(f"a step reads {self._place}{name} of the configuration: add it to that Step's settings")


def _cut_down(section: Any, keys: list[list[str]], place: str) -> Any:
    """Keep of a section only these keys, each a list of names. `place` is the section's own dotted key."""
    if section is None or [] in keys or list(WHOLE) in keys:
        return section
    if isinstance(section, Mapping):  # every key starts with *
        keys_of_entries = [key[1:] for key in keys]
        return {name: _cut_down(entry, keys_of_entries, f"{place}*.") for name, entry in section.items()}
    values = {}
    for name in sorted({key[0] for key in keys}):
        keys_below = [key[1:] for key in keys if key[0] == name]
        values[name] = _cut_down(getattr(section, name), keys_below, f"{place}{name}.")
    return _Part(section, place, values)
