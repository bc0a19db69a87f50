"""The options that several fit tasks have, and how their values are read."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import luigi

from analysis.cache.checksums import checksum
from analysis.errors import AnalysisError
from tasks.base import Task
from tasks.core.outputs import Input

MAX_WORKSPACE_BYTES = 1 << 30


def json_file(path: str) -> Input:
    """A user's file, with the fingerprint of its content."""
    try:
        if Path(path).stat().st_size > MAX_WORKSPACE_BYTES:
            raise AnalysisError(f"{path}: a workspace or a patchset may hold at most 1 GB")
        content = Path(path).read_bytes()
    except OSError as error:
        raise AnalysisError(f"{path}: {error.strerror}") from error

    def load() -> Any:
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            raise AnalysisError(f"{path}: {error}") from error

    return Input(checksum(content), load)


def listed(text: str) -> list[str]:
    """The items of an option such as `--mask a,b`."""
    return [item.strip() for item in text.split(",") if item.strip()]


def number(text: str, option: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise AnalysisError(f"{option}: {text!r} is not a number")


def pairs(text: str, option: str, example: str) -> list[tuple[str, str]]:
    """The items of an option such as `--fix a=1,b=2`."""
    found = [item.partition("=") for item in listed(text)]
    if not all(name and value for name, _, value in found):
        raise AnalysisError(f"{option} {text}: give pairs such as {example}")
    return [(name.strip(), value.strip()) for name, _, value in found]


def checked_level(level: float) -> float:
    if not 0.5 <= level < 1:
        raise AnalysisError(f"--confidence-level {level:g}: give a fraction from 0.5 to below 1, such as 0.9")
    return level


class WithCalculator(Task):
    """A task with the option --calculator."""

    calculator = luigi.ChoiceParameter(
        default="auto",
        choices=["auto", "asymptotic", "toys"],
        description="auto takes toys where the asymptotic formulae would be off by a few percent; default: auto",
    )

    exclude_index = True


class WithToys(Task):
    """A task with the options --toys, --seed and --precision."""

    toys = luigi.IntParameter(default=0, description="toys for each hypothesis; default: as many as --precision needs")
    seed = luigi.IntParameter(default=0, description="decides the toys; default: 0")
    precision = luigi.FloatParameter(default=0.01, description="the error at which the toys stop; default: 0.01")

    exclude_index = True

    def toy_arguments(self) -> dict[str, Any]:
        arguments = {"toys": self.toys or None, "seed": self.seed, "precision": self.precision}
        return arguments | ({"calculator": self.calculator} if isinstance(self, WithCalculator) else {})


def without_range_warnings() -> warnings.catch_warnings:
    """A task prints the warnings of its record, so Python need not print them too."""
    from analysis.inference import RangeWarning

    return warnings.catch_warnings(action="ignore", category=RangeWarning)
