"""An expression for events that are already selected, from only those columns of their file that it names."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from analysis.config.expression import names_in
from analysis.events.bookkeeping.cutflow import Cutflow
from analysis.events.chunk_pass import Pass
from analysis.events.open_chunk import open_chunk, reporting
from analysis.events.plan import Plan
from analysis.events.plot_variables import PlotVariables
from analysis.events.readers.files import Chunk
from analysis.events.region_variables import evaluated

WHAT = "--variable"


def evaluated_in_stored_rows(
    plan: Plan, chunk: Chunk, variable: PlotVariables, selected: pa.Table, features: Mapping[str, pa.ChunkedArray]
) -> np.ndarray:
    """Return the one expression of `variable` for each row of a chunk's `selected` events, which have these features.

    Names mean what they do in the control plots: a column of the file comes before a feature.
    """
    (expression,) = variable.expressions.values()
    names = names_in(expression)
    with reporting(plan, chunk), open_chunk(plan, chunk, variable.lookups) as opened:
        if set(names) & set(Cutflow.of(selected.schema).selection_columns):  # these are not stored
            return evaluated(Pass(opened, opened.nominal), expression, WHAT)

        rows = selected["entry"].to_numpy() - chunk.start
        known_columns = opened.scope(opened.nominal).columns
        named_features = {}
        for name in features.keys() - known_columns:
            if name in names:
                named_features[name] = np.full(opened.length, np.nan)
                named_features[name][rows] = features[name].to_numpy()
            else:  # only so that a misspelt name gets it as a hint
                named_features[name] = np.broadcast_to(np.nan, opened.length)
        unmasked = opened.scope(opened.nominal, named_features)
        scope = opened.scope(opened.nominal, named_features, masked=True, comparing=unmasked)
        return scope.per_event(expression, WHAT)[rows]
