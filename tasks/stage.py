"""A function of `analysis.stages` as a task sees it: its code, and the part of the configuration that it receives."""

import functools
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from analysis.cache.fingerprints import code_fingerprint, fingerprint

if TYPE_CHECKING:
    from tasks.base import Task

WHOLE = ("",)
"""The settings of a stage that needs all of the configuration."""


class Stage:
    """Set as an attribute of a task's class. Calling it on the task imports the function and calls that.

    Args:
        function: Such as "analysis.stages.bins:cluster_scores".
        settings: Dotted keys of the configuration, where * stands for every entry: "processes.*.signal". If there
            are any, the function's first argument is the configuration, cut down to these keys.
    """

    def __init__(self, function: str, settings: Iterable[str] = ()) -> None:
        self.function, self.settings = function, tuple(settings)

    def __get__(self, task: "Task | None", owner: type) -> Any:
        return self if task is None else BoundStage(self, task)


@dataclass(frozen=True)
class BoundStage:
    stage: Stage
    task: "Task"

    @property
    def config(self) -> Any:
        return _cut_down(self.task.stage_config, [key.split(".") for key in self.stage.settings], "")

    @property
    def fingerprint(self) -> str:
        return fingerprint(code_fingerprint(self.stage.function), self.config if self.stage.settings else None)

    def resolve(self) -> Callable[..., Any]:
        function = pkgutil.resolve_name(self.stage.function)
        return functools.partial(function, self.config) if self.stage.settings else function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.resolve()(*args, **kwargs)


class _Part:
    """A section of the configuration that has only some of its keys."""

    def __init__(self, whole: Any, place: str, values: dict[str, Any]) -> None:
        vars(self).update(values)
        self._whole, self._place, self._values = whole, place, values

    @property
    def fingerprint(self) -> str:
        return fingerprint(self._values)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._whole, name)
        if name in ("path", "where", "key"):  # for messages
            return value
        raise LookupError(f"a stage reads {self._place}{name} of the configuration: add it to that Stage's settings")


def _cut_down(value: Any, keys: list[list[str]], place: str) -> Any:
    if value is None or [] in keys or list(WHOLE) in keys:
        return value
    if isinstance(value, Mapping):
        return {name: _cut_down(each, [key[1:] for key in keys], f"{place}*.") for name, each in value.items()}
    values = {
        name: _cut_down(getattr(value, name), [key[1:] for key in keys if key[0] == name], f"{place}{name}.")
        for name in sorted({key[0] for key in keys})
    }
    return _Part(value, place, values)
