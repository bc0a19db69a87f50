"""Classifiers side by side, on several sets of features."""

from typing import Any

from analysis.config import Analysis
from analysis.config.classifier import TRAINED, Comparison, External
from analysis.config.hypothesis_views import with_classes_as_processes
from analysis.errors import AnalysisError
from analysis.steps.planning import total_luminosity
from tasks.batch.workflow import BatchWorkflow
from tasks.core import terminal
from tasks.core.step import Step
from tasks.core.workflow import Outputs
from tasks.train import SampleEvents

RECORD = "analysis.records.classifier:ComparisonRecord"


class CompareClassifiers(BatchWorkflow):
    """Train each classifier on each set of features, and compare the significances after the best cut."""

    step = Step("analysis.steps.training.compare:compare_on_feature_sets", ["comparison", "processes.*.signal"])
    join = Step("analysis.steps.training.compare:join_comparisons")

    @property
    def comparison(self) -> Comparison:
        if isinstance(self.analysis.classifier, External):
            raise AnalysisError(
                f"{self.analysis.path}: external scores come with no features to compare classifiers on"
            )
        return self.analysis.comparison or Comparison()

    @property
    def step_config(self) -> Analysis:
        return with_classes_as_processes(self.analysis).model_copy(update={"comparison": self.comparison})

    def options(self) -> dict[str, Any]:
        code = [self.project.classifier_code(TRAINED[kind](kind=kind)) for kind in self.comparison.classifiers]
        return super().options() | {"luminosity": total_luminosity(self.analysis), "code": code}

    def requires(self) -> SampleEvents:
        return SampleEvents.req(self, max_events=self.comparison.max_events)

    def create_branch_map(self) -> list[str]:
        # The selection's feature sets are known only once it has run, so a branch does them all.
        return list(dict.fromkeys(self.comparison.classifiers))

    def branch_output(self, item: str) -> Outputs:
        return {"rows": self.target(f"{item}.json", RECORD)}

    def merged_output(self) -> Outputs:
        return {"result": self.target("comparison.json", RECORD)}

    def run(self) -> None:
        luminosity, progress = total_luminosity(self.analysis), terminal.progress(self.title)
        self.output()["rows"].dump(self.step(self.input().load(), self.branch_data, luminosity, progress))

    def merge(self) -> None:
        self.merged_output()["result"].dump(self.join([output["rows"].load() for _, output in self.branch_outputs()]))

    def show_merged(self) -> None:
        result = self.merged_output()["result"].load()
        rows = [
            (
                row.feature_set,
                row.kind,
                f"{row.signal:.4g} +- {row.signal_error:.2g}",
                f"{row.background:.4g} +- {row.background_error:.2g}",
                f"{row.significance:.4g} +- {row.significance_error:.2g}",
            )
            for row in result.rows
        ]
        title = f"After the best cut, with a background uncertainty of {100 * result.background_uncertainty:g}%"
        terminal.show_table(title, ["features", "classifier", "N_s", "N_b", "Z_A"], rows)
        super().show_merged()
