"""Data against the prediction in any variable."""
