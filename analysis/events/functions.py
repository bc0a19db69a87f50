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
    """Call a selection on a chunk, and return what it gives.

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
        missing = re.search(r"no field (?:named )?['\"](\w+)['\"]", str(error))
        if missing:
            cause = _missing_field(missing[1], error.frame.line or "", columns)
            raise CodeError(error.frame, cause) from error
        raise
    if not isinstance(selected, Selected):
        raise AnalysisError(
            f"{selection.name} returns {type(selected).__name__}; it must return "
            "analysis.events.selection.Selected(cuts={...}, features={...})"
        )
    return selected


def _options(function: Callable[..., Any], selection: Function) -> dict[str, Any]:
    """Return the configured options as the types that the function declares, so that `no` is not a true string."""
    parameters = list(inspect.signature(function).parameters.values())
    named = {}
    takes_any_option = False
    for parameter in parameters[1:]:  # the first takes the events
        if parameter.kind == parameter.VAR_KEYWORD:
            takes_any_option = True
        elif parameter.kind != parameter.VAR_POSITIONAL:
            named[parameter.name] = parameter

    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in selection.options:
            raise AnalysisError(f"selection_options: {selection.name} needs the option {name!r}")
    options = dict(selection.options)
    for name, value in selection.options.items():
        if name in named:
            options[name] = _converted(name, value, _declared_type(function, named[name]))
        elif not takes_any_option:
            hint = suggestion(name, named) or f"; it has {', '.join(named) or 'none'}"
            raise AnalysisError(f"selection_options: {selection.name} has no option {name!r}{hint}")
    return options


def _declared_type(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Return the type of an option. Without an annotation, only a default of True or False says something."""
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return bool if isinstance(parameter.default, bool) else Any
    if isinstance(annotation, str):
        return eval(annotation, inspect.unwrap(function).__globals__)  # the user's own postponed annotation
    return annotation


def _converted(name: str, value: Any, declared: Any) -> Any:
    """Return the value of an option as its declared type."""
    # The tuple is there because pydantic takes no `config` for a type that has its own, such as a dataclass.
    adapter = TypeAdapter(tuple[declared], config=ConfigDict(arbitrary_types_allowed=True))
    try:
        return adapter.validate_python((value,))[0]
    except ValidationError as error:
        message = error.errors()[0]["msg"]
        cause = message.replace("Input should be", "expected").partition(", unable to")[0]
        raise AnalysisError(f"selection_options.{name}: {cause}, but found {value!r}") from None


def _missing_field(field: str, code: str, columns: ChunkColumns) -> str:
    """Return a sentence on the column that is missing, when a line of the user's code asks for a field in vain."""
    collections = {name.partition("_")[0] for name in columns if "_" in name}
    owner = re.search(rf"(\w+)(?:\.|\[['\"]){field}\b", code)
    if owner and owner[1] in collections:
        return no_such_column(f"{owner[1]}_{field}", columns)
    members = {name.partition("_")[2] for name in columns}
    return f"the file has no column or collection {field!r}{suggestion(field, {*collections, *columns, *members})}"
