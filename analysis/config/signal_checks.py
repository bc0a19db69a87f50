"""The checks of `hypotheses` and `strengths` against the other sections."""

import math

from analysis.config.base import NAME, NAME_RULE, Key, Mistake
from analysis.config.classifier import External, Onnx
from analysis.config.hypotheses import CrossSection, Hypotheses
from analysis.config.model import Analysis
from analysis.config.requirements import require_free_name, require_known

MAX_STRENGTHS = 20


def check_signals(config: Analysis) -> None:
    """Raise a `Mistake` for the first key of these sections that does not fit with the others."""
    if config.strengths:
        _strengths(config)
    if scan := config.hypotheses:
        _names(scan)
        _datasets(config, scan)
        _scores(config, scan)
        for name in scan.points:
            cross_section(config, name)


def cross_section(config: Analysis, hypothesis: str) -> float | None:
    """What mu = 1 stands for in pb, before any `weight`; None if a dataset has none, and the point does not say.

    Args:
        config: An analysis with hypotheses.
        hypothesis: The name of one.
    """
    assert config.hypotheses
    point = config.hypotheses.points[hypothesis]
    if point.cross_section:
        return point.cross_section
    sums = []
    for era in config.all_eras.values():
        values = [
            each.cross_section for name, each in era.datasets.items() if name in point.datasets and not each.replaces
        ]
        if None in values:
            return None
        sums.append(sum(value for value in values if value))
    if not math.isclose(min(sums), max(sums)):
        cause = f"its cross section differs among the eras, from {min(sums):g} to {max(sums):g} pb"
        raise Mistake(
            ("hypotheses", "points", hypothesis), f"{cause}; say with 'cross_section' which the limit is quoted for"
        )
    return sums[0]


def cross_section_parts(config: Analysis, hypothesis: str) -> CrossSection | None:
    """Divide `cross_section` among the datasets whose `weight` changes it. Eras count by their luminosity.

    Args:
        config: An analysis with hypotheses.
        hypothesis: The name of one.
    """
    assert config.hypotheses
    point, total = config.hypotheses.points[hypothesis], cross_section(config, hypothesis)
    if total is None:
        return None
    sources = [source for source in config.all_datasets.values() if source.own_name in point.datasets]
    sources = [source for source in sources if source.is_nominal and not source.subtracted]
    if point.cross_section or not any(source.entry.weight for source in sources):
        return CrossSection(total, {})
    luminosity = sum(era.luminosity or 0.0 for era in config.all_eras.values())
    unweighted, weighted = 0.0, {}
    for source in sources:
        part = (source.entry.cross_section or 0.0) * (source.luminosity or 0.0) / luminosity
        if source.entry.weight:
            weighted[source.name] = part
        else:
            unweighted += part
    return CrossSection(unweighted, weighted)


def _strengths(config: Analysis) -> None:
    signals = [name for name, process in config.processes.items() if process.signal]
    seen: set[str] = set()
    if not 2 <= len(config.strengths) <= MAX_STRENGTHS:
        raise Mistake(("strengths",), f"give 2 to {MAX_STRENGTHS} of them; a single one needs no such key")
    for name, processes in config.strengths.items():
        key: Key = ("strengths", name)
        if not NAME.fullmatch(name) or not processes:
            raise Mistake(key, NAME_RULE if processes else "name the processes that it scales")
        require_free_name(config, key, name)
        require_known(key, processes, signals, "signal process")
        for process in seen.intersection(processes):
            raise Mistake(key, f"{process!r} already has a strength")
        seen.update(processes)
    if left := [name for name in signals if name not in seen]:
        raise Mistake(("strengths",), f"the signal {left[0]!r} has none; list it, or make it a background")


def _names(scan: Hypotheses) -> None:
    for name in scan.points:
        if not NAME.fullmatch(name):
            raise Mistake(("hypotheses", "points", name), NAME_RULE)
        if (first := scan.find(name)) != name:
            raise Mistake(("hypotheses", "points", name), f"this value is already listed, as {first}")
    if scan.shown is not None and scan.find(scan.shown) is None:
        require_known(("hypotheses", "shown"), [scan.shown], scan.points, "hypothesis")


def _datasets(config: Analysis, scan: Hypotheses) -> None:
    signals = [name for name, process in config.processes.items() if process.signal]
    for name, point in scan.points.items():
        key: Key = ("hypotheses", "points", name)
        require_known(
            key, point.datasets, {source.own_name: None for source in config.all_datasets.values()}, "dataset"
        )
        for dataset in point.datasets:
            if (owner := scan.owner(dataset)) != name:
                raise Mistake(key, f"dataset {dataset!r} already belongs to the hypothesis {owner}")
        for era, period in config.all_eras.items():
            if not set(point.datasets) & set(period.datasets):
                raise Mistake(key, f"none of its datasets is in the era {era!r}")
    for source in config.all_datasets.values():
        owner, is_signal = scan.owner(source.own_name), source.entry.process in signals
        if owner and not is_signal:
            cause = f"dataset {source.name!r} needs a 'process' that is a signal: {', '.join(signals)}"
            raise Mistake(("hypotheses", "points", owner), cause)
        for replaced in source.entry.replaces:
            if scan.owner(replaced) != owner and owner:
                raise Mistake((*source.key, "replaces"), f"{replaced!r} is not of the same hypothesis, {owner}")
        if is_signal and not owner:
            raise Mistake(source.key, "this signal belongs to no hypothesis; list it under hypotheses.points")


def _scores(config: Analysis, scan: Hypotheses) -> None:
    classifier = config.classifier
    for name, point in scan.points.items():
        key: Key = ("hypotheses", "points", name, "scores")
        if isinstance(classifier, External | Onnx):
            require_known(key, point.scores, classifier.scores, "score")
            if not point.scores and any(other.scores for other in scan.points.values()):
                raise Mistake(key, "other hypotheses name their 'scores', so this one must too")
        elif point.scores:
            raise Mistake(key, "a classifier that is trained here gets its scores by itself; remove this key")
    if classifier.kind == "svm" and len(scan.points) > 1:
        cause = "an SVM has one signal score, which cannot tell the hypotheses apart; use dnn or bdt"
        raise Mistake(("classifier", "kind"), cause)
