"""Columns of which some are changed, and expressions on them that are computed again only if they use one of those."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

from analysis.config.corrections import Lookup
from analysis.config.expression import names_behind
from analysis.events.expressions import operations as ops
from analysis.events.expressions.evaluate import Scope
from analysis.events.readers.columns import ChunkColumns
from analysis.events.readers.event_file import Column, NumberType

Result = TypeVar("Result")
Memory = dict[Hashable, Any]


class ChangedColumns(ChunkColumns):
    """A chunk's columns with some in the place of others.

    Args:
        base: The columns that stay.
        memory: Where `remembered` keeps results; shared by the nominal columns and all their variations.
        lookups: The corrections that expressions on these columns can call.
        replaced: New values, which may be of another type.
        derived: Functions that give new values of the same type, each called when its column is first used.
        is_nominal: Whether these are the columns that the others count as changes of.
    """

    def __init__(
        self,
        base: ChunkColumns,
        memory: Memory,
        lookups: Mapping[str, Lookup],
        replaced: Mapping[str, Column] | None = None,
        derived: Mapping[str, Callable[[], Column]] | None = None,
        is_nominal: bool = False,
    ) -> None:
        super().__init__(base.file, base.start, base.start + base.length)
        self._base = base
        self._memory = memory
        self._derived = dict(derived or {})
        self._replaced = dict(replaced or {})
        self.lookups = lookups
        self.given_anew = {*self._replaced, *self._derived}  # the columns that are not those of `base`
        self.changed: set[str] = set() if is_nominal else self.given_anew

    def __getitem__(self, name: str) -> Column:
        self.used.add(name)
        if name in self._derived:
            derive = self._derived.pop(name)
            self._replaced[name] = derive()
        if name in self._replaced:
            return self._replaced[name]
        return self._base[name]

    def number_type(self, name: str) -> NumberType | None:
        """Return the type of a column's numbers, which a replacement may have changed; None if it holds none."""
        stored_type = self._base.number_type(name)
        if stored_type and name in self._replaced:
            return stored_type._replace(dtype=ops.dtype_of(self._replaced[name]))
        return stored_type

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result of `compute`, which runs again only if a column that it read the first time has changed."""
        if key in self._memory:
            inputs, result = self._memory[key]
            if self.changed.isdisjoint(inputs):
                self.used |= inputs
                return result

        # With an empty record of the columns in use, it shows afterwards which ones `compute` has read.
        used_before = self.used
        self.used = set()
        result = compute()
        inputs = self.used
        self.used = used_before
        self.used |= inputs
        if self.changed.isdisjoint(inputs):
            self._memory[key] = inputs, result
        return result


def remembered(columns: Mapping[str, Any], key: Hashable, compute: Callable[[], Result]) -> Result:
    """Return the result of `compute`, taken from another variation of these columns if that is possible."""
    if isinstance(columns, ChangedColumns):
        return columns.remembered(key, compute)
    return compute()


def scope_of(columns: Mapping[str, Any], length: int) -> Scope:
    """Return a scope for a built-in selection's options, with the analysis's look-ups if the columns know them."""
    lookups = columns.lookups if isinstance(columns, ChangedColumns) else None
    return Scope(columns, length, lookups=lookups)


class ReusingScope(Scope):
    """A scope that shares the values of expressions with those of other variations.

    Args:
        columns: The columns.
        length: The number of events.
        define: Expressions by name.
        lookups: The corrections that `lookup(...)` can call.
        changed: The columns that differ from the nominal ones.
        memory: The values of expressions that use none of those.
        comparing: The scope in which to make comparisons.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        length: int,
        define: Mapping[str, str],
        lookups: Mapping[str, Lookup],
        changed: Collection[str],
        memory: Memory,
        comparing: "ReusingScope | None" = None,
    ) -> None:
        super().__init__(columns, length, define, comparing, lookups)
        self._changed = changed
        self._memory = memory
        self._replacing = ""  # the column whose new value is being computed

    def is_changed(self, expression: str) -> bool:
        """Return whether an expression uses a changed column."""
        if not self._changed:
            return False
        for name in names_behind(expression, self.define):
            if name in self._changed or name.replace(".", "_") in self._changed:
                return True
        return False

    def value(self, expression: str, what: str) -> Any:
        """Return the value of an expression, which is computed only once if it uses no changed column."""
        if self.is_changed(expression):
            return super().value(expression, what)
        key = (expression, *self._open[-1:])  # inside its own definition, a name means the column
        if key not in self._memory:
            self._memory[key] = super().value(expression, what)
        return self._memory[key]

    def forget(self, expression: str) -> None:
        """Drop a value that only one variation needs, so that memory does not grow with their number."""
        self._memory.pop((expression,), None)

    def replacement(self, column: str, expression: str, what: str) -> Any:
        """Return the new value of a column.

        In `expression` the column's name means the column itself, or a definition of that name would apply twice.
        """
        scopes = [scope for scope in (self, self._comparing) if isinstance(scope, ReusingScope)]
        for scope in scopes:
            scope._replacing = column
        value = super().value(expression, what)
        for scope in scopes:
            scope._replacing = ""
        return value

    def _look_up(self, name: str) -> Any:
        if name == self._replacing and not self._open:
            return self.columns[name]
        return super()._look_up(name)
