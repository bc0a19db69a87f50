"""Run a workflow's branches as batch jobs."""

from tasks.batch.htcondor import HTCondor
from tasks.batch.slurm import Slurm

SYSTEMS = {"htcondor": HTCondor, "slurm": Slurm}
"""The choices of --workflow besides "local". A further one is a subclass of `tasks.batch.system.BatchSystem`."""
