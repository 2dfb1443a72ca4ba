"""Stacked hidden Markov layers."""
