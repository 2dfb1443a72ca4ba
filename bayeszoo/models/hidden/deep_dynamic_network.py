"""Hidden states behind repeated measurements, under slower regimes; forecasts and risks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo import datasets
from bayeszoo.datasets.columns import moments
from bayeszoo.distributions import HiddenLayers, Profiles
from bayeszoo.inference.graph import data_with_gaps, plain_labels
from bayeszoo.models.hidden._layers.fit import LayerFit
from bayeszoo.models.hidden._layers.resolve import resolve
from bayeszoo.models.hidden._layers.visits import Visits, normal_columns
from bayeszoo.registry import register


def _chain(layer: int, layers: Sequence[int], sparse: bool) -> tuple[Tensor, Tensor]:
    """One layer's start and moves."""
    states, top = layers[layer - 1], layer == len(layers)
    shape = pm.Data("alpha", 1.0) / states if sparse and top else 1.0
    stick = pm.Data(f"stick_{layer}", 2.0 * 5 ** (layer - 1))
    dims = (f"layer_{layer + 1}", f"layer_{layer}", f"next_{layer}")[top:]
    start = pm.Dirichlet(f"start_{layer}", shape * np.ones(states), dims=f"layer_{layer}")
    return start, pm.Dirichlet(f"moves_{layer}", shape + stick * np.eye(states), dims=dims)


def _emissions(visits: Visits, states: int) -> dict[str, Any]:
    """What a visit is like in each bottom state, with priors scaled to the columns."""
    values = pd.DataFrame(visits.cells[:, : visits.cells.shape[1] - len(visits.sizes)])
    parts: dict[str, Any] = dict.fromkeys(("mu", "sigma", "profiles"), np.zeros((states, 0)))
    if values.shape[1]:
        centre, scale = moments(values)
        # Without a floor, a state could shrink to a point on tied values.
        finest = [np.diff(np.unique(own.dropna())).min(initial=np.inf) for _, own in values.items()]
        parts["rounding"] = np.clip(np.divide(finest, 12**0.5), scale / 1000, scale)
        parts["mu"] = pm.Normal("mu", centre, 1.5 * scale, dims=("layer_1", "measure"))
        parts["sigma"] = pm.LogNormal(
            "sigma", np.log(scale) - 0.5, 0.5, dims=("layer_1", "measure")
        )
    if len(visits.sizes):
        parts["profiles"] = Profiles("profiles", 1.0, visits.sizes, dims=("layer_1", "level"))
    return parts


@register(
    result=LayerFit,
    resolve=resolve,
    example=lambda: (
        datasets.load("clinic"),
        {"subject": "patient", "time": "year", "outcome": "flare"},
    ),
)
def deep_dynamic_network(
    data: pd.DataFrame,
    *,
    subject: str | None = None,
    time: str | None = None,
    columns: str | Sequence[str] | None = None,
    outcome: str | None = None,
    categorical: str | Sequence[str] | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    layers: Sequence[int] = (3, 2),
    step: float | str | None = None,
    marker: str | None = None,
    sparse: bool = False,
) -> pm.Model:
    """A stack of hidden Markov layers, in which each governs how the one below it moves.

    Its source calls for a deep dynamic system and gives no model; the formulation is ours::

        start[l] ~ Dirichlet(1),  rows of moves[l] ~ Dirichlet(1 + 2 * 5^(l - 1) on the diagonal)
        h[l, t] ~ Categorical(moves[l][h[l + 1, t], h[l, t - 1]])
        y[t, j] ~ Normal(mu[h[1, t], j], sigma[h[1, t], j])  or  Categorical(profiles[h[1, t], j])

    Parameters
    ----------
    subject
        The column that says whose each visit is; without it, the rows are one series.
    time
        The column of times or dates; without it, each subject's rows are a step apart.
    columns
        The measurements; by default every other column. Cells may be missing.
    outcome
        One more column, whose `risk` is wanted.
    categorical
        Columns whose numbers are labels. So are text, and numbers with at most five values.
    levels
        By categorical column, all its labels in order, those that never occur included.
    layers
        The number of states in each, from the bottom up. One layer is a hidden Markov model.
    step
        The time that one move takes, in days if `time` holds dates. Irregular visits need it.
    marker
        The column whose mean orders the bottom states; by default the first.
    sparse
        Whether the top layer's states are an upper bound, of which the spare ones stay empty.
    """
    options = {"subject": subject, "time": time, "columns": columns, "levels": levels, "step": step}
    visits, measures, levels = Visits.of(data, options), normal_columns(options), levels or {}
    coords: dict[str, Any] = {
        "visit": range(len(visits.slices)),
        "slice": range(len(visits.follows)),
        "column": plain_labels([*measures, *levels]),
        "measure": plain_labels(measures),
        "level": [f"{name}={level}" for name, own in levels.items() for level in own],
    }
    for layer, states in enumerate(layers, 1):
        coords[f"layer_{layer}"] = coords[f"next_{layer}"] = range(states)
    with pm.Model(coords=coords) as model:
        chains = [_chain(layer + 1, layers, sparse) for layer in range(len(layers))]
        HiddenLayers(
            "y",
            *zip(*chains, strict=True),
            **_emissions(visits, layers[0]),
            sizes=visits.sizes,
            slices=pm.Data("slices", visits.slices, dims="visit"),
            follows=pm.Data("follows", visits.follows, dims="slice"),
            observed=data_with_gaps("cells", visits.cells, ("visit", "column")),
            dims=("visit", "column"),
        )
    return model
