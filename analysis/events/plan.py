"""What to do with each chunk of a dataset, as one value that can be hashed and sent to a batch job."""

from pathlib import Path
from typing import Any, Literal, Self

from analysis.cache.fingerprints import fingerprint
from analysis.cache.user_code import UserCode, user_code
from analysis.config.base import Section
from analysis.config.classifier import External
from analysis.config.corrections import Before, Correction, VariedInput
from analysis.config.friends import Friend
from analysis.config.inputs import NO_SELECTION, EraDataset, Expressions, split_selection
from analysis.config.model import Analysis
from analysis.config.polynomial import Term
from analysis.config.requirements import local_path
from analysis.events.portable import Portable
from analysis.events.readers.files import friends_of
from analysis.events.variations import (
    JetEnergy,
    corrections_of,
    jet_energy,
    lookups_of,
    processes_within,
)

SumFrom = Literal["runs", "events", "configuration"]
"""Where a dataset's sum of generator weights comes from."""


class Function(Section):
    """A selection in Python; a built-in one has no code of the user's."""

    name: str
    options: dict[str, Any] = {}
    code: UserCode | None = None


class PolynomialPlan(Section):
    """What the `polynomial` of a process asks of one dataset.

    Attributes:
        terms: Its terms.
        places: The values of the parameters at each point.
        origin: The values from which the terms are measured.
        weights: The weight of this dataset's events at each point; None where they do not count.
        is_exact: Whether surplus points must lie on the polynomial, as they need not if the user has set its degree.
        keeps_terms: False if only the yield at the origin is wanted.
    """

    terms: list[Term]
    places: list[dict[str, float]]
    origin: dict[str, float]
    weights: list[str | None]
    is_exact: bool
    keeps_terms: bool


class Plan(Portable):
    """The nominal selection and weights of a dataset. No uncertainty is a part of it."""

    tree: str | None = None
    friends: list[Friend] = []
    data: bool = False
    process: str | None = None
    process_column: str | None = None
    allowed_processes: list[str] = []
    truth_bins: dict[str, dict[str, str]] = {}  # as `Analysis.truth_bins`, for the processes that it may hold
    event_id: list[str] | None = None
    golden_json: str | None = None
    cut: str | None = None
    filters: dict[str, str] = {}
    selection: Function | Expressions = NO_SELECTION
    scores: list[str] = []
    needs_features: bool = True
    variables: dict[str, str] = {}  # by channel, for the regions with fixed edges
    placeholders: dict[str, list[float]] | list[float] = []
    sum_from: SumFrom | None = None  # None where the weights are final
    generator_weight: str | None = None
    weight: str | None = None
    polynomials: dict[str, PolynomialPlan] = {}  # by process
    jets: JetEnergy | None = None
    corrections: dict[str, Correction] = {}

    @property
    def code(self) -> UserCode | None:
        """The user's code of the selection, if there is any."""
        return self.selection.code if isinstance(self.selection, Function) else None

    @property
    def labels(self) -> dict[str, Any]:
        """What a selection may know about the dataset."""
        return {"is_data": self.data, "dataset": self.dataset, "era": self.era}

    @property
    def cut_expressions(self) -> dict[str, str]:
        """The filters, and the selection's cuts if they are expressions."""
        cuts = self.selection.cuts if isinstance(self.selection, Expressions) else {}
        return self.filters | cuts

    def files(self) -> list[Path]:
        """Return the local files that selecting needs, apart from the events."""
        files = set(super().files())
        if self.code:
            files.update(map(Path, self.code.files))
        return sorted(files)

    def relocated(self, root: Path) -> Self:
        """Return the same plan for copies of its files that lie under `root`."""
        moved = super().relocated(root)
        if self.code is None:
            return moved
        selection = self.selection.model_copy(update={"code": self.code.relocated(root)})
        return moved.model_copy(update={"selection": selection})

    def fingerprint(self, cut_names: bool = True) -> str:
        """Return a hash of all that selecting depends on.

        Args:
            cut_names: False leaves out what changes no event, weight or feature. That is the regions' variables, and
                the names of the cuts, apart from those before which a correction keeps a yield.
        """
        content = self.content()
        kept_yields = [correction.keep_yield for correction in self.corrections.values()]
        named_cuts = {kept.before for kept in kept_yields if isinstance(kept, Before)}
        if self.code:
            content["selection"]["code"] = self.code.fingerprint(None if cut_names else named_cuts)
            content |= {"dataset": self.dataset, "era": self.era}  # the code gets these names as metadata
        if not cut_names:
            content |= {"filters": _unnamed(self.filters, named_cuts), "variables": None}
            if isinstance(self.selection, Expressions):
                content["selection"]["cuts"] = _unnamed(self.selection.cuts, named_cuts)
        return fingerprint(content)


