"""Kernels for mixtures whose groups share the atoms, each group with weights of its own.

The moves are written once, against the operations in `kinds`. Every kind of atom is a `centre` and
a `spread`: a mean and a covariance, or log shares and a precision.
"""
