"""What every task stands on: the project, its outputs and fingerprints, the storage and the terminal."""
