"""Solvers that are compiled once, and take a user's equations as machine code."""
