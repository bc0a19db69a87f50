"""The checks of what is not plain simulation: backgrounds from data, ready histograms and alternative samples."""

from analysis.config.base import Mistake
from analysis.config.inputs import Dataset, EraDataset, has_data
from analysis.config.model import Analysis
from analysis.config.requirements import require_free_name, require_known


def check_estimates(config: Analysis) -> None:
    """Raise a `Mistake` for the first key that does not fit with the others."""
    for dataset in config.all_datasets.values():
        if dataset.entry.from_data:
            _check_estimate_from_data(config, dataset)
        if dataset.entry.replaces:
            _check_alternative_sample(config, dataset)
    _check_ready_histograms(config)

    if config.fit.expected_from == "control_fit":
        has_control_region = any(region.control for region in config.regions.values())
        if not (has_control_region and has_data(config.all_datasets)):
            raise Mistake(("fit", "expected_from"), "this needs a control region, and a dataset with 'data: true'")


def _nominal_simulation(config: Analysis, era: str) -> dict[str, Dataset]:
    """Return the entries of the nominal simulated datasets of an era, by their names in it."""
    simulation = {}
    for name, entry in config.all_eras[era].datasets.items():
        if not entry.is_collisions and not entry.replaces:
            simulation[name] = entry
    return simulation


def _check_estimate_from_data(config: Analysis, dataset: EraDataset) -> None:
    """Check that the estimate is of a background, and that it subtracts simulated datasets of one process each."""
    entry = dataset.entry
    if config.processes[str(entry.process)].signal:
        raise Mistake((*dataset.key, "from_data"), f"only a background can come from data, not {entry.process!r}")

    key = (*dataset.key, "subtract")
    simulation = _nominal_simulation(config, dataset.era)
    require_known(key, entry.subtract, simulation, "simulated dataset")
    for name in entry.subtract:
        if simulation[name].process_column:
            raise Mistake(key, f"{name!r} holds several processes; give each its own dataset")


def _check_alternative_sample(config: Analysis, dataset: EraDataset) -> None:
    """Check that the dataset replaces nominal simulation of its own process."""
    entry = dataset.entry
    key = (*dataset.key, "replaces")
    simulation = _nominal_simulation(config, dataset.era)
    require_known(key, entry.replaces, simulation, "nominal simulated dataset")
    for name in entry.replaces:
        process = simulation[name].process
        if process != entry.process:
            raise Mistake(key, f"{name!r} is of the process {process!r}, and this dataset of {entry.process!r}")


def _check_ready_histograms(config: Analysis) -> None:
    """Check that each ready histogram is of a background, and that its variations have names of their own."""
    valid_names = _histogram_names(config)
    what = "background in an era" if config.eras else "background"
    for region_name, region in config.regions.items():
        for name, histogram in region.histograms.items():
            key = ("regions", region_name, "histograms", name)
            require_known(key, [name], valid_names, what)
            for uncertainty in histogram.variations:
                variation_key = (*key, "variations", uncertainty)
                require_free_name(config, variation_key, uncertainty)
                if uncertainty in config.uncertainties:
                    raise Mistake(variation_key, "an entry of 'uncertainties' has this name too")


def _histogram_names(config: Analysis) -> list[str]:
    """Return the names that a ready histogram may have: BACKGROUND, or ERA/BACKGROUND where there are eras."""
    backgrounds = [name for name, process in config.processes.items() if not process.signal]
    if not config.eras:
        return backgrounds
    names = []
    for era in config.eras:
        for background in backgrounds:
            names.append(f"{era}/{background}")
    return names
