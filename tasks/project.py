"""A configuration together with its input files: all that is known before any task runs."""

import functools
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
from analysis.demo.plan import SimulatedFile, planned_files
from analysis.errors import AnalysisError
from analysis.events.plan import NOMINAL, Plan, make_plan, passes
from analysis.events.readers.files import Chunk
from tasks import storage, terminal
from tasks.fingerprint import fingerprint, safe_name
from tasks.manifest import InputFile, input_files

DEMO_CONFIG = Path(analysis.__file__).with_name("demo") / "analysis.yaml"
SNAPSHOT_VARIABLE = "CLUSTERBIN_SNAPSHOT"
SIMULATION_REVISION = 1


class Piece(NamedTuple):
    """One pass over one chunk of one file: the unit of work of the per-file tasks."""

    source: str
    variation: str
    file: InputFile
    chunk: Chunk
    key: str


@dataclass
class Project:
    config: Analysis
    _files: dict[str, list[InputFile]] = field(default_factory=dict)
    _plans: dict[tuple[str, str], Plan] = field(default_factory=dict)
    _pieces: dict[tuple[str, str], list[Piece]] = field(default_factory=dict)
    _identities: dict[tuple[str, str], str] = field(default_factory=dict)

    @cached_property
    def simulated(self) -> list[SimulatedFile]:
        return planned_files(self.config)

    def simulated_identity(self, planned: SimulatedFile) -> str:
        return fingerprint(planned, SIMULATION_REVISION)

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

    def plan_identity(self, source: str, variation: str) -> str:
        if (source, variation) not in self._identities:
            self._identities[source, variation] = self.plan(source, variation).identity()
        return self._identities[source, variation]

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
        }
        return json.dumps(content).encode(), {path for _, _, plan in plans for path in plan.files()}

    @classmethod
    def from_snapshot(cls, content: dict[str, Any], root: Path) -> "Project":
        return cls(
            Analysis.model_validate(content["config"], context={"path": Path(content["path"])}),
            {name: [InputFile(*file) for file in files] for name, files in content["files"].items()},
            {(name, v): Plan.model_validate(plan).relocated(root) for name, v, plan in content["plans"]},
        )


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
