"""The option --hypothesis."""

from functools import cached_property
from typing import Any

import luigi

from analysis.config import Analysis
from analysis.config.hypothesis_views import chosen_hypothesis, under_hypothesis
from analysis.support.text import safe_name
from analysis.systematics import load_analysis
from tasks.base import Task
from tasks.core import session
from tasks.core.project import config_path, load_project


class UnderHypothesis(Task):
    """A task that sees the analysis with the signal of one hypothesis. `project.config` still has them all."""

    hypothesis = luigi.Parameter(default="", description="one of hypotheses.points; default: hypotheses.shown")

    exclude_index = True

    @classmethod
    def modify_param_values(cls, params: dict[str, Any]) -> dict[str, Any]:
        """One task, whichever way its hypothesis was named. Someone else's workspace needs no configuration."""
        params = super().modify_param_values(params)
        if params.get("workspace"):
            return params
        session.configure_luigi()  # so that a mistake in the file gets its one message
        config = load_project(config_path(params["config"]), load_analysis).config
        return params | {"hypothesis": chosen_hypothesis(config, str(params["hypothesis"]))}

    @cached_property
    def analysis(self) -> Analysis:
        return under_hypothesis(self.project.config, self.hypothesis)

    def labelled(self, label: str) -> str:
        """A task's label with the hypothesis."""
        return "_".join(filter(None, [safe_name(self.hypothesis), label]))
