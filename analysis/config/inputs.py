"""The sections that say which events to read and how to weight them."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, Tag, model_validator

from analysis.config.base import Expression, Key, Mistake, Names, OneOrMore, Positive, Section
from analysis.config.corrections import Correction, Jets, Lookup, text_or
from analysis.config.cross_sections import with_shared_cross_sections
from analysis.config.friends import Friend

FB_PER_PB = 1000
GENERATOR_WEIGHT = "genWeight"
BUILT_IN_SELECTIONS = ("vh_bb",)
MAX_KEPT_OBJECTS = 20
Numbers = Annotated[list[float], OneOrMore]
_NORMALISATION_KEYS = ("sum_of_weights", "unskimmed", "generator_weight")  # these go with a cross section


class Dataset(Section):
    """One entry of `datasets`: some files, what they hold, and how their events are weighted."""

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
        if self.data:
            self._check_data()
        elif self.from_data:
            self._check_estimate()
        else:
            self._check_simulation()
        if self.subtract:
            self._check_subtraction()
        return self

    def _given(self, *keys: str) -> list[str]:
        """Return those of the keys that have a value."""
        return [key for key in keys if getattr(self, key)]

    def _check_data(self) -> None:
        misplaced = self._given(
            "process", "process_column", "cross_section", "weight", "from_data", "replaces", *_NORMALISATION_KEYS
        )
        if misplaced:
            cause = "collision data belong to no process and carry no weight; remove this key"
            raise Mistake((misplaced[0],), f"{cause}, or for a background from data say 'from_data' in place of 'data'")

    def _check_estimate(self) -> None:
        misplaced = self._given("process_column", "cross_section", "replaces", *_NORMALISATION_KEYS)
        if misplaced:
            raise Mistake((misplaced[0],), "this key is for simulation, and the dataset holds collisions; remove it")

    def _check_simulation(self) -> None:
        """Check that there is just one way to tell the process of the events, and one to normalise them."""
        if self.process and self.process_column:
            raise ValueError("give either 'process' or 'process_column'")

        if self.cross_section is None:
            without_effect = self._given(*_NORMALISATION_KEYS)
            if without_effect:
                raise Mistake((without_effect[0],), "this has no effect without a 'cross_section'")
            if not self.weight:
                raise ValueError(
                    "give a 'cross_section' in pb, or a 'weight' that is already scaled to the luminosity "
                    "(weight: 1 if each row is one expected event), or say 'data: true'"
                )
            return

        if self.sum_of_weights and self.unskimmed:
            raise ValueError("give either 'sum_of_weights' or 'unskimmed'")
        sum_is_from_runs_tree = not (self.sum_of_weights or self.unskimmed)
        if sum_is_from_runs_tree and self.generator_weight not in (None, GENERATOR_WEIGHT):
            cause = "the Runs tree holds the sum of genWeight, not of this; give 'sum_of_weights' or 'unskimmed: true'"
            raise Mistake(("generator_weight",), cause)

    def _check_subtraction(self) -> None:
        if not self.from_data:
            raise Mistake(("subtract",), "simulation is subtracted only from a dataset with 'from_data: true'")
        if not (self.cut or self.selection_options):
            cause = "give the 'cut' or the 'selection_options' that pick this dataset's events"
            raise Mistake(("subtract",), f"{cause}, to pick the simulated ones")

    @property
    def is_collisions(self) -> bool:
        """Whether the files hold recorded events: those to fit, or those that estimate a background."""
        return self.data or self.from_data

    def subtracted_from(self, estimate: "Dataset") -> "Dataset":
        """Return this simulation, selected and weighted as an estimate from data is, and with the opposite sign."""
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
    items = value if isinstance(value, list) else [value]
    named: dict[str, Any] = {}
    for item in items:
        mapping = item if isinstance(item, dict) else {str(item): item}
        for name, expression in mapping.items():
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
    """Return the file and the function of `my_file.py:my_function`; None for any other text."""
    match = re.fullmatch(r"(.+\.py):(\w+)", selection)
    return (match[1], match[2]) if match else None


class Era(Section):
    """A span of data taking, with its own luminosity, corrections and datasets."""

    luminosity: Positive | None = None
    golden_json: str | None = None
    selection_options: dict[str, Any] = {}
    filters: NamedExpressions = {}
    lookups: dict[str, Lookup] = {}
    jets: Jets | None = None
    corrections: dict[str, Correction] = {}
    datasets: dict[str, Dataset] = {}


class EraDataset(NamedTuple):
    """A dataset in its era.

    Attributes:
        name: Its key in `Analysis.all_datasets`.
        era: The name of its era; empty in an analysis without eras.
        luminosity: The era's luminosity in 1/fb.
        entry: What the configuration says about it.
        subtracted: If it is simulation that is subtracted from an estimate, the name of the dataset that it copies.
        truth_bins: The further processes into which a `differential` splits its own.
    """

    name: str
    era: str
    luminosity: float | None
    entry: Dataset
    subtracted: str = ""
    truth_bins: tuple[str, ...] = ()

    @property
    def own_name(self) -> str:
        """The name within the era of the entry that lists its files."""
        name = self.subtracted or self.name
        return name.removeprefix(f"{self.era}/") if self.era else name

    @property
    def collision_group(self) -> str | None:
        """A label shared by datasets that may hold the same collision, which must count once; None for simulation."""
        entry = self.entry
        if entry.from_data:
            return repr((self.era, entry.process, entry.cut, entry.weight, entry.selection_options))
        return repr(self.era) if entry.data else None

    @property
    def is_nominal(self) -> bool:
        """Whether its events are a part of the nominal prediction."""
        return not (self.entry.data or self.entry.replaces)

    def may_hold(self, processes: list[str] | None) -> bool:
        """Return whether any of its events may be of these processes; None stands for all. Data are of none."""
        if self.entry.data:
            return False
        if not processes or self.entry.process_column:
            return True
        return any(process in processes for process in (self.entry.process, *self.truth_bins))

    @property
    def key(self) -> Key:
        """Where its entry stands in analysis.yaml."""
        return (*era_key(self.era), "datasets", self.own_name)


def has_data(datasets: Mapping[str, EraDataset]) -> bool:
    """Return whether any of the datasets, such as an analysis's `all_datasets`, holds collision data."""
    return any(dataset.entry.data for dataset in datasets.values())


