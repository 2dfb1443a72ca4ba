"""Graphs from the prior, by moves that need no list of its families."""

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.jit import Floats, kernel
from bayeszoo.inference.kernels.structure.relations import Flags, mark_below


@kernel
def prior_graphs(
    rng: Generator,
    weights: Floats,
    dag: Flags,
    free: Flags,
    outsider: Flags,
    arcs: Floats,
    draws: int,
) -> Flags:
    """A Gibbs chain from `dag`, which redraws each `free` arc once between draws.

    `weights` are of a child with each number of parents, and end with a 0; `arcs` multiply
    them. A child has at most one parent that is an `outsider`.
    """
    d = len(dag)
    dags, stack = np.zeros((draws, d, d), np.bool_), np.zeros(d, np.int64)
    for g in range(draws):
        for child in range(d):
            below, count, outside = np.zeros(d, np.bool_), 0, 0
            mark_below(dag, child, below, stack)
            for p in range(d):
                count += dag[p, child]
                outside += dag[p, child] and outsider[p, child]
            first = int(d * rng.random())
            for step in range(d):
                p = (first + step) % d
                if free[p, child] and not below[p]:
                    count -= dag[p, child]
                    outside -= dag[p, child] and outsider[p, child]
                    odds = (
                        0.0
                        if outside and outsider[p, child]
                        else weights[count + 1] * arcs[p, child]
                    )
                    dag[p, child] = rng.random() * (odds + weights[count]) < odds
                    count += dag[p, child]
                    outside += dag[p, child] and outsider[p, child]
        for p in range(d):
            for child in range(d):
                dags[g, p, child] = dag[p, child]
    return dags
