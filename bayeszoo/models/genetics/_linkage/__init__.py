"""The input and results of `linkage_network`."""
