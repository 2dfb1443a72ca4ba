"""Sums over the rain rate of a pixel."""
