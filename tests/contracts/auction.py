"""A unit of `auction` is an auction. The graph has one term for all of them."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    labels = [6, 3, 10]
    return [fit.data[fit.data["auction"] == label] for label in labels], labels


def check_pointwise(fit):
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    draws = {rv: own for rv, own in named_draws(model, some).items() if rv in model.free_RVs}
    (graph,) = over_draws([pm.logp(model["bid"], model["bid_seen"])], draws, 20)
    own = np.concatenate(list(fit.pointwise(some, None).blocks), -1)
    assert own.sum(-1).ravel() == pytest.approx(graph, rel=1e-9)


def simulated_size(data):
    return data["auction"].nunique()
