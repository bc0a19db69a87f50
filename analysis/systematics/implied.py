"""The uncertainties that need no entry under `uncertainties`: those of `jets`, `corrections` and ready histograms."""

from collections.abc import Iterator

from analysis.config import Analysis
from analysis.config.classifier import External
from analysis.config.corrections import Jets, VariedInput
from analysis.config.inputs import EraDataset
from analysis.config.jet_sources import jet_sources
from analysis.config.requirements import local_path
from analysis.events.variations import SIDES, Direction, FactorChange, JetChange, corrections_of, jet_energy
from analysis.systematics.base import ShapeSystematic


class JetSource(ShapeSystematic):
    """One source of the jets' energy scale, or their resolution."""

    @staticmethod
    def names_in(config: Analysis) -> Iterator[str]:
        """Give the name of each that the analysis has, once for each era."""
        for era in config.all_eras.values():
            if era.jets:
                yield from _jet_sources(config, era.jets)

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        jets = config.all_eras[dataset.era].jets
        if not jets or dataset.entry.is_collisions:
            return {}
        sources, energy = _jet_sources(config, jets), jet_energy(config, dataset)
        if self.name not in sources or energy is None:
            return {}
        needs_scores = isinstance(config.classifier, External) and not jets.scores_unaffected
        directions = {}
        for side in SIDES:
            change = JetChange(energy=energy, side=side, source=sources[self.name])
            directions[side] = Direction(jets=change, needs_computed_scores=needs_scores)
        return directions


def _jet_sources(config: Analysis, jets: Jets) -> dict[str, str | None]:
    """For each uncertainty, its name in the file of corrections; None for the resolution."""
    sources: dict[str, str | None] = dict(jet_sources(local_path(config, jets.file), jets.sources))
    if jets.resolution and jets.resolution_uncertainty:
        sources[jets.resolution_uncertainty] = None
    return sources


class ScaleFactorVariation(ShapeSystematic):
    """Other inputs for the corrections that name it. It moves together with any other uncertainty of its name."""

    @staticmethod
    def names_in(config: Analysis) -> Iterator[str]:
        """Give the name of each that the analysis has, once for each correction and era."""
        for era in config.all_eras.values():
            for name, correction in era.corrections.items():
                yield from correction.uncertainties(name)

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        changes = {side: self._factor_changes(config, dataset, side) for side in SIDES}
        return {side: Direction(factors=factors) for side, factors in changes.items() if factors}

    def _factor_changes(self, config: Analysis, dataset: EraDataset, side: str) -> dict[str, FactorChange]:
        """Return how one side changes the inputs of each of a dataset's scale factors, by their names."""
        changes = {}
        for name, correction in corrections_of(config, dataset).items():
            if name == self.name and correction.has_varied_input:
                varied = {key: value for key, value in correction.inputs.items() if isinstance(value, VariedInput)}
                changes[name] = FactorChange(inputs={key: getattr(value, side) for key, value in varied.items()})
            if variation := correction.variations.get(self.name):
                inputs = {str(correction.varies): getattr(variation, side)}
                changes[name] = FactorChange(inputs=inputs, where=variation.where)
        return changes


class ReadyVariation(ShapeSystematic):
    """A variation that comes with a ready histogram of a region."""

    @staticmethod
    def names_in(config: Analysis) -> Iterator[str]:
        """Give the name of each that the analysis has, once for each histogram."""
        for region in config.regions.values():
            for histogram in region.histograms.values():
                yield from histogram.variations

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        return {}  # its templates are given, so no event changes
