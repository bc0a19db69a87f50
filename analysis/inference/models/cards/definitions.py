"""The parameters that the lines of a datacard define, and the factors that its rateParam lines put on yields."""

import math
from collections import Counter
from dataclasses import replace

from analysis.errors import AnalysisError, suggestion
from analysis.inference.models.cards.lines import Line
from analysis.inference.models.cards.record import SIGNAL_STRENGTH, CardParameter, Factor, Gaussian, Poisson
from analysis.inference.models.cards.root_formulas import translate_formula
from analysis.inference.models.cards.statements import RateParam, Statements, Uncertainty

MASS = "MH"
STANDARD = Gaussian(0.0, 1.0, 1.0)
SHAPE_REACH = 4.0  # Combine's range for the parameter of a `shape`, in standard deviations
REACH = 7.0  # and for the other kinds
MAX_NESTING = 50  # of formulas that name formulas


class Definitions:
    """The parameters of a card. It notes which of them are asked for, since only those enter the model."""

    def __init__(self, card: Statements, mass: float | None) -> None:
        self.card = card
        self.mass = mass
        self.parameters: dict[str, CardParameter] = {}
        self.formulas: dict[str, RateParam] = {}
        self.used: set[str] = set()
        self._translated: dict[str, str] = {}

        # The first definition of a name counts, in this order. So a `param` constrains the rateParam of its name.
        for name, parameter in card.params.items():
            self._define(name, parameter)
        for uncertainty in card.uncertainties:
            if uncertainty.entries:
                self._define(uncertainty.name, _parameter_of(uncertainty))
        for name, parameter in card.ext_args.items():
            if name != SIGNAL_STRENGTH:  # a card names it so to freeze it
                self._define(name, parameter)
        rate_params = card.all_rate_params()
        for rate_param in rate_params:
            if rate_param.parameter and rate_param.name != SIGNAL_STRENGTH:
                self._define(rate_param.name, rate_param.parameter)
        for rate_param in rate_params:
            if not rate_param.parameter:
                self._define_formula(rate_param)

    def _define(self, name: str, parameter: CardParameter) -> None:
        if name == SIGNAL_STRENGTH:
            raise AnalysisError(f"{parameter.where}: {name!r} is the signal strength; choose another name")
        first = self.parameters.setdefault(name, parameter)
        if parameter.kind not in ("rateParam", "extArg") and parameter.constraint != first.constraint:
            raise AnalysisError(
                f"{parameter.where}: this {parameter.kind} cannot share the parameter {name!r} with the "
                f"{first.kind} of {first.where}, as their constraints differ"
            )

    def _define_formula(self, rate_param: RateParam) -> None:
        name = rate_param.name
        first = self.formulas.setdefault(name, rate_param)
        is_the_same = (first.formula, first.arguments) == (rate_param.formula, rate_param.arguments)
        if name in self.parameters or name == SIGNAL_STRENGTH or not is_the_same:
            raise rate_param.line.mistake(f"{name!r} is this formula here, and something else in another line")

    def factors(self, rate_params: list[RateParam]) -> list[Factor]:
        """Return the factors of one column, given the rateParam lines that apply to it."""
        lines = {rate_param.name: rate_param.line for rate_param in rate_params}
        factors = []
        for name, times in Counter(rate_param.name for rate_param in rate_params).items():
            if times > 1:  # Combine multiplies by it once for each line
                factors.append(Factor(f"{name}^{times}", f"{self.text_of(name, lines[name])} ** {times}"))
            elif name in self.parameters:
                self.used.add(name)
                factors.append(Factor(name))
            else:
                factors.append(Factor(name, self.text_of(name, lines[name])))
        return factors

    def text_of(self, name: str, line: Line, within: tuple[str, ...] = ()) -> str:
        """Return what stands for a name in our formulas. `within` are the formulas that have led to it."""
        if name in self.formulas:
            return self._formula(name, within)
        if "`" in name:
            raise line.mistake(f"a formula cannot use the name {name!r}, which has a back quote")
        if name == SIGNAL_STRENGTH and name in self.card.frozen:
            return "1"
        if name in self.parameters or name == SIGNAL_STRENGTH:
            self.used.add(name)
            return f"`{name}`"
        if name != MASS:
            hint = suggestion(name, [*self.parameters, *self.formulas])
            raise line.mistake(f"the formula names {name!r}, which no line defines{hint}")
        if self.mass is None:
            raise line.mistake(f"the formula names {MASS}, so give the mass, as in --mass 125")
        return f"({self.mass!r})"

    def _formula(self, name: str, within: tuple[str, ...]) -> str:
        if name not in self._translated:
            rate_param = self.formulas[name]
            line = rate_param.line
            if name in within or len(within) > MAX_NESTING:
                raise line.mistake(f"the formula {name!r} depends on itself, or lies within {MAX_NESTING} others")

            def text_of_argument(argument: str) -> str:
                return self.text_of(argument, line, (*within, name))

            text = translate_formula(rate_param.formula, rate_param.arguments, text_of_argument, line)
            self._translated[name] = f"({text})"
        return self._translated[name]

    def used_parameters(self) -> dict[str, CardParameter]:
        """Return the parameters that have been asked for, with those frozen that an edit freezes."""
        parameters = {}
        for name, parameter in self.parameters.items():
            if name in self.used:
                parameters[name] = replace(parameter, is_frozen=parameter.is_frozen or name in self.card.frozen)
        return parameters

    def groups(self) -> dict[str, list[str]]:
        """Return the members of each group that have been asked for. A group without any is left out."""
        known = self.card.constrained_names() | self.card.free_names()
        groups: dict[str, list[str]] = {}
        for group, members in self.card.groups.items():
            for member, line in members.items():
                name = member if member in known else f"theta{member}"
                if name not in known:
                    raise line.mistake(f"the group names {member!r}, which no line defines{suggestion(member, known)}")
                if name in self.used and name in self.parameters:
                    groups.setdefault(group, []).append(name)
        return groups


