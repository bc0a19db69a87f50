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
        """Return the parameters with the hypothesis spelled out, so that it is one task however that was named."""
        params = super().modify_param_values(params)
        if params.get("workspace"):  # someone else's workspace needs no configuration
            return params
        session.configure_luigi()  # so that a mistake in the file gets its one message
        project = load_project(config_path(params["config"]), load_analysis, params["set"])
        hypothesis = chosen_hypothesis(project.config, str(params["hypothesis"]))
        return params | {"hypothesis": hypothesis}

    @cached_property
    def analysis(self) -> Analysis:
        """The configuration without the signals of the other hypotheses."""
        return under_hypothesis(self.project.config, self.hypothesis)

    def labelled(self, label: str) -> str:
        """Return a task's label with the hypothesis in front, if there is one."""
        parts = [safe_name(self.hypothesis), label]
        return "_".join(part for part in parts if part)
