"""Differential equations, control and opinions."""
