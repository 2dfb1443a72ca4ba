"""The input and results of `antigen_selection`."""
