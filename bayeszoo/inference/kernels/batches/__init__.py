"""Counts that arrive in batches."""
