"""The `hypotheses` section: signals of which at most one is true, such as the mass points of a scan."""

import math
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, PrivateAttr

from analysis.config.base import Names, Positive, Section

MAX_HYPOTHESES = 200


class Hypothesis(Section):
    """One point of a scan.

    Args:
        datasets: The signal datasets, by their names within each era.
        cross_section: What mu = 1 stands for, in pb; by default the sum of the datasets' cross sections, each times
            the mean of its `weight`.
        scores: With a classifier from elsewhere, those of its scores that serve this hypothesis alone.
        at: In a scan of two parameters, their values.
    """

    datasets: Names = Field(min_length=1)
    cross_section: Positive | None = None
    scores: Names = []
    at: tuple[float, float] | None = None


def _datasets_alone(value: Any) -> Any:
    """A point that has no keys is short for its `datasets`."""
    return value if isinstance(value, dict | Hypothesis) else {"datasets": value}


class Hypotheses(Section):
    """A scan.

    Args:
        points: The hypotheses, each named by its value of the parameter, or by any other name.
        parameter: What is scanned, for tables and figures; or a list of two parameters.
        unit: Its unit. Two parameters share it, or have a list of two.
        shown: The hypothesis of a task that is given no `--hypothesis`; by default the first.
    """

    points: dict[str, Annotated[Hypothesis, BeforeValidator(_datasets_alone)]] = Field(
        min_length=1, max_length=MAX_HYPOTHESES
    )
    parameter: str | list[str] = "mass"
    unit: str | list[str | None] = ""
    shown: str | None = None
    _is_default: bool = PrivateAttr(True)

    @property
    def is_default(self) -> bool:
        """Whether `shown` is the hypothesis that the configuration shows, and not another that a task has asked for."""
        return self._is_default

    @property
    def axes(self) -> list[tuple[str, str]]:
        """The name and the unit of each scanned parameter."""
        names = [self.parameter] if isinstance(self.parameter, str) else self.parameter
        units = [self.unit] * len(names) if isinstance(self.unit, str) else self.unit
        return [(name, unit or "") for name, unit in zip(names, units, strict=True)]

    def showing(self, name: str) -> Self:
        """Return the scan as a task sees it that works on this hypothesis."""
        scan = self.model_copy(update={"shown": name})
        scan._is_default = self._is_default and name == self.default
        return scan

    @property
    def default(self) -> str:
        """The name of the hypothesis that is shown."""
        return self.find(self.shown or "") or next(iter(self.points))

    def find(self, name: str) -> str | None:
        """Return the name under which a hypothesis is listed, where 300.0 finds 300; None if it is not listed."""
        value = as_number(name)
        for listed in self.points:
            if listed == name:
                return listed
            if value is not None and as_number(listed) == value:
                return listed
        return None

    def owner(self, dataset: str) -> str | None:
        """Return the hypothesis to which a dataset belongs, given its name within the era; None if it is in all."""
        for name, point in self.points.items():
            if dataset in point.datasets:
                return name
        return None


class CrossSection(NamedTuple):
    """What mu = 1 stands for in pb, as far as the configuration tells.

    Args:
        unweighted: The part that is final.
        weighted: The part of each dataset that has a `weight`, whose mean it still lacks.
    """

    unweighted: float
    weighted: dict[str, float]


def as_number(name: str) -> float | None:
    """Return the value of the parameter that a hypothesis's name gives; None if the name is no finite number."""
    try:
        value = float(name)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def class_name(process: str, hypothesis: str) -> str:
    """Return the classifier's class for a signal process under one hypothesis. No process has a colon in its name."""
    return f"{process}:{hypothesis}"
