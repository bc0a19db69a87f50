"""What a review asks of the classifier, the templates and the best bins."""

from dataclasses import dataclass

from analysis.classifiers.checks import ClassifierChecks
from analysis.records.base import Record


@dataclass(frozen=True)
class ClassifierChecksRecord(Record, ClassifierChecks):
    """checks.json."""


@dataclass(frozen=True)
class Template:
    """One process in one channel under one shape parameter: as the events give it, and as the fit takes it.

    `noise` is the MC error of a raw change, and `edges` lie on an axis with a `label`, unless the bins are numbered.
    """

    parameter: str
    channel: str
    process: str
    edges: list[float] | None
    nominal: list[float]
    raw_up: list[float]
    raw_down: list[float]
    noise: list[float]
    up: list[float]
    down: list[float]
    label: str | None = None


@dataclass(frozen=True)
class TemplatesRecord(Record):
    """templates.json: the templates with the largest effects, of the `count` that there are."""

    count: int
    templates: list[Template]


@dataclass(frozen=True)
class Condition:
    """A range of a feature; None leaves an end open. `passed` is the share of the channel's background in it."""

    feature: str
    low: float | None
    high: float | None
    passed: float


@dataclass(frozen=True)
class BestBins:
    """The bins of highest S / B that hold half of one channel's sensitivity.

    Attributes:
        share: Their part of the whole search's sensitivity.
        yields: Of each process in them.
        conditions: Cuts that come close to them, each after those before it.
        signal_passed: The share of their signal that passes all those cuts.
    """

    channel: str
    bins: list[int]
    share: float
    yields: dict[str, float]
    conditions: list[Condition]
    signal_passed: float


@dataclass(frozen=True)
class BestBinsRecord(Record):
    """best_bins.json: for the most sensitive channels."""

    channels: list[BestBins]
