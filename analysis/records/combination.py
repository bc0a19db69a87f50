"""How a workspace was put together from files. Importing it needs no numpy."""

from dataclasses import dataclass

from analysis.records.base import Record


@dataclass(frozen=True)
class ChannelOrigin:
    """Where a channel of the fit comes from.

    Attributes:
        analysis: The name of its analysis; empty unless there are several.
        name: What that analysis calls it.
        region: That name without the era. For a channel from a file, it is the whole name.
        era: For a channel from a file, the year in its name. Empty if it is not known.
        is_ours: Whether it is a channel of the configuration, and not of a file.
        is_control: Whether the configuration calls it a control region.
    """

    analysis: str
    name: str
    region: str
    era: str
    is_ours: bool = False
    is_control: bool = False

    @property
    def region_in_fit(self) -> str:
        """The name of its region, which tells it from those of the other analyses."""
        return f"{self.analysis}_{self.region}" if self.analysis else self.region


@dataclass(frozen=True)
class CombinationRecord(Record):
    """combination.json.

    Attributes:
        analyses: The file of each analysis, by its name.
        channels: The origin of each channel, by its name in the fit.
        joined: For each parameter that several analyses share, the names of those analyses.
        groups: The parameters of each group, from datacards and from the edits.
    """

    analyses: dict[str, str]
    channels: dict[str, ChannelOrigin]
    joined: dict[str, list[str]]
    groups: dict[str, list[str]]
