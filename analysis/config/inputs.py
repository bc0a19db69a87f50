"""The sections that say which events to read and how to weight them."""

from typing import Any

from pydantic import PositiveFloat

from analysis.config.base import Names, Section


class Dataset(Section):
    files: Names
    process: str | None = None
    process_column: str | None = None
    data: bool = False
    cross_section: PositiveFloat | None = None
    sum_of_weights: PositiveFloat | None = None
    unskimmed: bool = False
    tree: str | None = None
    weight: str | None = None


class Era(Section):
    luminosity: PositiveFloat | None = None
    golden_json: str | None = None
    selection_options: dict[str, Any] = {}
    datasets: dict[str, Dataset] = {}


class UpDown(Section):
    up: str
    down: str


class Inputs(Era):
    """A one-era analysis is its own era."""

    selection: str | None = None
    eras: dict[str, Era] = {}
