"""What follows from the configuration alone, and is needed before any step runs. Importing it needs no numpy."""

from collections.abc import Mapping

from analysis.binning.registry import REGISTRY
from analysis.config import Analysis
from analysis.config.inputs import FB_PER_PB
from analysis.config.statistics import Fit
from analysis.events.plan import Plan
from analysis.events.variations import Variation

STANDARD_METHOD = "maxscore"
STANDARD_BINS_PER_CLASS = 10


def total_luminosity(config: Analysis) -> float:
    """Return the luminosity of all eras together, in 1/fb; 1 if none is given."""
    return config.total_luminosity or 1.0


def training_factors(config: Analysis) -> dict[str, float]:
    """Return the yield of each simulated dataset in 1/fb, so that a new luminosity needs no new training.

    For a dataset without a cross section, it is the factor to its weights.
    """
    total = total_luminosity(config)
    factors = {}
    for name, dataset in config.all_datasets.items():
        if not dataset.is_nominal:
            continue
        if dataset.entry.cross_section:
            share_of_era = (dataset.luminosity or 1.0) / total
            factors[name] = FB_PER_PB * dataset.entry.cross_section * share_of_era
        else:
            factors[name] = 1 / total
    return factors


def without_uncertainties(config: Analysis) -> Analysis:
    """Return the analysis as a binning method sees it that ignores the likelihood."""
    processes = {}
    for name, process in config.processes.items():
        processes[name] = process.model_copy(update={"norm_uncertainty": 0.0, "floating": False, "transfer": None})
    changes = {"processes": processes, "uncertainties": {}, "normalisations": {}, "fit": Fit.model_construct()}
    return config.model_copy(update=changes)


def standard_binning(config: Analysis) -> tuple[str, int]:
    """Return the method and k that all others are compared with: ten bins in the highest score of each class."""
    n_classes = config.classifier.n_scores(len(config.processes))
    for name, process in config.processes.items():
        if process.polynomial and config.classifier.learns_terms:
            n_classes += len(process.polynomial.class_names(name))
    return STANDARD_METHOD, STANDARD_BINS_PER_CLASS * n_classes


def scan_grid(config: Analysis, method: str, k: int) -> dict[str, list[int]]:
    """Return the values of k to scan for each method: those of `scan`, the standard binning, and the one asked for."""
    standard_method, standard_k = standard_binning(config)
    wanted = [*(config.scan.methods or REGISTRY), standard_method, method]
    grid = {}
    for name in [*REGISTRY, *wanted]:  # our methods in their usual order, and then the user's
        if name in wanted:
            grid[name] = set(config.scan.k)
    grid[method].add(k)
    grid[standard_method].add(standard_k)
    return {name: sorted(ks) for name, ks in grid.items()}


def yield_keepers(plan: Plan, variations: Mapping[str, Variation]) -> list[str]:
    """Return the names of those of a dataset's variations that change a weight which must keep a yield."""
    corrections = {name for name, correction in plan.corrections.items() if correction.keep_yield}
    keepers = []
    for name, variation in variations.items():
        for direction in variation.directions.values():
            if direction.keep_yield or corrections & direction.factors.keys():
                keepers.append(name)
                break
    return keepers
