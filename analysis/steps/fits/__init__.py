"""The results of fits to a workspace, as records."""
