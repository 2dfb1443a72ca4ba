"""Its rows are those of any network."""

from functools import cache

import numpy as np
from scipy.special import logsumexp

from tests.contracts.bayes_network import check_pointwise

__all__ = ["check_pointwise", "check_waic"]


def exact_loo(fit):
    """Given a graph, a row's chance under the others is a ratio of counts plus the prior's."""
    x = fit.data.astype(int).to_numpy()

    @cache
    def family(node, parents):
        same = (x[:, None, parents] == x[:, parents]).all(2)
        cell, prior = same & (x[:, None, node] == x[:, node]), 0.5 ** len(parents)
        return np.log((cell.sum(1) - 1 + prior / 2) / (same.sum(1) - 1 + prior))

    logs = [
        sum(family(node, tuple(np.flatnonzero(own))) for node, own in enumerate(dag.T))
        for dag in fit.dags[::5]
    ]
    return np.log(len(logs)) - logsumexp(-np.array(logs), axis=0)


def check_waic(fit, waic):
    """WAIC warns of the rare haplotypes, whose terms vary too much. The rest match exact LOO."""
    blocks, place = fit.pointwise(fit.thinned(len(fit.data)), None)
    sound = np.concatenate(list(blocks), -1)[..., place].var((0, 1)) <= 0.4
    assert waic.warning
    assert sound.mean() > 0.5
    assert abs((waic.elpd_i.values - exact_loo(fit))[sound].sum()) < 1
