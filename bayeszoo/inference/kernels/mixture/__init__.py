"""Kernels for mixtures of Gaussians.

A covariance is held as independent square blocks, shaped (block, width, width): one block of all
the columns when it is full, one block a column when it is diagonal. Means and rows are shaped
(block, width) to match, and one piece of code serves both.
"""
