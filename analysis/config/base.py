"""What all sections of analysis.yaml share."""

import itertools
import os
import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from analysis.config.expression import parse
from analysis.errors import suggestion

Key = tuple[str | int, ...]  # the names and list positions that lead to a value, such as ("datasets", "tt", "files", 0)
NAME = re.compile(r"[^\s/:\x00-\x1f](?:[^/:\x00-\x1f]*[^\s/:\x00-\x1f])?")
NAME_RULE = "a name cannot be empty, hold '/' or ':', or start or end with a space"


class Mistake(ValueError):
    """An error at a key below the section that raises it."""

    def __init__(self, key: Key, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class Section(BaseModel):
    """The base of every section: it cannot be changed, and it refuses a key that it does not know."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        """Refuse an unknown key, and suggest the nearest valid one."""
        if not isinstance(content, dict):
            return content
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in content:
            if key not in valid:
                hint = suggestion(str(key), valid) or f"; the keys here are {', '.join(valid)}"
                raise Mistake((key,), f"unknown key{hint}")
        return content


def expanded(path: str) -> str:
    """Return a path with `~` and environment variables filled in."""
    return os.path.expandvars(os.path.expanduser(path))


def require_rising(key: str, values: Sequence[float] | None) -> None:
    """Raise a `Mistake` at the key unless each of the values is above the one before."""
    for lower, upper in itertools.pairwise(values or ()):
        if upper <= lower:
            raise Mistake((key,), f"the edges must rise, but {upper:g} follows {lower:g}")


def _no_flag(value: Any) -> Any:
    """Refuse true and false, which Python would take for 1 and 0."""
    if isinstance(value, bool):
        raise ValueError(f"expected a number, but found {str(value).lower()}")
    return value


def _from_percent(value: Any) -> Any:
    """Turn a text such as "7%" into a number, and pass on any other value."""
    if not (isinstance(value, str) and value.strip().endswith("%")):
        return _no_flag(value)
    try:
        return float(value.strip()[:-1].strip() + "e-2")  # exactly the number that 0.07 would give, unlike 7 / 100
    except ValueError:
        raise ValueError(f"expected a number, such as 0.1 or 10%, not {value!r}") from None


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _flag_as_text(value: Any) -> Any:
    """YAML reads the expressions `true` and `false` as flags, so turn these back into text."""
    return str(value).lower() if isinstance(value, bool) else value


def _checked_expression(expression: str) -> str:
    parse(expression)
    return expression.strip()


Fraction = Annotated[float, BeforeValidator(_from_percent)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_no_flag)]
OneOrMore = BeforeValidator(_as_list)
Names = Annotated[list[str], OneOrMore]
Expression = Annotated[str, BeforeValidator(_flag_as_text), AfterValidator(_checked_expression)]
