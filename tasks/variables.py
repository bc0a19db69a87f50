"""The plot of one variable, straight from the selected events."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import luigi

from analysis.config.base import Mistake
from analysis.config.loader import validated_section
from analysis.config.plots import Variable
from analysis.errors import AnalysisError
from analysis.events.plot_variables import PlotVariables, plot_variables
from analysis.support.text import safe_name
from tasks.bins import LIKELIHOOD
from tasks.blinding import BLINDING, Blindable
from tasks.core import terminal
from tasks.core.fit_options import parse_list, parse_number
from tasks.core.hypothesis import UnderHypothesis
from tasks.core.outputs import Input
from tasks.core.step import WHOLE, Step
from tasks.core.workflow import Outputs
from tasks.scoring import WeighedEvents, scored_events
from tasks.selection import selection

if TYPE_CHECKING:
    from analysis.steps.variable_plots.present import VariablePlot

LABEL_LENGTH = 40


class EvaluateVariable(WeighedEvents):
    """Store one expression for every selected event, together with its final weight."""

    expression = luigi.Parameter(description="a feature, or an expression of columns and features")

    evaluate = Step("analysis.steps.variable_plots.evaluate:evaluate_variable")

    @cached_property
    def _variables(self) -> dict[str, PlotVariables]:
        """The expression in each era, with that era's look-ups."""
        expressions = {self.expression: self.expression}
        return {era: plot_variables(self.analysis, era, expressions) for era in self.analysis.all_eras}

    def options(self) -> dict[str, Any]:
        return super().options() | {"lookups": [variable.fingerprint() for variable in self._variables.values()]}

    def run(self) -> None:
        piece = self.branch_data
        workflow = self.as_workflow()
        plan = self.project.plan(piece.dataset)
        selected = selection(workflow).branch_output(piece)["events"].load()
        variable = workflow._variables[plan.era]
        scale = workflow.scale(piece.dataset)
        events = self.evaluate(plan, piece.chunk, variable, selected, scale, workflow.duplicates(piece))
        self.project.check_unchanged(piece)
        self.output()["events"].dump(events)


class PlotVariable(UnderHypothesis, Blindable):
    """Draw data against the simulation in one variable, with no training and no fit."""

    variable = luigi.Parameter(description="a feature, an entry of plots.variables, or an expression")
    region = luigi.Parameter(default="", description="needed if there are several")
    era = luigi.Parameter(default="", description="default: all together")
    bins = luigi.IntParameter(default=0, description="the number of bins; default: about 20")
    range = luigi.Parameter(default="", description="such as 0,300; default: what holds most simulated events")
    edges = luigi.Parameter(default="", description="such as 0,50,100,300, instead of --bins and --range")
    log_y = luigi.BoolParameter(description="draw the events on a logarithmic axis")

    compare = Step(
        "analysis.steps.variable_plots.compare:compare_variable", (*LIKELIHOOD, *BLINDING, "plots.measurement")
    )
    draw = Step("analysis.steps.variable_plots.present:figure_files", WHOLE)
    preload = ("matplotlib.backends.backend_pdf",)

    @property
    def label(self) -> str:
        return self.labelled(safe_name(f"{self.variable[:LABEL_LENGTH]}_{self.region}_{self.era}"))

    @cached_property
    def _wanted(self) -> Variable:
        """The expression and its bins: as the options give them, or else as `plots.variables` does."""
        listed = self.analysis.plots.variables.get(self.variable)
        entry: dict[str, Any] = listed.model_dump(exclude_none=True) if listed else {}
        entry.setdefault("expression", self.variable)
        if self.edges:
            entry = {"expression": entry["expression"], "edges": _numbers(self.edges, "--edges")}
        elif self.bins or self.range:
            entry.pop("edges", None)
        if self.bins:
            entry["bins"] = self.bins
        if self.range:
            entry["range"] = _numbers(self.range, "--range")
        try:
            return validated_section(Variable, entry)
        except Mistake as mistake:
            option = mistake.key[0] if mistake.key and mistake.key[0] != "expression" else "variable"
            raise AnalysisError(f"--{option} {getattr(self, str(option))}: {mistake}") from None

    def options(self) -> dict[str, Any]:
        return super().options() | {"wanted": self._wanted}

    def requires(self) -> EvaluateVariable:
        return EvaluateVariable.req(self, expression=self._wanted.expression)

    def input(self) -> Input:
        return scored_events(self, [self.requires()], data=True)

    def output(self) -> Outputs:
        return {
            "record": self.target("plot.json", "analysis.records.distributions:VariableRecord"),
            "pdf": self.target("plot.pdf"),
            "png": self.target("plot.png"),
        }

    def run(self) -> None:
        from analysis.steps.variable_plots.compare import PlotRequest

        request = PlotRequest(self.variable, self._wanted, self.region, self.era, self.unblind)
        plot = self.compare(self.input().load(), request)
        for suffix, content in self.draw(plot, self.log_y).items():
            self.output()[suffix].dump(content)
        self.output()["record"].dump(plot)

    def show(self) -> None:
        for sentence in self.output()["record"].load().notes():
            terminal.say(sentence)
        super().show()


def _numbers(text: str, option: str) -> list[float]:
    return [parse_number(item, option) for item in parse_list(text)]


def plot_variable(variable: str, region: str = "", **options: Any) -> "VariablePlot":
    """Run `PlotVariable`, and return its histograms as `hist` objects, together with its figure.

    Args:
        variable: A feature, an entry of `plots.variables`, or an expression.
        region: Needed if the analysis has several.
        options: The task's other options, such as `config`, `bins` or `unblind`. `range` and `edges` take numbers.
    """
    from analysis.steps.variable_plots.present import as_histograms

    for name in options.keys() & {"range", "edges"}:
        options[name] = ",".join(str(float(edge)) for edge in options[name])
    for name in options.keys() & {"config", "era", "hypothesis"}:
        options[name] = str(options[name])

    task = PlotVariable(variable=variable, region=region, **options)
    try:
        has_succeeded = luigi.build([task])
    except SystemExit:  # as a mistake in the scheduling phase ends
        has_succeeded = False
    if not has_succeeded:
        raise AnalysisError(f"{variable!r} could not be plotted; the error is printed above")
    return as_histograms(task.analysis, task.output()["record"].load(), task.log_y)
