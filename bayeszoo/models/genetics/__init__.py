"""Genotypes and sequences: interactions, equilibrium, linkage and selection."""
