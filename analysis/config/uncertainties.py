"""The nuisance parameters: the sections `uncertainties` and `normalisations`."""

import fnmatch
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from analysis.config.base import Expression, Fraction, Key, Mistake, Names, OneOrMore, Section
from analysis.config.corrections import KeepYield
from analysis.config.weight_lists import Combination, WeightList, separate_members

KINDS = ("rate", "weight", "shift", "sample", *get_args(Combination))
SCOPES = ("processes", "channels", "eras")
Split = Annotated[list[Literal["era", "channel", "process"]], OneOrMore]


class UpDown(Section):
    """The two sides of a variation. Without `down`, the templates of `up` are mirrored."""

    up: Expression
    down: Expression | None = None


class RateChange(Section):
    """Signed changes of a rate at plus and minus one sigma."""

    up: Fraction = Field(gt=-1, le=5)
    down: Fraction = Field(gt=-1, le=5)


def _kind_of_size(value: Any) -> str:
    if isinstance(value, RateSizes) or (isinstance(value, dict) and not value.keys() & {"up", "down"}):
        return "<sizes>"
    return "<sides>" if isinstance(value, dict | RateChange) else "<fraction>"


Size = Annotated[
    Annotated[Fraction, Field(gt=0, le=5), Tag("<fraction>")]
    | Annotated[RateChange, Tag("<sides>")]
    | Annotated["RateSizes", Tag("<sizes>")],
    Discriminator(_kind_of_size),
]


class RateSizes(Section):
    """The size of a rate uncertainty for each process, channel or era; one that is not named has none."""

    processes: dict[str, Size] = {}
    channels: dict[str, Size] = {}
    eras: dict[str, Size] = {}

    @model_validator(mode="after")
    def _one_scope(self) -> Self:
        if sum(bool(getattr(self, scope)) for scope in SCOPES) != 1:
            raise ValueError("give 'up' and 'down', or sizes by one of 'processes', 'channels' and 'eras'")
        return self


def rate_factors(size: float | RateChange | RateSizes | None, place: Mapping[str, str]) -> tuple[float, float]:
    """The factors at minus and plus one sigma.

    Args:
        size: The `rate` of an uncertainty.
        place: The name of the process, channel and era, by the keys of `SCOPES`.
    """
    if isinstance(size, RateSizes):
        scope = next(scope for scope in SCOPES if getattr(size, scope))
        return rate_factors(getattr(size, scope).get(place[scope]), place)
    if isinstance(size, RateChange):
        return 1 + size.down, 1 + size.up
    return (1 / (1 + size), 1 + size) if size else (1.0, 1.0)


class Scoped(Section):
    """Where a parameter applies, by default everywhere, and whether it is one for each era, channel or process."""

    processes: Names | None = None
    channels: Names | None = None
    eras: Names | None = None
    split: Split = []
    group: str | None = None

    def named(self) -> Iterator[tuple[Key, str, str]]:
        """Each process, channel and era that it names: the key below this entry, the scope and the name."""
        for scope in SCOPES:
            yield from (((scope,), scope, name) for name in getattr(self, scope) or ())


class Samples(Section):
    """The alternative datasets of each side. Without `down`, the templates of `up` are mirrored."""

    up: Names = Field(min_length=1)
    down: Names | None = Field(None, min_length=1)


def _up_alone(value: Any) -> Any:
    return {"up": value} if isinstance(value, str | list) else value


class Uncertainty(Scoped):
    """One nuisance parameter: a change of rate, of the event weight, of input columns, or of the sample."""

    rate: Size | None = None
    weight: UpDown | None = None
    shift: dict[str, UpDown] | None = Field(None, min_length=1)
    sample: Annotated[Samples | None, BeforeValidator(_up_alone)] = None
    envelope: WeightList | None = None
    hessian: WeightList | None = None
    replicas: WeightList | None = None
    separate: bool = False
    keep_yield: KeepYield = False
    scores_unaffected: bool = False
    shape_only: bool = False
    symmetrise: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(map(repr, KINDS))}")
        if self.separate and not (self.hessian or self.replicas):
            raise Mistake(("separate",), "only 'hessian' and 'replicas' have members to separate")
        if len({sides.down is None for sides in (self.shift or {}).values()}) > 1:
            raise Mistake(("shift",), "give 'down' for all columns, or for none to mirror 'up'")
        for key in ("shape_only", "symmetrise"):
            if self.rate is not None and getattr(self, key):
                raise Mistake((key,), "this is for templates, and a 'rate' has none")
        return self

    @property
    def combination(self) -> Combination | None:
        """Its kind, if it is a list of weights."""
        return next((kind for kind in get_args(Combination) if getattr(self, kind)), None)

    @property
    def members(self) -> list[str]:
        """The weights of such a list."""
        return self.envelope or self.hessian or self.replicas or []

    def separated(self, name: str) -> dict[str, "Uncertainty"]:
        """Itself by its name, or with `separate` a mirrored `weight` for each member, all in one group."""
        if not (self.separate and self.combination):
            return {name: self}
        common = {self.combination: None, "separate": False, "group": self.group or name}
        return {
            f"{name}_{number}": self.model_copy(update=common | {"weight": UpDown(up=weight)})
            for number, weight in enumerate(separate_members(self.combination, self.members), 1)
        }

    @property
    def samples(self) -> dict[str, list[str]]:
        """The alternative datasets, by side."""
        return {side: names for side, names in self.sample or () if names}

    @property
    def is_one_sided(self) -> bool:
        """Whether only `up` is computed from events."""
        return any(sides.down is None for sides in [*(self.shift or {}).values(), *filter(None, [self.weight])])

    def named(self) -> Iterator[tuple[Key, str, str]]:
        yield from super().named()
        yield from _named_in(self.rate, ("rate",))


def _named_in(size: float | RateChange | RateSizes | None, key: Key) -> Iterator[tuple[Key, str, str]]:
    for scope in SCOPES if isinstance(size, RateSizes) else ():
        for name, inner in getattr(size, scope).items():
            yield (*key, scope, name), scope, name
            yield from _named_in(inner, (*key, scope, name))


class Normalisation(Scoped):
    """A free factor `mu_NAME` on some backgrounds."""

    processes: Names = Field(min_length=1)
    bounds: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.bounds is None:
            return self
        lower, upper = self.bounds
        if not 0 <= lower <= 1 <= upper or lower == upper:
            raise Mistake(("bounds",), "give a lower bound from 0 to 1 and a higher one of 1 or more, as in [0.5, 2]")
        return self


def parameter_groups(config: Any, parameters: Iterable[str]) -> dict[str, list[str]]:
    """The parameters of each group, from the entries' `group` and the patterns of `fit.groups`.

    Args:
        config: The analysis, with `uncertainties`, `normalisations` and `fit.groups`.
        parameters: The names in the workspace.
    """
    entries = config.uncertainties | {f"mu_{name}": each for name, each in config.normalisations.items()}
    groups: dict[str, list[str]] = {}
    for parameter in parameters:
        # The parameters of one entry are named NAME_..., where the longest such name is the one that is meant.
        owner = max((name for name in entries if f"{parameter}_".startswith(f"{name}_")), key=len, default=None)
        found = [entries[owner].group] if owner else []
        for group, patterns in config.fit.groups.items():
            found += [group for pattern in patterns if fnmatch.fnmatchcase(parameter, pattern)]
        for group in dict.fromkeys(filter(None, found)):
            groups.setdefault(group, []).append(parameter)
    return groups
