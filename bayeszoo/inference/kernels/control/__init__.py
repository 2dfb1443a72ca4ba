"""Basis functions of a plant's state, and a regression on them."""
