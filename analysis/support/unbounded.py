"""An expected limit that may be unbounded. It is infinity in Python, and null in JSON, which has no infinity."""

import math
from typing import Annotated, Any


def _from_json(limit: Any) -> Any:
    return math.inf if limit is None else limit


def _to_json(limit: float) -> float | None:
    return None if limit == math.inf else limit


class _InfinityAsNull:
    """Tells pydantic how a record stores the number. It imports pydantic only then, so that the fits start fast."""

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        from pydantic_core import core_schema

        writer = core_schema.plain_serializer_function_ser_schema(_to_json)
        return core_schema.no_info_before_validator_function(_from_json, handler(source), serialization=writer)


MaybeUnbounded = Annotated[float, _InfinityAsNull()]
