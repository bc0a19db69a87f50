"""A process's `polynomial`: the points at which its yields are known, and the terms that follow from them."""

import csv
import functools
import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, model_validator

from analysis.config.base import Expression, Mistake, Names, Section, expanded

MAX_POINTS = 1000
MAX_DEGREE = 8
HIGHEST_INFERRED_DEGREE = 4  # more points than this takes are fitted, since a higher degree would swing between them
MOST_LEARNT_TERMS = 15  # beyond those of four coefficients, a classifier learns only the terms of single parameters

Term = tuple[str, ...]
"""A product of parameters, each measured from its `value`: ("a", "a", "b") is a^2 b, and () is the constant."""


class Point(Section):
    """Some values of the parameters, and the events that give the yields there.

    Attributes:
        at: The values. A parameter that is left out is zero.
        weight: A further factor on each event's weight.
        datasets: By default, those of the process that no point names.
    """

    at: dict[str, float]
    weight: Expression = "1"
    datasets: Names | None = Field(None, min_length=1)


class _WeightList(Section):
    """The short form for a list of weights, which has one element for each point.

    Attributes:
        weights: The list.
        points: A CSV file with a column for each parameter, and a row for each element.
        parameters: In place of `points`, the parameters in the order of the list.
        steps: The list starts with all parameters at zero. Then comes each parameter at each step, and then each
            pair at the last step.
    """

    weights: Expression
    points: str | None = None
    parameters: Names | None = Field(None, min_length=1, max_length=100)
    steps: list[float] | None = Field(None, min_length=1, max_length=MAX_DEGREE)
    degree: int | None = None

    @model_validator(mode="after")
    def _one_order(self) -> Self:
        has_table = self.points is not None and not (self.parameters or self.steps)
        has_steps = self.points is None and self.parameters and self.steps
        if not (has_table or has_steps):
            raise ValueError("say what the weights stand for: give 'parameters' and 'steps', or a CSV file as 'points'")
        return self

    def spelt_out(self, folder: Path) -> list[dict[str, Any]]:
        """Return the points in their long form. `folder` is that of analysis.yaml."""
        places = _read_table(folder / expanded(self.points)) if self.points else self._stepped_places()
        return [{"at": at, "weight": f"({self.weights})[{index}]"} for index, at in enumerate(places)]

    def _stepped_places(self) -> list[dict[str, float]]:
        assert self.parameters and self.steps
        origin = dict.fromkeys(self.parameters, 0.0)
        places = [origin]
        for name, step in itertools.product(self.parameters, self.steps):
            places.append(origin | {name: step})
        if len(self.steps) > 1:  # one step gives straight lines, which have no terms of pairs
            for pair in itertools.combinations(self.parameters, 2):
                places.append(origin | dict.fromkeys(pair, self.steps[-1]))
        return places


