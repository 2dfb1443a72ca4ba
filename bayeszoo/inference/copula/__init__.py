"""Two GARCH series under a moving copula, for graphs and for their fits."""
