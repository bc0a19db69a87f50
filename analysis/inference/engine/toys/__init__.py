"""Results from toy experiments, by the LHC's frequentist procedure."""
