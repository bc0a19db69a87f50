"""Run a workflow's branches as HTCondor jobs."""
