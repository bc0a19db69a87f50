"""Read files, select events and weight them. Finding files and making plans never imports numpy."""
