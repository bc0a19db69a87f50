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


class Function(Section):
    """A selection in Python; a built-in one has no code of the user's."""

    name: str
    options: dict[str, Any] = {}
    code: UserCode | None = None


class Plan(Portable):
    """The nominal selection and weights of a dataset. No uncertainty is a part of it."""

    tree: str | None = None
    friends: list[Friend] = []
    data: bool = False
    process: str | None = None
    process_column: str | None = None
    allowed_processes: list[str] = []
    event_id: list[str] | None = None
    golden_json: str | None = None
    cut: str | None = None
    filters: dict[str, str] = {}
    selection: Function | Expressions = NO_SELECTION
    scores: list[str] = []
    needs_features: bool = True
    variables: dict[str, str] = {}  # by channel, for the regions with fixed edges
    placeholders: dict[str, list[float]] | list[float] = []
    # Where the sum of generator weights comes from; None where the weights are final.
    sum_from: Literal["runs", "events", "configuration"] | None = None
    generator_weight: str | None = None
    weight: str | None = None
    jets: JetEnergy | None = None
    corrections: dict[str, Correction] = {}

    @property
    def code(self) -> UserCode | None:
        return self.selection.code if isinstance(self.selection, Function) else None

    @property
    def labels(self) -> dict[str, Any]:
        """What a selection may know about the dataset."""
        return {"is_data": self.data, "dataset": self.dataset, "era": self.era}

    @property
    def cut_expressions(self) -> dict[str, str]:
        """The filters, and the selection's cuts if they are expressions."""
        return self.filters | (self.selection.cuts if isinstance(self.selection, Expressions) else {})

    def files(self) -> list[Path]:
        """The local files that selecting needs, apart from the events."""
        return sorted({*super().files(), *map(Path, self.code.files if self.code else ())})

    def relocated(self, root: Path) -> Self:
        """The same plan, for copies of its files that lie under `root`."""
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
    return [(name if name in kept_names else None, expression) for name, expression in cuts.items()]


def make_plan(config: Analysis, source: EraDataset) -> Plan:
    """The plan of one dataset.

    Args:
        config: The analysis.
        source: One of its datasets.
    """
    dataset, period = source.entry, config.all_eras[source.era]
    sum_from: Any = "configuration" if dataset.sum_of_weights else "events" if dataset.unskimmed else "runs"
    jets = jet_energy(config, source)
    return Plan(
        dataset=source.own_name,
        era=source.era,
        tree=dataset.tree,
        friends=friends_of(source, config),
        data=dataset.is_collisions,
        process=dataset.process,
        process_column=dataset.process_column,
        allowed_processes=sorted(config.processes) if dataset.process_column else [],
        event_id=config.event_id if dataset.event_id is None else dataset.event_id,
        golden_json=local_path(config, period.golden_json) if dataset.is_collisions and period.golden_json else None,
        cut=dataset.cut,
        filters=period.filters,
        selection=_selection(config, period.selection_options | dataset.selection_options),
        scores=config.classifier.scores if isinstance(config.classifier, External) else [],
        needs_features=config.classifier.gives_scores,
        variables={name: region.variable for name, region in config.regions.items() if region.variable},
        placeholders=config.placeholders,
        sum_from=sum_from if dataset.cross_section else None,
        generator_weight=dataset.generator_weight,
        weight=dataset.weight,
        jets=jets if jets and (jets.correction or jets.resolution) else None,
        corrections={name: _central(config, source, each) for name, each in corrections_of(config, source).items()},
    ).with_lookups(lookups_of(config, source.era))


def _central(config: Analysis, source: EraDataset, correction: Correction) -> Correction:
    update = {
        "file": local_path(config, correction.file),
        "inputs": {
            key: each.nominal if isinstance(each, VariedInput) else each for key, each in correction.inputs.items()
        },
        "processes": processes_within(source, correction.processes),
        "varies": None,
        "variations": {},
    }
    return correction.model_copy(update=update)


def _selection(config: Analysis, options: dict[str, Any]) -> Function | Expressions:
    if not isinstance(config.selection, str):
        selection = config.selection or NO_SELECTION
        overrides = {name: str(value) for name, value in options.items()}
        return selection.model_copy(update={"define": selection.define | overrides})
    options = dict(sorted(options.items()))
    if not split_selection(config.selection):
        return Function(name=config.selection, options=options)
    code = user_code(config.selection, config.path.parent, config.selection_files, options)
    return Function(name=code.name, options=options, code=code)
