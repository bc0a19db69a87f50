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
        _check_strengths(config)
    scan = config.hypotheses
    if scan:
        _check_names(scan)
        _check_axes(scan)
        _check_points(config, scan)
        _check_signal_datasets(config, scan)
        _check_scores(config, scan)
        for name in scan.points:
            cross_section(config, name)  # raises if the eras disagree


def cross_section(config: Analysis, hypothesis: str) -> float | None:
    """Return what mu = 1 stands for under a hypothesis, in pb and before any `weight`.

    It is None if a dataset has no cross section, and the hypothesis does not give one either.
    """
    assert config.hypotheses
    point = config.hypotheses.points[hypothesis]
    if point.cross_section:
        return point.cross_section

    era_totals = []
    for era in config.all_eras.values():
        cross_sections = []
        for name, entry in era.datasets.items():
            if name not in point.datasets or entry.replaces:
                continue
            if entry.cross_section is None:
                return None
            cross_sections.append(entry.cross_section)
        era_totals.append(sum(cross_sections))

    lowest = min(era_totals)
    highest = max(era_totals)
    if not math.isclose(lowest, highest):
        key = ("hypotheses", "points", hypothesis)
        cause = f"its cross section differs among the eras, from {lowest:g} to {highest:g} pb"
        raise Mistake(key, f"{cause}; say with 'cross_section' which the limit is quoted for")
    return era_totals[0]


def cross_section_parts(config: Analysis, hypothesis: str) -> CrossSection | None:
    """Return `cross_section`, divided among the datasets whose `weight` changes it. Eras count by their luminosity."""
    assert config.hypotheses
    point = config.hypotheses.points[hypothesis]
    total = cross_section(config, hypothesis)
    if total is None:
        return None

    datasets = []
    for dataset in config.all_datasets.values():
        if dataset.own_name in point.datasets and dataset.is_nominal and not dataset.subtracted:
            datasets.append(dataset)
    if point.cross_section or not any(dataset.entry.weight for dataset in datasets):
        return CrossSection(total, {})

    unweighted = 0.0
    weighted = {}
    for dataset in datasets:
        part = (dataset.entry.cross_section or 0.0) * (dataset.luminosity or 0.0) / config.total_luminosity
        if dataset.entry.weight:
            weighted[dataset.name] = part
        else:
            unweighted += part
    return CrossSection(unweighted, weighted)


def _check_strengths(config: Analysis) -> None:
    """Check that the strengths have valid names, and that each signal process has exactly one."""
    if not 2 <= len(config.strengths) <= MAX_STRENGTHS:
        raise Mistake(("strengths",), f"give 2 to {MAX_STRENGTHS} of them; a single one needs no such key")

    scaled: set[str] = set()
    for name, processes in config.strengths.items():
        key: Key = ("strengths", name)
        if not processes:
            raise Mistake(key, "name the processes that it scales")
        if not NAME.fullmatch(name):
            raise Mistake(key, NAME_RULE)
        require_free_name(config, key, name)
        require_known(key, processes, config.signal_names, "signal process")
        for process in processes:
            if process in scaled:
                raise Mistake(key, f"{process!r} already has a strength")
        scaled.update(processes)

    for signal in config.signal_names:
        if signal not in scaled:
            raise Mistake(("strengths",), f"the signal {signal!r} has none; list it, or make it a background")


def _check_names(scan: Hypotheses) -> None:
    """Check that the hypotheses have valid names of distinct values, and that `shown` is one of them."""
    for name in scan.points:
        if not NAME.fullmatch(name):
            raise Mistake(("hypotheses", "points", name), NAME_RULE)
        first = scan.find(name)
        if first != name:
            raise Mistake(("hypotheses", "points", name), f"this value is already listed, as {first}")
    if scan.shown is not None and scan.find(scan.shown) is None:
        require_known(("hypotheses", "shown"), [scan.shown], scan.points, "hypothesis")


def _check_axes(scan: Hypotheses) -> None:
    """Check that one or two parameters are scanned, and that the points say where they lie if there are two."""
    names = [scan.parameter] if isinstance(scan.parameter, str) else scan.parameter
    if len(names) not in (1, 2) or len(set(names)) < len(names):
        raise Mistake(("hypotheses", "parameter"), "give one name, or a list of two different ones")
    if isinstance(scan.unit, list) and len(scan.unit) != len(names):
        raise Mistake(("hypotheses", "unit"), "give one unit, or a list with one for each parameter")

    places: dict[tuple[float, float], str] = {}
    for name, point in scan.points.items():
        key: Key = ("hypotheses", "points", name)
        if point.at is None:
            if len(names) == 2:
                raise Mistake(key, f"say where it lies, with 'at: [{', '.join(names)}]' beside its 'datasets'")
        elif len(names) == 1:
            raise Mistake((*key, "at"), "this is for a scan of two parameters, such as 'parameter: [mA, mH]'")
        elif places.setdefault(point.at, name) != name:
            raise Mistake((*key, "at"), f"these values are already listed, as {places[point.at]}")
    if places and _lie_on_a_line(list(places)):
        raise Mistake(("hypotheses", "points"), "they lie on one line, which has no contour; scan one parameter")


def _lie_on_a_line(places: list[tuple[float, float]]) -> bool:
    first_x, first_y = min(places)
    last_x, last_y = max(places)
    for x, y in places:
        # The two terms of a cross product, which vanishes along the line.
        if not math.isclose((x - first_x) * (last_y - first_y), (y - first_y) * (last_x - first_x), rel_tol=1e-6):
            return False
    return True


def _check_points(config: Analysis, scan: Hypotheses) -> None:
    """Check that each hypothesis has datasets of its own, and at least one in every era."""
    known = dict.fromkeys(dataset.own_name for dataset in config.all_datasets.values())
    for name, point in scan.points.items():
        key: Key = ("hypotheses", "points", name)
        require_known(key, point.datasets, known, "dataset")
        for dataset_name in point.datasets:
            owner = scan.owner(dataset_name)
            if owner != name:
                raise Mistake(key, f"dataset {dataset_name!r} already belongs to the hypothesis {owner}")
        for era_name, era in config.all_eras.items():
            if set(point.datasets).isdisjoint(era.datasets):
                raise Mistake(key, f"none of its datasets is in the era {era_name!r}")


def _check_signal_datasets(config: Analysis, scan: Hypotheses) -> None:
    """Check that a dataset belongs to a hypothesis if and only if it is a signal."""
    signals = config.signal_names
    for dataset in config.all_datasets.values():
        owner = scan.owner(dataset.own_name)
        is_signal = dataset.entry.process in signals
        if is_signal and not owner:
            raise Mistake(dataset.key, "this signal belongs to no hypothesis; list it under hypotheses.points")
        if not owner:
            continue
        if not is_signal:
            cause = f"dataset {dataset.name!r} needs a 'process' that is a signal: {', '.join(signals)}"
            raise Mistake(("hypotheses", "points", owner), cause)
        for replaced in dataset.entry.replaces:
            if scan.owner(replaced) != owner:
                raise Mistake((*dataset.key, "replaces"), f"{replaced!r} is not of the same hypothesis, {owner}")


def _check_scores(config: Analysis, scan: Hypotheses) -> None:
    """Check that the classifier can give each hypothesis its scores."""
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
