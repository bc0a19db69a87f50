"""The sections that say which events to read and how to weight them."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, Tag, model_validator

from analysis.config.base import Expression, Key, Mistake, Names, OneOrMore, Positive, Section
from analysis.config.corrections import Correction, Jets, Lookup, text_or
from analysis.config.friends import Friend

FB_PER_PB = 1000
GENERATOR_WEIGHT = "genWeight"
BUILT_IN_SELECTIONS = ("vh_bb",)
MAX_KEPT_OBJECTS = 20
Numbers = Annotated[list[float], OneOrMore]


class Dataset(Section):
    files: Names = []
    process: str | None = None
    process_column: str | None = None
    data: bool = False
    from_data: bool = False
    subtract: Names = []
    replaces: Names = []
    selection_options: dict[str, Any] = {}
    cross_section: Positive | None = None
    sum_of_weights: Positive | None = None
    unskimmed: bool = False
    generator_weight: Expression | None = None
    tree: str | None = None
    friends: Annotated[list[Friend], OneOrMore] = []
    event_id: Names | None = None
    cut: Expression | None = None
    weight: Expression | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        normalisation = [key for key in ("sum_of_weights", "unskimmed", "generator_weight") if getattr(self, key)]
        if self.data:
            for key in (
                "process",
                "process_column",
                "cross_section",
                "weight",
                "from_data",
                "replaces",
                *normalisation,
            ):
                if getattr(self, key):
                    cause = "collision data belong to no process and carry no weight; remove this key"
                    raise Mistake((key,), f"{cause}, or for a background from data say 'from_data' in place of 'data'")
        elif self.from_data:
            for key in ("process_column", "cross_section", "replaces", *normalisation):
                if getattr(self, key):
                    raise Mistake((key,), "this key is for simulation, and the dataset holds collisions; remove it")
        elif self.process and self.process_column:
            raise ValueError("give either 'process' or 'process_column'")
        elif self.cross_section is None:
            if normalisation:
                raise Mistake((normalisation[0],), "this has no effect without a 'cross_section'")
            if not self.weight:
                raise ValueError(
                    "give a 'cross_section' in pb, or a 'weight' that is already scaled to the luminosity "
                    "(weight: 1 if each row is one expected event), or say 'data: true'"
                )
        elif self.sum_of_weights and self.unskimmed:
            raise ValueError("give either 'sum_of_weights' or 'unskimmed'")
        elif self.generator_weight not in (None, GENERATOR_WEIGHT) and len(normalisation) == 1:
            cause = "the Runs tree holds the sum of genWeight, not of this; give 'sum_of_weights' or 'unskimmed: true'"
            raise Mistake(("generator_weight",), cause)
        if self.subtract and not self.from_data:
            raise Mistake(("subtract",), "simulation is subtracted only from a dataset with 'from_data: true'")
        if self.subtract and not (self.cut or self.selection_options):
            cause = (
                "give the 'cut' or the 'selection_options' that pick this dataset's events, to pick the simulated ones"
            )
            raise Mistake(("subtract",), cause)
        return self

    @property
    def is_collisions(self) -> bool:
        """Whether the files hold recorded events: those to fit, or those that estimate a background."""
        return self.data or self.from_data

    def subtracted_from(self, estimate: "Dataset") -> "Dataset":
        """This simulation, selected and weighted as an estimate from data is, and with the opposite sign."""
        cuts = [f"({cut})" for cut in (self.cut, estimate.cut) if cut]
        update = {
            "process": estimate.process,
            "cut": " and ".join(cuts) or None,
            "weight": f"-({self.weight or 1}) * ({estimate.weight or 1})",
            "selection_options": self.selection_options | estimate.selection_options,
        }
        return self.model_copy(update=update)


def _named_by_themselves(value: Any) -> Any:
    """A list of expressions is short for a mapping in which each is its own name."""
    if isinstance(value, dict):
        return value
    named: dict[str, Any] = {}
    for item in value if isinstance(value, list) else [value]:
        for name, expression in item.items() if isinstance(item, dict) else [(str(item), item)]:
            if name in named:
                raise ValueError(f"{name!r} is listed twice")
            named[name] = expression
    return named


NamedExpressions = Annotated[dict[str, Expression], BeforeValidator(_named_by_themselves)]


class ObjectExpressions(Section):
    """One entry of `selection.objects`; see `analysis.events.object_lists.ObjectList`."""

    pt: Expression
    phi: Expression
    eta: Expression | None = None
    mass: Expression | None = None
    fields: NamedExpressions = {}
    where: Expression | None = None
    keep: int | None = Field(None, ge=0, le=MAX_KEPT_OBJECTS)
    sort_by: str = "pt"


class Expressions(Section):
    """A selection with no Python."""

    define: dict[str, Expression] = {}
    cuts: NamedExpressions = {}
    features: NamedExpressions = {}
    objects: dict[str, ObjectExpressions] = {}
    feature_sets: dict[str, Names] = {}
    channels: dict[str, Expression] = {}
    weight: Expression | None = None


NO_SELECTION = Expressions.model_construct()  # validating would build the model on every start
Selection = Annotated[Annotated[str, Tag("<text>")] | Annotated[Expressions, Tag("<section>")], text_or(Expressions)]


def split_selection(selection: str) -> tuple[str, str] | None:
    """The file and function of `my_file.py:my_function`."""
    match = re.fullmatch(r"(.+\.py):(\w+)", selection)
    return (match[1], match[2]) if match else None


class Era(Section):
    luminosity: Positive | None = None
    golden_json: str | None = None
    selection_options: dict[str, Any] = {}
    filters: NamedExpressions = {}
    lookups: dict[str, Lookup] = {}
    jets: Jets | None = None
    corrections: dict[str, Correction] = {}
    datasets: dict[str, Dataset] = {}


class EraDataset(NamedTuple):
    """A dataset in its era. One that is subtracted from an estimate names the source it copies as `subtracted`."""

    name: str
    era: str
    luminosity: float | None
    entry: Dataset
    subtracted: str = ""

    @property
    def own_name(self) -> str:
        """The name within the era of the entry that lists its files."""
        name = self.subtracted or self.name
        return name.removeprefix(f"{self.era}/") if self.era else name

    @property
    def collision_group(self) -> str | None:
        """The same for datasets that may hold one collision, which must count once; None for simulation."""
        dataset = self.entry
        if dataset.from_data:
            return repr((self.era, dataset.process, dataset.cut, dataset.weight, dataset.selection_options))
        return repr(self.era) if dataset.data else None

    @property
    def is_nominal(self) -> bool:
        """Whether its events are a part of the nominal prediction."""
        return not (self.entry.data or self.entry.replaces)

    def may_hold(self, processes: list[str] | None) -> bool:
        """Return whether any of its events may be of these processes; None stands for all. Data are of none."""
        if self.entry.data:
            return False
        return not processes or bool(self.entry.process_column) or self.entry.process in processes

    @property
    def key(self) -> Key:
        return (*era_key(self.era), "datasets", self.own_name)


def has_data(datasets: Mapping[str, EraDataset]) -> bool:
    """Return whether any of the datasets, such as an analysis's `all_datasets`, holds collision data."""
    return any(dataset.entry.data for dataset in datasets.values())


