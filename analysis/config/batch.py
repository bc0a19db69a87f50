"""The `batch` section: how the work is cut up, and what its jobs ask of the batch system."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from analysis.config.base import OneOrMore, Section

# These go into a submit file, where a line break or a closing backslash would change the next line.
Word = Annotated[str, Field(pattern=r"^[\w.:/@+=-]+$")]
Line = Annotated[str, Field(pattern=r"^[^\r\n]*[^\r\n\\]$")]


class BatchSettings(Section):
    """The size of a chunk of events, and the resources of a job."""

    chunk_size: int = Field(250_000, ge=1)
    chunks_per_job: PositiveInt | None = None  # None means that it is measured
    memory_gb: PositiveFloat | None = None  # None means that it is measured
    disk_gb: PositiveFloat = 4.0
    cores: PositiveInt = 1
    hours: PositiveFloat = 2.0
    image: Word | None = None
    accounting_group: Word | None = None
    grid_resource: Annotated[str, Field(pattern=r"^(condor|arc|batch) [\w.:/@ -]+$")] | None = None
    shared_filesystem: bool | None = None
    worker_cache: str = "."
    submit_lines: Annotated[list[Line], OneOrMore] = []
