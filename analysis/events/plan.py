"""What to do with each chunk of a dataset, as one value that can be hashed and sent to a batch job."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from analysis.config.base import Section
from analysis.config.checks import local_path
from analysis.config.classifier import External
from analysis.config.inputs import NO_SELECTION, Correction, Expressions, Source, UpDown, Varied, split_selection
from analysis.config.model import Analysis
from analysis.config.statistics import Uncertainty
from analysis.events.user_code import UserCode, user_code
from analysis.events.user_source import read_bytes, syntax_digest

REVISION = 1
NOMINAL, WEIGHTS = "nominal", "weights"
SIDES = ("up", "down")
# People edit the built-in selection too, and their own may call it.
BUILT_IN_CODE = [Path(__file__).parent / name for name in ("vh_bb/cuts.py", "vh_bb/features.py", "objects.py")]


class Function(Section):
    """A selection in Python; a built-in one has no code of the user's."""

    name: str
    options: dict[str, Any] = {}
    code: UserCode | None = None


class WeightVariation(Section):
    factor: UpDown
    processes: list[str] | None


class Shift(Section):
    columns: dict[str, str]
    processes: list[str] | None


class Plan(Section):
    dataset: str = ""  # for messages only, and no part of the identity
    tree: str | None = None
    data: bool = False
    process: str | None = None
    process_column: str | None = None
    allowed_processes: list[str] = []
    event_id: list[str] | None = None
    golden_json: str | None = None
    cut: str | None = None
    selection: Function | Expressions = NO_SELECTION
    scores: list[str] = []
    placeholders: dict[str, list[float]] | list[float] = []
    # Where the sum of generator weights comes from; None where the weights are final.
    sum_from: Literal["runs", "events", "configuration"] | None = None
    generator_weight: str | None = None
    weight: str | None = None
    corrections: dict[str, Correction] = {}
    variations: dict[str, WeightVariation] = {}
    shift: Shift | None = None

    def files(self) -> list[Path]:
        """The local files that selecting needs, apart from the events."""
        paths = [self.golden_json, *(correction.file for correction in self.corrections.values())]
        if isinstance(self.selection, Function) and self.selection.code:
            paths += self.selection.code.files
        return sorted({Path(path) for path in paths if path})

    def relocated(self, root: Path) -> Self:
        """The same plan, for copies of its files that lie under `root`."""
        selection = self.selection
        if isinstance(selection, Function) and selection.code:
            selection = selection.model_copy(update={"code": selection.code.relocated(root)})
        moved = self._with_paths(lambda path: str(Path(root, path.lstrip("/"))))
        return moved.model_copy(update={"selection": selection})

    def identity(self, cut_names: bool = True) -> str:
        """A hash of all that selecting depends on.

        Args:
            cut_names: False leaves out the cuts' names, which label the cutflow and change no event.
        """
        content = self._with_paths(_checksum).model_dump(mode="json", exclude={"dataset"})
        if isinstance(self.selection, Function):
            own = self.selection.code.identity(cut_names) if self.selection.code else None
            content["selection"]["code"] = [own, *(syntax_digest(path) for path in BUILT_IN_CODE)]
        elif not cut_names:
            content["selection"]["cuts"] = list(self.selection.cuts.values())
        return hashlib.sha256(json.dumps([REVISION, content]).encode()).hexdigest()[:32]

    def _with_paths(self, change: Callable[[str], str]) -> Self:
        corrections = {name: c.model_copy(update={"file": change(c.file)}) for name, c in self.corrections.items()}
        golden_json = self.golden_json and change(self.golden_json)
        return self.model_copy(update={"corrections": corrections, "golden_json": golden_json})