def era_key(era: str) -> Key:
    """The key of an era's section; an analysis without eras has the entries at its top level."""
    return ("eras", era) if era else ()


class Inputs(Era):
    """A one-era analysis is its own era."""

    selection: Selection | None = None
    selection_files: Names = []
    tree: str | None = None
    event_id: Names | None = None
    placeholders: dict[str, Numbers] | Numbers = []
    eras: dict[str, Era] = {}

    @cached_property
    def all_datasets(self) -> dict[str, EraDataset]:
        """All datasets of all eras, named `era/dataset` where there are eras, and those that estimates subtract."""
        sources = {}
        for era, period in self.all_eras.items():
            prefix = f"{era}/" if era else ""
            for key, dataset in period.datasets.items():
                sources[prefix + key] = EraDataset(prefix + key, era, period.luminosity, dataset)
                for other in filter(period.datasets.__contains__, dataset.subtract):
                    name, copy = f"{prefix}{key} minus {other}", period.datasets[other].subtracted_from(dataset)
                    sources[name] = EraDataset(name, era, period.luminosity, copy, prefix + other)
        return sources

    @cached_property
    def processes_from_data(self) -> dict[str, list[str]]:
        """The backgrounds that collisions estimate, each with the simulated processes that are subtracted from it."""
        subtracted: dict[str, set[str]] = {}
        for source in self.all_datasets.values():
            if source.entry.from_data:
                subtracted.setdefault(str(source.entry.process), set())
            elif source.subtracted:
                simulated = self.all_datasets[source.subtracted].entry.process
                subtracted[str(source.entry.process)].add(str(simulated))
        return {estimate: sorted(subtracted[estimate]) for estimate in sorted(subtracted)}

    @cached_property
    def all_eras(self) -> dict[str, Era]:
        """The eras, with what they take over from the top level; a single one has an empty name."""
        return {
            name: Era.model_construct(
                luminosity=era.luminosity,
                golden_json=era.golden_json or self.golden_json,
                selection_options=self.selection_options | era.selection_options,
                filters=self.filters | era.filters,
                lookups=self.lookups | era.lookups,
                jets=era.jets or self.jets,
                corrections=self.corrections | era.corrections,
                datasets={key: self._with_defaults(key, era.datasets) for key in era.datasets},
            )
            for name, era in (self.eras or {"": self}).items()
        }

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        for cached in ("all_datasets", "all_eras", "processes_from_data"):
            vars(copy).pop(cached, None)
        return copy

    def _with_defaults(self, name: str, datasets: Mapping[str, Dataset]) -> Dataset:
        dataset = datasets[name]
        if dataset.replaces and (replaced := datasets.get(dataset.replaces[0])):
            name = replaced.process or dataset.replaces[0]
        process = None if dataset.data or dataset.process_column else dataset.process or name
        return dataset.model_copy(update={"tree": dataset.tree or self.tree, "process": process})
