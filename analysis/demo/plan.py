"""Which files the demo consists of, known exactly before any is written, and without numpy."""

import hashlib
import math
from typing import NamedTuple

from analysis.config import Analysis
from analysis.config.hypothesis_views import chosen_hypothesis, under_hypothesis
from analysis.config.inputs import FB_PER_PB
from analysis.config.simulation import MAX_EVENTS, Simulation
from analysis.demo.samples import HEAVIEST, LIGHTEST, SAMPLES, mass_point, recipe_of
from analysis.errors import AnalysisError, suggestion

ENTRIES_PER_FILE = 200_000
SEED_BITS = 44  # leaves 20 bits of a 64-bit event number to count within a file


class SimulatedFile(NamedTuple):
    """All that the content of one file depends on."""

    dataset: str  # its dataset's key in `Analysis.all_datasets`
    name: str
    entries: int
    seed: int
    data: bool
    composition: dict[str, int]  # the entries of each of the simulator's samples


def planned_files(config: Analysis) -> list[SimulatedFile]:
    """Return the files to simulate. There are none without a `simulation` section, or for a dataset with `files`."""
    if config.simulation is None:
        return []
    files = []
    for key, dataset in config.all_datasets.items():
        if dataset.entry.files:
            continue
        if dataset.entry.data:
            composition = _pseudo_data(config, config.simulation, key)
        else:
            sample = _sample_name(config, key)
            composition = {sample: round(config.simulation.events * recipe_of(sample).share)}
        files += _split_into_files(key, composition, dataset.entry.data, config.simulation.seed)
    return files


def poisson_quantile(mean: float, probability: float) -> int:
    """Return the smallest count whose cumulative Poisson probability exceeds the given one."""
    if mean == 0:
        return 0
    reach = 9 * math.sqrt(mean) + 30  # less than 1e-18 lies further from the mean
    cumulative = 0.0
    for count in range(max(0, int(mean - reach)), int(mean + reach)):
        log_poisson = count * math.log(mean) - mean - math.lgamma(count + 1)
        cumulative += math.exp(log_poisson)
        if cumulative > probability:
            break
    return count


def _sample_name(config: Analysis, key: str) -> str:
    """Return the simulator's sample for a dataset, which is its name without the era, or raise an error."""
    name = key.rpartition("/")[2]
    if name in SAMPLES or mass_point(name):
        return name
    problem = f"{config.path}: dataset {key!r} has no 'files' and the simulator cannot make it"
    mass_points = f"mass points from WH{LIGHTEST} or ZH{LIGHTEST} to WH{HEAVIEST} or ZH{HEAVIEST}"
    known = f"{', '.join(SAMPLES)}, and {mass_points}"
    did_you_mean = suggestion(name, SAMPLES)
    if did_you_mean:
        raise AnalysisError(f"{problem}{did_you_mean} It knows {known}")
    raise AnalysisError(f"{problem}; it knows {known}")


def _pseudo_data(config: Analysis, simulation: Simulation, data_key: str) -> dict[str, int]:
    """Return the composition of pseudo-data: a Poisson count of each other dataset of the same era.

    Among several hypotheses, the one that is shown by default is the true one.
    """
    composition = {}
    datasets = under_hypothesis(config, chosen_hypothesis(config, "")).all_datasets
    for key, dataset in datasets.items():
        entry = dataset.entry
        if key == data_key or dataset.era != datasets[data_key].era or entry.replaces:
            continue
        if entry.data or entry.files or not (entry.process and entry.cross_section and dataset.luminosity):
            raise AnalysisError(
                f"{config.path}: the pseudo-data {data_key!r} cannot be drawn beside {key!r}: every other dataset of "
                "the era must be simulated (no 'files', no 'data'), with a process, a cross section and a luminosity"
            )
        sample = _sample_name(config, key)
        strength = simulation.signal_strength if config.processes[entry.process].signal else 1.0
        strength *= simulation.normalisations.get(entry.process, 1.0)
        n_produced = strength * entry.cross_section * FB_PER_PB * dataset.luminosity
        mean = n_produced * recipe_of(sample).skim_fraction
        if mean > MAX_EVENTS:
            raise AnalysisError(
                f"{config.path}: the pseudo-data {data_key!r} would hold {mean:.2g} {sample} events, more than "
                f"{MAX_EVENTS:,}; lower the luminosity, the cross section or simulation.signal_strength"
            )
        uniform = _seed(simulation.seed, data_key, sample) / 2**SEED_BITS  # a random number from 0 to 1
        composition[sample] = poisson_quantile(mean, uniform)
    return dict(sorted(composition.items()))


def _split_into_files(key: str, composition: dict[str, int], data: bool, seed: int) -> list[SimulatedFile]:
    """Return the files of one dataset, which share the entries of each sample evenly."""
    n_files = max(1, math.ceil(sum(composition.values()) / ENTRIES_PER_FILE))
    files = []
    for index in range(n_files):
        # Adding the index hands the remainder of the division to the last files, one entry each.
        file_composition = {sample: (entries + index) // n_files for sample, entries in composition.items()}
        files.append(
            SimulatedFile(
                dataset=key,
                name=f"{key.replace('/', '_')}_{index + 1}.root",
                entries=sum(file_composition.values()),
                seed=_seed(seed, key, index),
                data=data,
                composition=file_composition,
            )
        )
    return files


def _seed(*purpose: int | str) -> int:
    """Return a number of SEED_BITS bits that looks random, and depends on the arguments alone."""
    digest = hashlib.sha256(repr(purpose).encode()).digest()
    return int.from_bytes(digest) % 2**SEED_BITS
