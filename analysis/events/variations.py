"""What each shape uncertainty changes in a dataset. Each has its own fingerprint, so that a new one runs alone."""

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

IN_PROCESS = " / process "  # a key of `YieldSums` that goes on with this and a name has the sums of that process alone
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
        """Whether it can change more than weights."""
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


def jet_energy(config: Analysis, dataset: EraDataset) -> JetEnergy | None:
    """Return what the section `jets` means for one dataset; None if its era has no such section."""
    jets = config.all_eras[dataset.era].jets
    if not jets:
        return None
    is_simulated = not dataset.entry.is_collisions
    if is_simulated:
        correction = jets.correction
    elif isinstance(jets.data_correction, dict):
        correction = jets.data_correction.get(dataset.own_name)
    else:
        correction = jets.data_correction
    return JetEnergy(
        file=local_path(config, jets.file),
        correction=correction,
        resolution=jets.resolution if is_simulated else None,
        resolution_factor=jets.resolution_factor if is_simulated else None,
        met=jets.met,
        rho=jets.rho,
        unsmeared_eta=jets.unsmeared_eta if is_simulated else None,
    )


def corrections_of(config: Analysis, dataset: EraDataset) -> dict[str, Correction]:
    """Return the scale factors that apply to a dataset, as they are configured."""
    if dataset.entry.from_data:
        return {}
    # A simulation that is subtracted from an estimate from data gets the factors of its own process.
    simulation = config.all_datasets[dataset.subtracted] if dataset.subtracted else dataset
    corrections = config.all_eras[dataset.era].corrections
    return {name: correction for name, correction in corrections.items() if simulation.may_hold(correction.processes)}


def lookups_of(config: Analysis, era: str) -> dict[str, Lookup]:
    """Return the corrections that expressions can call in one era, with whole paths."""
    lookups = {}
    for name, lookup in config.all_eras[era].lookups.items():
        lookups[name] = lookup.model_copy(update={"file": local_path(config, lookup.file)})
    return lookups


def processes_within(dataset: EraDataset, processes: list[str] | None) -> list[str] | None:
    """Return the processes to tell apart within a dataset that is affected; None where all its events are."""
    if processes and (dataset.entry.process_column or dataset.truth_bins):
        return sorted(processes)
    return None


def rescaling_by_process(chunks: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, float]:
    """Return the further factor on each process of a dataset whose truth bins each keep their own yield."""
    processes = {what.partition(IN_PROCESS)[2] for what in chunks[0] if IN_PROCESS in what}
    return {process: rescaling(chunks, process) for process in sorted(processes)}


def rescaling(chunks: Iterable[Mapping[str, Sequence[float]]], process: str = "") -> float:
    """Return the factor on a dataset's weights that restores the yields which they must keep.

    `chunks` are the `yield_sums` of all its chunks, for one direction. With a `process`, only its own sums count.
    """
    by_weight: dict[str, list[Sequence[float]]] = {}
    for yield_sums in chunks:
        for what, pair in yield_sums.items():
            if what.partition(IN_PROCESS)[2] == process:
                by_weight.setdefault(what, []).append(pair)

    factor = 1.0
    for what, pairs in by_weight.items():
        before = math.fsum(unweighted for unweighted, _ in pairs)
        after = math.fsum(weighted for _, weighted in pairs)
        if before == after:
            continue
        if not before * after > 0:
            raise AnalysisError(f"{what} cannot keep the yield: it turns a sum of weights of {before:g} into {after:g}")
        factor *= before / after
    return factor
