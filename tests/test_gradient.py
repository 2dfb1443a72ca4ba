"""The compiled gradient."""

import numpy as np
import pymc as pm
import pytest
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayeszoo.inference.gradient import compiled_gradient, flattened, joined, parted
from bayeszoo.inference.starts import initial_point


def effects(rows):
    y = np.random.default_rng(rows).normal(size=rows)
    with pm.Model(coords={"row": range(rows)}) as model:
        own = pm.Normal("own", dims="row") * pm.HalfNormal("sd")
        pm.Normal("y", own + np.linspace(0, 1, rows), 1, observed=pm.Data("seen", y, dims="row"))
    return model


def test_other_data_of_another_size_give_the_same_graph():
    graphs, inputs = [], []
    for model in map(effects, (20, 33)):
        flat, outputs = flattened(model, initial_point(model), [model.logp()])
        graphs.append(outputs)
        inputs.append(
            [flat, *(v for v in ancestors(outputs) if isinstance(v, TensorSharedVariable))]
        )
    assert equal_computations(*graphs, *inputs)


def test_it_is_the_models_own():
    model = effects(20)
    point = initial_point(model)
    position = np.random.default_rng(0).normal(size=21)
    moved = {name: value[0] for name, value in parted(model, point, position[None]).items()}
    assert (joined(model, moved) == position).all()
    logp, gradient = compiled_gradient(model, point)(position)
    assert logp == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(moved))
    assert gradient == pytest.approx(model.compile_dlogp(mode="FAST_COMPILE")(moved))
