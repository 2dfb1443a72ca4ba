"""A belief network's rows are scored with their hidden values integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp

from bayeszoo.distributions import BeliefRows
from bayeszoo.inference.graph import INTERPRETED


def check_pointwise(fit):
    """Against the graph's own density, averaged over draws of the noise."""
    some = fit._pointwise_draws().isel(chain=[0], draw=[0])
    own, count = np.flatnonzero(fit._active[fit._positions(some)[0]]), 20_000
    edges, weights = (fit._kept(name)[0][np.ix_(own, own)] for name in ("edges", "weights"))
    precision = fit._kept("precision")[0], fit._kept("hidden_precision")[0][own[4:] - 4]
    noise = np.random.default_rng(0).standard_normal((3 * count, len(own)))
    units = {name: fit.model[name].get_value() for name in ("centre", "scale")}
    law = BeliefRows.dist(edges, weights, fit._kept("bias")[0][own], *precision, noise, **units)
    cells = pm.logp(law, fit.data[:3].to_numpy().repeat(count, 0)).eval(mode=INTERPRETED)
    expected = logsumexp(cells.sum(1).reshape(3, count), 1) - np.log(count)
    found = next(fit.pointwise(some, None).blocks)[0, 0, :3]
    assert found == pytest.approx(expected, abs=0.1)
