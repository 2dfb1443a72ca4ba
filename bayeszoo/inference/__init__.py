"""Sampling, fits, criteria, diagnostics and storage. Nothing here names a model."""
