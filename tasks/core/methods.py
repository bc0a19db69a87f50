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
    """A method with the user's `code`, if it is theirs, and the methods that regions ask for themselves."""

    name: str
    code: UserCode | None
    of_regions: tuple["NamedBinning", ...] = ()

    @staticmethod
    def check(name: str, place: str) -> None:
        """Refuse a name that is neither one of ours nor of a user's class. `place` starts the message."""
        if name in REGISTRY or re.fullmatch(r".+\.py:\w+", name):
            return
        hint = suggestion(name, REGISTRY) or f"; choose from {', '.join(REGISTRY)}, or give my_file.py:Class"
        raise AnalysisError(f"{place}: no binning method {name!r}{hint}")

    @classmethod
    def of(cls, name: str, project: Project) -> "NamedBinning":
        """Return the method of this name, with those that the project's regions ask for."""

        def code(method: str) -> UserCode | None:
            return None if method in REGISTRY else project.user_code(method)

        asked_for = set()
        for region_name, region in project.config.regions.items():
            if region.method:
                cls.check(region.method, project.config.where("regions", region_name, "method"))
                asked_for.add(region.method)
        of_regions = tuple(cls(method, code(method)) for method in sorted(asked_for))
        return cls(name, code(name), of_regions)

    @property
    def _methods(self) -> list["NamedBinning"]:
        return [self, *self.of_regions]

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the names and of the user's code. Ours counts through the step that calls it."""
        return fingerprint(self.name, self.code, list(self.of_regions))

    @property
    def uses_uncertainties(self) -> bool:
        """Whether any of the methods needs the likelihood. A user's class may, for all that is known before it runs."""
        return any(method.code or REGISTRY[method.name].uses_uncertainties for method in self._methods)

    @property
    def modules(self) -> list[str]:
        """The modules of ours that the methods import when they run."""
        modules = []
        for method in self._methods:
            module = "base" if method.code else method.name
            modules.append(f"analysis.binning.{module}")
        return modules

    @contextlib.contextmanager
    def estimator(self) -> Iterator[Any]:
        """Give the `Estimators` of this method and of the regions', to be used inside this block."""
        from analysis.steps.bins.regions import Estimators

        user_classes = {}
        with contextlib.ExitStack() as stack:
            for method in self._methods:
                if method.code and method.name not in user_classes:
                    user_classes[method.name] = stack.enter_context(method.code.loaded())
            class_or_name = user_classes.get(self.name, self.name)
            yield Estimators(class_or_name, user_classes)
