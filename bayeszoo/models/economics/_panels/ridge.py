"""The ridge prior, and what least squares says of the directions that it shrinks."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.models.economics._panels.layout import Panel

DEGREES = 3
"""Of the t that a direction's coefficient has, once its Gamma penalty is integrated out."""

_CLEAR = 4.0  # standard errors
_FLAT = 10.0  # sds of the outcome, for an sd of a term


class Directions(NamedTuple):
    """The principal axes of the standardised terms, as columns of `rotation`.

    `free` is what is left of the terms after the lag, the periods and the spells' effects. The
    `signal` is each direction's least squares estimate over its standard error.
    """

    rotation: np.ndarray
    singular: np.ndarray
    free: np.ndarray
    signal: np.ndarray

    @classmethod
    def of(cls, panel: Panel) -> Self:
        """Of a panel's modelled rows."""
        spells, x, options = panel.spells, panel.x, panel.options
        y = (panel.y - panel.y_moments[0]) / panel.y_moments[1]
        others = [y[spells.previous, None], spells.spread(y[spells.first, None])]
        if options["effects"] != "random":
            others.append(spells.spread(spells.means(x[:, panel.varying])))
        table = pd.DataFrame(np.hstack([y[spells.rows, None], x, *others]))
        periods = panel.periods[0] * options["period_effects"]
        centred = (table - table.groupby(periods).transform("mean")).to_numpy()
        own, rest = np.split(centred, [1 + x.shape[1]], 1)
        left = own - rest @ np.linalg.lstsq(rest, own)[0]
        return cls.given(x, left[:, 1:], left[:, 0])

    @classmethod
    def given(cls, x: np.ndarray, free: np.ndarray, y: np.ndarray) -> Self:
        """From the terms, and from what other regressors leave of them and of the outcome."""
        squares, rotation = (own[..., ::-1] for own in np.linalg.eigh(x.T @ x))
        rotation = rotation * np.sign(rotation[abs(rotation).argmax(0), np.arange(len(rotation))])
        turned = free @ rotation
        inverse = np.linalg.inv(turned.T @ turned + 1e-9 * len(x) * np.eye(len(rotation)))
        estimate = inverse @ turned.T @ y
        error = (y - turned @ estimate).std() * np.sqrt(inverse.diagonal())
        signal = abs(estimate) / np.maximum(error, 1e-100)
        return cls(rotation, np.sqrt(squares.clip(0)), free, signal)

    @property
    def information(self) -> np.ndarray:
        """Each direction's precision from the data, in units of the errors' own."""
        return np.square(self.free @ self.rotation).sum(0)


def coefficients(directions: Directions, ridge: str, sigma: Any, y_sd: Any) -> Any:
    """The standardised terms' coefficients, along the model's dim "direction"."""
    width = _FLAT * y_sd if ridge == "none" else sigma * pm.HalfNormal("ridge_scale", 2)
    # Sampled in units of its likely posterior sd: else the prior's scale would make a funnel where
    # the data are weak. The prior does not depend on this unit.
    information = pm.Data("information", directions.information, dims="direction")
    weak = pm.Data("weak", 1.0 * (directions.signal < _CLEAR), dims="direction")
    unit = 1 / pt.sqrt(weak / width**2 + information / sigma**2)
    if ridge == "generalised":
        scaled = pm.StudentT("alpha_scaled", DEGREES, sigma=width / unit, dims="direction")
    else:
        scaled = pm.Normal("alpha_scaled", 0, width / unit, dims="direction")
    alpha = pm.Deterministic("alpha", unit * scaled, dims="direction")
    return pm.Data("rotation", directions.rotation, dims=("term", "direction")) @ alpha
