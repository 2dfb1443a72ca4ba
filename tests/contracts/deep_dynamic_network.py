"""A unit of `deep_dynamic_network` is a subject, and the graph has one term for them all."""

import numpy as np
import pymc as pm
import pytest

from bayeszoo.inference.graph import named_draws, over_draws


def new_units(fit):
    labels = [5, 2, 9]
    return [fit.data[fit.data["patient"] == label] for label in labels], labels


def check_pointwise(fit):
    some = fit.idata["posterior"].to_dataset().isel(chain=[0], draw=[0, 1])
    term = pm.logp(fit.model["y"], fit.model["cells"])
    (graph,) = over_draws([term], named_draws(fit.model, some), 2)
    own = np.concatenate(list(fit.pointwise(some, None).blocks), -1)
    assert own[0].sum(-1) == pytest.approx(graph, rel=1e-10)