def era_key(era: str) -> Key:
    """Return the key of an era's section; an analysis without eras has the entries at its top level."""
    return ("eras", era) if era else ()


class Inputs(Era):
    """The keys that say which events to read. It is an `Era` too, since an analysis without eras is its own era."""

    selection: Selection | None = None
    selection_files: Names = []
    sites: Names = []
    tree: str | None = None
    event_id: Names | None = None
    placeholders: dict[str, Numbers] | Numbers = []
    cross_sections: dict[str, Positive] = {}
    eras: dict[str, Era] = {}

    @model_validator(mode="before")
    @classmethod
    def _share_cross_sections(cls, content: Any) -> Any:
        return with_shared_cross_sections(content)

    @cached_property
    def all_datasets(self) -> dict[str, EraDataset]:
        """All datasets of all eras, named `era/dataset` where there are eras, and those that estimates subtract."""
        datasets = {}
        for era_name, era in self.all_eras.items():
            prefix = f"{era_name}/" if era_name else ""
            for key, entry in era.datasets.items():
                name = prefix + key
                truth_bins = tuple(self.truth_bins.get(str(entry.process), ()))
                datasets[name] = EraDataset(name, era_name, era.luminosity, entry, truth_bins=truth_bins)
                for simulated in entry.subtract:
                    if simulated not in era.datasets:  # `check_estimates` reports it
                        continue
                    copy_name = f"{name} minus {simulated}"
                    copy = era.datasets[simulated].subtracted_from(entry)
                    datasets[copy_name] = EraDataset(copy_name, era_name, era.luminosity, copy, prefix + simulated)
        return datasets

    @property
    def truth_bins(self) -> dict[str, dict[str, str]]:
        """For each process with a `differential`, the condition on the events of each process that it is split into."""
        return {}  # the section `processes` is not among these keys

    @cached_property
    def total_luminosity(self) -> float:
        """That of all eras together, in 1/fb. It is 0 if none is given."""
        return sum(era.luminosity or 0.0 for era in self.all_eras.values())

    @cached_property
    def processes_from_data(self) -> dict[str, list[str]]:
        """The backgrounds that collisions estimate, each with the simulated processes that are subtracted from it."""
        subtracted: dict[str, set[str]] = {}
        for dataset in self.all_datasets.values():
            process = str(dataset.entry.process)
            if dataset.entry.from_data:
                subtracted.setdefault(process, set())
            elif dataset.subtracted:
                original = self.all_datasets[dataset.subtracted]
                subtracted[process].add(str(original.entry.process))
        return {estimate: sorted(subtracted[estimate]) for estimate in sorted(subtracted)}

    @cached_property
    def all_eras(self) -> dict[str, Era]:
        """The eras, with what they take over from the top level; a single one has an empty name."""
        eras = self.eras or {"": self}
        return {name: self._completed_era(era) for name, era in eras.items()}

    def _completed_era(self, era: Era) -> Era:
        """Return an era with the settings of the top level wherever it has none of its own."""
        datasets = {name: self._with_defaults(name, era.datasets) for name in era.datasets}
        return Era.model_construct(
            luminosity=era.luminosity,
            golden_json=era.golden_json or self.golden_json,
            selection_options=self.selection_options | era.selection_options,
            filters=self.filters | era.filters,
            lookups=self.lookups | era.lookups,
            jets=era.jets or self.jets,
            corrections=self.corrections | era.corrections,
            datasets=datasets,
        )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a changed copy, which forgets what was derived from the original's keys."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in ("all_datasets", "all_eras", "processes_from_data"):
            vars(copy).pop(cached, None)
        return copy

    def _with_defaults(self, name: str, datasets: Mapping[str, Dataset]) -> Dataset:
        """Return the entry of a dataset with its tree and its process filled in."""
        entry = datasets[name]
        if entry.data or entry.process_column:
            process = None
        elif entry.process:
            process = entry.process
        elif entry.replaces and entry.replaces[0] in datasets:
            replaced = entry.replaces[0]
            process = datasets[replaced].process or replaced
        else:
            process = name
        return entry.model_copy(update={"tree": entry.tree or self.tree, "process": process})
