"""Clustering of calorimeter hits. These tasks read only the `calorimeter` section."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import luigi

from analysis.cache.fingerprints import fingerprint
from analysis.errors import AnalysisError
from analysis.support.text import safe_name
from tasks.base import Task
from tasks.core import terminal
from tasks.core.input_files import InputFile, input_files
from tasks.core.parallel import workers
from tasks.core.project import Project, config_path, load_project
from tasks.core.step import BoundStep, Step
from tasks.core.workflow import Outputs, Workflow

if TYPE_CHECKING:
    from analysis.config.calorimeter import Calorimeter

EVENTS_PER_BRANCH = 500
THRESHOLD = "calorimeter.min_hit_energy"
Item = InputFile | range
"""A file of hits, or some simulated events."""


class CalorimeterTask(Task):
    """A task whose configuration needs nothing but the section `calorimeter`."""

    exclude_index = True

    @property
    def project(self) -> Project:
        from analysis.config.hits import load_hit_config

        return load_project(config_path(self.config), load_hit_config, self.set)

    @property
    def calorimeter(self) -> "Calorimeter":
        """The section `calorimeter` of the configuration."""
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

    read = Step("analysis.steps.calorimeter:cluster_file", (THRESHOLD, "calorimeter.tree", "calorimeter.columns"))
    simulate = Step(
        "analysis.steps.calorimeter:cluster_showers",
        (THRESHOLD, "calorimeter.simulation.energy", "calorimeter.simulation.seed"),
    )

    @property
    def collisions(self) -> int | None:
        """The pile-up to simulate; None if the hits come from files."""
        from analysis.config.calorimeter import MAX_PILEUP

        if self.pileup is None:
            return None if self.calorimeter.files else max(self.calorimeter.simulation.pileup)
        if not 0 <= self.pileup <= MAX_PILEUP:
            raise AnalysisError(f"--pileup must be from 0 to {MAX_PILEUP}, not {self.pileup}")
        return self.pileup

    @property
    def label(self) -> str:
        if self.collisions is None:
            return self.algorithm
        return f"{self.algorithm}_pileup{self.collisions}"

    def options(self) -> dict[str, Any]:
        return super().options() | {"pileup": self.collisions}

    def steps(self) -> list[BoundStep]:
        """Return the one step that applies, with the settings of this algorithm alone."""
        chosen = self.read if self.collisions is None else self.simulate
        settings = (*chosen.step.settings, f"calorimeter.{self.algorithm}")
        return [BoundStep(Step(chosen.step.function, settings), self)]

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
        item = self.branch_data
        threads = max(1, workers() // len(self.branch_map))  # few branches leave workers to spare
        (cluster,) = self.steps()
        if self.collisions is None:
            tables = cluster(item.path, self.algorithm, threads)
            item.check_unchanged()
        else:
            tables = cluster(item, self.collisions, self.algorithm, threads)
        for name, table in tables.items():
            self.output()[name].dump(table)

        labels = tables["hits"]["cluster"].to_numpy()
        n_unclustered = (labels < 0).sum()
        terminal.say(f"{len(labels):,} hits: {len(tables['clusters']):,} clusters, {n_unclustered:,} hits in none")


class PileupStudy(CalorimeterTask):
    """Width, length and energy response of simulated photons against pile-up, for DBSCAN and the cone."""

    step = Step(
        "analysis.steps.calorimeter:study_pileup",
        (THRESHOLD, "calorimeter.dbscan", "calorimeter.cone", "calorimeter.simulation"),
    )

    def output(self) -> Outputs:
        outputs = {}
        for figure in ("pileup", "distributions", "event"):
            for name in (f"{figure}.pdf", f"{figure}.png"):
                outputs[name] = self.target(name)
        outputs["pileup.json"] = self.target("pileup.json", "analysis.records.calorimeter:PileupRecord")
        return outputs

    def run(self) -> None:
        record, figures = self.step(workers(), terminal.progress(self.title))
        output = self.output()
        for name, content in figures.items():
            output[name].dump(content)
        output["pileup.json"].dump(record)

    def show(self) -> None:
        rows = []
        for point in self.output()["pileup.json"].load().points:
            measured = [_mean_and_spread(values) for values in (point.width, point.length, point.response)]
            rows.append((point.pileup, point.algorithm, f"{point.efficiency:.1%}", *measured))
        title = f"Simulated photons of {self.calorimeter.simulation.energy:g} GeV: mean +- standard deviation"
        terminal.show_table(title, ["pile-up", "algorithm", "found", "width [cm]", "length [layers]", "response"], rows)
        super().show()


def _mean_and_spread(values: Any) -> str:
    return "-" if values.mean is None else f"{values.mean:.3f} +- {values.spread:.3f}"
