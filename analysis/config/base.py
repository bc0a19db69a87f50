"""What all sections of analysis.yaml share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _from_percent(value: Any) -> Any:
    return float(value.strip()[:-1]) / 100 if isinstance(value, str) and value.strip().endswith("%") else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Fraction = Annotated[float, BeforeValidator(_from_percent)]
OneOrMore = BeforeValidator(_as_list)
Names = Annotated[list[str], OneOrMore]
