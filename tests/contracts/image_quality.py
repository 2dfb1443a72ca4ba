"""A unit of `image_quality` is a scene, whose effect is integrated out."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    scenes = ["scene 2", "scene 5", "scene 9"]
    return [fit.data[fit.data["content"] == scene] for scene in scenes], scenes


def check_pointwise(fit, side=801):
    """Against the graph's own likelihood, summed over a fine grid of every scene's effect."""
    model, posterior = fit.model, fit.idata["posterior"].to_dataset()
    widest = int(posterior["scene_sd"][0].argmax("draw"))
    posterior, nodes = posterior.isel(chain=[0], draw=[widest]), np.linspace(-6, 6, side)
    draws = {
        rv: np.repeat(value, side, axis=0)
        for rv, value in named_draws(model, posterior).items()
        if rv in model.free_RVs
    }
    place, scenes = fit._scenes
    draws[model["weights"]][:, : len(scenes)] = nodes[:, None]
    draws[model["distortion"]] = np.tile(model["kind_of"].get_value(), (side, 1))
    graphs = [pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs]
    terms = sum(over_draws(graphs, draws, side)) @ np.eye(len(scenes))[place]
    own = np.concatenate(list(fit.pointwise(posterior, None).blocks), -1)[0, 0]
    assert own == pytest.approx(logsumexp(terms, 0, softmax(-(nodes**2) / 2)[:, None]), abs=1e-6)


def check_waic(fit, waic):
    """A scene is a twelfth of the data, so WAIC warns. It must order the scenes as LOO does."""
    assert waic.warning
    assert np.corrcoef(waic.elpd_i, fit.loo().elpd_i)[0, 1] > 0.95
