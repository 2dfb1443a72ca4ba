"""Fewer weighted points that stand in for many rows."""

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints


def distinct_rows(rows: Floats) -> tuple[Floats, Ints, Ints]:
    """The distinct rows in sorted order, each row's place among them, and their counts."""
    keys = np.where(np.isnan(rows), np.inf, rows)
    order = np.lexsort(keys.T[::-1])
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (keys[order[1:]] != keys[order[:-1]]).any(axis=1)
    place = np.empty(len(rows), np.int64)
    place[order] = np.cumsum(is_new) - 1
    return rows[order[is_new]], place, np.bincount(place)


def quadrature(values: Floats, counts: Ints, fineness: float) -> tuple[Floats, Ints]:
    """Bin sorted distinct `values`, and share each bin's rows between two nodes.

    The nodes keep the bin's mean and variance, and its skewness to the nearest row, so a smooth
    function's sum over them errs by about the fourth power of the bins' width. Bins are narrow
    both in rank, for the peaks, and in value, for the tails: about 25 times `fineness` of them.
    """
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    centred = values - np.average(values, weights=counts)
    sd = np.sqrt(np.average(centred**2, weights=counts)) or 1.0
    position = np.floor(fineness * (8 * np.arcsin(2 * ranks - 1) / np.pi + 2.5 * centred / sd))
    bins = np.cumsum(np.diff(position, prepend=position[0]) > 0)
    alone = np.bincount(bins) == 1
    size = np.bincount(bins, counts)
    mean = np.bincount(bins, counts * values) / size
    gap = values - mean[bins]
    variance, third = ((np.bincount(bins, counts * gap**2 * by) / size)[~alone] for by in (1, gap))
    lean = third / (2 * variance)
    upper = np.rint(size[~alone] * (1 - lean / np.sqrt(variance + lean**2)) / 2)
    upper = np.clip(upper, 1, size[~alone] - 1)
    lower = size[~alone] - upper
    below = mean[~alone] - np.sqrt(variance * upper / lower)
    above = mean[~alone] + np.sqrt(variance * lower / upper)
    weights = np.concatenate([size[alone], lower, upper]).astype(np.int64)
    return np.concatenate([mean[alone], below, above]), weights
