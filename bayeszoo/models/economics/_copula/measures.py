"""What a copula's parameters mean: correlation, Kendall's tau and tail dependence."""

from functools import cache

import numpy as np
from scipy import special, stats

from bayeszoo.inference.copula.draws import gumbel_scores
from bayeszoo.inference.kernels.copula import families

_TAUS = np.linspace(0, 1, 41)


def _gumbel_cdf(theta: float, scores: np.ndarray) -> np.ndarray:
    logs = np.log(-special.log_ndtr(scores))
    return np.exp(-np.exp(np.logaddexp(*theta * logs) / theta))


@cache
def _gumbel_table() -> np.ndarray:
    """At `_TAUS`: the scores' correlation, and its concordance with its mirror image less tau."""
    uniforms, table = stats.qmc.Sobol(4, rng=0).random(2**14).T, np.zeros((2, len(_TAUS)))
    for i, tau in enumerate(_TAUS[1:-1], 1):
        scores = gumbel_scores(theta := 1 / (1 - tau), uniforms)
        mirrored = special.ndtr(scores).sum(0) - 1 + _gumbel_cdf(theta, -scores)
        table[:, i] = np.corrcoef(scores)[0, 1], 4 * np.mean(mirrored - _gumbel_cdf(theta, scores))
    table[0, -1] = 1
    return table


def measures(family: int, link: np.ndarray, shape: np.ndarray) -> dict[str, np.ndarray]:
    """The correlation is rho, or for the Gumbel mixture that of the normal scores."""
    if family == families.GUMBEL:
        tau = special.expit(link)
        rho, loss = (np.interp(tau, _TAUS, row) for row in _gumbel_table())
        tail = 2 - 2 ** (1 - tau)
        tau, lower, upper = tau + 2 * shape * (1 - shape) * loss, (1 - shape) * tail, shape * tail
    else:
        rho, lower = np.tanh(link), np.zeros(np.shape(link))
        if family == families.STUDENT:
            lower = 2 * special.stdtr(shape + 1, -np.sqrt(shape + 1) * np.exp(-link))
        tau, upper = np.arcsin(rho) * 2 / np.pi, lower
    return {"correlation": rho, "tau": tau, "lower_tail": lower, "upper_tail": upper}
