"""What each shape uncertainty changes in a dataset. Each has its own identity, so that a new one runs alone."""

import math
from collections.abc import Iterable, Mapping, Sequence

from analysis.config.base import Section
from analysis.config.corrections import Correction, KeepYield, Lookup
from analysis.config.inputs import EraDataset
from analysis.config.model import Analysis
from analysis.config.requirements import local_path
from analysis.errors import AnalysisError
from analysis.events.portable import Portable

NOMINAL = "nominal"
SIDES = ("up", "down")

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


def direction_name(uncertainty: str, side: str) -> str:
    """Return the name under which one side of an uncertainty, or one member of a list, is stored: "jes:up", "pdf:7"."""
    return f"{uncertainty}:{side}"


def uncertainty_of(direction: str) -> str:
    """Return the name of the uncertainty to which a direction belongs."""
    return direction.partition(":")[0]


def jet_energy(config: Analysis, source: EraDataset) -> JetEnergy | None:
    """What `jets` means for one dataset."""
    if not (jets := config.all_eras[source.era].jets):
        return None
    simulated, correction = not source.entry.is_collisions, jets.data_correction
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


def corrections_of(config: Analysis, source: EraDataset) -> dict[str, Correction]:
    """The scale factors of a dataset, as they are configured."""
    corrections = config.all_eras[source.era].corrections
    simulation = config.all_datasets[source.subtracted] if source.subtracted else source
    return {
        name: each
        for name, each in corrections.items()
        if simulation.may_hold(each.processes) and not source.entry.from_data
    }


def lookups_of(config: Analysis, era: str) -> dict[str, Lookup]:
    """The corrections that expressions can call in one era, with whole paths."""
    lookups = config.all_eras[era].lookups
    return {name: each.model_copy(update={"file": local_path(config, each.file)}) for name, each in lookups.items()}


def processes_within(source: EraDataset, processes: list[str] | None) -> list[str] | None:
    """The processes to tell apart within a dataset that is affected; None where all its events are."""
    return sorted(processes) if processes and source.entry.process_column else None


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
