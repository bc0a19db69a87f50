"""Which event is which, and what became of it: numbers, duplicates and the cutflow."""
