"""What each shape uncertainty changes in a dataset. Each has its own identity, so that a new one runs alone."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from analysis.config.base import Section
from analysis.config.classifier import External
from analysis.config.corrections import Correction, KeepYield, Lookup, VariedInput
from analysis.config.inputs import Era, Source
from analysis.config.jet_sources import jet_sources
from analysis.config.model import Analysis
from analysis.config.requirements import local_path
from analysis.config.stored_scores import shifts_that_miss_scores
from analysis.config.uncertainties import Uncertainty
from analysis.errors import AnalysisError
from analysis.events.portable import Portable

NOMINAL = "nominal"
SIDES = ("up", "down")
SUBTRACTION_STEP = 0.01
"""The relative change of a subtracted simulation from which the effect of each rate uncertainty on it is scaled."""

YieldSums = dict[str, tuple[float, float]]
"""For each weight that must keep a yield, a chunk's share of that yield without the weight and with it."""


class JetEnergy(Section):
    """The nominal treatment of one dataset's jets."""

    file: str
    correction: str | None
    resolution: str | None
    resolution_factor: str | None
    met: list[str] | None
    rho: str | None
    unsmeared_eta: tuple[float, float] | None = None


class JetChange(Section):
    """One side of a source of the energy scale, or without a source, of the resolution."""

    energy: JetEnergy
    side: str
    source: str | None


class FactorChange(Section):
    """Other inputs for a scale factor, on the objects in `where`."""

    inputs: dict[str, str]
    where: str | None = None


class Direction(Section):
    """All that changes together on one side of a nuisance parameter. `processes` limits the columns and the weight."""

    columns: dict[str, str] = {}
    jets: JetChange | None = None
    weight: str | None = None
    keep_yield: KeepYield = False
    processes: list[str] | None = None
    factors: dict[str, FactorChange] = {}
    needs_computed_scores: bool = False
    """Whether it would be wrong with external scores that the selection does not compute."""

    @property
    def moves_events(self) -> bool:
        return bool(self.columns or self.jets)


class Variation(Portable):
    """One uncertainty in one dataset; its directions have names such as "jes:up", or "pdf:7" in a list of weights."""

    name: str
    directions: dict[str, Direction]

    @property
    def moves_events(self) -> bool:
        """Whether it can change more than weights."""
        return any(direction.moves_events for direction in self.directions.values())


def plan_variations(config: Analysis, source: Source) -> dict[str, Variation]:
    """The shape uncertainties that affect a dataset, by name.

    Args:
        config: The analysis.
        source: One of its datasets.
    """
    if source.dataset.replaces:
        return {}
    changes: dict[str, dict[str, dict[str, Any]]] = {}
    for side in SIDES:
        for name, change in [*_listed(config, source, side), *_of_jets(config, source, side)]:
            changes.setdefault(name, {})[side] = change
        for name, correction, factor in _of_corrections(config, source, side):
            changes.setdefault(name, {}).setdefault(side, {}).setdefault("factors", {})[correction] = factor
    if source.subtracted:
        changes |= _of_subtracted_rate(config, config.sources[source.subtracted])
    for name, sides in changes.items():
        if name in config.uncertainties and config.uncertainties[name].is_one_sided:
            del sides["down"]
    for name, number, change in _of_lists(config, source):
        changes.setdefault(name, {})[number] = change
    lookups = lookups_of(config, source.era)
    return {
        name: Variation(
            name=name,
            dataset=source.own_name,
            era=source.era,
            directions={f"{name}:{side}": Direction(**change) for side, change in sides.items()},
        ).with_lookups(lookups)
        for name, sides in changes.items()
    }


