"""The law workflow."""
