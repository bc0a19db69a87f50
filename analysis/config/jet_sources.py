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
    """Return a key under which to keep what was parsed from a file, for as long as the file stays as it is."""
    status = os.stat(path)
    return path, status.st_mtime_ns, status.st_size


def read_corrections(path: str) -> bytes:
    """Return the JSON text of a correctionlib file."""
    content = Path(path).read_bytes()
    return gzip.decompress(content) if path.endswith(".gz") else content


@functools.lru_cache(maxsize=16)
def _names(version: tuple[str, int, int]) -> list[str]:
    """The names in a file, found in its text: every command comes here, and parsing would take half a second."""
    path = version[0]
    try:
        names = re.findall(rb'"name"\s*:\s*"([^"]+)"', read_corrections(path))
    except (OSError, EOFError, zlib.error) as error:
        raise AnalysisError(f"{path}: cannot read the corrections: {error}") from None
    return [name.decode(errors="replace") for name in dict.fromkeys(names)]


def jet_sources(path: str, patterns: Mapping[str, str]) -> dict[str, str]:
    """Return each source's name in the file, by the name of its nuisance parameter.

    Args:
        path: The jet_jerc file.
        patterns: Names in the file by the names of the parameters. What a * matches in the one stands in the other.
    """
    sources: dict[str, str] = {}
    for parameter_pattern, pattern in patterns.items():
        for starred, name in _matches(path, pattern).items():
            parameter = parameter_pattern.replace("*", starred)
            if name in sources.values() or parameter in sources:
                raise AnalysisError(f"the source {name} is named twice, or shares its parameter with another")
            sources[parameter] = name
    return sources


def _matches(path: str, pattern: str) -> dict[str, str]:
    """The sources that a pattern matches, by the text that its * stands for; they must be independent."""
    known = _names(file_version(path))
    regex = re.compile(re.escape(pattern).replace(r"\*", "(.+)"))
    matches = {}
    for name in known:
        match = regex.fullmatch(name)
        if match:
            matches["".join(match.groups())] = name
    if not matches:
        raise AnalysisError(f"no correction in {path} matches {pattern!r}{suggestion(pattern, known)}")
    if len(matches) == 1:
        return matches

    sources = {starred: name for starred, name in matches.items() if not SUM_OF_SOURCES.search(starred)}
    no_sources = [name for name in sources.values() if NO_SOURCE.search(name)]
    regrouped = [name for name in sources.values() if "Regrouped" in name]
    mixes_two_sets = 0 < len(regrouped) < len(sources)  # the regrouped sources are sums of the others
    if no_sources or mixes_two_sets or not sources:
        examples = [*no_sources, *regrouped, "totals"]
        raise AnalysisError(
            f"{pattern!r} matches more than one set of independent sources, such as {examples[0]}; narrow it, as in "
            "..._Regrouped_*_AK4PFPuppi, or name each source"
        )
    return sources
