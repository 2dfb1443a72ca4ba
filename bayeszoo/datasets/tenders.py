"""Simulated auctions, whose bidders have log-normal values and bid in equilibrium."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def equilibrium_bid(
    value: np.ndarray,
    bidders: np.ndarray,
    sd: float,
    sign: int = 1,
    reserve: np.ndarray | float = 0,
) -> np.ndarray:
    """The sealed bid for a LogNormal(0, sd) value, or with `sign` -1 for such a cost."""
    z = sign * np.log(value)[:, None] / sd
    limit = sign * np.log(np.reshape(reserve, (-1, 1))) / sd if np.any(reserve) else -9.0
    half = (z - np.minimum(limit, z)) / 2
    rival = z - half * (1 + _NODES)
    beaten = np.exp((bidders[:, None] - 1) * (log_ndtr(rival) - log_ndtr(z)))
    return value - sign * (beaten * np.exp(sign * sd * rival) * sd * half) @ _WEIGHTS


def timber_sales(
    auctions: int = 200,
    *,
    format: str = "first_price",
    sd: float = 0.3,
    shared: float = 0.2,
    reserve: float | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """One row a bid, in simulated sales of 2 to 6 bidders; `value` is the truth behind it.

    A value is the appraisal times exp(-0.004 (haul - 40) + Normal(0, shared) + Normal(0, sd)).
    `reserve` is a typical share of the appraisal, and a sale with no bid has one empty row.
    """
    rng, sign = np.random.default_rng(seed), -1 if format == "procurement" else 1
    bidders, haul = rng.integers(2, 7, auctions), rng.gamma(4, 10, auctions).round()
    appraisal = rng.lognormal(np.log(80_000), 0.7, auctions).round(-2)
    level = appraisal * np.exp(-0.004 * (haul - 40) + rng.normal(0, shared, auctions))
    at = np.repeat(np.arange(auctions), bidders)
    table = pd.DataFrame(
        {"auction": at + 1, "bidders": bidders[at], "appraisal": appraisal[at], "haul": haul[at]}
    )
    own = rng.lognormal(0, sd, len(at))
    limit = (reserve or 0) * (appraisal * rng.uniform(0.9, 1.1, auctions))[at]
    bid = own
    if format in ("first_price", "procurement"):
        bid = equilibrium_bid(own, bidders[at], sd, sign, limit / level[at])
    table["bid"], table["value"] = (bid * level[at]).round(), (own * level[at]).round()
    if format == "ascending":
        table = table.sort_values(["auction", "bid"]).groupby("auction").nth(-2)
    elif reserve:
        table["reserve"], out = limit.round(), sign * (own * level[at] - limit) < 0
        table.loc[out, ["bid", "value"]] = np.nan
        unsold = table.groupby("auction")["bid"].transform("count") == 0
        table = table[~out | (unsold & ~table["auction"].duplicated())]
    return table.reset_index(drop=True)
