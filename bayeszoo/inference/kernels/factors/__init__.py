"""Poisson factor models: one sweep, under any `Prior` on which rows have which features.

Each count is shared out among the slots (features, and fixed terms such as the bias) that its row
has. Given those shares the Gamma loadings integrate out, so a row is weighed by what the other rows
say of each feature, and an unused feature by its prior.
"""
