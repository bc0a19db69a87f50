"""Use the classifier and the bins of an approved analysis again."""
