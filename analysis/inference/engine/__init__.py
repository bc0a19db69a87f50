"""The likelihood as arrays, its minima, and the distributions of test statistics."""
