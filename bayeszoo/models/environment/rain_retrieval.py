"""Each ocean pixel's whole posterior of rain rate, from a microwave radiometer's channels."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.datasets.overpasses import Curves, overpasses
from bayeszoo.distributions import Sticks, stick_weights
from bayeszoo.distributions.radiometer import (
    gapped_student_mixture,
    gapped_student_t,
    intermittent,
    lkj_root,
)
from bayeszoo.inference.graph import data_with_gaps, plain_labels
from bayeszoo.models.environment._rain.fit import RainFit
from bayeszoo.models.environment._rain.pixels import Pixels, log_rates, typical_attenuation
from bayeszoo.models.environment._rain.resolve import resolve
from bayeszoo.registry import register


def _amounts(components: int) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, means and sds of a mixture for the log of a rate."""
    dims = "component" if components > 1 else None
    m, s = pm.Normal("m", 0, 1.5, dims=dims), pm.LogNormal("s", 0, 0.5, dims=dims)
    if components == 1:
        return pt.ones(1), m[None], s[None]
    weights = stick_weights(Sticks("sticks", 1.0, dims="stick"))
    return pm.Deterministic("weights", weights, dims=dims), m, s


def _on_nodes(logs: np.ndarray, depth: np.ndarray, weights: Tensor, m: Tensor, s: Tensor) -> Tensor:
    """The mixture's (pixel, node) log chances. The end nodes stand for the tails too."""
    step, shift = logs[1] - logs[0], np.log(depth if np.ptp(depth) else depth[:1])
    law = pm.Normal.dist(m + shift[:, None, None], s)
    chances = step * pt.exp(pm.logp(law, logs[:, None]))
    chances = chances[:, :1].inc(pt.exp(pm.logcdf(law, logs[0] - step / 2)))
    chances = chances[:, -1:].inc(1 - pt.exp(pm.logcdf(law, logs[-1] + step / 2)))
    return pt.log((chances * weights).sum(-1) + 1e-200)


def _observing(name: str, pixels: Pixels) -> dict[str, Any]:
    """The keywords of a variable that observes these pixels' channels."""
    values = data_with_gaps(f"{name}_seen", pixels.channels, dims := (f"{name}_pixel", "channel"))
    return {"patterns": pixels.patterns()[0], "observed": values, "dims": dims}


