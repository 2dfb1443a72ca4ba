"""Rank-normalised split R-hat and bulk ESS. A test holds them to ArviZ's, which cost far more."""

from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import ndtri


@lru_cache(maxsize=2)
def _score_table(count: int) -> np.ndarray:
    """Blom's normal scores of the ranks 1, 1.5, 2, ..., `count`."""
    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _scores(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The normal scores of `values`, which `order` sorts. Ties share their mean rank."""
    rising, table, scores = values[order], _score_table(len(values)), np.empty(len(values))
    if (steps := rising[1:] != rising[:-1]).all():
        scores[order] = table[::2]
    else:
        edges = np.concatenate([[0], np.flatnonzero(steps) + 1, [len(values)]])
        scores[order] = table[edges[:-1] + edges[1:] - 1].repeat(edges[1:] - edges[:-1])
    return scores


def _variances(chains: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The centred chains, the variance within them, and the estimate that adds that between."""
    count, length = chains.shape
    means = chains.sum(1) / length
    centred, apart = chains - means[:, None], means - means.sum() / count
    squares = np.einsum("cd,cd->", centred, centred) / count
    return centred, squares / (length - 1), squares / length + apart @ apart / (count - 1)


def _ess(centred: np.ndarray, within: float, pooled: float) -> float:
    """By Geyer's initial monotone sequence of pairs of autocorrelations."""
    length, size = centred.shape[1], centred.size
    if not pooled > 1e-30:  # the one draw that differs was an odd chain's middle
        return size
    spectra = fft.rfft(centred, padded := fft.next_fast_len(2 * length, real=True))
    power = (spectra.real**2 + spectra.imag**2).sum(0)
    lags = 2 * max((length - 1) // 2, 1)
    rho = 1 - (within - fft.irfft(power, padded)[:lags] / size) / pooled
    rho[0] = 1
    pairs = rho[::2] + rho[1::2]
    last = int(spent.argmax()) if (spent := pairs <= 0).any() else len(pairs) - 1
    rest = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + rest
    return size / max(time, 1 / np.log10(size))


def rhat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """Of finite (chain, draw) values, four or more a chain. One chain has no R-hat."""
    half = draws.shape[1] // 2
    values = np.concatenate([draws[:, :half], draws[:, -half:]]).ravel()
    order = values.argsort()
    distances = np.abs(values - values[order[len(values) // 2 - 1 :][:2]].sum() / 2)
    # In that order the distances are two runs, which a stable sort only has to merge.
    by_distance = order[distances[order].argsort(stable=True)]
    bulk = _variances(_scores(values, order).reshape(-1, half))
    tails = _variances(_scores(distances, by_distance).reshape(-1, half))
    with np.errstate(all="ignore"):
        # A two-valued count can fold to a constant, whose ratio is NaN.
        rhat = np.sqrt(np.fmax(bulk[2] / bulk[1], tails[2] / tails[1]))
    return float(rhat) if len(draws) > 1 else np.nan, float(_ess(*bulk))
