"""Read analysis.yaml, and turn any mistake in it into one message."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from analysis.config.base import Key, Mistake, Section
from analysis.config.bin_factor_checks import check_factors_of_bins
from analysis.config.checks import check_analysis
from analysis.config.correction_checks import check_corrections
from analysis.config.document import Document, locate
from analysis.config.estimates import check_estimates
from analysis.config.layers import Layers, read_layers
from analysis.config.model import Analysis
from analysis.config.parameter_checks import check_parameters_of_interest
from analysis.config.polynomial_checks import check_polynomials
from analysis.config.signal_checks import check_signals
from analysis.errors import AnalysisError, suggestion

Configuration = TypeVar("Configuration", bound=Analysis)
Entry = TypeVar("Entry", bound=Section)


def load_config(path: str | Path, settings: Sequence[str] = ()) -> Analysis:
    """Return the checked configuration in a file. A mistake raises `AnalysisError` with its line.

    Args:
        path: The analysis.yaml; paths in it are relative to its folder.
        settings: Changes to it, each as `--set` takes one, such as "fit.mc_statistics=false".
    """
    config = load_as(path, Analysis, settings, _check)
    if config.simulation and all(dataset.entry.files for dataset in config.all_datasets.values()):
        return config.model_copy(update={"simulation": None})  # or the report would call real events invented
    return config


def from_content(content: dict[str, Any], origin: str) -> Analysis:
    """Return a checked configuration that was not read from a file.

    Args:
        content: What analysis.yaml would hold.
        origin: Stands for the file in messages.
    """
    return _validated(Document(content, {}), Layers(), Path(origin), Analysis, [_check])


def _check(config: Analysis) -> None:
    check_factors_of_bins(config)  # first, so that a mistake in a short form is reported there
    check_analysis(config)
    check_corrections(config)
    check_estimates(config)
    check_signals(config)
    check_polynomials(config)
    check_parameters_of_interest(config)


def load_as(
    path: str | Path, kind: type[Configuration], settings: Sequence[str], *checks: Callable[[Configuration], None]
) -> Configuration:
    """Return the configuration in a file as an object of the given class.

    Args:
        path: The YAML file.
        kind: The class that describes its keys.
        settings: Changes to it, each as `--set` takes one.
        checks: Further checks, which raise `Mistake`.
    """
    path = Path(path).absolute()
    document, layers = read_layers(path, settings)
    return _validated(document, layers, path, kind, checks)


def _validated(
    document: Document,
    layers: Layers,
    path: Path,
    kind: type[Configuration],
    checks: Sequence[Callable[[Configuration], None]],
) -> Configuration:
    """Return the content as an object that has passed the checks, or raise an `AnalysisError` that gives the line."""
    try:
        config = kind.model_validate(
            document.content, context={"path": path, "places": document.places, "layers": layers}
        )
        for check in checks:
            check(config)
    except ValidationError as failure:
        mistake = _meant(failure.errors(), document.content)
    except Mistake as failure:
        mistake = failure
    else:
        return config
    raise AnalysisError(f"{locate(path, document.places, mistake.key)}: {mistake}")


def validated_section(kind: type[Entry], content: dict[str, Any]) -> Entry:
    """Return a part of a configuration as an object of its class, or raise a `Mistake` at a key within that part."""
    try:
        return kind.model_validate(content)
    except ValidationError as failure:
        raise _meant(failure.errors(), content) from None


def _meant(errors: Sequence[Mapping[str, Any]], content: Any) -> Mistake:
    """Return the one mistake to report, of all that pydantic lists.

    Each alternative of a union complains about the first mistake; the one that got furthest was meant.
    """
    first_key = _explain(errors[0], content).key
    candidates = []
    ranks = []
    for error in errors:
        mistake = _explain(error, content)
        if mistake.key[: len(first_key)] == first_key:
            candidates.append(mistake)
            ranks.append((len(mistake.key), error["type"] == "missing"))  # at equal depth, a missing key wins
    return candidates[ranks.index(max(ranks))]


def _explain(error: Mapping[str, Any], content: Any) -> Mistake:
    """Return one of pydantic's errors in the words of analysis.yaml."""
    key, value = _follow(error["loc"], content)
    kind = error["type"]
    context = error.get("ctx", {})
    if kind == "value_error" and "error" in context:
        return _explain_validator(context["error"], key, value)
    if kind == "missing":
        return Mistake(key, f"the key {error['loc'][-1]!r} is missing")
    if kind == "union_tag_invalid":
        kinds = re.findall(r"'(\w+)'", context["expected_tags"])
        hint = suggestion(context["tag"], kinds) or f"; the kinds are {', '.join(kinds)}"
        return Mistake((*key, "kind"), f"unknown kind {context['tag']!r}{hint}")

    if kind in ("model_type", "dict_type", "model_attributes_type"):
        cause = "expected keys and values (name: value)"
    else:
        cause = re.sub(r"^Input should be", "expected", error["msg"])
        cause = cause.partition(", unable to")[0]
    return Mistake(key, f"{cause[0].lower()}{cause[1:]}, but found {_shown(error['input'])}")


def _follow(location: Sequence[Any], content: Any) -> tuple[Key, Any]:
    """Return the key and the value at an error's location, without the names that pydantic gives to alternatives."""
    key: Key = ()
    value = content
    for part in location:
        is_position = isinstance(value, list) and part in range(len(value))
        is_name = isinstance(value, dict) and part in value
        if is_position or is_name:
            key = (*key, part)
            value = value[part]
    return key, value


def _explain_validator(error: ValueError, key: Key, section: Any) -> Mistake:
    """Return the error that one of our validators raised for the section at a key, with its whole key."""
    below: Any = getattr(error, "key", ())
    cause = str(error)
    if cause.startswith("unknown key") and isinstance(section, dict):
        name = below[0]
        # A key without a value is a piece of something that YAML has split.
        is_piece = name in section and section[name] is None
        if is_piece and ":" in name:
            cause = "unknown key; put a space after the colon"
        elif is_piece and not name.isidentifier():
            cause = "unknown key; inside {...} a comma ends a value: write 0.5, not 0,5, and put text in quotes"
    return Mistake((*key, *below), cause)


def _shown(value: Any) -> str:
    """Return a value as a message shows it: short, and without the query of a URL, which may hold a token."""
    if value is None:
        return "nothing"
    without_query = re.sub(r"(://[^?]*)\?.*", r"\1...", repr(value))
    return without_query[:80]
