"""The partition that is closest to a sample of partitions, in expected variation of information."""

import math

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels.jit import Floats, Ints, kernel

type Labels = NDArray[np.int16]


@kernel
def cross_tabulate(samples: Labels, labels: Ints, tables: Ints) -> None:
    """Add to `tables[sample, its label, cluster]` the rows that the two have in common."""
    for row in range(len(labels)):
        for sample in range(samples.shape[1]):
            tables[sample, samples[row, sample], labels[row]] += 1


@kernel
def reassign(
    samples: Labels, labels: Ints, tables: Ints, sizes: Ints, gains: Floats, costs: Floats
) -> int:
    """Move each row to the cluster where the loss is least; return how many moved.

    `gains[n]` is the growth of n log(n) from n to n + 1.
    """
    count, moved = samples.shape[1], 0
    for row in range(len(labels)):
        old = labels[row]
        sizes[old] -= 1
        for cluster in range(len(sizes)):
            costs[cluster] = gains[sizes[cluster]] * count / 2
        for sample in range(count):
            shared = tables[sample, samples[row, sample]]
            shared[old] -= 1
            for cluster in range(len(sizes)):
                costs[cluster] -= gains[shared[cluster]]
        best, lowest = old, math.inf
        for cluster in range(len(sizes)):
            cost = costs[cluster] - (1e-9 if cluster == old else 0.0)
            if cost < lowest:
                best, lowest = cluster, cost
        for sample in range(count):
            tables[sample, samples[row, sample], best] += 1
        sizes[best] += 1
        labels[row] = best
        moved += best != old
    return moved
