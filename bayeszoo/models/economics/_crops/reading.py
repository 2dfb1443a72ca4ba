"""What the Gibbs sampler reads from the graph: the panel, and every prior."""

from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from scipy import special

from bayeszoo.inference.graph import operation, over_draws

SCALARS = (
    *("farm_sd", "farm_trend_sd", "weather_sd", "weather_shape", "noise", "noise_spread"),
    *("region_sd", "local_sd", "spatial_share", "spatial_range", "memory", "concentration"),
    "wipeout",
)
"""These may have any prior, or be fixed."""

COEFFICIENTS = ("intercept", "trend", "beta")
STANDARD = ("farm_z", "region_z", "local_z", "noise_z")

_MAY_BE_ZERO = ("farm_sd", "farm_trend_sd", "weather_shape", "wipeout")
_SHARES = ("spatial_share", "memory", "wipeout")
_OFFSETS = np.linspace(-25, 25, 100_001)


def constant(variable: Any) -> np.ndarray:
    """The value of what depends on no free variable."""
    return over_draws([variable], {}, 1)[0][0]


def normal_prior(model: pm.Model, name: str) -> np.ndarray:
    """The means and sds of a normal or log-normal variable; an sd of 0 if it is fixed."""
    if (rv := model[name]) not in model.free_RVs:
        return np.array([value := np.ravel(constant(rv)), 0 * value])
    size = np.prod(
        [len(model.coords[d]) for d in model.named_vars_to_dims.get(name, ())], dtype=int
    )
    given = rv.owner.op.dist_params(rv.owner)
    return np.array([np.resize(constant(own), size) for own in given], float)


def suits(model: pm.Model) -> bool:
    """Whether `priors` has left the laws that the sampler relies on."""
    known, free = model.named_vars, {rv.name: operation(rv) for rv in model.free_RVs}
    needed = {"farm_sd", "farm_trend_sd", "weather_sd", "weather_shape", "noise", "noise_sd"}
    laws = {"farm_z": "NormalRV", "weather": "SkewNormalRV"}
    if len(model.coords["region"]) > 1 or "region_effect" in known:  # a refit may have one left
        needed |= {"region_sd", "local_sd", "noise_spread"}
        laws |= dict.fromkeys(STANDARD, "NormalRV")
    if "centres" in known:
        needed |= {"concentration"}
        laws |= {"sticks": "SticksRV", "centres": "NormalRV", "widths": "LogNormalRV"}
    laws |= {name: "NormalRV" for name in COEFFICIENTS if name in free}
    if not needed <= known.keys() or free.keys() - laws.keys() - {*SCALARS}:
        return False
    if any(free.get(name) != law for name, law in laws.items()):
        return False
    derived = [model[name] for name in ("noise_sd", "region_effect") if name in known]
    fixed = {n: constant(model[n]) for n in SCALARS if n in known and n not in free}
    return (
        all(own in model.deterministics for own in derived)
        and all((normal_prior(model, n).T == (0, 1)).all() for n in STANDARD if n in free)
        and all(value > 0 for name, value in fixed.items() if name not in _MAY_BE_ZERO)
        and all(fixed.get(name, 0) < 1 for name in _SHARES)
    )


class ScalarPrior(NamedTuple):
    """A log density on an unbounded scale, as a table so fine that it is linear between entries."""

    unbounded: Any
    bounded: Any
    grid: np.ndarray
    table: np.ndarray

    @classmethod
    def of(cls, rv: Any, typical: np.ndarray) -> Self:
        """Tabulated around a `typical` value."""
        links: tuple[Any, Any]
        if rv.name == "weather_shape":
            links, log_slope = (np.arcsinh, np.sinh), lambda x: np.logaddexp(x, -x)
        elif rv.name in _SHARES:
            links, log_slope = (special.logit, special.expit), lambda x: x - 2 * np.logaddexp(0, x)
        else:
            links, log_slope = (np.log, np.exp), lambda x: x
        grid = links[0](typical) + _OFFSETS
        table = constant(pm.logp(rv, links[1](grid))) + log_slope(grid)
        return cls(links[0], links[1], grid, np.fmax(table, -1e100))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.grid, self.table, -np.inf, -np.inf)


class Panel(NamedTuple):
    """The data by (farm, year). Farms are sorted by region, and then by their years."""

    order: np.ndarray  # each farm's place here
    region: np.ndarray
    regions: int
    seen: np.ndarray
    yields: np.ndarray
    decades: np.ndarray
    between: np.ndarray  # (region, year, covariate): the mean covariates
    within: np.ndarray  # (farm, year, covariate): what is left of them

    @classmethod
    def of(cls, model: pm.Model) -> Self:
        """From the graph's data."""
        farm, region, year = (constant(model[f"{name}_of"]) for name in ("farm", "region", "year"))
        farms, regions, years = (len(model.coords[dim]) for dim in ("farm", "region", "year"))
        x = constant(model["centred"]) if "centred" in model else np.empty((len(farm), 0))
        seen, home = np.zeros((farms, years), bool), np.zeros(farms, np.int64)
        seen[farm, year], home[farm] = True, region
        ranked = np.lexsort([*seen.T, home])
        order, between = np.argsort(ranked), np.zeros((regions, years, x.shape[1]))
        cell = region * years + year
        np.add.at(between, (region, year), x / np.bincount(cell)[cell, None])
        yields, within = np.zeros(seen.shape), np.zeros((*seen.shape, x.shape[1]))
        yields[order[farm], year] = constant(model["yields"])
        within[order[farm], year] = x - between[region, year]
        decades = constant(model["decades"])
        return cls(order, home[ranked], regions, seen[ranked], yields, decades, between, within)

    def by_region(self, values: np.ndarray) -> np.ndarray:
        """The sums of (chain, farm, ...) over each region's farms."""
        starts = np.flatnonzero(np.diff(self.region, prepend=-1))
        sums = np.zeros((len(values), self.regions, *values.shape[2:]))
        sums[:, self.region[starts]] = np.add.reduceat(values, starts, 1)
        return sums
