"""Read analysis.yaml, and turn any mistake in it into one message."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from analysis.config.base import Key, Mistake, Section
from analysis.config.checks import check_analysis
from analysis.config.correction_checks import check_corrections
from analysis.config.document import locate, read_document
from analysis.config.estimates import check_estimates
from analysis.config.model import Analysis
from analysis.config.signal_checks import check_signals
from analysis.errors import AnalysisError, suggestion

Configuration = TypeVar("Configuration", bound=Analysis)
Entry = TypeVar("Entry", bound=Section)


def load_config(path: str | Path) -> Analysis:
    """Read and check a configuration. A mistake raises `AnalysisError` with its line.

    Args:
        path: The analysis.yaml; paths in it are relative to its folder.
    """
    config = load_as(path, Analysis, _check)
    if config.simulation and all(source.entry.files for source in config.all_datasets.values()):
        return config.model_copy(update={"simulation": None})  # or the report would call real events invented
    return config


def from_content(content: dict[str, Any], origin: str) -> Analysis:
    """Check a configuration that was not read from a file.

    Args:
        content: What analysis.yaml would hold.
        origin: Stands for the file in messages.
    """
    return _validated(content, Path(origin), {}, Analysis, [_check])


def _check(config: Analysis) -> None:
    check_analysis(config)
    check_corrections(config)
    check_estimates(config)
    check_signals(config)


def load_as(path: str | Path, kind: type[Configuration], *checks: Callable[[Configuration], None]) -> Configuration:
    """Read a configuration of some kind.

    Args:
        path: The YAML file.
        kind: The class that describes its keys.
        checks: Further checks, which raise `Mistake`.
    """
    path = Path(path).absolute()
    content, lines = read_document(path)
    if not isinstance(content, dict):
        raise AnalysisError(f"{path}: expected keys such as 'processes:' and 'datasets:'")
    return _validated(content, path, lines, kind, checks)


def _validated(
    content: dict[str, Any],
    path: Path,
    lines: dict[Key, int],
    kind: type[Configuration],
    checks: Sequence[Callable[[Configuration], None]],
) -> Configuration:
    try:
        config = kind.model_validate(content, context={"path": path, "lines": lines})
        for check in checks:
            check(config)
    except ValidationError as failure:
        mistake = _meant(failure.errors(), content)
    except Mistake as found:
        mistake = found
    else:
        return config
    raise AnalysisError(f"{locate(path, lines, mistake.key)}: {mistake}")


def validated_section(kind: type[Entry], content: dict[str, Any]) -> Entry:
    """Return a part of a configuration as an object of its class, or raise a `Mistake` at a key within that part."""
    try:
        return kind.model_validate(content)
    except ValidationError as failure:
        raise _meant(failure.errors(), content) from None


def _meant(errors: Sequence[Mapping[str, Any]], content: Any) -> Mistake:
    """Each alternative of a union complains about the first mistake; the one that got furthest was meant."""
    explained = [(_explain(error, content), error["type"] == "missing") for error in errors]
    first = explained[0][0].key
    below = [(mistake, is_missing) for mistake, is_missing in explained if mistake.key[: len(first)] == first]
    return max(below, key=lambda pair: (len(pair[0].key), pair[1]))[0]


def _explain(error: Mapping[str, Any], content: Any) -> Mistake:
    key: Key = ()
    for part in error["loc"]:  # without the names that pydantic gives to a union's alternatives
        keys = range(len(content)) if isinstance(content, list) else content
        if isinstance(content, list | dict) and part in keys:
            key, content = (*key, part), content[part]
    kind, given, context = error["type"], error["input"], error.get("ctx", {})
    if "error" in context and kind == "value_error":
        below: Any = getattr(context["error"], "key", ())
        cause = str(context["error"])
        # A key without a value is a piece of something that YAML has split.
        if cause.startswith("unknown key") and isinstance(content, dict) and content.get(below[0], "") is None:
            if ":" in below[0]:
                cause = "unknown key; put a space after the colon"
            elif not below[0].isidentifier():
                cause = "unknown key; inside {...} a comma ends a value: write 0.5, not 0,5, and put text in quotes"
        return Mistake((*key, *below), cause)
    if kind == "missing":
        return Mistake(key, f"the key {error['loc'][-1]!r} is missing")
    if kind == "union_tag_invalid":
        kinds = re.findall(r"'(\w+)'", context["expected_tags"])
        hint = suggestion(context["tag"], kinds) or f"; the kinds are {', '.join(kinds)}"
        return Mistake((*key, "kind"), f"unknown kind {context['tag']!r}{hint}")
    if kind in ("model_type", "dict_type", "model_attributes_type"):
        cause = "expected keys and values (name: value)"
    else:
        cause = re.sub(r"^Input should be", "expected", error["msg"]).partition(", unable to")[0]
    found = "nothing" if given is None else re.sub(r"(://[^?]*)\?.*", r"\1...", repr(given))[:80]  # without a token
    return Mistake(key, f"{cause[0].lower()}{cause[1:]}, but found {found}")
