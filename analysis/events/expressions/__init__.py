"""The expression language, computed on columns. Its syntax is in `analysis.config.expression`."""
