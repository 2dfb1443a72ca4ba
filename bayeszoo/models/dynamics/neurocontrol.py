"""A noisy nonlinear plant learnt from its log, and inputs that allow for what is not known."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.plants import plant_log
from bayeszoo.distributions.framed import Softened
from bayeszoo.inference.control.distributions import Regression, SteeredNormal
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.dynamics._control import pilot
from bayeszoo.models.dynamics._control.fit import ControlFit
from bayeszoo.models.dynamics._control.frame import LONG, QUIETEST, Frame
from bayeszoo.models.dynamics._control.log import Transitions, names
from bayeszoo.models.dynamics._control.resolve import resolve
from bayeszoo.registry import register

_INFORMATION = 0.25  # of a transition on h: a half, less what the input's noise hides


def _field(name: str, typical: float, frame: Frame, **rows: np.ndarray) -> list[Any]:
    """The sds of a field's weights, and its functions at the points along each dimension."""
    pm.modelcontext(None).add_coord(f"{name}_function", range(frame.bases[name].size))
    amplitude = pm.HalfNormal(f"{name}_amplitude", typical, default_transform=Softened(typical / 5))
    length = pm.LogNormal(f"{name}_length", 0, 0.5, dims="axis")
    spread, *tables = frame.bases[name].in_graph(name, length, **rows)
    return [amplitude * spread, *tables]


def _log_variance(frame: Frame, x: np.ndarray) -> Any:
    """A field of mean 0. A long log pins its weights down, which makes a funnel unless steered."""
    if (count := x.shape[1]) < LONG:
        sd, phi = _field("h", 0.5, frame, transition=x)
        z = pm.Normal("h_z", dims="h_function")
    else:
        pm.modelcontext(None).add_coord("anchor", anchors := pilot.anchors_of(count))
        sd, phi, at_anchors = _field("h", 0.5, frame, transition=x, anchor=x[:, anchors])
        sharpness = pm.Data("h_sharpness", np.sqrt(_INFORMATION * count / len(anchors)))
        design = sharpness * sd[:, None] * (at_anchors - at_anchors.mean(1, keepdims=True))
        z = SteeredNormal("h_z", design, pt.zeros_like(design[0]), dims="h_function")
    h = (sd * z) @ phi
    return h - h.mean()


def _log_gain(frame: Frame, seen: Transitions, x: np.ndarray, linear_sd: Any) -> Any:
    """A constant and a field, whose weights a quick fit guides NUTS to."""
    model, (anchors, guess, sharpness) = pm.modelcontext(None), pilot.log_gains(frame, seen)
    model.add_coord("anchor", anchors)
    guess = pm.Data("g_guess", guess, dims="anchor")
    sharpness = pm.Data("g_sharpness", sharpness, dims="anchor")
    sd, phi, at_anchors = linear_sd[None], pt.zeros((0, 1)), pt.zeros((0, len(anchors)))
    if frame.bases:
        spread, phi, at_anchors = _field("g", 0.5, frame, transition=x, anchor=x[:, anchors])
        sd = pt.concatenate([sd, spread])
    design = sd[:, None] * pt.concatenate([pt.ones((1, len(anchors))), at_anchors]) * sharpness
    model.add_coord("g_weight", range(1 + (frame.bases["g"].size if frame.bases else 0)))
    weights = sd * SteeredNormal("g_z", design, guess * sharpness, dims="g_weight")
    return weights[0] + weights[1:] @ phi if frame.bases else weights[0]


@register(result=ControlFit, resolve=resolve, example=lambda: (plant_log(), {"episode": "run"}))
def neurocontrol(
    data: pd.DataFrame,
    *,
    outcome: str = "y",
    action: str = "u",
    time: str | None = None,
    episode: str | None = None,
    lags: int = 1,
    action_lags: int = 0,
    delay: int = 1,
    lead: int | None = None,
    affine: bool | None = None,
    gain: Literal["unknown", "positive", "negative"] = "unknown",
    basis: Literal["auto", "sines", "radial", "linear"] = "auto",
    functions: int | None = None,
) -> pm.Model:
    """The next output is a drift plus a gain times the input, and both depend on the state.

    The equations and priors are ours. The state x holds recent outputs and earlier inputs. With
    x, y and u standardised, and v the input over its root mean square::

        y(t+1) ~ Normal(f(x) + g(x) u, noise sqrt((1 - share) exp(h(x)) + share v^2))
        f = linear + phi(x) w_f,   g = constant + phi(x) w_g,   h = phi(x) w_h, less its mean

    The weights of f and g are integrated out of the graph, and the fit draws them afterwards.

    Parameters
    ----------
    outcome
        The column of outputs.
    action
        The column of inputs. A row's input is chosen after its output is seen.
    time
        The column of evenly spaced times; by default "time", or without one the rows' order.
    episode
        A column that names separate runs. No lag reaches from one into another.
    lags
        How many outputs the state holds.
    action_lags
        How many inputs it holds, from before the one that is acting.
    delay
        The steps from an input to its first effect.
    lead
        The rows that start each episode and are not modelled; by default as few as the lags allow.
        Fits can be compared only if they share it.
    affine
        If False, f and h depend on the input too, in any smooth way, and g is a constant. By
        default it is True, unless a quick fit clearly favours such a surface.
    gain
        Its sign, if that is known. Its size is then the exponential of g.
    basis
        "sines" is a Hilbert-space Gaussian process, the default for one or two axes. "radial" is a
        network of Gaussian bumps on k-means centres. "linear" has no phi.
    functions
        How many phi has for f; for g and h it has half. By default a quick fit chooses 30 to 120.
    """
    options = dict(locals())
    seen = Transitions.of(data, options)
    frame = Frame.of(seen, options)
    z = frame.standard(seen.points)
    x, axes = frame.argument(z), names(options)
    coords = {"transition": plain_labels(data.index[seen.rows]), "axis": axes[: len(x)]}
    with pm.Model(coords=coords | {"term": ["1", *axes][: len(frame.linear(z))]}) as model:
        u, y_sd = pm.Data("input", z[-1], dims="transition"), pm.Data("output_sd", frame.output_sd)
        linear = pm.Data("linear", frame.linear(z).T, dims=("transition", "term")).T
        linear_sd = pm.Data("linear_sd", 1.0)
        mu = pm.Data("output_mean", frame.output_mean) + pt.zeros_like(u)
        sd, design, h = [linear_sd * np.ones(len(frame.linear(z)))], [linear], 0.0
        if frame.bases:
            f_sd, f_phi = _field("f", 1.0, frame, transition=x)
            sd, design, h = [*sd, f_sd], [*design, f_phi], _log_variance(frame, x)
        if frame.sign:
            mu += y_sd * frame.sign * pt.exp(_log_gain(frame, seen, x, linear_sd)) * u
        elif "g" in frame.bases:
            g_sd, g_phi = _field("g", 0.5, frame, transition=x)
            sd, design = [*sd, g_sd], [*design, g_phi * u]
        noise, shape = pm.HalfNormal("noise", 0.5 * y_sd), pt.exp(h) * pt.ones_like(u)
        if affine:
            effort = pm.Data("effort", (seen.points[-1] / frame.input_size) ** 2, dims="transition")
            share = pm.Beta("share", 1, 2)
            shape = (1 - share) * shape + share * effort
        Regression(
            "y",
            mu,
            y_sd * pt.concatenate(sd),
            noise**2 * shape + QUIETEST * y_sd**2,
            pt.concatenate(design),
            observed=pm.Data("outputs", seen.outputs, dims="transition"),
            dims="transition",
        )
    return model
