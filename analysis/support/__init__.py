"""Small helpers that know nothing of physics."""
