"""The kind `rate`: a change of normalisation."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, model_validator

from analysis.config.base import Fraction, Key, Section
from analysis.config.parameters import SCOPES, Mention
from analysis.systematics.base import Place, RateSystematic


class RateChange(Section):
    """Signed changes of a rate at plus and minus one sigma."""

    up: Fraction = Field(gt=-1, le=5)
    down: Fraction = Field(gt=-1, le=5)


def _form_of_size(value: Any) -> str:
    if isinstance(value, RateSizes):
        return "<sizes>"
    if isinstance(value, RateChange):
        return "<sides>"
    if isinstance(value, dict):
        return "<sides>" if value.keys() & {"up", "down"} else "<sizes>"
    return "<fraction>"


Size = Annotated[
    Annotated[Fraction, Field(gt=0, le=5), Tag("<fraction>")]
    | Annotated[RateChange, Tag("<sides>")]
    | Annotated["RateSizes", Tag("<sizes>")],
    Discriminator(_form_of_size),
]


class RateSizes(Section):
    """The size of a rate uncertainty for each process, channel or era; one that is not named has none."""

    processes: dict[str, Size] = {}
    channels: dict[str, Size] = {}
    eras: dict[str, Size] = {}

    @model_validator(mode="after")
    def _one_scope(self) -> Self:
        if [bool(self.processes), bool(self.channels), bool(self.eras)].count(True) != 1:
            raise ValueError("give 'up' and 'down', or sizes by one of 'processes', 'channels' and 'eras'")
        return self

    def size_in(self, place: Place) -> "float | RateChange | RateSizes | None":
        """Return the size that is given for a place, or None."""
        return self.processes.get(place.process) or self.channels.get(place.category) or self.eras.get(place.era)


class Rate(RateSystematic):
    """A log-normal factor. A single fraction u stands for the factors 1 / (1 + u) and 1 + u."""

    key = "rate"
    rate: Size

    def factors(self, place: Place) -> tuple[float, float]:
        size: float | RateChange | RateSizes | None = self.rate
        while isinstance(size, RateSizes):
            size = size.size_in(place)
        if size is None:
            return 1.0, 1.0
        if isinstance(size, RateChange):
            return 1 + size.down, 1 + size.up
        return 1 / (1 + size), 1 + size

    def mentions(self) -> Iterator[Mention]:
        yield from super().mentions()
        yield from _mentions_in(self.rate, ("rate",))


def _mentions_in(size: float | RateChange | RateSizes, key: Key) -> Iterator[Mention]:
    if not isinstance(size, RateSizes):
        return
    for scope in SCOPES:
        for name, inner_size in getattr(size, scope).items():
            yield Mention((*key, scope, name), scope, name)
            yield from _mentions_in(inner_size, (*key, scope, name))
