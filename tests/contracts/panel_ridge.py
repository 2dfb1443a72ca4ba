"""A unit of `panel_ridge` is a firm: its later rows, given its initial value."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    firms = [6, 3, 10]
    return [fit.data[fit.data["firm"] == firm] for firm in firms], firms


def check_pointwise(fit):
    model, some = fit.model, fit.idata["posterior"].to_dataset().isel(draw=slice(5))
    (own,) = fit.pointwise(some, None).blocks
    draws = {rv: x for rv, x in named_draws(model, some).items() if rv in model.free_RVs}
    count = own[..., 0].size
    draws[model["initial"]] = np.tile(model["initial_values"].get_value(), (count, 1))
    (graph,) = over_draws([pm.logp(model["y"], model["later_values"])], draws, count)
    assert own.sum(-1).ravel() == pytest.approx(graph, rel=1e-9)
