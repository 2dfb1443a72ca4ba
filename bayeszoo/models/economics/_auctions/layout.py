"""The scales of a set of bids, and the log-normals that are laid out to cover their values."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayeszoo.errors import InputError
from bayeszoo.inference.bidding import Rules
from bayeszoo.inference.kernels.bidding.equilibrium import STEP
from bayeszoo.models.economics._auctions.book import SHADED, Book

_LEAST_NOISE = 1e-4
_BEND = 1.5  # typical sds of the values, past which the components spread out
_SHAPE_SD, _SHAPE_LENGTH = 2.0, 1.6


def _tamed(values: np.ndarray) -> np.ndarray:
    return np.clip(values, *np.quantile(values, [0.02, 0.98], method="nearest"))


def _deviations(logs: np.ndarray, at: np.ndarray, shared: bool) -> np.ndarray:
    """Distances that are distributed like those of the log bids from their centre."""
    if not shared:
        return np.abs(logs - np.median(logs))
    # All pairs, so that the order of the rows does not matter.
    lags = range(1, np.bincount(at).max())
    return (
        np.abs(np.concatenate([(logs[k:] - logs[:-k])[at[k:] == at[:-k]] for k in lags])) / 2**0.5
    )


class Layout(NamedTuple):
    """What the graph holds fixed. Its log values are relative to `centre`, times the sign."""

    rules: Rules
    shared: bool  # whether auctions have unseen levels
    centre: float
    spread: float  # of all the log bids
    origin: np.ndarray  # of the covariates
    unit: np.ndarray
    components: np.ndarray  # (component, cell) masses
    base: np.ndarray  # the prior mean of their log weights
    modes: np.ndarray  # a root of the prior covariance

    @classmethod
    def of(cls, book: Book, options: Mapping[str, Any], rank: int) -> Self:
        """From rough, robust estimates, which only have to put the components near the values."""
        shaded, sign = options["format"] in SHADED, -1 if options["format"] == "procurement" else 1
        shared, (logs, at) = not rank and options["reserve"] is None, book.ratios()
        origin, unit = book.covariates.mean(0), book.covariates.std(0)
        unit = np.where(unit > 0, unit, 1.0)
        x = np.column_stack([np.ones(len(at)), ((book.covariates - origin) / unit)[at]])
        fitted = np.linalg.lstsq(x, _tamed(logs))[0]
        fitted += np.linalg.lstsq(x, _tamed(logs - x @ fitted))[0]
        rest = logs - x @ fitted
        apart = _deviations(rest, at, shared)
        if (within := np.median(apart) / ndtri(0.75)) < 1e-9:
            within = apart.mean() * np.sqrt(np.pi / 2)  # most bids are tied
        if within < 1e-9:
            raise InputError(
                f"The bids in column {options['outcome']!r} do not vary"
                f"{' within auctions' * shared}, so they say nothing of the spread of values."
            )
        far = min(np.quantile(apart, 0.97) * 2, 25 * within)
        noise = max(options["noise"] * max(within, far / 10), _LEAST_NOISE)
        within = max(within, noise)

        # Shading, a reserve and ranking each make the bids narrower than the values.
        absent, n = np.mean(book.bids == 0), book.bidders.mean()
        sd = within * (1.5 if shaded else 1) * (1.5 if rank else 1) * (1 + 1.5 * absent)
        typical = ndtri((n - rank + 0.625) / (n + 0.25) if rank else (1 + absent) / 2)
        level = _tamed(pd.Series(rest).groupby(at).median().to_numpy()).mean()
        centre = fitted[0] + level + sign * sd * (0.4 * shaded - typical)
        reach = np.array([-max(3.5 * sd, far), max(4.5 * sd, far * (2 if shaded else 1))])
        first, last = np.arcsinh(reach / (_BEND * sd))
        knots, gap = np.linspace(first, last, options["truncation"], retstep=True)
        locations, widths = _BEND * sd * np.sinh(knots), _BEND * sd * np.cosh(knots) * gap
        scales = np.maximum(0.65 * widths, STEP * noise)

        low, high = locations[0] - 4 * scales[0], locations[-1] + 4 * scales[-1]
        spread = max(_tamed(logs).std(), within)
        rules = Rules(low, noise, sign, shaded, rank, max(1.0, 2 * spread))
        edges = rules.edges(int((high - low) / (STEP * noise)) + 1)
        components = np.diff(ndtr((edges - locations[:, None]) / scales[:, None])) + 1e-13
        components /= components.sum(1, keepdims=True)
        logistic = -2 * np.log(np.cosh(locations / sd * np.pi / np.sqrt(12)))
        distance = np.sqrt(3) * np.abs(knots - knots[:, None]) / _SHAPE_LENGTH
        variances, modes = np.linalg.eigh(_SHAPE_SD**2 * (1 + distance) * np.exp(-distance))
        modes = (modes * np.sign(modes[0]) * np.sqrt(variances))[:, ::-1]
        base = logistic + np.log(widths)
        return cls(rules, shared, centre, spread, origin, unit, components, base, modes)

    def design(self, book: Book) -> tuple[np.ndarray, ...]:
        """The offsets, reserves, starts, bidders and rules, as the kernels take them."""
        offset = np.log(book.appraisal) + self.centre
        return offset, book.reserve, book.starts, book.bidders, np.array(self.rules, float)
