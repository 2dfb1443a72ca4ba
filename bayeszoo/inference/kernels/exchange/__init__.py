"""The likelihood of NMR spectra under exchange between two sites."""
