"""The kind `sample`: a two-point uncertainty, in which other datasets take the place of nominal ones."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from analysis.config import Analysis
from analysis.config.base import Names, Section
from analysis.config.inputs import EraDataset
from analysis.config.requirements import require_known
from analysis.events.variations import Direction
from analysis.systematics.base import ShapeSystematic


class Alternatives(Section):
    """The alternative datasets of each side. Without `down`, the templates of `up` are mirrored."""

    up: Names = Field(min_length=1)
    down: Names | None = Field(None, min_length=1)


def _up_alone(value: Any) -> Any:
    return {"up": value} if isinstance(value, str | list) else value


class Sample(ShapeSystematic):
    """The difference between a process and another simulation of it."""

    key = "sample"
    can_be_followed = False
    sample: Annotated[Alternatives, BeforeValidator(_up_alone)]

    def directions(self, config: Analysis, dataset: EraDataset) -> dict[str, Direction]:
        return {}  # no event changes: whole datasets are exchanged

    def alternative_datasets(self) -> dict[str, list[str]]:
        return {side: names for side, names in self.sample if names}

    def check(self, config: Analysis) -> None:
        wanted = [*self.sample.up, *(self.sample.down or ())]
        known = [dataset.own_name for dataset in config.all_datasets.values() if dataset.entry.replaces]
        require_known(("uncertainties", self.name, "sample"), wanted, known, "dataset with 'replaces'")
        for name, era in config.all_eras.items():
            absent = sorted(set(wanted) - era.datasets.keys())
            if absent and len(absent) < len(set(wanted)):
                cause = f"the era {name!r} lacks {absent[0]!r}; an era must have all of these datasets or none"
                raise self.mistake("sample", cause)
