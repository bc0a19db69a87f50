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
from tasks.core.project import Project


@dataclass(frozen=True)
class NamedBinning:
    """`of_regions` are the methods that regions ask for themselves, and that run with this one."""

    name: str
    code: UserCode | None
    of_regions: tuple["NamedBinning", ...] = ()

    @staticmethod
    def check(name: str, place: str) -> None:
        """Refuse a name that is neither one of ours nor of a user's class. `place` starts the message."""
        if name not in REGISTRY and not re.fullmatch(r".+\.py:\w+", name):
            hint = suggestion(name, REGISTRY) or f"; choose from {', '.join(REGISTRY)}, or give my_file.py:Class"
            raise AnalysisError(f"{place}: no binning method {name!r}{hint}")

    @classmethod
    def of(cls, name: str, project: Project) -> "NamedBinning":
        """Return the method of this name, with those that the project's regions ask for."""

        def code(method: str) -> UserCode | None:
            return None if method in REGISTRY else project.user_code(method)

        of_regions = set()
        for key, region in project.config.regions.items():
            if region.method:
                cls.check(region.method, project.config.where("regions", key, "method"))
                of_regions.add(region.method)
        return cls(name, code(name), tuple(cls(method, code(method)) for method in sorted(of_regions)))

    @property
    def _methods(self) -> list["NamedBinning"]:
        return [self, *self.of_regions]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.name, self.code, list(self.of_regions))

    @property
    def uses_uncertainties(self) -> bool:
        """Whether any of the methods needs the likelihood. A user's class may, for all that is known before it runs."""
        return any(method.code or REGISTRY[method.name].uses_uncertainties for method in self._methods)

    @property
    def modules(self) -> list[str]:
        """The modules of ours that the methods import when they run."""
        return [f"analysis.binning.{'base' if method.code else method.name}" for method in self._methods]

    @contextlib.contextmanager
    def estimator(self) -> Iterator[Any]:
        """Give the `Estimators` of this method and of the regions', to be used inside this block."""
        from analysis.steps.bins.regions import Estimators

        codes = {method.name: method.code for method in self._methods if method.code}
        with contextlib.ExitStack() as stack:
            classes = {name: stack.enter_context(code.loaded()) for name, code in codes.items()}
            yield Estimators(classes.get(self.name, self.name), classes)
