"""The embedded analysis: its analysis.yaml and its event simulator. Only `simulate` and below import numpy."""
