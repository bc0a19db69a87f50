"""Classifiers side by side, on several sets of features."""

import dataclasses
from typing import Any

from analysis.config.classifier import Comparison, External
from analysis.errors import AnalysisError, suggestion
from tasks import storage, terminal
from tasks.batch.workflow import BatchWorkflow
from tasks.train import TRAININGS, SampleEvents, class_settings
from tasks.workflow import Outputs


class CompareClassifiers(BatchWorkflow):
    """Train each classifier on each set of features, and compare the significances after the best cut."""

    @property
    def comparison(self) -> Comparison:
        if isinstance(self.analysis.classifier, External):
            raise AnalysisError(
                f"{self.analysis.path}: external scores come with no features to compare classifiers on"
            )
        return self.analysis.comparison or Comparison()

    @property
    def libraries(self) -> list[str]:  # type: ignore[override]
        return [name for kind in self.comparison.classifiers for name in TRAININGS[kind].libraries]

    def requires(self) -> SampleEvents:
        return SampleEvents.req(self, max_events=self.comparison.max_events)

    def settings(self) -> Any:
        revisions = [TRAININGS[kind].revision for kind in self.comparison.classifiers]
        return self.comparison, class_settings(self), self.upstream().luminosity, revisions

    def create_branch_map(self) -> list[str]:
        # The selection's feature sets are known only once it has run, so a branch does them all.
        return list(dict.fromkeys(self.comparison.classifiers))

    def branch_output(self, item: str) -> Outputs:
        return {"rows": self.target(f"{item}.json")}

    def merged_output(self) -> Outputs:
        return {"result": self.target("comparison.json")}

    def feature_sets(self) -> dict[str, list[str]]:
        asked, summary = self.comparison.feature_sets, self.requires().requires().summary()
        known = summary["feature_sets"]
        if isinstance(asked, dict):
            what, unknown = "feature", [n for names in asked.values() for n in names if n not in summary["features"]]
        else:
            what, unknown = "feature set", [name for name in asked or () if name not in known]
        for name in unknown:
            hint = suggestion(name, summary["features"] if isinstance(asked, dict) else known)
            place = self.analysis.where("comparison", "feature_sets")
            raise AnalysisError(f"{place}: the selection has no {what} {name!r}{hint}")
        return asked if isinstance(asked, dict) and asked else {name: known[name] for name in asked or known}

    def run(self) -> None:
        from analysis.classifiers import compare

        sample, sets, rows = self.requires(), self.feature_sets(), []
        report = terminal.progress(self.title)
        for name, features in sets.items():
            events = sample.training_set(features, "comparison.feature_sets", sample.luminosity)
            rows.append({"feature_set": name, **dataclasses.asdict(compare(self.branch_data, events, self.comparison))})
            report(len(rows) / len(sets))
        storage.write_result(self.output()["rows"], {"rows": rows})

    def merge(self) -> None:
        by_classifier = [storage.read_json(output["rows"])["rows"] for _, output in self.branch_outputs()]
        rows = [row for same_features in zip(*by_classifier, strict=True) for row in same_features]
        result = {"rows": rows, "background_uncertainty": self.comparison.background_uncertainty}
        storage.write_result(self.merged_output()["result"], result)

    def show_merged(self) -> None:
        result = storage.read_json(self.merged_output()["result"])
        keys = ("signal", "background", "significance")
        rows = [
            (row["feature_set"], row["kind"], *(f"{row[key]:.4g} +- {row[f'{key}_error']:.2g}" for key in keys))
            for row in result["rows"]
        ]
        title = f"After the best cut, with a background uncertainty of {100 * result['background_uncertainty']:g}%"
        terminal.show_table(title, ["features", "classifier", "N_s", "N_b", "Z_A"], rows)
        super().show_merged()
