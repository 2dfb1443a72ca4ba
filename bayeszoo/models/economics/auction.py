"""Bidders' values from their bids, and the reserve price that would earn the most."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.columns import as_list
from bayeszoo.datasets.tenders import timber_sales
from bayeszoo.inference.bidding import Bids, SharedBids
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.held import held
from bayeszoo.models.economics._auctions.book import Book, rank_of
from bayeszoo.models.economics._auctions.fit import AuctionFit
from bayeszoo.models.economics._auctions.layout import Layout
from bayeszoo.models.economics._auctions.resolve import resolve
from bayeszoo.registry import register

_DESIGN = {
    "offset": "auction",
    "reserve": "auction",
    "starts": "boundary",
    "bidders": "auction",
    "rules": "rule",
}


@register(
    result=AuctionFit,
    resolve=resolve,
    example=lambda: (
        timber_sales().drop(columns="value"),
        {"appraisal": "appraisal", "covariates": ["haul"]},
    ),
)
def auction(
    data: pd.DataFrame,
    *,
    group: str = "auction",
    outcome: str = "bid",
    bidders: str | None = None,
    appraisal: str | None = None,
    reserve: str | None = None,
    covariates: Sequence[str] | None = None,
    format: Literal["first_price", "procurement", "second_price", "ascending"] = "first_price",
    truncation: int | None = None,
    noise: float = 0.1,
) -> pm.Model:
    """Symmetric, risk-neutral bidders with independent private values bid in equilibrium.

    That is the field's standard model. The mixture, the noise and the priors are ours::

        value = appraisal exp(x beta + u) v,   v ~ F,   u ~ Normal(0, su) for each auction
        F = a mixture of fixed log-normals, whose log weights are a Gaussian process
        b(v) = v - integral up to v of (F(t) / F(v))^(n - 1) dt,   among n bidders
        log bid = log appraisal + x beta + u + log b(v) + a little noise

    One bid in a hundred, and one u, is a recording error. There is no u under a reserve, or if
    only prices are seen.

    Parameters
    ----------
    group
        The column that names each bid's auction.
    outcome
        The column of bids. If every auction has one row, they are the prices paid.
    bidders
        The column of the numbers of potential bidders; by default each auction's number of bids.
    appraisal
        The column of a size or an estimate, to which values are proportional.
    reserve
        The column of reserve prices, if they keep bidders out. An unsold lot has an empty bid.
    covariates
        Numeric columns that describe an auction.
    format
        In "procurement" the lowest bid wins, and values are costs. In "second_price" a bid is a
        value. In "ascending" only the price counts, which is the runner-up's value.
    truncation
        The number of log-normals, 16 by default. More can follow sharper features.
    noise
        The sd of a log bid about its equilibrium, as a share of their sd within auctions.
    """
    options = {"group": group, "outcome": outcome, "bidders": bidders, "appraisal": appraisal}
    options |= {"reserve": reserve, "format": format}
    given = options | {"covariates": covariates, "truncation": truncation, "noise": noise}
    book = Book.of(data, given, rank := rank_of(data, given))
    layout = Layout.of(book, given, rank)
    coords = {"auction": plain_labels(book.labels), "covariate": as_list(covariates)}
    with pm.Model(coords=coords | {"component": range(len(layout.base))}) as model:
        base = pm.Data("base", layout.base, dims="component")
        modes = pm.Data("modes", layout.modes, dims=("component", "mode"))
        weights = pt.special.softmax(base + modes @ pm.Normal("shape", dims="mode"))
        weights = pm.Deterministic("weights", weights, dims="component")
        mass = weights @ pm.Data("components", layout.components, dims=("component", "cell"))

        spread, mean = pm.Data("spread", layout.spread), pt.zeros(len(book.labels))
        if covariates:
            x = pm.Data("x", book.covariates - layout.origin, dims=("auction", "covariate"))
            scale = spread / pm.Data("x_sd", layout.unit, dims="covariate")
            beta = scale * pm.Normal("beta_z", dims="covariate")
            mean = x @ pm.Deterministic("beta", beta, dims="covariate")
        law, sd = Bids, 0.0
        if layout.shared:
            rules = layout.rules._replace(noise=held(layout.rules.noise))
            law, sd = SharedBids, rules.level_sd(pm.HalfNormal("su", spread))

        named = zip(_DESIGN.items(), layout.design(book), strict=True)
        design = [pm.Data(name, values, dims=dim) for (name, dim), values in named]
        slots = pm.Data("auction_of", book.at, dims="slot")
        seen = pm.Data("bid_seen", book.bids, dims="slot")
        law("bid", mass, mean, sd, *design, slots, observed=seen, dims="slot")
    return model
