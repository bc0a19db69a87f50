"""Score the events and their variations, and read them back for the later steps."""
