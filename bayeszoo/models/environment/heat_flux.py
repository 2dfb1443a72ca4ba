"""Sensible and latent heat from the weather and a surface temperature, with no flux tower."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.signal import convolve1d

from bayeszoo.datasets.energy import Air, Site
from bayeszoo.datasets.meadow import SITE, meadow
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.held import held
from bayeszoo.inference.kernels.surface.conductances import TOWER_NU
from bayeszoo.models.environment._flux.fit import FluxFit
from bayeszoo.models.environment._flux.grid import GRID
from bayeszoo.models.environment._flux.resolve import resolve
from bayeszoo.models.environment._flux.weather import days_of, informative
from bayeszoo.registry import register

_TYPICAL = {"ca": 0.0, "cs": 0.0, "bias": 0.0, "sa": 0.5, "ss": 0.8}


def _daily(count: int) -> Tensor:
    """A stationary AR(1) series, as a sum of fading shocks."""
    phi, lags = pm.Beta("phi", 6, 2), held(np.arange(count), int)
    shocks = pm.Normal("daily_z", dims="day") * pt.where(lags > 0, pt.sqrt(1 - phi**2), 1.0)
    sd = pm.LogNormal("daily_sd", np.log(0.2), 0.3)
    series = sd * convolve1d(shocks, phi**lags)[: lags.size]
    return pm.Deterministic("daily", series, dims="day")


def _observe(name: str, cells: pd.Series, law: Any, mean: Tensor, **others: Any) -> None:
    """An observed variable on the rows that have it."""
    dim, seen = "row", cells.notna().to_numpy()
    if not seen.all():
        dim, mean = f"{name}_row", mean[np.flatnonzero(seen)]
        pm.modelcontext(None).add_coord(dim, plain_labels(cells.index[seen]))
    if seen.any():
        values = pm.Data(f"{name}_seen", cells[seen].to_numpy(), dims=dim)
        law(name, mu=mean, **others, observed=values, dims=dim)


@register(
    result=FluxFit,
    resolve=resolve,
    example=lambda: (meadow(), SITE | {"terms": "learnt"}),
    methods={"grid": GRID},
)
def heat_flux(
    data: pd.DataFrame,
    *,
    height: float,
    canopy: float,
    cover: Literal["crop", "grass", "forest"],
    lai: float | None = None,
    time: str = "time",
    outcome: str = "Ts",
    names: Mapping[str, str] | None = None,
    emissivity: float = 0.98,
    sensor_error: float = 1.0,
    terms: Literal["fixed", "learnt"] = "fixed",
    stability: bool = False,
    tower: bool = False,
) -> pm.Model:
    """Two uncertain conductances split the available energy, and the surface's warmth tests them.

    The equations and priors are ours. With A = Rn - G, for each dry daytime row::

        log ga = log ga0(wind) + ca + sa e
        log gs = log gs0(cover) + cs + light shade(Rn) + dryness thirst(VPD) + daily AR(1) + ss f
        LE = (D A + rho cp VPD ga) / (D + gamma (1 + ga / gs)),   H = A - LE
        Ts ~ Normal(Ta + H / (rho cp ga) + bias, sensor_error),   e, f ~ Normal(0, 1)

    The columns are Rn (W/m2), Ta (C), VPD (kPa) or RH (%), wind (m/s), pressure (kPa), and Ts (C)
    or LW_up (W/m2); and if known G, LW_down (W/m2) and precip (mm).

    Parameters
    ----------
    height
        Of the wind and air measurements above the ground, in metres.
    canopy
        The height of the plants, in metres.
    cover
        It sets the typical surface conductance, and the excess resistance to heat.
    lai
        The leaf area index. Below 3 it scales that conductance down.
    time
        The column of local dates and times.
    outcome
        The column of radiometric surface temperatures.
    names
        Your own names for the other columns, as in {"Ta": "Tair"}.
    emissivity
        Of the surface, to get its temperature from LW_up.
    sensor_error
        The sd of a surface temperature's error, in kelvins.
    terms
        "fixed" has sa = 0.5, ss = 0.8 and no other shared term, so that each row stands alone.
        "learnt" estimates them all, which without a tower can make the fluxes much worse.
    stability
        Correct ga0 for buoyancy, by the Monin-Obukhov length of the H at typical conductances.
    tower
        Take the columns H and LE as further observations, which miss a share of the energy.
    """
    rows, days = data[informative(data, outcome, tower)], days_of(data[time])
    calendar, site = pd.date_range(days.min(), days.max()), Site.of(height, canopy, cover, lai)
    weather = Air.of(rows)
    with pm.Model(coords={"row": plain_labels(rows.index), "day": calendar}) as model:
        air = Air(*(pm.Data(name, x, dims="row") for name, x in weather._asdict().items()))
        ga0 = pm.Data("ga0", site.aerodynamic(weather, stability), dims="row")
        gs0 = pm.Data("gs0", site.conductance)
        if terms == "learnt":
            ca, cs, bias = pm.Normal("ca", 0, 0.5), pm.Normal("cs", 0, 0.5), pm.Normal("bias", 0, 1)
            sa, ss = pm.LogNormal("sa", np.log(0.5), 0.2), pm.LogNormal("ss", np.log(0.8), 0.2)
            day = pm.Data("day_of", calendar.get_indexer(days_of(rows[time])), dims="row")
            opening = pm.Normal("light", 1, 0.3) * air.shade + _daily(len(calendar))[day]
            opening += pm.Normal("dryness", 1, 0.5) * air.thirst
        else:
            ca, cs, bias, sa, ss = (pm.Data(name, value) for name, value in _TYPICAL.items())
            opening = 0.0
        ga = ga0 * pt.exp(ca + sa * pm.Normal("e", dims="row"))
        gs = gs0 * pt.exp(cs + opening + ss * pm.Normal("f", dims="row"))
        latent = air.latent(ga, gs)
        sensible = air.available - latent
        pm.Deterministic("mean_H", sensible.mean())
        pm.Deterministic("mean_LE", latent.mean())
        error = pm.Data("sensor_error", float(sensor_error))
        _observe("Ts", rows[outcome], pm.Normal, air.surface(sensible, ga) + bias, sigma=error)
        if tower:
            closure, sd = pm.Normal("closure", 0.8, 0.1), pm.LogNormal("tower_sd", np.log(30), 0.3)
            for name, flux in {"H": sensible, "LE": latent}.items():
                _observe(name, rows[name], pm.StudentT, closure * flux, nu=TOWER_NU, sigma=sd)
    return model
