"""The value of one variable for the selected events of a chunk."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analysis.events.plan import Plan
from analysis.events.plot_variables import PlotVariables
from analysis.events.readers.files import Chunk
from analysis.steps.scoring.tables import FEATURE_PREFIX, feature_names, scored_table


def evaluate_variable(
    plan: Plan, chunk: Chunk, variable: PlotVariables, selected: pa.Table, scale: float, duplicates: Sequence[int]
) -> pa.Table:
    """Return a chunk's events as `score_events` does, but with the column "variable" in the place of scores.

    Args:
        plan: How its dataset is read.
        chunk: The file and its range of entries. A feature of the selection needs no file.
        variable: The one expression, with the look-ups that it calls.
        selected: The chunk's selected events.
        scale: The dataset's factor from stored weights to expected events.
        duplicates: The rows of collisions that were seen before.
    """
    (expression,) = variable.expressions.values()
    features = {name: selected[FEATURE_PREFIX + name] for name in feature_names(selected)}
    values: NDArray
    if not len(selected):
        values = np.empty(0)
    elif expression in features:
        values = features[expression].to_numpy()
    else:
        from analysis.events.stored_rows import evaluated_in_stored_rows  # the readers of files take a second to load

        values = evaluated_in_stored_rows(plan, chunk, variable, selected, features)

    no_scores = np.empty((len(selected), 0), np.float32)
    events = scored_table(selected, no_scores, [], scale)
    if "variable" in events.column_names:  # that of the regions with fixed edges
        events = events.drop_columns("variable")
    events = events.append_column("variable", pa.array(values.astype(np.float64)))
    return events.take(np.delete(np.arange(len(events)), duplicates))
