"""A binning method as the tasks see it: one of ours by its name, or a user's `my_file.py:Class`."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from analysis.binning.registry import REGISTRY
from analysis.cache.fingerprints import fingerprint
from analysis.cache.user_code import UserCode
from analysis.errors import AnalysisError, suggestion
from tasks.project import Project


@dataclass(frozen=True)
class NamedBinning:
    """`of_regions` are the methods that regions ask for themselves, and that run with this one."""

    name: str
    code: UserCode | None
    of_regions: tuple["NamedBinning", ...] = ()

    @staticmethod
    def check(name: str, place: str) -> None:
        if name not in REGISTRY and not re.fullmatch(r".+\.py:\w+", name):
            hint = suggestion(name, REGISTRY) or f"; choose from {', '.join(REGISTRY)}, or give my_file.py:Class"
            raise AnalysisError(f"{place}: no binning method {name!r}{hint}")

    @classmethod
    def of(cls, name: str, project: Project) -> "NamedBinning":
        def code(method: str) -> UserCode | None:
            return None if method in REGISTRY else project.user_code(method)

        own = {key: region.method for key, region in project.config.regions.items() if region.method}
        for key, method in own.items():
            cls.check(method, project.config.where("regions", key, "method"))
        return cls(name, code(name), tuple(cls(each, code(each)) for each in sorted(set(own.values()))))

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.code, list(self.of_regions))

    @property
    def uses_uncertainties(self) -> bool:
        """A user's class may, for all that is known without running it."""
        return any(each.code or REGISTRY[each.name].uses_uncertainties for each in (self, *self.of_regions))

    @property
    def modules(self) -> list[str]:
        return [f"analysis.binning.{'base' if each.code else each.name}" for each in (self, *self.of_regions)]

    @contextlib.contextmanager
    def estimator(self) -> Iterator[Any]:
        """The `Estimators` of this method and of the regions', to be used inside this block."""
        from analysis.study.regions import Estimators

        codes = {each.name: each.code for each in (self, *self.of_regions) if each.code}
        with contextlib.ExitStack() as stack:
            classes = {name: stack.enter_context(code.loaded()) for name, code in codes.items()}
            yield Estimators(classes.get(self.name, self.name), classes)
