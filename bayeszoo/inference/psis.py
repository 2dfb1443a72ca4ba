"""Pareto-smoothed importance sampling for many units at once; ArviZ takes them one by one."""

import numpy as np
from scipy.special import logsumexp, softmax

from bayeszoo.errors import InputError

_FEWEST_DRAWS = 25  # a Pareto tail needs five


def check_draws(draws: int) -> None:
    """Refuse too few draws for `leave_one_out`."""
    if draws < _FEWEST_DRAWS:
        raise InputError(f"LOO needs at least {_FEWEST_DRAWS} draws, and this fit has {draws}.")


def largest_k(draws: int) -> float:
    """The Pareto k up to which so many draws can be reweighed."""
    return min(1 - 1 / np.log10(draws), 0.7)


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    top = np.maximum(values.max(-1), np.finfo(values.dtype).min)
    with np.errstate(divide="ignore"):  # what cannot happen has the log -inf
        return top + np.log(np.exp(values - top[..., None]).mean(-1))


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale for each sorted row, by Zhang and Stephens' estimator with PSIS's prior."""
    size = excess.shape[1]
    points = 30 + int(size**0.5)
    quartile = excess[:, int(size / 4 + 0.5) - 1, None]
    grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.stack([np.log1p(-b[:, None] * excess).mean(1) for b in grid.T], axis=1)
    b = (grid * softmax(size * (np.log(-grid / shapes) - shapes - 1), axis=1)).sum(1)
    shape = np.log1p(-b[:, None] * excess).mean(1)
    fitted = np.where(quartile[:, 0] > excess[:, 0], (size * shape + 5) / (size + 10), np.nan)
    return fitted, -shape / b


def _smooth_tail(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest of each row's ratios, which rise to 1, smoothed; and its Pareto k."""
    draws = ratios.shape[1]
    size = int(min(3 * draws**0.5, draws / 5))
    raw, cutoff = ratios[:, -size:], ratios[:, -size - 1, None]
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(raw - cutoff)
        waits = -np.log1p(-(np.arange(size) + 0.5) / size)
        smooth = np.minimum(cutoff + scale[:, None] * np.expm1(k[:, None] * waits) / k[:, None], 1)
    # No fit: harmless if the weights are flat (a row with no values), hopeless if they vanish.
    fitted, unfitted = np.isfinite(k), np.where(cutoff[:, 0] > 0.5, 0.0, np.inf)
    return np.where(fitted[:, None], smooth, raw), np.where(fitted, k, unfitted)


def leave_one_out(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's leave-one-out log density and Pareto k, from an array of (unit, draw)."""
    ordered = np.sort(log_likelihood, axis=1)
    worst = ordered[:, :1]
    ratios = np.exp(worst - ordered[:, ::-1])
    smooth, k = _smooth_tail(ratios)
    body, raw = np.hsplit(ratios, [-smooth.shape[1]])
    with np.errstate(all="ignore"):
        # A weight times its likelihood is constant, but for the smoothing.
        gains = np.where(smooth == raw, 1.0, smooth / raw).sum(1)
    return worst[:, 0] + np.log((body.shape[1] + gains) / (body.sum(1) + smooth.sum(1))), k


def pareto_k(log_weights: np.ndarray) -> float:
    """Of one set of importance weights; NaN if they are too few."""
    if len(log_weights) < _FEWEST_DRAWS:
        return np.nan
    return float(leave_one_out(-log_weights[None])[1][0])


def mean_without(log_likelihood: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of each unit's leave-one-out mean of `exp(logs)`, and its Pareto k."""
    order = np.argsort(-log_likelihood, axis=1)
    ordered = np.take_along_axis(log_likelihood, order, 1)
    weights = np.exp(ordered[:, -1:] - ordered)
    smooth, k = _smooth_tail(weights)
    weights[:, -smooth.shape[1] :] = smooth
    weights /= weights.sum(1, keepdims=True)
    return logsumexp(np.take_along_axis(logs, order, 1), 1, weights), k
