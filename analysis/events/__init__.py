"""Read files, select events and weight them. `files`, `plan` and `cutflow` never import numpy."""
