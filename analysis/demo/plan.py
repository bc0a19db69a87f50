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

    source: str
    name: str
    entries: int
    seed: int
    data: bool
    composition: dict[str, int]  # entries of each simulated dataset


def planned_files(config: Analysis) -> list[SimulatedFile]:
    """The files to simulate; none without a `simulation` section, or if the datasets have `files`."""
    if config.simulation is None:
        return []
    files = []
    for key, source in config.sources.items():
        if source.dataset.files:
            continue
        if source.dataset.data:
            composition = _pseudo_data(config, config.simulation, key)
        else:
            name = _sample_name(config, key)
            composition = {name: round(config.simulation.events * recipe_of(name).share)}
        files += _split(key, composition, source.dataset.data, config.simulation.seed)
    return files


def poisson_quantile(mean: float, probability: float) -> int:
    """The smallest count whose cumulative Poisson probability exceeds the given one."""
    if mean == 0:
        return 0
    reach = 9 * math.sqrt(mean) + 30  # less than 1e-18 lies beyond
    total = 0.0
    for count in range(max(0, int(mean - reach)), int(mean + reach)):
        total += math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))
        if total > probability:
            break
    return count


def _sample_name(config: Analysis, key: str) -> str:
    name = key.rpartition("/")[2]
    if name not in SAMPLES and not mass_point(name):
        points = f"and mass points from WH{LIGHTEST} or ZH{LIGHTEST} to WH{HEAVIEST} or ZH{HEAVIEST}"
        hint = f"{suggestion(name, SAMPLES)} It" if suggestion(name, SAMPLES) else "; it"
        hint += f" knows {', '.join(SAMPLES)}, {points}"
        raise AnalysisError(f"{config.path}: dataset {key!r} has no 'files' and the simulator cannot make it{hint}")
    return name


def _pseudo_data(config: Analysis, simulation: Simulation, key: str) -> dict[str, int]:
    """A Poisson count of each other dataset of the same era. Among hypotheses, the one that is shown is true."""
    composition = {}
    sources = under_hypothesis(config, chosen_hypothesis(config, "")).sources
    for other, source in sources.items():
        if other == key or source.era != sources[key].era or source.dataset.replaces:
            continue
        dataset = source.dataset
        if dataset.data or dataset.files or not (dataset.process and dataset.cross_section and source.luminosity):
            raise AnalysisError(
                f"{config.path}: the pseudo-data {key!r} cannot be drawn beside {other!r}: every other dataset of "
                "the era must be simulated (no 'files', no 'data'), with a process, a cross section and a luminosity"
            )
        name = _sample_name(config, other)
        strength = simulation.signal_strength if config.processes[dataset.process].signal else 1.0
        strength *= simulation.normalisations.get(dataset.process, 1.0)
        mean = strength * dataset.cross_section * FB_PER_PB * source.luminosity * recipe_of(name).skim_fraction
        if mean > MAX_EVENTS:
            raise AnalysisError(
                f"{config.path}: the pseudo-data {key!r} would hold {mean:.2g} {name} events, more than "
                f"{MAX_EVENTS:,}; lower the luminosity, the cross section or simulation.signal_strength"
            )
        composition[name] = poisson_quantile(mean, _seed(simulation.seed, key, name) / 2**SEED_BITS)
    return dict(sorted(composition.items()))


def _split(key: str, composition: dict[str, int], data: bool, seed: int) -> list[SimulatedFile]:
    parts = max(1, math.ceil(sum(composition.values()) / ENTRIES_PER_FILE))
    files = []
    for index in range(parts):
        part = {name: (count + index) // parts for name, count in composition.items()}
        name = f"{key.replace('/', '_')}_{index + 1}.root"
        files.append(SimulatedFile(key, name, sum(part.values()), _seed(seed, key, index), data, part))
    return files


def _seed(*purpose: int | str) -> int:
    return int.from_bytes(hashlib.sha256(repr(purpose).encode()).digest()) % 2**SEED_BITS
