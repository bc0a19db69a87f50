"""Build a workspace from templates, write it as a datacard, and read a workspace into the engine's arrays."""
