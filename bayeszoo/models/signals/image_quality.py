"""The quality of an image with no original to compare it with, learnt from scored examples."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.datasets.labels import identifiers
from bayeszoo.datasets.scenes import scenes
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.signals._quality.design import Scaling, concentration
from bayeszoo.models.signals._quality.fit import QualityFit
from bayeszoo.models.signals._quality.resolve import (
    feature_names,
    feature_table,
    kinds_of,
    off_the_ends,
    resolve,
)
from bayeszoo.models.signals._quality.weights import INTERCEPT_SD, blocks, normal_blocks
from bayeszoo.registry import Options, register

_SCALING_DIMS = ("feature", ("feature", "component"), "component", "component")


def _example(count: int = 12) -> tuple[pd.DataFrame, Options]:
    """Simulated scenes, as their features so that the table can be written to a file."""
    table = scenes(count)
    features = feature_table(table, {"columns": None, "image": "image", "white": None})
    options = {"scale": [0.0, 100.0], "better": "higher", "distortion": "distortion"}
    return table.drop(columns="image").join(features), options


def _beta_on(scale: Sequence[float], name: str, a: Tensor, b: Tensor, **kwargs: Any) -> Tensor:
    """A Beta distribution stretched over the scale."""
    low, span = scale[0], scale[1] - scale[0]
    return pm.CustomDist(
        name,
        a,
        b,
        logp=lambda y, a, b: pm.logp(pm.Beta.dist(a, b), (y - low) / span) - np.log(span),
        random=lambda a, b, rng=None, size=None: low + span * rng.beta(a, b, size),
        **kwargs,
    )


@register(result=QualityFit, resolve=resolve, example=_example)
def image_quality(
    data: pd.DataFrame,
    *,
    scale: Sequence[float],
    better: Literal["higher", "lower"],
    image: str = "image",
    outcome: str = "score",
    content: str = "content",
    distortion: str | None = None,
    sd: str | None = None,
    columns: Sequence[str] | None = None,
    components: int = 24,
    white: float | None = None,
) -> pm.Model:
    """Distortion disturbs the statistics of an image's subbands, and experts read the damage.

    The idea of joint statistics of contourlet coefficients is the source's. The frame, the list of
    features and the whole regression are ours. With z the features' principal components::

        distortion ~ Categorical(softmax(z gate))
        eta = intercept[d] + z (shared + own[d]) + smooth terms[d] in the first five of z
        score ~ Beta(mean = sigmoid(eta + scene_effect), precision[d]), stretched over the scale

    The distortion d is given in training, and summed out in prediction.

    Parameters
    ----------
    scale
        The lowest and the highest possible score.
    better
        Which scores mean better quality.
    image
        The column of arrays or paths, which are sought beside a table's file and then from the
        working directory. It is not read if the table has our features already.
    outcome
        The column of scores.
    content
        The column that names each image's source scene.
    distortion
        The column of kinds of distortion, each of which gets an expert. Without it there is one.
    sd
        A column of the scores' standard errors.
    columns
        Features of your own, in place of images.
    components
        The most principal components to use.
    white
        The value of white in images of floats or wide integers, such as 1, 255 or 4095.
    """
    names, kinds = feature_names({"columns": columns}), kinds_of(data, distortion)
    scaling = Scaling.of(features := data[names].to_numpy(), components)
    (rotated, basis), (place, sources) = scaling.columns(features), identifiers(data[content])
    given = data[distortion].cat.codes.to_numpy(int) if distortion else np.zeros(len(data), int)
    scores, span = off_the_ends(data[outcome].to_numpy(), scale), scale[1] - scale[0]
    guide = blocks(rotated, basis, place, given, len(kinds), (scores - scale[0]) / span)
    coords = {"image": data.index, "scene": sources, "kind": kinds, "feature": names}
    coords |= {"component": range(1, rotated.shape[1] + 1), "wave": range(basis.shape[1])}
    with pm.Model(coords={dim: plain_labels(labels) for dim, labels in coords.items()}) as model:
        for name, values, dims in zip(Scaling._fields, scaling, _SCALING_DIMS, strict=True):
            pm.Data(name, values, dims=dims)  # saved with the fit, for new images
        z = pm.Data("z", rotated, dims=("image", "component"))
        waves = pm.Data("waves", basis, dims=("image", "wave"))
        sds = [pm.HalfNormal(name, 0.5) for name in ("scene_sd", "curve_sd")]
        sds.append(pm.HalfNormal("shared_sd", 0.3))
        chosen = pt.ones((1, 1))
        if distortion is not None:
            sds.append(pm.HalfNormal("own_sd", 0.3))
            gate = pm.ZeroSumNormal("gate", 1, dims=("component", "kind"))
            odds = pm.ZeroSumNormal("gate_intercept", 1.5, dims="kind") + z @ gate
            known = pm.Data("kind_of", given, dims="image")
            kind = pm.Categorical("distortion", logit_p=odds, observed=known, dims="image")
            chosen = pt.eq(kind[:, None], np.arange(len(kinds)))

        sds.append(pm.Data("intercept_sd", INTERCEPT_SD))
        effect, curves, shared, *own, intercept = normal_blocks("weights", sds, guide)
        slopes = shared + own[0].reshape((len(kinds), -1)) if own else shared[None]
        slopes = pm.Deterministic("slopes", slopes, dims=("kind", "component"))
        curves = pm.Deterministic("curves", curves.reshape((len(kinds), -1)), dims=("kind", "wave"))
        eta = (
            pm.Deterministic("intercept", intercept, dims="kind") + z @ slopes.T + waves @ curves.T
        )
        effect = pm.Deterministic("scene_effect", effect, dims="scene")
        eta = (chosen * eta).sum(1) + effect[pm.Data("scene_of", place, dims="image")]

        precision = (chosen * pm.LogNormal("precision", np.log(30), 1, dims="kind")).sum(1)
        error = pm.Data("error", data[sd].to_numpy() / span, dims="image") if sd else None
        total = concentration(precision, pt.sigmoid(eta), error)
        observed = pm.Data("outcome", scores, dims="image")
        shapes = total * pt.sigmoid(eta), total * pt.sigmoid(-eta)
        _beta_on(scale, "score", *shapes, observed=observed, dims="image")
    return model
