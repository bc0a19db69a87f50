"""What the uncertainties mean for one dataset: how its events change, and when it is exchanged for another."""

from typing import NamedTuple

from analysis.config import Analysis
from analysis.config.inputs import EraDataset
from analysis.events.variations import Direction, Variation, direction_name, lookups_of
from analysis.systematics.base import RateSystematic, ShapeSystematic, Systematic
from analysis.systematics.reading import shape_systematics, systematics_of

SUBTRACTION_STEP = 0.01
"""The relative change of a subtracted simulation from which the effect of each factor on it is scaled."""


class SampleDirections(NamedTuple):
    """The directions, such as "shower:up", that a dataset is, and those in which another one replaces it."""

    stands_for: list[str]
    replaced_in: list[str]


def plan_variations(config: Analysis, dataset: EraDataset) -> dict[str, Variation]:
    """Return, by name, each uncertainty that changes the events of a dataset, with what it changes."""
    if dataset.entry.replaces:
        return {}
    systematics = systematics_of(config)
    by_name: dict[str, list[ShapeSystematic]] = {}
    for systematic in systematics:
        if isinstance(systematic, ShapeSystematic):
            by_name.setdefault(systematic.name, []).append(systematic)

    changes: dict[str, dict[str, Direction]] = {}
    for name, (leader, *followers) in by_name.items():
        if leader.acts_on(config, dataset):
            changes[name] = leader.directions(config, dataset)
            for follower in followers:
                changes[name] = _together(changes[name], follower.directions(config, dataset))
    if dataset.subtracted and _has_factors(config, config.all_datasets[dataset.subtracted], systematics):
        # A factor acts on a whole process, so its effect on a part of one needs that part's own template.
        name = subtraction_name(str(config.all_datasets[dataset.subtracted].entry.process))
        changes[name] = {"up": Direction(weight=str(1 + SUBTRACTION_STEP))}

    variations = {}
    lookups = lookups_of(config, dataset.era)
    for name, by_side in changes.items():
        if by_side:
            directions = {direction_name(name, side): direction for side, direction in by_side.items()}
            variation = Variation(name=name, dataset=dataset.own_name, era=dataset.era, directions=directions)
            variations[name] = variation.with_lookups(lookups)
    return variations


def _has_factors(config: Analysis, simulation: EraDataset, systematics: list[Systematic]) -> bool:
    """Return whether a rate uncertainty or a free factor scales a dataset."""
    process = str(simulation.entry.process)
    is_free = any(process in factor.processes for factor in config.normalisations.values())
    has_rate = any(isinstance(rate, RateSystematic) and rate.acts_on(config, simulation) for rate in systematics)
    entry = config.processes[process]
    return bool(entry.floating or entry.scale or is_free or has_rate)


def subtraction_name(process: str) -> str:
    """Return the name of the variation that subtracts `SUBTRACTION_STEP` more of a process from the estimates."""
    return f"subtracted {process}"


def _together(leading: dict[str, Direction], following: dict[str, Direction]) -> dict[str, Direction]:
    """Scale factors follow on each side that the leader has. Where it changes nothing, they act alone."""
    if not (leading and following):
        return leading or following
    return {side: leading[side].model_copy(update={"factors": following[side].factors}) for side in leading}


def sample_directions(config: Analysis, dataset: EraDataset) -> SampleDirections:
    """Return the directions in which a dataset takes the place of others, and those in which it loses its own."""
    directions = SampleDirections([], [])
    if dataset.subtracted:
        return directions
    in_era = config.all_eras[dataset.era].datasets
    for name, systematic in shape_systematics(config).items():
        for side, alternatives in systematic.alternative_datasets().items():
            present = [in_era[alternative] for alternative in alternatives if alternative in in_era]
            if dataset.own_name in alternatives:
                directions.stands_for.append(direction_name(name, side))
            elif any(dataset.own_name in alternative.replaces for alternative in present):
                directions.replaced_in.append(direction_name(name, side))
    return directions
