"""A unit of `crop_insurance` is a farm, whose level and trend are integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    farms = list(fit.design.farms[[5, 2, 9]])
    return [fit.data[fit.data["farm"] == farm] for farm in farms], farms


def check_pointwise(fit, tolerance=1e-6):
    """Against the graph's own likelihood, summed over a fine grid of every farm's two effects."""
    model, posterior = fit.model, fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
    grid = np.meshgrid(np.linspace(-6, 6, 81), np.linspace(-6, 6, 25))
    z = np.stack(grid, -1).reshape(-1, 1, 2)
    draws = {
        rv: np.broadcast_to(value, (len(z), *value.shape[1:]))
        for rv, value in named_draws(model, posterior).items()
        if rv in model.free_RVs
    }
    draws[model["farm_z"]] = np.broadcast_to(z, draws[model["farm_z"]].shape)
    (terms,) = over_draws([pm.logp(model["yield"], model["yields"])], draws, len(z))
    by_farm = terms @ np.eye(len(fit.design.farms))[model["farm_of"].get_value()]
    blocks, place = fit.pointwise(posterior, None)
    expected = logsumexp(by_farm, 0, softmax(-(z**2).sum(-1) / 2))
    assert np.concatenate(list(blocks), -1)[0, 0, place] == pytest.approx(expected, abs=tolerance)
