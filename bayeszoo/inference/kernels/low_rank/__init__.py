"""Sampling the two sides of a normal table whose mean is `scores @ loadings`."""