def _parameter_of(uncertainty: Uncertainty) -> CardParameter:
    """Return the parameter of a line, with the constraint and the range that Combine gives to its kind."""
    kind, line = uncertainty.kind, uncertainty.line
    values = {entry.up for entry in uncertainty.entries.values()}

    def parameter(start: float, low: float, high: float, constraint: Gaussian | Poisson | None) -> CardParameter:
        return CardParameter(kind, start, low, high, constraint, False, line.where)

    if kind in ("lnU", "shapeU"):
        return parameter(0.0, -1.0, 1.0, None)
    if kind == "unif":
        low, high = uncertainty.arguments
        if low >= high:
            raise line.mistake(f"the range from {low:g} to {high:g} must have its lower end first")
        return parameter((low + high) / 2, low, high, None)
    if kind == "gmN":
        (count,) = uncertainty.arguments
        if count < 0 or not count.is_integer():
            raise line.mistake(f"after gmN comes the number of events in the sideband, which cannot be {count:g}")
        return parameter(count + 1, 0.0, math.inf, Poisson(count, 1.0))
    if kind == "gmM":
        error = max(values)
        if len(values) > 1 or not 1e-6 < error < 1:
            raise line.mistake("all entries of a gmM must be one relative error, between 0.000001 and 1")
        events = 1 / error**2
        return parameter(1.0, max(0.01, 1 - 5 * error), 1 + 5 * error, Poisson(events - 1, events))
    if kind == "trG":  # it ends where a factor 1 + value * parameter reaches 0
        low = max([-REACH] + [-1 / value for value in values if value > 0])
        high = min([REACH] + [-1 / value for value in values if value < 0])
        return parameter(0.0, low, high, STANDARD)
    reach = SHAPE_REACH if kind == "shape" else REACH
    return parameter(0.0, -reach, reach, STANDARD)
