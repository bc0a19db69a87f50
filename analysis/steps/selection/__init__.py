"""From input files to selected events, and the cutflow that counts them."""
