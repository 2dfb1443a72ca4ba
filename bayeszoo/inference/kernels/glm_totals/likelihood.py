"""The log likelihood of some rows at many points."""

import numpy as np

from bayeszoo.inference.kernels.glm.rows import Rows, log_likelihood
from bayeszoo.inference.kernels.jit import Floats, kernel


@kernel
def log_likelihoods(rows: Rows, coefficients: Floats, effects: Floats) -> Floats:
    """At each point's coefficients, outcome by outcome, and its (group, outcome) `effects`."""
    totals = np.empty(len(coefficients))
    pulls, terms = np.empty(rows.offset.shape), np.empty(len(rows.log_ways))
    for point in range(len(totals)):
        totals[point] = log_likelihood(rows, coefficients[point], effects[point], pulls, terms)
    return totals
