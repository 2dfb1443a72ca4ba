"""The laws that a year's peak may follow, with their shapes' priors."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions.extremes import (
    GenExtreme,
    GenLogistic,
    LogPearsonIII,
    TwoComponentGumbel,
)

DRY_PRIOR = 1, 3
"""The beta law of a site's share of years with no flow."""

type FamilyName = Literal["gev", "gumbel", "glo", "lp3", "tcev"]


class Shape(NamedTuple):
    """A shape parameter, with its prior, a value typical of that, and the sd between regions."""

    name: str
    prior: Callable[[str], Tensor]
    typical: float
    between: float


def tail_prior(name: str) -> Tensor:
    """Martins and Stedinger's: between -0.5 and 0.5, with mean 0.1."""
    return pm.Deterministic(name, pm.Beta(f"{name}_share", 9, 6) - 0.5)


class Family(NamedTuple):
    """A law of `mu`, `sigma` and some shapes.

    Attributes
    ----------
    arguments
        The law's last parameters, from the shapes.
    wall
        The support is `1 + wall * shapes[0] * z > 0`.
    logged
        Whether `mu` and `sigma` are those of the peak's log.
    """

    title: str
    law: Any
    shapes: tuple[Shape, ...]
    arguments: Callable[..., tuple[Any, ...]] = lambda *shapes: shapes
    wall: float = 0.0
    logged: bool = False

    def scale_of(self, flows: Any) -> Any:
        """Flows on the scale of `mu`."""
        return np.log(flows) if self.logged else flows

    def parameters(self, log_factor: Any, mu: Any, sigma: Any, *shapes: Any) -> tuple[Any, ...]:
        """Those of the law of a peak times `exp(log_factor)`."""
        if self.logged:
            return mu + log_factor, sigma, *self.arguments(*shapes)
        return mu * pt.exp(log_factor), sigma * pt.exp(log_factor), *self.arguments(*shapes)


_XI = Shape("xi", tail_prior, 0.1, 0.1)

FAMILIES = {
    "gev": Family("generalised extreme-value", GenExtreme, (_XI,), wall=1),
    "gumbel": Family("Gumbel", GenExtreme, (), lambda: (pt.zeros(()),)),
    "glo": Family("generalised logistic", GenLogistic, (_XI,), wall=1),
    "lp3": Family(
        "log-Pearson III",
        LogPearsonIII,
        (Shape("skew", lambda name: pm.Normal(name, 0, 0.55), 0, 0.3),),
        wall=0.5,
        logged=True,
    ),
    "tcev": Family(
        "two-component extreme-value",
        TwoComponentGumbel,
        (
            Shape("log_rare", lambda name: pm.Normal(name, np.log(0.2), 0.8), -1.6, 0.4),
            Shape("log_wider", lambda name: pm.Normal(name, np.log(2), 0.6), 0.7, 0.3),
        ),
        lambda log_rare, log_wider: (pt.exp(log_rare), 1 + pt.exp(log_wider)),
    ),
}
