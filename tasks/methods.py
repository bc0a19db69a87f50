"""A binning method as the tasks see it: one of ours by its name, or a user's `my_file.py:Class`."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from analysis.binning.registry import REGISTRY
from analysis.errors import AnalysisError, suggestion
from analysis.events.user_code import UserCode
from tasks.fingerprint import fingerprint
from tasks.project import Project


@dataclass(frozen=True)
class Method:
    name: str
    code: UserCode | None

    @staticmethod
    def check(name: str, place: str) -> None:
        if name not in REGISTRY and not re.fullmatch(r".+\.py:\w+", name):
            hint = suggestion(name, REGISTRY) or f"; choose from {', '.join(REGISTRY)}, or give my_file.py:Class"
            raise AnalysisError(f"{place}: no binning method {name!r}{hint}")

    @classmethod
    def of(cls, name: str, project: Project) -> "Method":
        return cls(name, None if name in REGISTRY else project.user_code(name))

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.code)

    @property
    def uses_uncertainties(self) -> bool:
        """A user's class may, for all that is known without running it."""
        return self.code is not None or REGISTRY[self.name].uses_uncertainties

    @property
    def modules(self) -> list[str]:
        return [f"analysis.binning.{'base' if self.code else self.name}"]

    @contextlib.contextmanager
    def estimator(self) -> Iterator[Any]:
        """What `make_binning` takes inside this block."""
        if self.code is None:
            yield self.name
        else:
            with self.code.loaded() as estimator:
                yield estimator
