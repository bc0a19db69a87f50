"""Train, compare and export the classifiers."""
