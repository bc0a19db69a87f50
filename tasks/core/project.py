"""A configuration together with its input files: all that is known before any task runs."""

import functools
import itertools
import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import analysis
from analysis.cache.checksums import file_checksum
from analysis.cache.fingerprints import code_fingerprint, fingerprint
from analysis.cache.user_code import UserCode, user_code
from analysis.config import Analysis
from analysis.config.base import Section
from analysis.config.classifier import Custom, Kind
from analysis.demo.plan import SimulatedFile, planned_files
from analysis.errors import AnalysisError
from analysis.events.plan import Plan, make_plan
from analysis.events.plot_variables import PlotVariables, plot_variables
from analysis.events.portable import Portable
from analysis.events.readers.files import Chunk
from analysis.events.variations import Variation
from analysis.records.frozen import FrozenAnalysis
from analysis.steps.planning import yield_keepers
from analysis.support.text import safe_name
from analysis.systematics import plan_variations
from tasks.core import storage, terminal
from tasks.core.frozen_folder import read_manifest
from tasks.core.input_files import InputFile, input_files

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
    """The files, plans and fingerprints of an analysis. Each is found once, so a run does not see later edits."""

    config: Analysis
    _files: dict[str, list[InputFile]] = field(default_factory=dict)
    _plans: dict[str, Plan] = field(default_factory=dict)
    _variations: dict[str, dict[str, Variation]] = field(default_factory=dict)
    _user_code: dict[str, UserCode] = field(default_factory=dict)
    _plot_variables: dict[str, PlotVariables] = field(default_factory=dict)
    _pieces: dict[str, list[Piece]] = field(default_factory=dict)
    _plan_fingerprints: dict[tuple[str, bool], str] = field(default_factory=dict)
    _variation_fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)
    _watched: dict[str, tuple[Callable[[], str], str]] = field(default_factory=dict)

    @cached_property
    def frozen(self) -> FrozenAnalysis | None:
        return read_manifest(self.config)

    @cached_property
    def simulated(self) -> list[SimulatedFile]:
        return planned_files(self.config)

    def simulated_file(self, planned: SimulatedFile) -> InputFile:
        """Return the file that `SimulateEvents` writes, which may not exist yet."""
        return InputFile(self.simulated_target(planned).abspath, None, None, planned.entries, _simulated(planned))

    def simulated_target(self, planned: SimulatedFile) -> storage.File:
        name = f"{safe_name(Path(planned.name).stem)}_{_simulated(planned)}.root"
        return storage.file(storage.folder("SimulateEvents"), name)

    def files(self, source: str) -> list[InputFile]:
        """Return the input files of a dataset, whether simulated here or the user's."""
        if source not in self._files:
            simulated = [self.simulated_file(planned) for planned in self.simulated if planned.source == source]
            self._files[source] = simulated or input_files(self.config, source)
        return self._files[source]

    def plan(self, source: str) -> Plan:
        if source not in self._plans:
            self._plans[source] = make_plan(self.config, self.config.all_datasets[source])
        return self._plans[source]

    def plan_fingerprint(self, source: str, cut_names: bool = True) -> str:
        """Return `Plan.fingerprint` of a dataset, as it was at the start of the run."""
        if (source, cut_names) not in self._plan_fingerprints:
            self._plan_fingerprints[source, cut_names] = self.plan(source).fingerprint(cut_names)
        return self._plan_fingerprints[source, cut_names]

    def variations(self, source: str) -> dict[str, Variation]:
        """Return the shape uncertainties that affect a dataset."""
        if source not in self._variations:
            self._variations[source] = plan_variations(self.config, self.config.all_datasets[source])
        return self._variations[source]

    def variation_fingerprints(self, source: str) -> dict[str, str]:
        """Return the fingerprint of each of a dataset's `variations`, as it was at the start of the run."""
        if source not in self._variation_fingerprints:
            names = self.variations(source)
            self._variation_fingerprints[source] = {name: self._variation_fingerprint(source, name) for name in names}
        return self._variation_fingerprints[source]

    def _variation_fingerprint(self, source: str, uncertainty: str) -> str:
        variation = self.variations(source)[uncertainty]
        if yield_keepers(self.plan(source), {uncertainty: variation}):  # the yield may be that before a named cut
            return fingerprint(variation, self.plan_fingerprint(source))
        return variation.fingerprint()

    def plot_variables(self, era: str) -> PlotVariables:
        if era not in self._plot_variables:
            self._plot_variables[era] = plot_variables(self.config, era)
        return self._plot_variables[era]

    def plot_variables_fingerprint(self, era: str) -> str:
        return self._watch(f"a look-up of the plots {era}".strip(), self.plot_variables(era).fingerprint)

    def check_unchanged(self, piece: Piece, uncertainty: str | None = None) -> None:
        """Refuse to store what was read from a file, or selected by code, that has changed since the start."""
        source = piece.source
        piece.file.check_unchanged()
        is_same = self.plan(source).fingerprint() == self.plan_fingerprint(source)
        if uncertainty:
            at_start = self.variation_fingerprints(source)[uncertainty]
            is_same &= self._variation_fingerprint(source, uncertainty) == at_start
        if not is_same:
            raise AnalysisError(f"{self.config.path}: the selection's files changed during this run; run again")

    def user_code(self, reference: str, options: Any = None) -> UserCode:
        """Return the object `my_file.py:Name` with all that it depends on, such as files that its `options` name.

        Jobs receive what has been asked for here.
        """
        if reference not in self._user_code:
            folder = self.config.path.parent
            self._user_code[reference] = user_code(reference, folder, self.config.selection_files, options)
        self._watch(reference, self._user_code[reference].fingerprint)
        return self._user_code[reference]

    def _watch(self, name: str, current_fingerprint: Callable[[], str]) -> str:
        """Return the fingerprint that something had at the start, and let `check_user_files` compare it later."""
        if name not in self._watched:
            self._watched[name] = current_fingerprint, current_fingerprint()
        return self._watched[name][1]

    def check_user_files(self) -> None:
        """Refuse to store a result of code or a model that is no longer the one which its fingerprint stands for."""
        for name, (current_fingerprint, at_start) in self._watched.items():
            if current_fingerprint() != at_start:
                raise AnalysisError(f"{name} changed during this run; run again")

    def classifier_code(self, settings: Kind) -> list[Any]:
        """Return what stands for a classifier's code and files, which are loaded by name, beyond a step's reach."""
        if isinstance(settings, Custom):
            return [self.user_code(settings.kind, settings.options)]
        models = [self._watch(str(path), functools.partial(file_checksum, path)) for path in settings.files]
        return [code_fingerprint(settings.code), models]

    @cached_property
    def has_variations(self) -> bool:
        return any(self.variations(source) for source in self.config.all_datasets)

    def sources(self, data: bool) -> list[str]:
        return [name for name, source in self.config.all_datasets.items() if source.entry.data == data]

    def pieces(self, source: str) -> list[Piece]:
        """Return a dataset's files, each cut into equal chunks of at most `batch.chunk_size` entries."""
        if source not in self._pieces:
            plan = self.plan_fingerprint(source)
            pieces = []
            for file in self.files(source):
                count = max(1, math.ceil(file.entries / self.config.batch.chunk_size))
                edges = [file.entries * index // count for index in range(count + 1)]
                for start, stop in itertools.pairwise(edges):
                    chunk = Chunk(file.path, file.identity, start, stop)
                    pieces.append(Piece(source, file, chunk, fingerprint(plan, file.identity, start, stop)))
            self._pieces[source] = pieces
        return self._pieces[source]

    def refuse_shared_files(self, sources: list[str]) -> None:
        """Two patterns that overlap, or a copy of a file, would count its events twice."""
        seen: dict[Any, tuple[str, InputFile]] = {}
        for name in sources:
            era, dataset = self.config.all_datasets[name].era, self.config.all_datasets[name].entry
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
        """Return the user's code, corrections and models that have been asked for."""
        instructions: list[Portable] = [*self._plans.values(), *self._plot_variables.values()]
        for variations in self._variations.values():
            instructions += variations.values()
        files = set(self.config.classifier.files)
        for instruction in instructions:
            files.update(instruction.files())
        for code in self._user_code.values():
            files.update(map(Path, code.files))
        return files

    def snapshot(self) -> tuple[bytes, set[Path]]:
        """Return this project for a batch job, which must neither scan nor see later edits, and the files it uses."""
        sources = self.config.all_datasets
        content = {
            "path": str(self.config.path),
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            "files": {name: self.files(name) for name in sources},
            "plans": _dumped({name: self.plan(name) for name in sources}),
            "variations": {name: _dumped(self.variations(name)) for name in sources},
            "plot_variables": _dumped({era: self.plot_variables(era) for era in self.config.all_eras}),
            "classifier_files": [os.path.abspath(path) for path in self.config.classifier.files],
            "frozen": self.frozen and vars(self.frozen),
            "user_code": _dumped(self._user_code),
        }
        return json.dumps(content).encode(), self.used_files()

    @classmethod
    def from_snapshot(cls, content: dict[str, Any], root: Path) -> "Project":
        """Return the project of a `snapshot`, for a job whose copies of the user's files lie under `root`."""
        config = Analysis.model_validate(content["config"], context={"path": Path(content["path"])})
        codes = _relocated(UserCode, content["user_code"], root)
        classifier = config.classifier.with_copies([Path(f"{root}{file}") for file in content["classifier_files"]])
        if isinstance(classifier, Custom):
            classifier = classifier.with_shipped(codes.get(classifier.kind))

        project = cls(config.model_copy(update={"classifier": classifier}))
        project.frozen = content["frozen"] and FrozenAnalysis(**content["frozen"])
        project._user_code = codes
        project._plans = _relocated(Plan, content["plans"], root)
        project._plot_variables = _relocated(PlotVariables, content["plot_variables"], root)
        for source, files in content["files"].items():
            project._files[source] = [InputFile(*file) for file in files]
            project._variations[source] = _relocated(Variation, content["variations"][source], root)
        return project


def _simulated(planned: SimulatedFile) -> str:
    """The fingerprint of a file that we simulate, which also serves as its identity."""
    return fingerprint(planned, code_fingerprint(SIMULATOR))


def _dumped(sections: Mapping[str, Section]) -> dict[str, Any]:
    return {name: section.model_dump(mode="json") for name, section in sections.items()}


def _relocated(kind: type[Portable | UserCode], dumped: dict[str, Any], root: Path) -> dict[str, Any]:
    return {name: kind.model_validate(content).relocated(root) for name, content in dumped.items()}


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
