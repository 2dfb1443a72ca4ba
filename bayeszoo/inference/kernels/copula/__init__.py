"""Two GARCH series under a moving copula: their density, and its gradient in the same pass."""
