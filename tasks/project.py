"""A configuration together with its input files: all that is known before any task runs."""

import functools
import hashlib
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import analysis
from analysis.cache.checksums import read_bytes
from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.cache.user_code import UserCode, user_code
from analysis.config import Analysis
from analysis.config.classifier import Custom, Kind
from analysis.demo.plan import SimulatedFile, planned_files
from analysis.errors import AnalysisError
from analysis.events.plan import Plan, make_plan
from analysis.events.plot_variables import PlotVariables, plot_variables
from analysis.events.readers.files import Chunk
from analysis.events.variations import Variation, plan_variations
from analysis.names import safe_name
from analysis.records.frozen import FrozenAnalysis
from tasks import storage, terminal
from tasks.frozen_folder import read_manifest
from tasks.manifest import InputFile, input_files

DEMO_CONFIG = Path(analysis.__file__).with_name("demo") / "analysis.yaml"
SNAPSHOT_VARIABLE = "CLUSTERBIN_SNAPSHOT"
SIMULATOR = "analysis.demo.simulate:write_file"


class Piece(NamedTuple):
    """One chunk of one file: the unit of work of the per-file tasks. `key` stands for it and for its dataset's plan."""

    source: str
    file: InputFile
    chunk: Chunk
    key: str

    @property
    def place(self) -> str:
        """Tells its entries from all others of the analysis."""
        return f"{self.source} {self.file.identity} {self.chunk.start} {self.chunk.stop}"


