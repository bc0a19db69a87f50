"""The classes from which a classifier learns the terms of a polynomial.

A term has weights of both signs, and a class needs positive ones. So each term c is split into two classes,

    (sqrt(c^2 + (s w)^2) + c) / 2   and   (sqrt(c^2 + (s w)^2) - c) / 2,

where w is the nominal weight, and s the typical size of c / w. Their difference is the term. Their logits are
+-asinh(c / (s w)): smooth, of order one whatever the units of the parameter, and tame in the tails.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.classifiers import TrainingSet
from analysis.config import Analysis
from analysis.steps.scoring.tables import term_matrix


def sizes_of_terms(coefficients: NDArray, weight: NDArray) -> NDArray[np.float64]:
    """Return the sum of |w| in each term, given some events' `Scored.terms` and nominal weights. s is their ratio."""
    size_before_constant = np.abs(weight / coefficients[:, 0])
    return np.einsum("e,et->t", size_before_constant, np.abs(coefficients))


def class_factors(coefficients: NDArray, ratios: NDArray, learnt: Sequence[int]) -> NDArray[np.float32]:
    """Return the coefficients of the two classes of each learnt term in turn, of shape (events, classes)."""
    terms = coefficients[:, learnt]
    root = np.hypot(terms, ratios * coefficients[:, :1], dtype=np.float32)
    pairs: NDArray = np.stack([root + terms, root - terms], axis=2, dtype=np.float32) / 2
    return pairs.reshape(len(terms), 2 * len(learnt))


def with_term_classes(config: Analysis, events: TrainingSet, sample: pa.Table) -> TrainingSet:
    """Return the events with the classes of every polynomial after those of the processes."""
    polynomials = {name: process.polynomial for name, process in config.processes.items() if process.polynomial}
    if not polynomials:
        return events
    classes = list(events.processes)
    for name, polynomial in polynomials.items():
        classes += polynomial.class_names(name)

    signals = list(events.signals)
    weight = events.weight.copy()
    factors = np.eye(len(classes), dtype=np.float32)[events.process]
    for name, polynomial in polynomials.items():
        process = classes.index(name)
        columns = [classes.index(class_name) for class_name in polynomial.class_names(name)]
        if process in events.signals:
            signals += columns
        rows = np.flatnonzero(events.process == process)
        if not len(rows):
            continue
        coefficients = term_matrix(sample.select(["terms"]).take(rows), len(polynomial.terms))
        sizes = sizes_of_terms(coefficients, weight[rows])
        ratios = sizes[polynomial.learnt_terms] / (sizes[0] or 1.0)
        factors[rows[:, None], columns] = class_factors(coefficients, ratios, polynomial.learnt_terms)
        factors[rows, process] = np.abs(coefficients[:, 0])
        weight[rows] /= coefficients[:, 0]  # the training makes the generator's weights positive, not the polynomial's
    return replace(events, weight=weight, processes=classes, signals=signals, factors=factors)
