"""The sections that make and edit the fit's parameters: `uncertainties`, `normalisations` and `nuisances`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from analysis.config.base import Key, Mistake, Names, OneOrMore, Positive, Section

SCOPES = ("processes", "channels", "eras")


def _as_json(content: dict[str, Any]) -> dict[str, Any]:
    """Return a copy that holds only what JSON can; any other value becomes text."""
    return json.loads(json.dumps(content, default=str))


UncertaintyEntry = Annotated[dict[str, Any], AfterValidator(_as_json)]
"""An entry of `uncertainties` as it was typed. `analysis.systematics` knows the kinds, and reads it."""


class Mention(NamedTuple):
    """A process, channel or era that an entry names."""

    key: Key  # below the entry
    scope: str  # one of SCOPES
    name: str


class Scoped(Section):
    """Where a parameter applies, by default everywhere, and whether it is one for each era, channel or process."""

    processes: Names | None = None
    channels: Names | None = None
    eras: Names | None = None
    split: Annotated[list[Literal["era", "channel", "process"]], OneOrMore] = []
    group: str | None = None

    def covers(self, process: str, category: str, era: str) -> bool:
        """Return whether it applies to a process in the channel of this category and era."""
        if self.channels and category not in self.channels:
            return False
        if self.eras and era not in self.eras:
            return False
        return not self.processes or process in self.processes

    def mentions(self) -> Iterator[Mention]:
        """Give each process, channel and era that it names."""
        for scope in SCOPES:
            for name in getattr(self, scope) or ():
                yield Mention((scope,), scope, name)


class Normalisation(Scoped):
    """A free factor `mu_NAME` on some backgrounds. Without `bounds` it can have any positive value.

    With `per_bin` there is a factor `mu_NAME_binN` for bin N of all its channels.
    """

    processes: Names = Field(min_length=1)
    bounds: tuple[float, float] | None = None
    per_bin: bool = False

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.bounds is None:
            return self
        lower, upper = self.bounds
        if not 0 <= lower <= 1 <= upper or lower == upper:
            raise Mistake(("bounds",), "give a lower bound from 0 to 1 and a higher one of 1 or more, as in [0.5, 2]")
        return self


class NuisanceEdit(Scoped):
    """A change of all parameters whose names match a pattern, in the processes, channels and eras that it covers."""

    rename: str | None = None
    drop: bool = False
    scale: Positive = Field(1.0, le=100)
    symmetrise: bool = False
    shape_only: bool = False
    rate_only: bool = False

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.shape_only and self.rate_only:
            raise Mistake(("rate_only",), "with 'shape_only' too, nothing is left; say 'drop: true'")
        return self
