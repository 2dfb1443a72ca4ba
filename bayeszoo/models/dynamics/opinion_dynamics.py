"""How people revise an opinion on hearing another, and whether they will come to agree."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
from pymc.math import sigmoid

from bayeszoo.datasets.debates import debates
from bayeszoo.distributions.framed import Softened
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.revisions import Revised, bayesian_pull
from bayeszoo.models.dynamics._opinions.fit import OpinionFit
from bayeszoo.models.dynamics._opinions.minds import rule_code
from bayeszoo.models.dynamics._opinions.plots import plot_phases, plot_society
from bayeszoo.models.dynamics._opinions.population import by_listener
from bayeszoo.models.dynamics._opinions.resolve import resolve
from bayeszoo.models.dynamics._opinions.society import phase_diagram, society
from bayeszoo.models.dynamics._opinions.talks import Layout
from bayeszoo.registry import Options, register

__all__ = ["opinion_dynamics", "phase_diagram", "plot_phases", "plot_society", "society"]


def _example() -> tuple[pd.DataFrame, Options]:
    return debates(), {"bounds": [0, 100], "topic": "topic", "speaker": "speaker"}


@register(result=OpinionFit, resolve=resolve, example=_example)
def opinion_dynamics(
    data: pd.DataFrame,
    *,
    bounds: Sequence[float] = (0.0, 1.0),
    listener: str = "listener",
    time: str = "step",
    before: str = "before",
    heard: str = "heard",
    after: str = "after",
    group: str | None = None,
    topic: str | None = None,
    speaker: str | None = None,
    sd: str | None = None,
    rule: Literal["bayesian", "degroot", "bounded_confidence"] = "bayesian",
    moments: int = 2,
    resolution: float | None = None,
) -> pm.Model:
    """A listener thinks that the speaker knows something with chance p, and else talks at random.

    The idea is that of a simulation study. The equations, the priors and the fitting are ours. With
    the listener's uncertainty s, gap = heard - before, and S = s^2 + (ratio s)^2::

        w = p N(gap | 0, S) / (p N(gap | 0, S) + (1 - p) / span),   K = s^2 / S
        next s^2 = s^2 (1 - w K) + w (1 - w) K^2 gap^2
        after = before with chance stay; else StudentT(4, before + w K gap, tau), as recorded
        logit p[i] ~ Normal(logit_p, logit_p_sd),   first log s[i] ~ Normal(log_s, log_s_sd)

    Each row is conditional on its reported `before`. This module's `society` and `phase_diagram`
    simulate the rule without data.

    Parameters
    ----------
    bounds
        The lowest and highest opinions on the scale. Their difference is the span.
    listener
        The column that says whose opinion it is.
    time
        The column of steps, as numbers or dates, which orders each listener's rows.
    before
        The column of the listener's opinion before hearing.
    heard
        The column of the speaker's opinion.
    after
        The column of the listener's opinion afterwards.
    group
        A column within which listeners are labelled: one label in two groups is two people.
    topic
        A column of topics, on each of which a listener's uncertainty starts afresh.
    speaker
        The column that says who spoke, in the listeners' labels.
    sd
        The column of the uncertainty that the speaker stated, where any was. `ratio` then
        multiplies it, and not the listener's own.
    rule
        The rivals replace w K: "degroot" by a constant weight, and "bounded_confidence" by a weight
        that fades beyond a radius.
    moments
        1 keeps the Bayesian listener's uncertainty fixed, and 2 updates it.
    resolution
        The step between possible answers. By default it is read from the data.
    """
    layout = Layout(listener, time, before, heard, after, group, topic, sd)
    people, (low, high) = layout.people(data), bounds
    talks, span = layout.read(data, people), high - low
    scale = np.array([low, high, resolution], float)
    coords = {"listener": plain_labels(people.index), "row": plain_labels(data.index[talks.place])}
    with pm.Model(coords=coords) as model:
        who, start, gap = (
            pm.Data(name, getattr(talks, name), dims="row") for name in ("who", "before", "gap")
        )
        tau, stay = pm.HalfNormal("tau", 0.05 * span), pm.Beta("stay", 1, 3)
        guide = tau, talks, rule_code(rule, moments), scale
        if rule == "bayesian":
            normal = {"logit_p": (0.5, 1.5), "log_s": (np.log(0.15 * span), 0.7), "ratio": (0, 0.5)}
            ratio = pm.LogNormal("ratio", *normal["ratio"], default_transform=Softened(0.3))
            logit_p, log_s = by_listener(normal, ratio, *guide)
            stated, fresh = (pm.Data(n, getattr(talks, n), dims="row") for n in ("stated", "fresh"))
            pull = bayesian_pull(logit_p, log_s, ratio, gap, stated, who, fresh, span, moments)
        elif rule == "degroot":
            (logit_weight,) = by_listener({"logit_weight": (-0.5, 1.5)}, None, *guide)
            pull = sigmoid(logit_weight)[who]
        else:
            normal = {"logit_weight": (-0.5, 1.5), "log_radius": (np.log(0.3 * span), 0.7)}
            normal["softness"] = np.log(0.05 * span), 0.7
            softness = pm.LogNormal("softness", *normal["softness"])
            logit_weight, log_radius = by_listener(normal, softness, *guide)
            inside = sigmoid((pm.math.exp(log_radius)[who] - abs(gap)) / softness)
            pull = sigmoid(logit_weight)[who] * inside
        seen = pm.Data("answers", talks.after, dims="row")
        Revised("after", start + pull * gap, tau, stay, start, scale, observed=seen, dims="row")
    return model
