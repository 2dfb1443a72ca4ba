"""Poisson factor analysis by variational updates. Tables are (column, slot); slot 0 is the bias."""
