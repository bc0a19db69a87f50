"""Where scored events, bins and the likelihood meet: histograms, the bias test and the scan over k."""
