"""What follows from the configuration alone, and is needed before any stage runs. Importing it needs no numpy."""

from analysis.binning.registry import REGISTRY
from analysis.config import Analysis
from analysis.config.inputs import FB_PER_PB
from analysis.config.statistics import Fit, Process

STANDARD_METHOD = "maxscore"
STANDARD_BINS_PER_CLASS = 10


def total_luminosity(config: Analysis) -> float:
    """In 1/fb, over all eras; 1 if none is given.

    Args:
        config: The analysis.
    """
    return sum(era.luminosity or 0.0 for era in config.periods.values()) or 1.0


def training_factors(config: Analysis) -> dict[str, float]:
    """The yield of each simulated dataset in one inverse femtobarn, so that a new luminosity needs no new training.

    For a dataset without a cross section, it is the factor to its weights.

    Args:
        config: The analysis.
    """
    total, factors = total_luminosity(config), {}
    for name, source in config.sources.items():
        if not source.is_nominal:
            continue
        if cross_section := source.dataset.cross_section:
            factors[name] = FB_PER_PB * cross_section * ((source.luminosity or 1.0) / total)
        else:
            factors[name] = 1 / total
    return factors


def without_uncertainties(config: Analysis) -> Analysis:
    """The analysis as a binning method sees it that ignores the likelihood.

    Args:
        config: The analysis.
    """
    processes = {name: Process.model_construct(signal=each.signal) for name, each in config.processes.items()}
    return config.model_copy(
        update={"processes": processes, "uncertainties": {}, "normalisations": {}, "fit": Fit.model_construct()}
    )


def standard_binning(config: Analysis) -> tuple[str, int]:
    """The method and k that all others are compared with: ten bins in the highest score of each class.

    Args:
        config: The analysis.
    """
    return STANDARD_METHOD, STANDARD_BINS_PER_CLASS * config.classifier.n_scores(len(config.processes))


def scan_grid(config: Analysis, method: str, k: int) -> dict[str, list[int]]:
    """The values of k to scan for each method: those of `scan`, the standard binning, and the one asked for.

    Args:
        config: The analysis.
        method: The method asked for.
        k: The number of bins asked for.
    """
    standard_method, standard_k = standard_binning(config)
    wanted = [*(config.scan.methods or REGISTRY), standard_method, method]
    grid = {name: set(config.scan.k) for name in (*REGISTRY, *wanted) if name in wanted}
    grid[method].add(k)
    grid[standard_method].add(standard_k)
    return {name: sorted(ks) for name, ks in grid.items()}
