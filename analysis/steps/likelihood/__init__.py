"""Fill the bins, blind them, and build the workspace."""