@dataclass
class Project:
    """What it finds, it remembers: a run does not see later edits."""

    config: Analysis
    _files: dict[str, list[InputFile]] = field(default_factory=dict)
    _plans: dict[str, Plan] = field(default_factory=dict)
    _variations: dict[str, dict[str, Variation]] = field(default_factory=dict)
    _user_code: dict[str, UserCode] = field(default_factory=dict)
    _plot_variables: dict[str, PlotVariables] = field(default_factory=dict)
    _pieces: dict[str, list[Piece]] = field(default_factory=dict)
    _plan_fingerprints: dict[tuple[str, bool], str] = field(default_factory=dict)
    _identities: dict[str, dict[str, str]] = field(default_factory=dict)
    _watched: dict[str, tuple[Callable[[], str], str]] = field(default_factory=dict)

    @cached_property
    def frozen(self) -> FrozenAnalysis | None:
        return read_manifest(self.config)

    @cached_property
    def simulated(self) -> list[SimulatedFile]:
        return planned_files(self.config)

    def simulated_identity(self, planned: SimulatedFile) -> str:
        return fingerprint(planned, code_fingerprint(SIMULATOR))

    def simulated_target(self, planned: SimulatedFile) -> storage.File:
        name = f"{safe_name(Path(planned.name).stem)}_{self.simulated_identity(planned)}.root"
        return storage.file(storage.folder("SimulateEvents"), name)

    def files(self, source: str) -> list[InputFile]:
        if source not in self._files:
            self._files[source] = [
                InputFile(self.simulated_target(planned).abspath, None, None, planned.entries, identity)
                for planned in self.simulated
                if planned.source == source
                for identity in [self.simulated_identity(planned)]
            ] or input_files(self.config, source)
        return self._files[source]

    def plan(self, source: str) -> Plan:
        if source not in self._plans:
            self._plans[source] = make_plan(self.config, self.config.sources[source])
        return self._plans[source]

    def plan_fingerprint(self, source: str, cut_names: bool = True) -> str:
        if (source, cut_names) not in self._plan_fingerprints:
            self._plan_fingerprints[source, cut_names] = _identity(self.plan(source), cut_names)
        return self._plan_fingerprints[source, cut_names]

    def variations(self, source: str) -> dict[str, Variation]:
        """The shape uncertainties that affect a dataset."""
        if source not in self._variations:
            self._variations[source] = plan_variations(self.config, self.config.sources[source])
        return self._variations[source]

    def variation_fingerprints(self, source: str) -> dict[str, str]:
        """Of each of a dataset's `variations`."""
        if source not in self._identities:
            self._identities[source] = {name: each.fingerprint() for name, each in self.variations(source).items()}
        return self._identities[source]

    def plot_variables(self, era: str) -> PlotVariables:
        if era not in self._plot_variables:
            self._plot_variables[era] = plot_variables(self.config, era)
        return self._plot_variables[era]

    def plot_variables_fingerprint(self, era: str) -> str:
        return self._watch(f"a look-up of the plots {era}".strip(), self.plot_variables(era).fingerprint)

    def yield_keepers(self, source: str) -> list[str]:
        """Those of a dataset's `variations` that change a weight which must keep a yield."""
        kept = {name for name, correction in self.plan(source).corrections.items() if correction.keep_yield}
        return [
            name
            for name, variation in self.variations(source).items()
            if any(each.keep_yield or kept & each.factors.keys() for each in variation.directions.values())
        ]

    def check_unchanged(self, piece: Piece, uncertainty: str | None = None) -> None:
        """Refuse to store what was read from a file, or selected by code, that has changed since the start."""
        piece.file.check_unchanged()
        is_same = _identity(self.plan(piece.source), cut_names=True) == self.plan_fingerprint(piece.source)
        if uncertainty:
            is_same &= (
                self.variations(piece.source)[uncertainty].fingerprint()
                == self.variation_fingerprints(piece.source)[uncertainty]
            )
        if not is_same:
            raise AnalysisError(f"{self.config.path}: the selection's files changed during this run; run again")

    def user_code(self, reference: str) -> UserCode:
        """The object `my_file.py:Name`, with all that it depends on. Jobs receive what has been asked for here."""
        if reference not in self._user_code:
            self._user_code[reference] = user_code(reference, self.config.path.parent, self.config.selection_files)
        self._watch(reference, self._user_code[reference].fingerprint)
        return self._user_code[reference]

    def _watch(self, name: str, identity: Callable[[], str]) -> str:
        if name not in self._watched:
            self._watched[name] = identity, identity()
        return self._watched[name][1]

    def check_user_files(self) -> None:
        """Refuse to store a result of code or a model that is no longer the one which its fingerprint stands for."""
        for name, (identity, at_start) in self._watched.items():
            if identity() != at_start:
                raise AnalysisError(f"{name} changed during this run; run again")

    def classifier_code(self, settings: Kind) -> str:
        """The fingerprint of what implements a classifier, which is loaded by name and so beyond a stage's reach."""
        if isinstance(settings, Custom):
            return fingerprint(self.user_code(settings.kind))
        models = [self._watch(str(path), functools.partial(_checksum, path)) for path in settings.files]
        return fingerprint(code_fingerprint(settings.code), models)

    @cached_property
    def has_variations(self) -> bool:
        return any(self.variations(source) for source in self.config.sources)

    def sources(self, data: bool) -> list[str]:
        return [name for name, source in self.config.sources.items() if source.dataset.data == data]

    def pieces(self, source: str) -> list[Piece]:
        if source not in self._pieces:
            plan, pieces = self.plan_fingerprint(source), []
            for file in self.files(source):
                count = max(1, math.ceil(file.entries / self.config.batch.chunk_size))
                for index in range(count):
                    start, stop = (file.entries * edge // count for edge in (index, index + 1))
                    key = fingerprint(plan, file.identity, start, stop)
                    pieces.append(Piece(source, file, Chunk(file.path, file.identity, start, stop), key))
            self._pieces[source] = pieces
        return self._pieces[source]

    def refuse_shared_files(self, sources: list[str]) -> None:
        """Two patterns that overlap, or a copy of a file, would count its events twice."""
        seen: dict[Any, tuple[str, InputFile]] = {}
        for name in sources:
            era, dataset = self.config.sources[name].era, self.config.sources[name].dataset
            # Collisions that two datasets share are sorted out one by one.
            choice = (dataset.tree, dataset.cut, dataset.weight, json.dumps(dataset.selection_options, default=str))
            use = (era, *choice, name if dataset.is_collisions or dataset.replaces else None)
            for file in self.files(name):
                other_name, other = seen.setdefault((use, file.identity), (name, file))
                if other is not file and file.entries:
                    raise AnalysisError(
                        f"{self.config.path}: {other.path} (dataset {other_name!r}) and {file.path} (dataset "
                        f"{name!r}) hold the same events, which would count twice; keep one of them, or share the "
                        "events out with a different 'cut' in each dataset"
                    )

    @property
    def found_files(self) -> dict[str, list[InputFile]]:
        """The input files of the datasets that have been asked for."""
        return self._files

    def used_files(self) -> set[Path]:
        """The user's code, corrections and models that have been asked for."""
        variations = [each for own in self._variations.values() for each in own.values()]
        instructions = [*self._plans.values(), *variations, *self._plot_variables.values()]
        files = {path for each in instructions for path in each.files()} | set(self.config.classifier.files)
        return files | {Path(path) for code in self._user_code.values() for path in code.files}

    def snapshot(self) -> tuple[bytes, set[Path]]:
        """This project for a batch job, which must neither scan nor see later edits, and the files that it uses."""
        plans = {name: self.plan(name) for name in self.config.sources}
        variations = {name: self.variations(name).values() for name in plans}
        content = {
            "path": str(self.config.path),
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            "files": {name: self.files(name) for name in self.config.sources},
            "plans": {name: plan.model_dump(mode="json") for name, plan in plans.items()},
            "variations": {name: [each.model_dump(mode="json") for each in own] for name, own in variations.items()},
            "plot_variables": {era: self.plot_variables(era).model_dump(mode="json") for era in self.config.periods},
            "classifier_files": [os.path.abspath(path) for path in self.config.classifier.files],
            "frozen": self.frozen and vars(self.frozen),
            "user_code": {name: code.model_dump(mode="json") for name, code in self._user_code.items()},
        }
        return json.dumps(content).encode(), self.used_files()

    @classmethod
    def from_snapshot(cls, content: dict[str, Any], root: Path) -> "Project":
        path = Path(content["path"])
        config = Analysis.model_validate(content["config"], context={"path": path})
        classifier = config.classifier.with_copies([Path(f"{root}{file}") for file in content["classifier_files"]])
        codes = {name: UserCode.model_validate(code).relocated(root) for name, code in content["user_code"].items()}
        if isinstance(classifier, Custom):
            classifier = classifier.with_shipped(codes.get(classifier.kind))
        project = cls(
            config.model_copy(update={"classifier": classifier}),
            {name: [InputFile(*file) for file in files] for name, files in content["files"].items()},
            {name: Plan.model_validate(plan).relocated(root) for name, plan in content["plans"].items()},
            {
                name: {each["name"]: Variation.model_validate(each).relocated(root) for each in own}
                for name, own in content["variations"].items()
            },
            codes,
            {era: PlotVariables.model_validate(own).relocated(root) for era, own in content["plot_variables"].items()},
        )
        project.frozen = content["frozen"] and FrozenAnalysis(**content["frozen"])
        return project


def _identity(plan: Plan, cut_names: bool) -> str:
    """With the code of ours that a user's selection calls."""
    return fingerprint(plan.fingerprint(cut_names), plan.code and code_fingerprint(*plan.code.own_modules))


def _checksum(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def original_of(path: str) -> str:
    """The real path of a user's file; for a job's copy, that of the file on the submit node."""
    snapshot = os.environ.get(SNAPSHOT_VARIABLE)
    return os.path.realpath(path).removeprefix(f"{snapshot}/files" if snapshot else "")


def config_path(argument: str) -> Path:
    if argument:
        return Path(argument).expanduser().absolute()
    return Path("analysis.yaml").absolute() if os.path.lexists("analysis.yaml") else DEMO_CONFIG


@functools.cache
def load_project(path: Path, read: Callable[[Path], Analysis]) -> Project:
    if snapshot := os.environ.get(SNAPSHOT_VARIABLE):
        return Project.from_snapshot(json.loads(Path(snapshot, "project.json").read_bytes()), Path(snapshot, "files"))
    terminal.say(f"Configuration: {'the embedded demo, ' if path == DEMO_CONFIG else ''}{path}")
    return Project(read(path))
