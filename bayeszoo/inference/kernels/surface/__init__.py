"""Integrals over the two conductances of a land surface."""