def _read_table(path: Path) -> list[dict[str, float]]:
    """Return the rows of a CSV file whose first line names the parameters."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            filled_rows = (row for row in csv.reader(file) if "".join(row).strip())
            header, *rows = itertools.islice(filled_rows, MAX_POINTS + 2)
    except (OSError, ValueError, csv.Error) as error:
        raise Mistake(("points",), f"cannot read the table {path}: {error}") from None

    names = [name.strip() for name in header]
    places = []
    for number, row in enumerate(rows, start=1):
        try:
            places.append(dict(zip(names, map(float, row), strict=True)))
        except ValueError:
            cause = f"{path}: point {number} needs one number for each of {', '.join(names)}"
            raise Mistake(("points",), cause) from None
    return places


class Polynomial(Section):
    """The points of a process. Without a `degree`, it is the highest that they determine."""

    points: list[Point] = Field(max_length=MAX_POINTS)
    degree: int | None = Field(None, ge=1, le=MAX_DEGREE)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any, info: ValidationInfo) -> Any:
        """Spell out the short forms, and then refuse an unknown key as any section does."""
        if isinstance(content, list):
            return {"points": content}
        if not isinstance(content, dict) or content.keys() <= cls.model_fields.keys():
            return content
        short_form = _WeightList.model_validate(content)
        folder = info.context["path"].parent if info.context else Path()
        return {"points": short_form.spelt_out(folder), "degree": short_form.degree}

    @property
    def parameters(self) -> list[str]:
        """The names that the points give values to."""
        names = itertools.chain.from_iterable(point.at for point in self.points)
        return list(dict.fromkeys(names))

    @property
    def places(self) -> list[dict[str, float]]:
        """The values of all its parameters at each point."""
        origin = dict.fromkeys(self.parameters, 0.0)
        return [origin | point.at for point in self.points]

    @functools.cached_property
    def terms(self) -> list[Term]:
        """All terms, from the constant up. Raises a `Mistake` if the points leave one of them open."""
        from analysis.support.polynomials import undetermined_terms  # which needs numpy, unlike all other sections

        places = self.places
        self._require_distinct(places)
        degree = self.degree or 1
        while not self.degree and degree < HIGHEST_INFERRED_DEGREE:
            has_enough_points = _n_terms(self.parameters, degree + 1) <= len(places)
            if not has_enough_points or undetermined_terms(terms_up_to(self.parameters, degree + 1), places):
                break
            degree += 1
        # Points beyond those of a straight line are meant for a curve, so it is no answer to fit a line through them.
        if not self.degree and degree == 1 and len(places) > _n_terms(self.parameters, 1):
            degree = 2

        n_terms = _n_terms(self.parameters, degree)
        too_few = f"a polynomial of degree {degree} in {', '.join(self.parameters)} has {n_terms} terms"
        if n_terms > 2 * MAX_POINTS:
            raise Mistake((), f"{too_few}, and there are only {len(places)} points")
        terms = terms_up_to(self.parameters, degree)
        if open_terms := undetermined_terms(terms, places):
            raise Mistake((), f"{too_few}, and {_what_is_missing(open_terms, len(places))}")
        return terms

    @property
    def learnt_terms(self) -> list[int]:
        """The places among `terms` of those that a classifier learns, each as the difference of two classes."""
        terms = self.terms
        if len(terms) <= MOST_LEARNT_TERMS:
            return list(range(1, len(terms)))
        return [index for index, term in enumerate(terms) if len(set(term)) == 1]

    def class_names(self, process: str) -> list[str]:
        """Return the names of those classes, such as "ZH +c" and "ZH -c". A hypothesis stays at the end of a name."""
        name, colon, hypothesis = process.partition(":")
        names = []
        for index in self.learnt_terms:
            formula = term_formula(self.terms[index])
            names += [f"{name} {sign}{formula}{colon}{hypothesis}" for sign in "+-"]
        return names

    def weights_of(self, dataset: str) -> list[str | None]:
        """Return the weight of a dataset's events at each point, or None where they do not count."""
        is_named = any(dataset in (point.datasets or ()) for point in self.points)
        weights: list[str | None] = []
        for point in self.points:
            counts = dataset in point.datasets if point.datasets else not is_named
            weights.append(point.weight if counts else None)
        return weights

    def _require_distinct(self, places: list[dict[str, float]]) -> None:
        if len(places) < 2 or not self.parameters:
            raise Mistake((), "give at least two points, as in [{at: {c: 0}}, {at: {c: 1}, weight: w1}]")
        first_index: dict[tuple[float, ...], int] = {}
        for index, place in enumerate(places):
            first = first_index.setdefault(tuple(place.values()), index)
            if first != index:
                raise Mistake((index,), f"point {first} has the same values; list all its datasets in one point")


def terms_up_to(parameters: list[str], degree: int) -> list[Term]:
    """Return the terms of a polynomial of this degree, with the lower degrees first."""
    terms: list[Term] = []
    for n_factors in range(degree + 1):
        terms += itertools.combinations_with_replacement(parameters, n_factors)
    return terms


def _n_terms(parameters: list[str], degree: int) -> int:
    return math.comb(len(parameters) + degree, degree)


def term_formula(term: Term, values: Mapping[str, float] | None = None) -> str:
    """Return a term as a formula, such as `(kappa - 1.0)**2*c`. Without `values` it is just `kappa**2*c`."""
    factors = []
    for name in dict.fromkeys(term):
        value = values[name] if values else 0
        base = name
        if value:
            base = f"({name} - {value!r})" if value > 0 else f"({name} + {-value!r})"
        power = term.count(name)
        factors.append(base if power == 1 else f"{base}**{power}")
    return "*".join(factors)


def _what_is_missing(open_terms: list[Term], n_points: int) -> str:
    """Return the end of a message that names the terms which the points leave open, and a point that would help."""
    names = ", ".join(map(term_formula, open_terms[:5]))
    if len(open_terms) > 5:
        names += f" and {len(open_terms) - 5} more"
    involved = list(dict.fromkeys(open_terms[0]))
    if len(involved) > 1:
        where = f"in which {' and '.join(involved)} change together"
    else:
        where = f"in which {involved[0]} alone takes a new value"
    advice = f"add {len(open_terms)}, starting with one {where}" if len(open_terms) > 1 else f"add one {where}"
    return f"these {n_points} points leave {names} open; {advice}"
