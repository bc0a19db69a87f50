"""What the steps hand to one another and to the report: typed records that save and load themselves as JSON."""

from analysis.records.base import Record, Stored

__all__ = ["Record", "Stored"]
