"""The input and results of `hardy_weinberg`."""
