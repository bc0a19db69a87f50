"""Clustering of calorimeter hits. These tasks read only the `calorimeter` section."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import luigi

from analysis.errors import AnalysisError
from tasks import storage, terminal
from tasks.base import Task
from tasks.fingerprint import fingerprint, safe_name
from tasks.manifest import InputFile, input_files
from tasks.parallel import workers
from tasks.project import Project, config_path, load_project
from tasks.workflow import Outputs, Workflow

if TYPE_CHECKING:
    from analysis.config.calorimeter import Calorimeter

EVENTS_PER_BRANCH = 500
Item = InputFile | range
"""A file of hits, or some simulated events."""


class CalorimeterTask(Task):
    exclude_index = True

    @property
    def project(self) -> Project:
        from analysis.config.hits import load_hit_config

        return load_project(config_path(self.config), load_hit_config)

    @property
    def calorimeter(self) -> "Calorimeter":
        return self.analysis.calorimeter


class ClusterHits(CalorimeterTask, Workflow):
    """Give each hit its cluster, and measure the clusters: a branch for each file or block of simulated events."""

    algorithm = luigi.ChoiceParameter(
        default="dbscan", choices=["dbscan", "cone"], description="dbscan or cone; default: dbscan"
    )
    pileup = luigi.OptionalIntParameter(
        default=None,
        description="simulate hits with this many collisions; default: read calorimeter.files, "
        "or without any, simulate the highest pile-up of calorimeter.simulation",
    )

    libraries = ("analysis.calorimeter.reading", "analysis.calorimeter.study", "pyarrow.parquet")

    @property
    def collisions(self) -> int | None:
        """None if the hits come from files."""
        from analysis.config.calorimeter import MAX_PILEUP

        if self.pileup is None:
            return None if self.calorimeter.files else max(self.calorimeter.simulation.pileup)
        if not 0 <= self.pileup <= MAX_PILEUP:
            raise AnalysisError(f"--pileup must be from 0 to {MAX_PILEUP}, not {self.pileup}")
        return self.pileup

    @property
    def label(self) -> str:
        return self.algorithm + ("" if self.collisions is None else f"_pileup{self.collisions}")

    def settings(self) -> Any:
        section, showers = self.calorimeter, self.calorimeter.simulation
        hits = (section.tree, section.columns) if self.collisions is None else (showers.energy, showers.seed)
        return self.label, hits, section.min_hit_energy, getattr(section, self.algorithm)

    def create_branch_map(self) -> list[Item]:
        if self.collisions is None:
            return list(input_files(self.analysis, "calorimeter"))
        events = range(self.calorimeter.simulation.events)
        return [events[start : start + EVENTS_PER_BRANCH] for start in events[::EVENTS_PER_BRANCH]]

    def branch_output(self, item: Item) -> Outputs:
        if isinstance(item, range):
            name = f"events_{item.start}_{item.stop}"
        else:
            name = f"{safe_name(Path(item.path).stem)}_{fingerprint(item.path, item.identity)}"
        return {table: self.target(f"{name}_{table}.parquet") for table in ("hits", "clusters")}

    def run(self) -> None:
        import pyarrow as pa

        from analysis.calorimeter import measure_clusters, simulate_showers
        from analysis.calorimeter.reading import read_hits
        from analysis.calorimeter.study import cluster_hits

        item, section = self.branch_data, self.calorimeter
        if self.collisions is None:
            hits = read_hits(item.path, section.columns, section.tree)
            item.check_unchanged()
        else:
            hits = simulate_showers(item, self.collisions, section.simulation.energy, section.simulation.seed)
        threads = max(1, workers() // len(self.branch_map))
        labels = cluster_hits(hits, self.algorithm, section, threads)
        clusters = measure_clusters(hits, labels)
        metadata = {"format_version": str(storage.RESULT_VERSION)}
        for name, columns in {"hits": vars(hits) | {"cluster": labels}, "clusters": vars(clusters)}.items():
            storage.write_table(self.output()[name], pa.table(columns, metadata=metadata))
        terminal.say(f"{len(labels):,} hits: {len(clusters.energy):,} clusters, {(labels < 0).sum():,} hits in none")


class PileupStudy(CalorimeterTask):
    """Width, length and energy response of simulated photons against pile-up, for DBSCAN and the cone."""

    libraries = ("analysis.plots.calorimeter",)

    def settings(self) -> Any:
        return self.calorimeter.model_dump(exclude={"files", "tree", "columns"})

    def output(self) -> Outputs:
        figures = [f"{name}.{suffix}" for name in ("pileup", "distributions", "event") for suffix in ("pdf", "png")]
        return {name: self.target(name) for name in (*figures, "pileup.json")}

    def run(self) -> None:
        from analysis.calorimeter import simulate_showers
        from analysis.calorimeter.study import cluster_hits, pileup_study
        from analysis.config.calorimeter import ALGORITHMS
        from analysis.plots.calorimeter import event_display, shape_distributions, shapes_against_pileup
        from analysis.plots.style import render

        showers = self.calorimeter.simulation
        points = pileup_study(self.calorimeter, workers(), terminal.progress(self.title))
        event = simulate_showers(1, max(showers.pileup), showers.energy, showers.seed)
        labels = {algorithm: cluster_hits(event, algorithm, self.calorimeter) for algorithm in ALGORITHMS}
        figures = {
            "pileup": shapes_against_pileup(points),
            "distributions": shape_distributions(points),
            "event": event_display(event, labels, f"pile-up {max(showers.pileup)}"),
        }
        for name, figure in figures.items():
            for suffix, content in render(figure).items():
                storage.write(self.output()[f"{name}.{suffix}"], content)
        result = {"settings": self.settings(), "points": [dataclasses.asdict(point) for point in points]}
        storage.write_result(self.output()["pileup.json"], result)

    def show(self) -> None:
        def summary(each: dict[str, Any]) -> str:
            return "-" if each["mean"] is None else f"{each['mean']:.3f} +- {each['spread']:.3f}"

        rows = [
            (
                p["pileup"],
                p["algorithm"],
                f"{p['efficiency']:.1%}",
                *(summary(p[q]) for q in ("width", "length", "response")),
            )
            for p in storage.read_json(self.output()["pileup.json"])["points"]
        ]
        title = f"Simulated photons of {self.calorimeter.simulation.energy:g} GeV: mean +- standard deviation"
        terminal.show_table(title, ["pile-up", "algorithm", "found", "width [cm]", "length [layers]", "response"], rows)
        super().show()
