"""A configuration together with its input files: all that is known before any task runs."""

import functools
import itertools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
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
    """A chunk together with its dataset and its file: the work of one branch of a task.

    `key` is the fingerprint of the chunk and of its dataset's plan.
    """

    dataset: str
    file: InputFile
    chunk: Chunk
    key: str

    @property
    def chunk_id(self) -> str:
        """A text that tells its entries from all others of the analysis."""
        return f"{self.dataset} {self.file.identity} {self.chunk.start} {self.chunk.stop}"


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
        """The frozen analysis that the configuration names, if it names one."""
        return read_manifest(self.config)

    @cached_property
    def simulated(self) -> list[SimulatedFile]:
        """The files that `SimulateEvents` is to write; none for an analysis of the user's own files."""
        return planned_files(self.config)

    def simulated_file(self, planned: SimulatedFile) -> InputFile:
        """Return the file that `SimulateEvents` writes, which may not exist yet."""
        path = self.simulated_target(planned).abspath
        return InputFile(path, size=None, mtime=None, entries=planned.entries, identity=_simulated_fingerprint(planned))

    def simulated_of(self, dataset: str) -> list[SimulatedFile]:
        """Return those of the `simulated` files that belong to a dataset."""
        return [planned for planned in self.simulated if planned.dataset == dataset]

    def simulated_target(self, planned: SimulatedFile) -> storage.File:
        """Return the target to which `SimulateEvents` writes a planned file."""
        name = f"{safe_name(Path(planned.name).stem)}_{_simulated_fingerprint(planned)}.root"
        return storage.file(storage.folder("SimulateEvents"), name)

    def files(self, dataset: str) -> list[InputFile]:
        """Return the input files of a dataset, whether simulated here or the user's."""
        if dataset not in self._files:
            simulated = [self.simulated_file(planned) for planned in self.simulated_of(dataset)]
            self._files[dataset] = simulated or input_files(self.config, dataset)
        return self._files[dataset]

    def plan(self, dataset: str) -> Plan:
        """Return the instructions for reading and selecting a dataset's events."""
        if dataset not in self._plans:
            self._plans[dataset] = make_plan(self.config, self.config.all_datasets[dataset])
        return self._plans[dataset]

    def plan_fingerprint(self, dataset: str, cut_names: bool = True) -> str:
        """Return `Plan.fingerprint` of a dataset, as it was at the start of the run."""
        if (dataset, cut_names) not in self._plan_fingerprints:
            self._plan_fingerprints[dataset, cut_names] = self.plan(dataset).fingerprint(cut_names)
        return self._plan_fingerprints[dataset, cut_names]

    def variations(self, dataset: str) -> dict[str, Variation]:
        """Return the shape uncertainties that affect a dataset."""
        if dataset not in self._variations:
            self._variations[dataset] = plan_variations(self.config, self.config.all_datasets[dataset])
        return self._variations[dataset]

    def variation_fingerprints(self, dataset: str) -> dict[str, str]:
        """Return the fingerprint of each of a dataset's `variations`, as it was at the start of the run."""
        if dataset not in self._variation_fingerprints:
            fingerprints = {}
            for uncertainty in self.variations(dataset):
                fingerprints[uncertainty] = self._variation_fingerprint(dataset, uncertainty)
            self._variation_fingerprints[dataset] = fingerprints
        return self._variation_fingerprints[dataset]

    def _variation_fingerprint(self, dataset: str, uncertainty: str) -> str:
        """Return the fingerprint of one variation as it is now."""
        variation = self.variations(dataset)[uncertainty]
        if yield_keepers(self.plan(dataset), {uncertainty: variation}):  # the yield may be that before a named cut
            return fingerprint(variation, self.plan_fingerprint(dataset))
        return variation.fingerprint()

    def plot_variables(self, era: str) -> PlotVariables:
        """Return the variables that the configuration lists for the control plots of an era."""
        if era not in self._plot_variables:
            self._plot_variables[era] = plot_variables(self.config, era)
        return self._plot_variables[era]

    def plot_variables_fingerprint(self, era: str) -> str:
        """Return the fingerprint of an era's `plot_variables`, as it was at the start of the run."""
        name_in_messages = f"a look-up of the plots {era}".strip()
        return self._watch(name_in_messages, self.plot_variables(era).fingerprint)

    def check_unchanged(self, piece: Piece, uncertainty: str | None = None) -> None:
        """Refuse to store what was read from a file, or selected by code, that has changed since the start."""
        dataset = piece.dataset
        piece.file.check_unchanged()
        is_same = self.plan(dataset).fingerprint() == self.plan_fingerprint(dataset)
        if uncertainty:
            at_start = self.variation_fingerprints(dataset)[uncertainty]
            is_same &= self._variation_fingerprint(dataset, uncertainty) == at_start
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
        checksums = []
        for path in settings.files:
            current_checksum = functools.partial(file_checksum, path)
            checksums.append(self._watch(str(path), current_checksum))
        return [code_fingerprint(settings.code), checksums]

    @cached_property
    def has_variations(self) -> bool:
        """Whether a shape uncertainty affects any dataset."""
        return any(self.variations(dataset) for dataset in self.config.all_datasets)

    @property
    def simulated_datasets(self) -> list[str]:
        """The names of the datasets without `data: true`."""
        return [name for name, dataset in self.config.all_datasets.items() if not dataset.entry.data]

    def pieces(self, dataset: str) -> list[Piece]:
        """Return a dataset's files, each cut into equal chunks of at most `batch.chunk_size` entries."""
        if dataset not in self._pieces:
            plan = self.plan_fingerprint(dataset)
            pieces = []
            for file in self.files(dataset):
                for chunk in _equal_chunks(file, self.config.batch.chunk_size):
                    key = fingerprint(plan, file.identity, chunk.start, chunk.stop)
                    pieces.append(Piece(dataset, file, chunk, key))
            self._pieces[dataset] = pieces
        return self._pieces[dataset]

    def refuse_shared_files(self, datasets: list[str]) -> None:
        """Refuse two patterns that overlap, or a copy of a file, which would count its events twice."""
        first_seen: dict[Any, tuple[str, InputFile]] = {}
        for name in datasets:
            use = self._use_of_files(name)
            for file in self.files(name):
                other_name, other = first_seen.setdefault((use, file.identity), (name, file))
                if other is not file and file.entries:
                    raise AnalysisError(
                        f"{self.config.path}: {other.path} (dataset {other_name!r}) and {file.path} (dataset "
                        f"{name!r}) hold the same events, which would count twice; keep one of them, or share the "
                        "events out with a different 'cut' in each dataset"
                    )

    def _use_of_files(self, name: str) -> tuple[Any, ...]:
        """Return a key that is equal for two datasets if they would take the same events from a file."""
        dataset = self.config.all_datasets[name]
        entry = dataset.entry
        options = json.dumps(entry.selection_options, default=str)
        # Collisions that two datasets share are sorted out one by one.
        may_share = entry.is_collisions or entry.replaces
        return dataset.era, entry.tree, entry.cut, entry.weight, options, name if may_share else None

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
        datasets = self.config.all_datasets
        content = {
            "path": str(self.config.path),
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            "files": {name: self.files(name) for name in datasets},
            "plans": _dumped({name: self.plan(name) for name in datasets}),
            "variations": {name: _dumped(self.variations(name)) for name in datasets},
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
        for dataset, files in content["files"].items():
            project._files[dataset] = [InputFile.restored(file) for file in files]
            project._variations[dataset] = _relocated(Variation, content["variations"][dataset], root)
        return project


def _equal_chunks(file: InputFile, max_entries: int) -> list[Chunk]:
    """Cut a file into as few chunks as can be. An empty file has one too."""
    n_chunks = max(1, math.ceil(file.entries / max_entries))
    edges = [file.entries * index // n_chunks for index in range(n_chunks + 1)]
    return [Chunk(file.path, file.identity, start, stop, file.replicas) for start, stop in itertools.pairwise(edges)]


def _simulated_fingerprint(planned: SimulatedFile) -> str:
    """Return the fingerprint of a file that we simulate, which also serves as its `identity`."""
    return fingerprint(planned, code_fingerprint(SIMULATOR))


def _dumped(sections: Mapping[str, Section]) -> dict[str, Any]:
    """Return each of these models as plain values for JSON."""
    return {name: section.model_dump(mode="json") for name, section in sections.items()}


def _relocated(kind: type[Portable | UserCode], dumped: dict[str, Any], root: Path) -> dict[str, Any]:
    """Return the models that `_dumped` stored, with their paths moved to the job's copies under `root`."""
    return {name: kind.model_validate(content).relocated(root) for name, content in dumped.items()}


def original_of(path: str) -> str:
    """Return the real path of a user's file; for a job's copy, that of the file on the submit node."""
    real_path = os.path.realpath(path)
    if snapshot := os.environ.get(SNAPSHOT_VARIABLE):
        return real_path.removeprefix(f"{snapshot}/files")
    return real_path


def config_path(argument: str) -> Path:
    """Return the file that --config names; without it ./analysis.yaml if there is one, and else the demo's."""
    if argument:
        return Path(argument).expanduser().absolute()
    if os.path.lexists("analysis.yaml"):
        return Path("analysis.yaml").absolute()
    return DEMO_CONFIG


@functools.cache
def load_project(path: Path, read: Callable[[Path, Sequence[str]], Analysis], settings: tuple[str, ...]) -> Project:
    """Return the project of a configuration file, which is `read` only once. A batch job gets its snapshot."""
    if snapshot := os.environ.get(SNAPSHOT_VARIABLE):
        content = json.loads(Path(snapshot, "project.json").read_bytes())
        return Project.from_snapshot(content, Path(snapshot, "files"))
    name = f"the embedded demo, {path}" if path == DEMO_CONFIG else str(path)
    changes = "".join(f", with {setting}" for setting in settings)
    terminal.say(f"Configuration: {name}{changes}")
    return Project(read(path, settings))
