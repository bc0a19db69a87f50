"""All that decides whether a stored result is stale. Importing it needs no numpy."""