def _unnamed(cuts: dict[str, str], kept_names: set[str]) -> list[tuple[str | None, str]]:
    """Return the cuts in their order, with None for each name that is not to be kept."""
    return [(name if name in kept_names else None, expression) for name, expression in cuts.items()]


def make_plan(config: Analysis, dataset: EraDataset) -> Plan:
    """Return the plan of one of an analysis's datasets."""
    entry = dataset.entry
    era = config.all_eras[dataset.era]
    golden_json = None
    if entry.is_collisions and era.golden_json:
        golden_json = local_path(config, era.golden_json)
    jets = jet_energy(config, dataset)
    if jets and not (jets.correction or jets.resolution):
        jets = None  # the nominal jets are the stored ones
    corrections = {}
    for name, correction in corrections_of(config, dataset).items():
        corrections[name] = _central(config, dataset, correction)

    plan = Plan(
        dataset=dataset.own_name,
        era=dataset.era,
        tree=entry.tree,
        friends=friends_of(dataset, config),
        data=entry.is_collisions,
        process=entry.process,
        process_column=entry.process_column,
        allowed_processes=sorted(config.processes) if entry.process_column else [],
        truth_bins={name: bins for name, bins in config.truth_bins.items() if dataset.may_hold([name])},
        event_id=config.event_id if entry.event_id is None else entry.event_id,
        golden_json=golden_json,
        cut=entry.cut,
        filters=era.filters,
        selection=_selection(config, era.selection_options | entry.selection_options),
        scores=config.classifier.scores if isinstance(config.classifier, External) else [],
        needs_features=config.classifier.gives_scores,
        variables={name: region.variable for name, region in config.regions.items() if region.variable},
        placeholders=config.placeholders,
        sum_from=_sum_from(dataset),
        generator_weight=entry.generator_weight,
        weight=entry.weight,
        polynomials=_polynomials(config, dataset),
        jets=jets,
        corrections=corrections,
    )
    return plan.with_lookups(lookups_of(config, dataset.era))


def _polynomials(config: Analysis, dataset: EraDataset) -> dict[str, PolynomialPlan]:
    """Return the plan of each process with a polynomial that a dataset may hold.

    An alternative sample has the points of what it replaces. Simulation that is subtracted from an estimate counts
    as it is predicted.
    """
    simulation = config.all_datasets[dataset.subtracted] if dataset.subtracted else dataset
    name_in_points = dataset.entry.replaces[0] if dataset.entry.replaces else dataset.own_name
    plans = {}
    for name, process in config.processes.items():
        polynomial = process.polynomial
        if polynomial is None or not simulation.may_hold([name]):
            continue
        plans[dataset.entry.process or name] = PolynomialPlan(
            terms=polynomial.terms,
            places=polynomial.places,
            origin={parameter: config.parameters[parameter].value for parameter in polynomial.parameters},
            weights=polynomial.weights_of(name_in_points),
            is_exact=polynomial.degree is None,
            keeps_terms=not dataset.subtracted,
        )
    return plans


def _sum_from(dataset: EraDataset) -> SumFrom | None:
    entry = dataset.entry
    if not entry.cross_section:
        return None
    if entry.sum_of_weights:
        return "configuration"
    return "events" if entry.unskimmed else "runs"


def _central(config: Analysis, dataset: EraDataset, correction: Correction) -> Correction:
    """Return a correction without its variations, so that changing those reruns no selection."""
    inputs = {}
    for name, given in correction.inputs.items():
        inputs[name] = given.nominal if isinstance(given, VariedInput) else given
    update = {
        "file": local_path(config, correction.file),
        "inputs": inputs,
        "processes": processes_within(dataset, correction.processes),
        "varies": None,
        "variations": {},
    }
    return correction.model_copy(update=update)


def _selection(config: Analysis, options: dict[str, Any]) -> Function | Expressions:
    """Return the selection with a dataset's options: the arguments of a function, or definitions for expressions."""
    if not isinstance(config.selection, str):
        selection = config.selection or NO_SELECTION
        overrides = {name: str(value) for name, value in options.items()}
        return selection.model_copy(update={"define": selection.define | overrides})
    options = dict(sorted(options.items()))
    if not split_selection(config.selection):
        return Function(name=config.selection, options=options)
    code = user_code(config.selection, config.path.parent, config.selection_files, options)
    return Function(name=code.name, options=options, code=code)
