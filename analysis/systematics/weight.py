"""The kind `weight`: a factor on the weight of each event."""

from analysis.config import Analysis
from analysis.config.correction_checks import require_one_process_a_dataset
from analysis.config.corrections import KeepYield
from analysis.config.inputs import EraDataset
from analysis.events.variations import Direction, processes_within
from analysis.systematics.base import ShapeSystematic, UpDown


class Reweighting(ShapeSystematic):
    """What the kinds that change only weights share."""

    keep_yield: KeepYield = False

    def reweighted(self, dataset: EraDataset, weight: str) -> Direction:
        """Return the direction in which a dataset's events get this further factor."""
        return Direction(weight=weight, keep_yield=self.keep_yield, processes=processes_within(dataset, self.processes))

    def check(self, config: Analysis) -> None:
        if self.keep_yield:
            require_one_process_a_dataset(config, ("uncertainties", self.name, "keep_yield"))


class Weight(Reweighting):
    """A factor on each event's weight at +1 sigma, and one at -1 sigma."""

    key = "weight"
    weight: UpDown

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        return {side: self.reweighted(dataset, weight) for side, weight in self.weight.by_side().items()}
