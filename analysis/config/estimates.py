"""The checks of what is not plain simulation: backgrounds from data, ready histograms and alternative samples."""

from analysis.config.base import Mistake
from analysis.config.inputs import EraDataset, has_data
from analysis.config.model import Analysis
from analysis.config.requirements import require_free_name, require_known


def check_estimates(config: Analysis) -> None:
    """Raise a `Mistake` for the first key that does not fit with the others."""
    for source in config.all_datasets.values():
        if source.entry.from_data:
            _from_data(config, source)
        if source.entry.replaces:
            _alternative(config, source)
    _histograms(config)
    if config.fit.expected_from == "control_fit":
        has_control_region = any(region.control for region in config.regions.values())
        if not (has_control_region and has_data(config.all_datasets)):
            raise Mistake(("fit", "expected_from"), "this needs a control region, and a dataset with 'data: true'")


def _simulation(config: Analysis, era: str) -> dict[str, EraDataset]:
    """The nominal simulated datasets of an era, by their names in it."""
    return {
        each.own_name: each
        for each in config.all_datasets.values()
        if each.era == era and not (each.entry.is_collisions or each.entry.replaces or each.subtracted)
    }


def _from_data(config: Analysis, source: EraDataset) -> None:
    dataset, simulation = source.entry, _simulation(config, source.era)
    if config.processes[str(dataset.process)].signal:
        raise Mistake((*source.key, "from_data"), f"only a background can come from data, not {dataset.process!r}")
    require_known((*source.key, "subtract"), dataset.subtract, simulation, "simulated dataset")
    for name in dataset.subtract:
        if simulation[name].entry.process_column:
            raise Mistake((*source.key, "subtract"), f"{name!r} holds several processes; give each its own dataset")


def _alternative(config: Analysis, source: EraDataset) -> None:
    simulation, key = _simulation(config, source.era), (*source.key, "replaces")
    require_known(key, source.entry.replaces, simulation, "nominal simulated dataset")
    for name in source.entry.replaces:
        if (process := simulation[name].entry.process) != source.entry.process:
            raise Mistake(key, f"{name!r} is of the process {process!r}, and this dataset of {source.entry.process!r}")


def _histograms(config: Analysis) -> None:
    backgrounds = [name for name, process in config.processes.items() if not process.signal]
    entries = [f"{era}/{name}" for era in config.eras for name in backgrounds] or backgrounds
    for name, region in config.regions.items():
        for entry, histogram in region.histograms.items():
            key = ("regions", name, "histograms", entry)
            require_known(key, [entry], entries, "background in an era" if config.eras else "background")
            for uncertainty in histogram.variations:
                require_free_name(config, (*key, "variations", uncertainty), uncertainty)
                if uncertainty in config.uncertainties:
                    raise Mistake((*key, "variations", uncertainty), "an entry of 'uncertainties' has this name too")
