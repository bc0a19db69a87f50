"""An analysis with hypotheses as its classifier sees it, and as one hypothesis does."""

from analysis.config import Analysis
from analysis.config.hypotheses import class_name
from analysis.config.inputs import Dataset, Era
from analysis.config.statistics import Process
from analysis.errors import AnalysisError, suggestion


def chosen_hypothesis(config: Analysis, name: str) -> str:
    """Return the hypothesis that a value of `--hypothesis` stands for.

    An empty name stands for the default hypothesis, which is "" in an analysis that has none.
    """
    scan = config.hypotheses
    if not name:
        return scan.default if scan else ""
    if scan is None:
        raise AnalysisError(f"--hypothesis {name}: {config.path} has no section 'hypotheses'")
    listed = scan.find(name)
    if listed is None:
        hint = suggestion(name, scan.points) or f"; there are {', '.join(scan.points)}"
        raise AnalysisError(f"{config.where('hypotheses', 'points')}: no hypothesis {name!r}{hint}")
    return listed


def under_hypothesis(config: Analysis, name: str) -> Analysis:
    """Return the analysis without the datasets of all other hypotheses. The name comes from `chosen_hypothesis`."""
    scan = config.hypotheses
    if scan is None:
        return config

    def kept_datasets(era: Era) -> dict[str, Dataset]:
        return {key: entry for key, entry in era.datasets.items() if scan.owner(key) in (None, name)}

    eras = {}
    for era_name, era in config.eras.items():
        eras[era_name] = era.model_copy(update={"datasets": kept_datasets(era)})
    update = {"datasets": kept_datasets(config), "eras": eras, "hypotheses": scan.showing(name)}
    return config.model_copy(update=update)


def rival_datasets(config: Analysis, name: str) -> dict[str, list[str]]:
    """Return the signal datasets of each hypothesis but the named one."""
    if config.hypotheses is None:
        return {}
    rivals = {}
    for rival, point in config.hypotheses.points.items():
        if rival != name:
            rivals[rival] = [key for key, dataset in config.all_datasets.items() if dataset.own_name in point.datasets]
    return rivals


def signal_classes(config: Analysis) -> dict[str, str]:
    """Return the classifier's class for each dataset that belongs to a hypothesis."""
    if config.hypotheses is None:
        return {}
    classes = {}
    for name, dataset in config.all_datasets.items():
        hypothesis = config.hypotheses.owner(dataset.own_name)
        if hypothesis:
            classes[name] = class_name(str(dataset.entry.process), hypothesis)
    return classes


def with_classes_as_processes(config: Analysis) -> Analysis:
    """Return the analysis to train on, in which a signal process has become one for each hypothesis."""
    if config.hypotheses is None:
        return config
    present = set(signal_classes(config).values())
    processes: dict[str, Process] = {}
    for name, process in config.processes.items():
        possible = [class_name(name, hypothesis) for hypothesis in config.hypotheses.points]
        classes = [candidate for candidate in possible if candidate in present]
        for new_name in classes or [name]:  # a background keeps its name
            processes[new_name] = process
    return config.model_copy(update={"processes": processes})
