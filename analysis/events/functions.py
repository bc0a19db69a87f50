"""Run a selection that is a Python function."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from analysis.cache.user_loading import CodeError
from analysis.errors import AnalysisError, suggestion
from analysis.events.plan import Function
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import no_such_column
from analysis.events.selection import Selected
from analysis.events.vh_bb import vh_bb

BUILT_IN = {"vh_bb": vh_bb}


def run_function(selection: Function, columns: ChunkColumns, metadata: dict[str, Any]) -> Selected:
    """Call a selection on a chunk.

    Args:
        selection: The function and its options.
        columns: The chunk's columns.
        metadata: What a user's function finds as `events.metadata`.
    """
    if selection.code is None:  # a built-in selection goes by branch names, which saves building NanoEvents
        function = BUILT_IN[selection.name]
        return function(columns, **_options(function, selection))

    from analysis.events.readers.nanoevents import nano_events

    events = nano_events(columns, metadata)
    try:
        with selection.code.loaded() as function:
            selected = function(events, **_options(function, selection))
    except CodeError as error:
        if missing := re.search(r"no field (?:named )?['\"](\w+)['\"]", str(error)):
            raise CodeError(error.frame, _missing_field(missing[1], error.frame.line or "", columns)) from error
        raise
    if not isinstance(selected, Selected):
        raise AnalysisError(
            f"{selection.name} returns {type(selected).__name__}; it must return "
            "analysis.events.selection.Selected(cuts={...}, features={...})"
        )
    return selected


def _options(function: Callable[..., Any], selection: Function) -> dict[str, Any]:
    """The configured options as the types that the function declares, so that `no` is not a true string."""
    parameters = dict(list(inspect.signature(function).parameters.items())[1:])
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in selection.options:
            raise AnalysisError(f"selection_options: {selection.name} needs the option {name!r}")
    options = dict(selection.options)
    for name, value in selection.options.items():
        if name not in named:
            if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
                continue
            hint = suggestion(name, named) or f"; it has {', '.join(named) or 'none'}"
            raise AnalysisError(f"selection_options: {selection.name} has no option {name!r}{hint}")
        declared = named[name].annotation
        if declared is inspect.Parameter.empty:
            declared = bool if isinstance(named[name].default, bool) else Any
        elif isinstance(declared, str):
            declared = eval(declared, inspect.unwrap(function).__globals__)  # the user's own postponed annotation
        adapter = TypeAdapter(tuple[declared], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
        try:
            options[name] = adapter.validate_python((value,))[0]
        except ValidationError as error:
            cause = error.errors()[0]["msg"].replace("Input should be", "expected").partition(", unable to")[0]
            raise AnalysisError(f"selection_options.{name}: {cause}, but found {value!r}") from None
    return options


def _missing_field(field: str, code: str, columns: ChunkColumns) -> str:
    collections = {name.partition("_")[0] for name in columns if "_" in name}
    owner = re.search(rf"(\w+)(?:\.|\[['\"]){field}\b", code)
    if owner and owner[1] in collections:
        return no_such_column(f"{owner[1]}_{field}", columns)
    members = {name.partition("_")[2] for name in columns}
    return f"the file has no column or collection {field!r}{suggestion(field, {*collections, *columns, *members})}"
