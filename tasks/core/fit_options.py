"""The options that several fit tasks have, and how their values are read."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import luigi

from analysis.cache.checksums import checksum
from analysis.errors import AnalysisError
from tasks.core.outputs import Input

MAX_WORKSPACE_BYTES = 1 << 30

# A task has one of these options if its class says so: `seed = SEED`.
CALCULATOR = luigi.ChoiceParameter(
    default="auto",
    choices=["auto", "asymptotic", "toys"],
    description="auto takes toys where the asymptotic formulae would be off by a few percent; default: auto",
)
TOYS = luigi.IntParameter(default=0, description="toys for each hypothesis; default: as many as --precision needs")
SEED = luigi.IntParameter(default=0, description="decides the toys; default: 0")
PRECISION = luigi.FloatParameter(default=0.01, description="the error at which the toys stop; default: 0.01")
MASS = luigi.Parameter(default="", description="what $MASS and MH stand for in a datacard")
KEYWORD_VALUE = luigi.Parameter(default="", description="further keywords of a datacard, such as ERA=2018 for $ERA")


def toy_arguments(task: Any) -> dict[str, Any]:
    """Return a task's --toys, --seed, --precision and, if it has one, --calculator as the arguments of a step."""
    arguments = {"toys": task.toys or None, "seed": task.seed, "precision": task.precision}
    if hasattr(task, "calculator"):
        arguments["calculator"] = task.calculator
    return arguments


def without_range_warnings() -> warnings.catch_warnings:
    """Return a context in which Python prints no `RangeWarning`, since a task prints those of its record itself."""
    from analysis.inference import RangeWarning

    return warnings.catch_warnings(action="ignore", category=RangeWarning)


def workspace_file(path: str, mass: str = "", keyword_value: str = "") -> Input:
    """Return a user's workspace or datacard as an input, whose `load` gives a workspace.

    `mass` and `keyword_value` are the values of those options. A datacard's fingerprint covers its shape files.
    """
    if _is_json(path):
        return json_file(path)
    from analysis.inference.models.cards.reading import DatacardFiles

    mass_value = parse_number(mass, "--mass") if mass else None
    keywords = dict(parse_pairs(keyword_value, "--keyword-value", "ERA=2018"))
    files = DatacardFiles(path, mass_value, keywords)
    return Input(files.fingerprint, files.workspace)


def _is_json(path: str) -> bool:
    """Return whether a file's name ends in .json, or its text starts with a brace."""
    try:
        with open(path, "rb") as stream:
            return path.endswith(".json") or stream.read(1024).lstrip().startswith(b"{")
    except OSError as error:
        raise AnalysisError(f"{path}: {error.strerror}") from error


def json_file(path: str) -> Input:
    """Return a user's JSON file as an input, with the fingerprint of its content."""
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


def parse_list(text: str) -> list[str]:
    """Return the items of an option such as `--mask a,b`."""
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_number(text: str, option: str) -> float:
    """Return the finite number that a text stands for. The error names the `option`."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise AnalysisError(f"{option}: {text!r} is not a number")
    return value


def parse_pairs(text: str, option: str, example: str) -> list[tuple[str, str]]:
    """Return the names and values of an option such as `--fix a=1,b=2`. The error shows the `example`."""
    pairs = []
    for item in parse_list(text):
        name, _, value = item.partition("=")
        if not name or not value:
            raise AnalysisError(f"{option} {text}: give pairs such as {example}")
        pairs.append((name.strip(), value.strip()))
    return pairs


def parse_values(text: str, option: str) -> dict[str, float]:
    """Return the numbers of an option such as `--fix a=1,b=2`, by name."""
    values = {}
    for name, value in parse_pairs(text, option, "mu=0,jes=1"):
        values[name] = parse_number(value, option)
    return values


def checked_level(level: float) -> float:
    """Return the confidence level, or raise if it is no sensible one."""
    if not 0.5 <= level < 1:
        raise AnalysisError(f"--confidence-level {level:g}: give a fraction from 0.5 to below 1, such as 0.9")
    return level