def _checksum(path: str | Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


class ShapeUncertainty(NamedTuple):
    """Where a shape uncertainty applies; None stands for everywhere."""

    processes: list[str] | None
    channels: list[str] | None
    eras: list[str] | None


def shape_uncertainties(config: Analysis) -> dict[str, ShapeUncertainty]:
    shapes = {
        name: ShapeUncertainty(uncertainty.processes, uncertainty.channels, uncertainty.eras)
        for name, uncertainty in config.uncertainties.items()
        if uncertainty.rate is None
    }
    varied: dict[str, dict[str, Correction]] = {}
    for era, period in config.periods.items():
        for name, correction in period.corrections.items():
            if correction.is_varied:
                varied.setdefault(name, {})[era] = correction
    for name, by_era in varied.items():
        eras = None if len(by_era) == len(config.periods) else list(by_era)
        shapes[name] = ShapeUncertainty(next(iter(by_era.values())).processes, None, eras)
    return shapes


def passes(config: Analysis, source: Source) -> list[str]:
    """The passes over a dataset's files: the nominal one, one for all weights, and two for each shift."""
    uncertainties = _uncertainties(config, source)
    weights = any(each.weight for each in uncertainties.values())
    weights |= any(correction.is_varied for correction in _corrections(config, source).values())
    shifts = [f"{name}:{side}" for name, each in uncertainties.items() if each.shift for side in SIDES]
    return [NOMINAL, *[WEIGHTS] * weights, *shifts]


def make_plan(config: Analysis, source: Source, pass_name: str = NOMINAL) -> Plan:
    if pass_name not in passes(config, source):
        raise ValueError(f"dataset {source.name!r} has no pass {pass_name!r}")
    dataset, period = source.dataset, config.periods[source.era]
    uncertainties = _uncertainties(config, source)

    def rows(processes: list[str] | None) -> list[str] | None:
        return sorted(processes) if processes and dataset.process_column else None

    corrections = {}
    for name, each in _corrections(config, source).items():
        nominal = {key: value.nominal if isinstance(value, Varied) else value for key, value in each.inputs.items()}
        inputs = each.inputs if pass_name == WEIGHTS else nominal
        update = {"file": local_path(config, each.file), "inputs": inputs, "processes": rows(each.processes)}
        corrections[name] = each.model_copy(update=update)
    shift = None
    if pass_name not in (NOMINAL, WEIGHTS):
        name, side = pass_name.rsplit(":", 1)
        columns = {column: getattr(change, side) for column, change in (uncertainties[name].shift or {}).items()}
        shift = Shift(columns=columns, processes=rows(uncertainties[name].processes))
    sum_from: Any = "configuration" if dataset.sum_of_weights else "events" if dataset.unskimmed else "runs"
    return Plan(
        dataset=source.name,
        tree=dataset.tree,
        data=dataset.data,
        process=dataset.process,
        process_column=dataset.process_column,
        allowed_processes=sorted(config.processes) if dataset.process_column else [],
        event_id=config.event_id if dataset.event_id is None else dataset.event_id,
        golden_json=local_path(config, period.golden_json) if dataset.data and period.golden_json else None,
        cut=dataset.cut,
        selection=_selection(config, period.selection_options),
        scores=config.classifier.scores if isinstance(config.classifier, External) else [],
        placeholders=config.placeholders,
        sum_from=sum_from if dataset.cross_section else None,
        generator_weight=dataset.generator_weight,
        weight=dataset.weight,
        corrections=corrections,
        variations={
            name: WeightVariation(factor=each.weight, processes=rows(each.processes))
            for name, each in uncertainties.items()
            if each.weight and pass_name == WEIGHTS
        },
        shift=shift,
    )


def _selection(config: Analysis, options: dict[str, Any]) -> Function | Expressions:
    if not isinstance(config.selection, str):
        selection = config.selection or NO_SELECTION
        overrides = {name: str(value) for name, value in options.items()}
        return selection.model_copy(update={"define": selection.define | overrides})
    options = dict(sorted(options.items()))
    if not split_selection(config.selection):
        return Function(name=config.selection, options=options)
    code = user_code(config.selection, config.path.parent, config.selection_files)
    return Function(name=code.name, options=options, code=code)


def _affects(source: Source, processes: list[str] | None) -> bool:
    dataset = source.dataset
    return not dataset.data and (not processes or bool(dataset.process_column) or dataset.process in processes)


def _uncertainties(config: Analysis, source: Source) -> dict[str, Uncertainty]:
    return {
        name: each
        for name, each in config.uncertainties.items()
        if _affects(source, each.processes) and source.era in (each.eras or [source.era])
    }


def _corrections(config: Analysis, source: Source) -> dict[str, Correction]:
    corrections = config.periods[source.era].corrections
    return {name: each for name, each in corrections.items() if _affects(source, each.processes)}
