"""Run a workflow's branches as batch jobs."""

from tasks.batch.arc import ARC
from tasks.batch.htcondor import HTCondor
from tasks.batch.slurm import Slurm

SYSTEMS = {"htcondor": HTCondor, "slurm": Slurm, "arc": ARC}
"""The choices of --workflow besides "local". A further one is a subclass of `tasks.batch.system.BatchSystem`."""
