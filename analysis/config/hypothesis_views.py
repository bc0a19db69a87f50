"""An analysis with hypotheses as its classifier sees it, and as one hypothesis does."""

from analysis.config import Analysis
from analysis.config.hypotheses import class_name
from analysis.config.inputs import Era
from analysis.config.statistics import Process
from analysis.errors import AnalysisError, suggestion


def chosen_hypothesis(config: Analysis, name: str) -> str:
    """The hypothesis that `--hypothesis` stands for; empty in an analysis that has none.

    Args:
        config: The analysis.
        name: The option's value; empty for the default.
    """
    scan = config.hypotheses
    if not name:
        return scan.default if scan else ""
    if scan is None:
        raise AnalysisError(f"--hypothesis {name}: {config.path} has no section 'hypotheses'")
    if (found := scan.find(name)) is None:
        hint = suggestion(name, scan.points) or f"; there are {', '.join(scan.points)}"
        raise AnalysisError(f"{config.where('hypotheses', 'points')}: no hypothesis {name!r}{hint}")
    return found


def under_hypothesis(config: Analysis, name: str) -> Analysis:
    """The analysis without the datasets of all other hypotheses.

    Args:
        config: The analysis.
        name: From `chosen_hypothesis`.
    """
    if (scan := config.hypotheses) is None:
        return config

    def datasets(era: Era) -> dict[str, object]:
        return {"datasets": {key: each for key, each in era.datasets.items() if scan.owner(key) in (None, name)}}

    eras = {key: era.model_copy(update=datasets(era)) for key, era in config.eras.items()}
    shown = scan.showing(name)
    return config.model_copy(update=datasets(config) | {"eras": eras, "hypotheses": shown})


def rival_datasets(config: Analysis, name: str) -> dict[str, list[str]]:
    """The signal datasets of each hypothesis but one.

    Args:
        config: The analysis.
        name: The hypothesis to leave out.
    """
    points = config.hypotheses.points if config.hypotheses else {}
    return {
        other: [key for key, source in config.all_datasets.items() if source.own_name in point.datasets]
        for other, point in points.items()
        if other != name
    }


def signal_classes(config: Analysis) -> dict[str, str]:
    """The class of each dataset that belongs to a hypothesis.

    Args:
        config: The analysis.
    """
    return {
        name: class_name(str(source.entry.process), owner)
        for name, source in config.all_datasets.items()
        if config.hypotheses and (owner := config.hypotheses.owner(source.own_name))
    }


def with_classes_as_processes(config: Analysis) -> Analysis:
    """The analysis to train on, in which a signal process has become one for each hypothesis.

    Args:
        config: The analysis.
    """
    if config.hypotheses is None:
        return config
    present = set(signal_classes(config).values())
    processes: dict[str, Process] = {}
    for name, process in config.processes.items():
        classes = [each for point in config.hypotheses.points if (each := class_name(name, point)) in present]
        processes |= dict.fromkeys(classes or [name], process)
    return config.model_copy(update={"processes": processes})