def _listed(config: Analysis, source: Source, side: str) -> Iterator[tuple[str, dict[str, Any]]]:
    missing_scores = set(shifts_that_miss_scores(config))
    for name, each in config.uncertainties.items():
        if (each.weight or each.shift) and _applies(config, each, source):
            change = {
                "columns": {column: getattr(sides, side) for column, sides in (each.shift or {}).items()},
                "weight": each.weight and getattr(each.weight, side),
                "keep_yield": each.keep_yield,
                "processes": processes_within(source, each.processes),
                "needs_computed_scores": name in missing_scores,
            }
            yield name, change


def _of_lists(config: Analysis, source: Source) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for name, each in config.uncertainties.items():
        if _applies(config, each, source):
            common = {"keep_yield": each.keep_yield, "processes": processes_within(source, each.processes)}
            for number, member in enumerate(each.members, 1):
                yield name, str(number), {"weight": member, **common}


def subtraction_name(process: str) -> str:
    """Return the name of the variation that subtracts `SUBTRACTION_STEP` more of a process from the estimates."""
    return f"subtracted {process}"


def _of_subtracted_rate(config: Analysis, simulation: Source) -> dict[str, dict[str, dict[str, Any]]]:
    """A rate is a factor on a whole process, so its effect on a part of one needs that part's own template."""
    process = str(simulation.dataset.process)
    rates = [uncertainty for uncertainty in config.uncertainties.values() if uncertainty.rate is not None]
    if config.processes[process].norm_uncertainty or any(_applies(config, rate, simulation) for rate in rates):
        return {subtraction_name(process): {"up": {"weight": str(1 + SUBTRACTION_STEP)}}}
    return {}


