"""The likelihood over all parameters of interest, where it may have several minima."""
