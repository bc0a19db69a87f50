"""The physics of clusterbin: a plain library that knows nothing of the workflow."""
