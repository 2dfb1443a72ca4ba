"""The parts of the graph that all feature models share."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions import LinkedNormal
from bayeszoo.distributions.links import Link
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.graph import data_with_gaps

MAX_CELLS = 5_000_000
MAX_LATENTS = 2_000
MAX_FEATURES = 100


def check_table(rows: int, latents: int) -> None:
    """Refuse what is past the family's limits."""
    if latents > MAX_LATENTS or rows * latents > MAX_CELLS:
        raise InputError(
            f"The data have {rows:,} rows and {latents:,} columns, counting one for each level of "
            f"a category. The limit is {MAX_LATENTS:,} columns and {MAX_CELLS:,} cells."
        )


def coords(
    rows: pd.Index,
    names: Sequence[Hashable],
    links: Sequence[Link],
    levels: Mapping[Any, Sequence[Any]],
    truncation: int,
) -> dict[str, Any]:
    """A feature model's dimensions. A category has a latent for all of its levels but one."""
    latents: list[Any] = []
    gaps: list[str] = []
    for name, link in zip(names, links, strict=True):
        own = list(levels[name]) if link.labelled else []
        if link.kind == "categorical":
            latents += [f"{name}: {label}" for i, label in enumerate(own) if i != link.reference]
        else:
            latents.append(name)
            gaps += [f"{name}: {label}" for label in own[1:-1]]
    check_count("truncation", truncation, 1, MAX_FEATURES)
    check_table(len(rows), len(latents))
    numeric = [name for name, link in zip(names, links, strict=True) if not link.labelled]
    labels = {"row": rows, "column": names, "latent": latents, "numeric": numeric, "gap": gaps}
    return {dim: own for dim, own in labels.items() if len(own)} | {"feature": range(truncation)}


class Cells:
    """Inside a model's block: a table's noise and thresholds, and priors on its latents' scale.

    If `shared`, the numeric columns have one noise sd, on the scale of their average variance.
    """

    def __init__(self, values: np.ndarray, links: Sequence[Link], shared: bool = False) -> None:
        self.links = links
        self.data = data_with_gaps("cells", values, ("row", "column"))
        centres, variances, place = [], [], []
        for x, link in zip(values.T, links, strict=True):
            centre = 0.0
            if not link.labelled:
                middle = x + 0.5 if link.kind == "count" else np.maximum(x, link.limit / 2)
                y = x if link.kind == "real" else link.latent(middle)
                # In a fold, a column that seldom varies may be constant or empty.
                y = y[~np.isnan(y)] if not np.isnan(y).all() else np.zeros(1)
                centre = y.mean()
                variances.append(y.var() if np.ptp(y) else 1.0)
            centres += [centre] * link.width
            place += [0 if link.labelled else 1 if shared else len(variances)] * link.width
        self.centre, self.sigma, self.gaps = np.array(centres), pt.ones(()), ()
        if variances:
            dims, scale = (None, np.mean(variances)) if shared else ("numeric", np.array(variances))
            variance = pm.InverseGamma("variance", 2, 0.5 * scale, dims=dims)
            self.sigma = pm.Deterministic("sigma", pt.sqrt(variance), dims=dims)
        self.noise = pt.concatenate([[1.0], pt.atleast_1d(self.sigma)])[place]
        if any(link.gaps for link in links):
            self.gaps = pm.HalfNormal("gaps", 1.5, dims="gap")

    def bias(self, name: str, centred: bool = True) -> Tensor:
        """A wide prior on what every row has: about the columns' means, or else about 0."""
        return pm.Normal(name, self.centre * centred, 5 * self.noise, dims="latent")

    def features(self, z: Tensor, dim: str, prefix: str = "") -> Tensor:
        """What the features in `z` add to the latents."""
        pm.Deterministic(f"{prefix}size", z.sum(0), dims=dim)
        variance = pm.InverseGamma(f"{prefix}weight_variance", 3, 8)
        sd = pm.Deterministic(f"{prefix}weight_sd", pt.sqrt(variance))
        return z @ pm.Normal(f"{prefix}weights", 0, sd * self.noise, dims=(dim, "latent"))

    def observe(self, mu: Tensor, censored: Tensor | None = None) -> Tensor:
        """The likelihood."""
        given = {"gaps": self.gaps, "censored": censored, "observed": self.data}
        return LinkedNormal("x", mu, self.sigma, self.links, **given, dims=("row", "column"))
