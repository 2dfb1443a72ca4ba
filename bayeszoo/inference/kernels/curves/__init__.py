"""Kernels for mixtures of Gaussian process regressions.

A curve is linear in its basis functions, so given its scales (noise, amplitude and lengths) a
component is a Bayesian linear regression. Every move works with that regression integrated out.
"""
