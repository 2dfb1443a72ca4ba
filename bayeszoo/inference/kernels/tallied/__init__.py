"""Mixtures of Gaussians on a tally: distinct rows, each with the number of rows that it stands for."""
