"""Words for the names that the fit gives its channels and parameters, such as "SR1l, 2017" for 2017_SR1l."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from analysis.inference.models.mc_statistics import SIGNAL_MC_ERROR

PREFIXES = {"norm": "{} normalisation", "mu": "{} factor", SIGNAL_MC_ERROR: "Signal MC statistics {}"}
"""The parameters that clusterbin names itself. The rest of the name, often a process, stands for the braces."""


class Names(NamedTuple):
    """What an analysis calls things. `labels` has the user's titles of regions, eras, processes and parameters."""

    eras: Collection[str]
    labels: Mapping[str, str]

    def words(self, name: str) -> str:
        """Return the label of a name, or else the name with spaces for the underscores between its words."""
        return self.labels.get(name) or re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", name)

    def channel(self, name: str) -> str:
        """Return the title of a channel, which is named ERA_REGION."""
        if name not in self.labels:
            for era in self._longest_eras_first():
                if name == era:
                    break
                if name.startswith(f"{era}_"):
                    return f"{self.words(name.removeprefix(f'{era}_'))}, {self.words(era)}"
        return self.words(name)

    def parameter(self, name: str) -> str:
        """Return the title of a parameter. One that is split by era is named NAME_ERA or NAME_ERA_REGION."""
        if name in self.labels:
            return self.labels[name]
        if name == "mu":
            return "μ"
        for era in self._longest_eras_first():
            unsplit, found, _ = f"{name}_".partition(f"_{era}_")
            if found:
                return f"{self.parameter(unsplit)}, {self.channel(name.removeprefix(f'{unsplit}_'))}"
        for prefix, title in PREFIXES.items():
            if f"{name}_".startswith(f"{prefix}_"):
                return title.format(self.words(name[len(prefix) + 1 :])).strip()
        return self.words(name)

    def _longest_eras_first(self) -> list[str]:
        """Return the eras in an order in which 2016_APV is tried before 2016."""
        return sorted(filter(None, self.eras), key=len, reverse=True)
