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
from analysis.config import Analysis
from analysis.config.classifier import Custom, Kind
from analysis.demo.plan import SimulatedFile, planned_files
from analysis.errors import AnalysisError
from analysis.events.plan import NOMINAL, Plan, make_plan, passes
from analysis.events.readers.files import Chunk
from analysis.events.user_code import UserCode, user_code
from analysis.events.user_source import read_bytes
from analysis.names import safe_name
from tasks import storage, terminal
from tasks.fingerprint import code_fingerprint, fingerprint
from tasks.manifest import InputFile, input_files

DEMO_CONFIG = Path(analysis.__file__).with_name("demo") / "analysis.yaml"
SNAPSHOT_VARIABLE = "CLUSTERBIN_SNAPSHOT"
SIMULATOR = "analysis.demo.simulate:write_file"


class Piece(NamedTuple):
    """One pass over one chunk of one file: the unit of work of the per-file tasks."""

    source: str
    variation: str
    file: InputFile
    chunk: Chunk
    key: str

    @property
    def place(self) -> str:
        """Tells its entries from all others of the analysis, in any pass."""
        return f"{self.source} {self.file.identity} {self.chunk.start} {self.chunk.stop}"


@dataclass
class Project:
    config: Analysis
    _files: dict[str, list[InputFile]] = field(default_factory=dict)
    _plans: dict[tuple[str, str], Plan] = field(default_factory=dict)
    _user_code: dict[str, UserCode] = field(default_factory=dict)
    _pieces: dict[tuple[str, str], list[Piece]] = field(default_factory=dict)
    _identities: dict[tuple[str, str, bool], str] = field(default_factory=dict)
    _at_start: dict[tuple[str, str], str] = field(default_factory=dict)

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

    def plan(self, source: str, variation: str) -> Plan:
        if (source, variation) not in self._plans:
            self._plans[source, variation] = make_plan(self.config, self.config.sources[source], variation)
        return self._plans[source, variation]

    def plan_identity(self, source: str, variation: str, cut_names: bool = True) -> str:
        """As it was at the start of the run."""
        if (source, variation, cut_names) not in self._identities:
            plan = self.plan(source, variation)
            for named in (True, False):
                identity = fingerprint(plan.identity(named), plan.code and code_fingerprint(*plan.code.own_modules))
                self._identities[source, variation, named] = identity
            self._at_start[source, variation] = plan.identity()
        return self._identities[source, variation, cut_names]

    def check_unchanged(self, piece: Piece) -> None:
        """Refuse to store what was read from a file, or selected by code, that has changed since the start."""
        piece.file.check_unchanged()
        if self.plan(piece.source, piece.variation).identity() != self._at_start[piece.source, piece.variation]:
            raise AnalysisError(f"{self.config.path}: the selection's files changed during this run; run again")

    def user_code(self, reference: str) -> UserCode:
        """The object `my_file.py:Name`, with all that it depends on. Jobs receive what has been asked for here."""
        if reference not in self._user_code:
            self._user_code[reference] = user_code(reference, self.config.path.parent, self.config.selection_files)
        return self._user_code[reference]

    def classifier_code(self, settings: Kind) -> str:
        """The fingerprint of what implements a classifier, which is loaded by name and so beyond a stage's reach."""
        if isinstance(settings, Custom):
            return fingerprint(self.user_code(settings.kind))
        return fingerprint(code_fingerprint(settings.code), [_checksum(path) for path in settings.files])

    def variations(self, source: str) -> list[str]:
        return passes(self.config, self.config.sources[source])

    @cached_property
    def has_variations(self) -> bool:
        return any(len(self.variations(source)) > 1 for source in self.config.sources)

    def sources(self, data: bool) -> list[str]:
        return [name for name, source in self.config.sources.items() if source.dataset.data == data]

    def pieces(self, sources: list[str], varied: bool) -> list[Piece]:
        """The nominal pieces of these datasets, or those of all their other passes."""
        return [
            piece
            for source in sources
            for variation in self.variations(source)
            if (variation != NOMINAL) == varied
            for piece in self._pieces_of(source, variation)
        ]

    def _pieces_of(self, source: str, variation: str) -> list[Piece]:
        if (source, variation) not in self._pieces:
            plan, pieces = self.plan_identity(source, variation), []
            for file in self.files(source):
                count = max(1, math.ceil(file.entries / self.config.batch.chunk_size))
                for index in range(count):
                    start, stop = (file.entries * edge // count for edge in (index, index + 1))
                    key = fingerprint(plan, file.identity, start, stop)
                    pieces.append(Piece(source, variation, file, Chunk(file.path, file.identity, start, stop), key))
            self._pieces[source, variation] = pieces
        return self._pieces[source, variation]

    def refuse_shared_files(self, sources: list[str]) -> None:
        """Two patterns that overlap, or a copy of a file, would count its events twice."""
        seen: dict[Any, tuple[str, InputFile]] = {}
        for name in sources:
            era, dataset = self.config.sources[name].era, self.config.sources[name].dataset
            # Collisions that two datasets share are sorted out one by one.
            use = (era, dataset.tree, dataset.cut, dataset.weight, name if dataset.data else None)
            for file in self.files(name):
                other_name, other = seen.setdefault((use, file.identity), (name, file))
                if other is not file and file.entries:
                    raise AnalysisError(
                        f"{self.config.path}: {other.path} (dataset {other_name!r}) and {file.path} (dataset "
                        f"{name!r}) hold the same events, which would count twice; keep one of them, or share the "
                        "events out with a different 'cut' in each dataset"
                    )

    def snapshot(self) -> tuple[bytes, set[Path]]:
        """This project for a batch job, which must neither scan nor see later edits, and the files that it uses."""
        plans = [(name, v, self.plan(name, v)) for name in self.config.sources for v in self.variations(name)]
        content = {
            "path": str(self.config.path),
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            "files": {name: self.files(name) for name in self.config.sources},
            "plans": [(name, variation, plan.model_dump(mode="json")) for name, variation, plan in plans],
            "user_code": {name: code.model_dump(mode="json") for name, code in self._user_code.items()},
        }
        files = {path for _, _, plan in plans for path in plan.files()} | set(self.config.classifier.files)
        return json.dumps(content).encode(), files | {Path(p) for code in self._user_code.values() for p in code.files}

    @classmethod
    def from_snapshot(cls, content: dict[str, Any], root: Path) -> "Project":
        path = Path(content["path"])
        config = Analysis.model_validate(content["config"], context={"path": path})
        classifier = config.classifier.in_folder(Path(root, *path.parent.parts[1:]))
        codes = {name: UserCode.model_validate(code).relocated(root) for name, code in content["user_code"].items()}
        if isinstance(classifier, Custom):
            classifier = classifier.with_shipped(codes.get(classifier.kind))
        return cls(
            config.model_copy(update={"classifier": classifier}),
            {name: [InputFile(*file) for file in files] for name, files in content["files"].items()},
            {(name, v): Plan.model_validate(plan).relocated(root) for name, v, plan in content["plans"]},
            codes,
        )


def _checksum(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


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
