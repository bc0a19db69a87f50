"""Event weights, and the corrections of weights and objects."""
