"""The uncertainty sources that patterns find in a jet_jerc file."""

import functools
import gzip
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from analysis.errors import AnalysisError, suggestion

SUM_OF_SOURCES = re.compile(r"(^|_)(Sub)?Total")
# The levels of the correction itself, and sources that repeat or replace others.
NO_SOURCE = re.compile(
    r"_L[123][A-Z]|PtResolution|ScaleFactor|SFUncertainty|CorrelationGroup|Flavor(Pure|ZJet|PhotonJet)|PileUpMuZero"
)


def file_version(path: str) -> tuple[str, int, int]:
    """A key under which to keep what was parsed from a file, for as long as the file stays as it is."""
    status = os.stat(path)
    return path, status.st_mtime_ns, status.st_size


def read_corrections(path: str) -> bytes:
    """The JSON text of a correctionlib file."""
    content = Path(path).read_bytes()
    return gzip.decompress(content) if path.endswith(".gz") else content


@functools.lru_cache(maxsize=16)
def _names(version: tuple[str, int, int]) -> list[str]:
    """Every command comes here, and parsing the file's numbers would take half a second."""
    try:
        names = re.findall(rb'"name"\s*:\s*"([^"]+)"', read_corrections(version[0]))
    except (OSError, EOFError, zlib.error) as error:
        raise AnalysisError(f"{version[0]}: cannot read the corrections: {error}") from None
    return [name.decode(errors="replace") for name in dict.fromkeys(names)]


def jet_sources(path: str, patterns: Mapping[str, str]) -> dict[str, str]:
    """The name in the file of each source, by the name of its nuisance parameter.

    Args:
        path: The jet_jerc file.
        patterns: Names in the file by the names of the parameters. What a * matches in the one stands in the other.
    """
    sources: dict[str, str] = {}
    for parameter, pattern in patterns.items():
        for part, name in _matches(path, pattern).items():
            if name in sources.values() or parameter.replace("*", part) in sources:
                raise AnalysisError(f"the source {name} is named twice, or shares its parameter with another")
            sources[parameter.replace("*", part)] = name
    return sources


def _matches(path: str, pattern: str) -> dict[str, str]:
    known = _names(file_version(path))
    wildcard = re.compile(re.escape(pattern).replace(r"\*", "(.+)"))
    found = {"".join(match.groups()): name for name in known if (match := wildcard.fullmatch(name))}
    if not found:
        raise AnalysisError(f"no correction in {path} matches {pattern!r}{suggestion(pattern, known)}")
    if len(found) == 1:
        return found
    found = {part: name for part, name in found.items() if not SUM_OF_SOURCES.search(part)}
    regrouped = [name for name in found.values() if "Regrouped" in name]
    wrong = [name for name in found.values() if NO_SOURCE.search(name)]
    if wrong or 0 < len(regrouped) < len(found) or not found:
        example = next(iter(wrong or regrouped), "totals")
        raise AnalysisError(
            f"{pattern!r} matches more than one set of independent sources, such as {example}; narrow it, as in "
            "..._Regrouped_*_AK4PFPuppi, or name each source"
        )
    return found
