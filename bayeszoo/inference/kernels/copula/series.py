"""Both margins and their moving dependence. The gradient is each filter run backwards."""

from typing import Any

import numpy as np

from bayeszoo.inference.kernels.copula import families, margins, tails
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine

LEVEL, REACTION, MEMORY, CENTRE, LOADING, SHAPE = range(6)
"""The parameters of the dependence."""


@inline
def next_drift(dependence: Any, drift: Any, product: Any) -> Any:
    """After a day with this product of the two normal scores."""
    return dependence[MEMORY] * drift + dependence[REACTION] * (product - dependence[CENTRE])


@inline
def link_of(dependence: Any, drift: Any, implied: Any) -> Any:
    """The copula's parameter, on the whole line."""
    return dependence[LEVEL] + drift + dependence[LOADING] * implied


@routine
def _backward(
    dependence: Floats, work: Floats, drift: Floats, implied: Floats, copula: Floats, out: Floats
) -> None:
    """Fill the gradient in the `dependence`, and add to the `copula`'s in the scores."""
    first, second = work[0, margins.SCORE], work[1, margins.SCORE]
    reaction, memory, centre = dependence[REACTION], dependence[MEMORY], dependence[CENTRE]
    later = by_level = by_reaction = by_memory = by_centre = by_loading = by_shape = 0.0
    for t in range(len(drift) - 1, -1, -1):
        by_link = copula[families.BY_LINK, t]
        copula[families.BY_FIRST, t] += later * reaction * second[t]
        copula[families.BY_SECOND, t] += later * reaction * first[t]
        by_reaction += later * (first[t] * second[t] - centre)
        by_memory += later * drift[t]
        by_centre -= later * reaction
        by_level += by_link
        by_loading += by_link * implied[t]
        by_shape += copula[families.BY_SHAPE, t]
        later = by_link + memory * later
    out[LEVEL], out[REACTION], out[MEMORY] = by_level, by_reaction, by_memory
    out[CENTRE], out[LOADING], out[SHAPE] = by_centre, by_loading, by_shape


@kernel
def filtered(
    both: Floats, dependence: Floats, values: Floats, implied: Floats, family: int
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """The log density of (day, 2) `values`, and its gradient in `both` margins and the dependence.

    Then by day: each margin's variance, score and log density; the drift and the log copula.
    """
    days, columns = len(values), values.T.copy()
    work, table = np.empty((2, margins.ROWS, days)), np.empty((3, tails.TERMS))
    joint, link, drift = np.empty((2, days)), np.empty(days), 0.0
    for j in range(2):
        margins.forward(both[j], columns[j], table, work[j])
    first, second = work[0, margins.SCORE], work[1, margins.SCORE]
    for t in range(days):
        joint[0, t], link[t] = drift, link_of(dependence, drift, implied[t])
        drift = next_drift(dependence, drift, first[t] * second[t])
    copula = families.log_copula(family, dependence[SHAPE], first, second, link)
    total, by_margins, by_dependence = 0.0, np.empty_like(both), np.empty_like(dependence)
    for t in range(days):
        joint[1, t] = copula[families.DENSITY, t]
        total += joint[1, t] + work[0, margins.DENSITY, t] + work[1, margins.DENSITY, t]
    _backward(dependence, work, joint[0], implied, copula, by_dependence)
    for j in range(2):
        margins.backward(both[j], columns[j], work[j], copula[families.BY_FIRST + j], by_margins[j])
    return total, by_margins, by_dependence, work, joint