def _of_jets(config: Analysis, source: Source, side: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not source.dataset.is_collisions and (energy := jet_energy(config, source)):
        period = config.periods[source.era]
        needs_scores = isinstance(config.classifier, External) and not (period.jets and period.jets.scores_unaffected)
        for name, in_file in _jet_uncertainties(config, period).items():
            change = JetChange(energy=energy, side=side, source=in_file)
            yield name, {"jets": change, "needs_computed_scores": needs_scores}


def _of_corrections(config: Analysis, source: Source, side: str) -> Iterator[tuple[str, str, FactorChange]]:
    for name, correction in corrections_of(config, source).items():
        if correction.has_varied_input:
            inputs = {
                key: getattr(each, side) for key, each in correction.inputs.items() if isinstance(each, VariedInput)
            }
            yield name, name, FactorChange(inputs=inputs)
        for own_name, each in correction.variations.items():
            followed = config.uncertainties.get(own_name)
            if followed is None or _applies(config, followed, source):
                inputs = {str(correction.varies): getattr(each, side)}
                yield own_name, name, FactorChange(inputs=inputs, where=each.where)


def _jet_uncertainties(config: Analysis, period: Era) -> dict[str, str | None]:
    if not (jets := period.jets):
        return {}
    resolution = {jets.resolution_uncertainty: None} if jets.resolution and jets.resolution_uncertainty else {}
    return {**jet_sources(local_path(config, jets.file), jets.sources), **resolution}


def jet_energy(config: Analysis, source: Source) -> JetEnergy | None:
    """What `jets` means for one dataset."""
    if not (jets := config.periods[source.era].jets):
        return None
    simulated, correction = not source.dataset.is_collisions, jets.data_correction
    if isinstance(correction, dict):
        correction = correction.get(source.own_name)
    return JetEnergy(
        file=local_path(config, jets.file),
        correction=jets.correction if simulated else correction,
        resolution=jets.resolution if simulated else None,
        resolution_factor=jets.resolution_factor if simulated else None,
        met=jets.met,
        rho=jets.rho,
        unsmeared_eta=jets.unsmeared_eta if simulated else None,
    )


def corrections_of(config: Analysis, source: Source) -> dict[str, Correction]:
    """The scale factors of a dataset, as they are configured."""
    corrections = config.periods[source.era].corrections
    simulation = config.sources[source.subtracted] if source.subtracted else source
    return {
        name: each
        for name, each in corrections.items()
        if _affects(simulation, each.processes) and not source.dataset.from_data
    }


def lookups_of(config: Analysis, era: str) -> dict[str, Lookup]:
    """The corrections that expressions can call in one era, with whole paths."""
    lookups = config.periods[era].lookups
    return {name: each.model_copy(update={"file": local_path(config, each.file)}) for name, each in lookups.items()}


def processes_within(source: Source, processes: list[str] | None) -> list[str] | None:
    """The processes to tell apart within a dataset that is affected; None where all its events are."""
    return sorted(processes) if processes and source.dataset.process_column else None


def _affects(source: Source, processes: list[str] | None) -> bool:
    dataset = source.dataset
    return not dataset.data and (not processes or bool(dataset.process_column) or dataset.process in processes)


def _applies(config: Analysis, uncertainty: Uncertainty, source: Source) -> bool:
    """Collisions take only the uncertainties that name their process. Subtracted simulation keeps its own too."""
    if source.dataset.from_data and not uncertainty.processes:
        return False
    if source.subtracted and _applies(config, uncertainty, config.sources[source.subtracted]):
        return True
    return _affects(source, uncertainty.processes) and source.era in (uncertainty.eras or [source.era])


class ShapeUncertainty(NamedTuple):
    """Where a shape uncertainty applies; None stands for everywhere."""

    processes: list[str] | None
    channels: list[str] | None
    eras: list[str] | None


def shape_uncertainties(config: Analysis) -> dict[str, ShapeUncertainty]:
    """All nuisance parameters that have templates, from `uncertainties`, `jets`, `corrections` and `regions`."""
    shapes = {
        name: ShapeUncertainty(uncertainty.processes, uncertainty.channels, uncertainty.eras)
        for name, uncertainty in config.uncertainties.items()
        if uncertainty.rate is None
    }
    affected: dict[str, dict[str, set[str]]] = {}
    for era, period in config.periods.items():
        for name in _jet_uncertainties(config, period):
            affected.setdefault(name, {})[era] = set(config.processes)
        for own_name, correction in period.corrections.items():
            for name in correction.uncertainties(own_name):
                affected.setdefault(name, {}).setdefault(era, set()).update(correction.processes or config.processes)
        for region in config.regions.values():
            for process, histogram in region.histograms_in(era).items():
                for name in histogram.variations:
                    affected.setdefault(name, {}).setdefault(era, set()).add(process)
    for name, by_era in affected.items():
        processes = [process for process in config.processes if any(process in each for each in by_era.values())]
        eras = None if len(by_era) == len(config.periods) else list(by_era)
        shapes.setdefault(
            name, ShapeUncertainty(processes if len(processes) < len(config.processes) else None, None, eras)
        )
    return {name: _with_estimates(config, shape) for name, shape in shapes.items()}


def _with_estimates(config: Analysis, shape: ShapeUncertainty) -> ShapeUncertainty:
    """What varies a process also varies the backgrounds from data that it is subtracted from."""
    if shape.processes is None:
        return shape
    processes = list(shape.processes)
    for estimate, subtracted in config.processes_from_data.items():
        if estimate not in processes and set(subtracted) & set(shape.processes):
            processes.append(estimate)
    return shape._replace(processes=processes)


def rescaling(chunks: Iterable[Mapping[str, Sequence[float]]]) -> float:
    """The factor on a dataset's weights that restores the yields which they must keep.

    Args:
        chunks: The `yield_sums` of all its chunks, for one direction.
    """
    factor, parts = 1.0, list(chunks)
    for what in dict.fromkeys(what for part in parts for what in part):
        wanted, found = (math.fsum(part[what][index] for part in parts if what in part) for index in (0, 1))
        if wanted != found:
            if not wanted * found > 0:
                raise AnalysisError(
                    f"{what} cannot keep the yield: it turns a sum of weights of {wanted:g} into {found:g}"
                )
            factor *= wanted / found
    return factor