@register(result=RainFit, resolve=resolve, example=lambda: (overpasses(), {}))
def rain_retrieval(
    data: pd.DataFrame,
    *,
    outcome: str = "rain",
    columns: Sequence[str] | None = None,
    frequencies: Sequence[float] | None = None,
    group: str | None = None,
    surface: str | None = None,
    freezing_height: str | None = None,
    components: int = 1,
    radar_error: float = 0.0,
    unlabelled: Literal["retrieve", "fit"] = "retrieve",
    nodes: int = 200,
) -> pm.Model:
    """Rain dims the ocean's polarisation, until each channel in turn saturates.

    The equations and priors are ours, and were validated on simulated data only::

        R = 0 with chance 1 - p, and otherwise log R ~ Normal(m, s)
        mean[c] = floor[c] + (top[c] - floor[c]) exp(-b[c] R^d[c])
        log sd[c] = log noise[c] + noise_slope[c] x + noise_bend[c] x^2,   x = log(1 + R)
        index ~ multivariate StudentT(nu, mean, sd, correlation)

    A channel's index is (Tv - Th) / (clear-sky Tv - Th). Any channel may be missing.

    Parameters
    ----------
    outcome
        The column of a radar's rain rates in mm/h. It is empty where rain is to be retrieved.
    columns
        The channels; by default those named like P10, P19 and P37.
    frequencies
        Theirs in GHz, which centre the priors of b; by default the numbers in their names.
    group
        The column of overpasses, which `kfold` leaves out whole; by default any named "overpass".
    surface
        A column that says ocean, land, coast or ice; by default any named "surface". Only the
        ocean is fitted or retrieved.
    freezing_height
        A column of the rain's depth in km. The channels then see R times that depth over 4.5 km.
    components
        Above 1, log R follows a stick-breaking mixture of so many normals; 5 is usual.
    radar_error
        The sd of the log of the radar's rate about that of the true one.
    unlabelled
        Whether pixels without a radar rate only get a retrieval, or inform the fit too.
    nodes
        The rates from 0.01 to 300 mm/h over which an unknown R is summed.
    """
    pixels, logs = Pixels.of(data, outcome, columns, surface, freezing_height), log_rates(nodes)
    labelled = pixels.take(pixels.labelled)
    dry, wet = pixels.take(pixels.rain == 0), pixels.take(pixels.rain > 0)
    rest = pixels.take(pixels.unlabelled & (unlabelled == "fit"))
    coords = {"channel": plain_labels(columns or ()), "channel_2": plain_labels(columns or ())}
    coords |= {"component": np.arange(components), "stick": np.arange(components - 1)}
    coords["pair"] = plain_labels([f"{a} {b}" for a, b in combinations(columns or (), 2)])
    kinds = {"pixel": labelled, "dry_pixel": dry, "wet_pixel": wet, "unlabelled_pixel": rest}
    coords |= {dim: plain_labels(own.labels) for dim, own in kinds.items()}
    with pm.Model(coords=coords) as model:
        p, (weights, m, s) = pm.Beta("p", 1, 5), _amounts(components)
        curves = Curves(
            pm.Normal("top", 1, 0.1, dims="channel"),
            pm.Normal("floor", 0, 0.1, dims="channel"),
            pm.LogNormal("b", np.log(typical_attenuation(frequencies)), 1, dims="channel"),
            pm.LogNormal("d", 0, 0.3, dims="channel"),
            pm.LogNormal("noise", np.log(0.06), 1, dims="channel"),
            pm.Normal("noise_slope", 0, 0.3, dims="channel"),
            pm.Normal("noise_bend", 0, 0.3, dims="channel"),
        )
        nu, root = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", 2, 0.1)), pt.eye(1)
        if (width := pixels.channels.shape[1]) > 1:
            root = lkj_root("vine", width, eta=2, dims="pair")
            root = pm.Deterministic("correlation_root", root, dims=("channel", "channel_2"))
        # Pixels that were chosen for their rain say nothing of how often it falls.
        law = 1.0 if labelled.rain.all() else p, weights, m, pt.sqrt(s**2 + radar_error**2)
        rates = pm.Data("rain_seen", labelled.rain, dims="pixel")
        intermittent("rain", *law, observed=rates, dims="pixel")
        if len(dry.rain):
            gapped_student_t("dry", nu, curves.top, curves.noise, root, **_observing("dry", dry))
        mean, sd = curves.at(pt.constant(np.append(0, np.exp(logs))), pt)
        if radar_error and len(wet.rain):
            off = (np.log(wet.rain * wet.depth)[:, None] - logs) / radar_error
            joint = _on_nodes(logs, wet.depth, weights, m, s) - off**2 / 2
            given, seen = pt.special.log_softmax(joint, -1), _observing("wet", wet)
            gapped_student_mixture("wet", given, nu, mean[1:], sd[1:], root, **seen)
        else:
            own = curves.at(pm.Data("wet_rain", wet.rain * wet.depth, dims="wet_pixel"), pt)
            gapped_student_t("wet", nu, *own, root, **_observing("wet", wet))
        if len(rest.rain):
            raining = pt.log(p) + _on_nodes(logs, rest.depth, weights, m, s)
            prior = pt.concatenate([pt.full_like(raining[:, :1], pt.log1p(-p)), raining], axis=1)
            seen = _observing("unlabelled", rest)
            gapped_student_mixture("unlabelled", prior, nu, mean, sd, root, **seen)
    return model
