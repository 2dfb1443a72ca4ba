"""Numba kernels. They know arrays and a generator, and nothing of PyMC."""
