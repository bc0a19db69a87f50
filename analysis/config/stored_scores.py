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
    """Whether external scores may come from the selection, which shows only when it runs."""
    return isinstance(config.selection, str) and split_selection(config.selection) is not None


def unshifted_scores(score: str) -> str:
    """What is wrong with a shift that leaves a stored score alone."""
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
    scores = _spelt(name for score in config.classifier.scores for name in names_behind(f"`{score}`", selection.define))
    weights = [selection.weight]
    for source in config.all_datasets.values():
        weights += [source.entry.weight, source.entry.generator_weight or GENERATOR_WEIGHT]
    factors = _spelt(name for weight in weights if weight for name in _factors(parse(weight), selection.define))
    shifted = _spelt(columns)
    return bool(shifted - factors) and not shifted & scores


def _spelt(columns: Iterable[str]) -> set[str]:
    return {name.replace(".", "_").casefold() for name in columns}


def _factors(node: ast.expr, define: dict[str, str]) -> list[str]:
    """The columns that a product multiplies as they are."""
    match node:
        case ast.Name(id=name) if name in define:
            return _factors(parse(define[name]), {key: text for key, text in define.items() if key != name})
        case ast.Name(id=name):
            return [name]
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right):
            return _factors(left, define) + _factors(right, define)
    return []
