"""The checks of each `polynomial` against the parameters and the datasets."""

from analysis.config.base import Key, Mistake
from analysis.config.inputs import Era
from analysis.config.model import Analysis
from analysis.config.polynomial import Polynomial
from analysis.config.requirements import require_known


def check_polynomials(config: Analysis) -> None:
    """Raise a `Mistake` unless the points of every polynomial determine it, and have events in every era."""
    for name, process in config.processes.items():
        polynomial = process.polynomial
        if polynomial is None:
            continue
        key = ("processes", name, "polynomial")
        _check_parameters(config, key, polynomial)
        try:
            _ = polynomial.terms
        except Mistake as mistake:
            raise Mistake((*key, *mistake.key), str(mistake)) from None
        _check_origin_of_events(config, key, name, polynomial)
        for era_name, era in config.all_eras.items():
            _check_datasets(key, name, polynomial, era_name, era)


def _check_parameters(config: Analysis, key: Key, polynomial: Polynomial) -> None:
    for index, point in enumerate(polynomial.points):
        require_known((*key, index, "at"), point.at, config.parameters, "entry of 'parameters'")
    for name in polynomial.parameters:
        value = config.parameters[name].value
        for index, point in enumerate(polynomial.points):
            if value != 0 and name not in point.at:
                raise Mistake((*key, index, "at"), f"give {name} too, which could be 0 here or its value, {value:g}")


def _check_origin_of_events(config: Analysis, key: Key, process: str, polynomial: Polynomial) -> None:
    """Check that the process is simulated, and that no hypothesis can take away the datasets of a point."""
    is_ready = any(
        process in region.histograms_in(era) for region in config.regions.values() for era in config.all_eras
    )
    if is_ready or process in config.processes_from_data:
        raise Mistake(key, "this needs simulated events, and the process comes from data or from a ready histogram")
    has_own_datasets = any(point.datasets for point in polynomial.points)
    if config.hypotheses and config.processes[process].signal and has_own_datasets:
        raise Mistake(key, "with 'hypotheses', a signal's points must come from weights and not from 'datasets'")


def _check_datasets(key: Key, process: str, polynomial: Polynomial, era_name: str, era: Era) -> None:
    """Check that in one era each point has events, and that each dataset of the process serves some point."""
    in_era = f" in the era {era_name!r}" if era_name else ""
    datasets = []
    for name, entry in era.datasets.items():
        if (entry.process == process or entry.process_column) and not entry.replaces:
            datasets.append(name)
    if not datasets:  # the process does not occur in this era
        return

    for index, point in enumerate(polynomial.points):
        require_known((*key, index, "datasets"), point.datasets, datasets, f"dataset of {process!r}{in_era}:")
    weights = {name: polynomial.weights_of(name) for name in datasets}
    for name in datasets:
        if not any(weights[name]) and not era.datasets[name].process_column:
            raise Mistake(key, f"no point uses the dataset {name!r}{in_era}")

    first_index: dict[tuple[str | None, ...], int] = {}
    for index, events in enumerate(zip(*weights.values(), strict=True)):
        if not any(events):
            raise Mistake((*key, index), f"other points name all datasets of {process!r}{in_era}; give its 'datasets'")
        first = first_index.setdefault(events, index)
        if first != index:
            raise Mistake((*key, index), f"point {first} has the same events; give a 'weight' or 'datasets' of its own")

    for name, entry in era.datasets.items():
        replaced = [weights[other] for other in entry.replaces if other in weights]
        if any(other != replaced[0] for other in replaced):
            raise Mistake(key, f"{name!r} replaces the datasets of several points; give each point its own alternative")
