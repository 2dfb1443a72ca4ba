"""The input and results of `gene_environment`."""
