"""Alternative samples: datasets that take the place of others on one side of a nuisance parameter."""

from typing import NamedTuple

from analysis.config.inputs import Source
from analysis.config.model import Analysis


class SampleDirections(NamedTuple):
    """The directions, such as "shower:up", that a dataset is, and those in which another one replaces it."""

    stands_for: list[str]
    replaced_in: list[str]


def sample_directions(config: Analysis, source: Source) -> SampleDirections:
    """What the uncertainties with a `sample` mean for one dataset.

    Args:
        config: The analysis.
        source: One of its datasets.
    """
    datasets, found = config.periods[source.era].datasets, SampleDirections([], [])
    for name, uncertainty in config.uncertainties.items() if not source.subtracted else ():
        for side, samples in uncertainty.samples.items():
            if source.own_name in samples:
                found.stands_for.append(f"{name}:{side}")
            elif any(source.own_name in datasets[each].replaces for each in samples if each in datasets):
                found.replaced_in.append(f"{name}:{side}")
    return found
