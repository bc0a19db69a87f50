"""External scores that are stored in the files, and so cannot follow a shifted input."""

import ast
from collections.abc import Iterable

from analysis.config.classifier import External
from analysis.config.expression import names_behind, parse
from analysis.config.inputs import (
    GENERATOR_WEIGHT,
    NO_SELECTION,
    Expressions,
    split_selection,
)
from analysis.config.model import Analysis


def may_compute_scores(config: Analysis) -> bool:
    """Return whether external scores may come from the selection, which shows only when it runs."""
    return isinstance(config.selection, str) and split_selection(config.selection) is not None


def unshifted_scores(score: str) -> str:
    """Return the message about a shift that leaves a stored score alone."""
    return (
        "the external scores cannot follow this shift, so its impact would be understated; shift the score "
        f"columns too ({score}: {{up: ..., down: ...}}), or say "
        "'scores_unaffected: true' if they do not depend on what is shifted"
    )


def shift_misses_scores(config: Analysis, columns: Iterable[str]) -> bool:
    """Return whether external scores would stay as they are when these columns shift, although they should follow."""
    if not isinstance(config.classifier, External):
        return False
    selection = config.selection if isinstance(config.selection, Expressions) else NO_SELECTION
    shifted = _in_one_spelling(columns)
    for score in config.classifier.scores:
        behind_score = names_behind(f"`{score}`", selection.define)
        if shifted & _in_one_spelling(behind_score):
            return False

    # A shift of nothing but factors of the weights changes no score.
    weights = [selection.weight]
    for dataset in config.all_datasets.values():
        weights.append(dataset.entry.weight)
        weights.append(dataset.entry.generator_weight or GENERATOR_WEIGHT)
    factors = []
    for weight in weights:
        if weight:
            factors += _factors(parse(weight), selection.define)
    return not shifted.issubset(_in_one_spelling(factors))


def _in_one_spelling(columns: Iterable[str]) -> set[str]:
    """Return the names in a form in which `Jet.pt` and `jet_pt` are equal."""
    return {name.replace(".", "_").casefold() for name in columns}


def _factors(node: ast.expr, define: dict[str, str]) -> list[str]:
    """Return the columns that a product multiplies as they are."""
    match node:
        case ast.Name(id=name) if name in define:
            others = dict(define)
            definition = others.pop(name)  # within its own definition, the name is that of a column
            return _factors(parse(definition), others)
        case ast.Name(id=name):
            return [name]
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right):
            return _factors(left, define) + _factors(right, define)
    return []
