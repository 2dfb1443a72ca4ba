"""Spectra and images."""
