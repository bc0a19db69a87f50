"""Reads the values of the fit tasks' options."""

import json
import math
from pathlib import Path
from typing import Any

from analysis.cache.checksums import checksum
from analysis.errors import AnalysisError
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
