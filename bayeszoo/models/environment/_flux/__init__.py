"""The input and results of `heat_flux`."""
