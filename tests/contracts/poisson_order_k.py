"""The graph of `poisson_order_k` has one term for all the counts, since they share k."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.batches import PoissonSomeOrder
from bayeszoo.inference.graph import INTERPRETED, named_draws, over_draws


def check_pointwise(fit):
    """A row's term is what it adds to the joint density of the others."""
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    draws = {rv: x for rv, x in named_draws(model, some).items() if rv in model.free_RVs}
    count, paid, counts = model["count"], model["paid"], fit.data["count"].to_numpy()
    graphs = [count.owner.op.dist_params(count.owner)[0], pm.logp(count, counts)]
    means, joint, amounts = over_draws([*graphs, pm.logp(paid, model["amounts"])], draws, 20)
    blocks, place = fit.pointwise(some, None)
    own = np.concatenate(list(blocks), -1)[..., place].reshape(20, -1)
    own[:, counts > 0] -= amounts
    for row in (0, 1, counts.argmin(), counts.argmax()):
        others = PoissonSomeOrder.dist(np.delete(means, row, 1), model["order_prior"])
        without = pm.logp(others, np.delete(counts, row)).eval(mode=INTERPRETED)
        assert own[:, row] == pytest.approx(joint - without)
