"""Mixtures of Gaussians on a tally: distinct rows, each with a count."""
