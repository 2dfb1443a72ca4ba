"""Simulated panels, whose members revise their estimates on hearing one another's."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import special, stats

from bayeszoo.errors import check_count, choose

P, S0, TAU, STAY = 0.7, 20.0, 2.0, 0.2
LOGIT_SD, LOG_SD = 0.4, 0.3
WEIGHT, RADIUS, SOFTNESS = 0.35, 30.0, 3.0

_MEMBERS, _TOPICS, _STEPS = 8, 4, 5


def debates(
    panels: int = 5,
    rule: Literal["variances", "means", "degroot", "bounded_confidence"] = "variances",
    *,
    random_seed: int = 0,
) -> pd.DataFrame:
    """Panels of eight discuss four topics for five steps each, in whole numbers from 0 to 100.

    At each step everyone hears one other member. By default they follow the Bayesian rule, with
    both moments, about the typical values `P` and `S0`; "means" keeps their uncertainties fixed.
    """
    check_count("panels", panels, 1)
    rng, shape = np.random.default_rng(random_seed), (panels, _TOPICS, _MEMBERS)
    keenness, width = rng.standard_normal((2, panels, 1, _MEMBERS))
    p, weight = (special.expit(special.logit(x) + LOGIT_SD * keenness) for x in (P, WEIGHT))
    width = np.exp(LOG_SD * width)
    panel, topic, member = np.indices(shape)
    before, variance, tables = rng.integers(101, size=shape), (S0 * width) ** 2, []
    for step in range(1, _STEPS + 1):
        speaker = (member + rng.integers(1, _MEMBERS, shape)) % _MEMBERS
        gap = (heard := before[panel, topic, speaker]) - before
        knows = p * stats.norm.pdf(gap, 0, np.sqrt(2 * variance))
        w = knows / (knows + (1 - p) / 100)
        inside = special.expit((RADIUS * width - abs(gap)) / SOFTNESS)
        pulls = {"variances": w / 2, "means": w / 2, "degroot": weight}
        pull = choose("rule", rule, pulls | {"bounded_confidence": weight * inside})
        if rule == "variances":
            variance = variance * (1 - w / 2) + w * (1 - w) * gap**2 / 4
        moved = np.round(before + pull * gap + TAU * rng.standard_t(4, shape)).clip(0, 100)
        after = np.where(rng.random(shape) < STAY, before, moved).astype(np.int64)
        first = panel * _MEMBERS + 1
        columns = {"panel": panel + 1, "topic": topic + 1, "step": np.full(shape, step)}
        columns |= {"listener": first + member, "speaker": first + speaker}
        columns |= {"before": before, "heard": heard, "after": after}
        tables.append(pd.DataFrame({name: cells.ravel() for name, cells in columns.items()}))
        before = after
    return pd.concat(tables).sort_values(["panel", "topic", "step", "listener"], ignore_index=True)
