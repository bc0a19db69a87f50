"""Studies of the binning itself: the bias test, and the scan over methods and k."""
