"""Floods by peak and volume, and the return period of a reservoir's level."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo import datasets
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.environment._floods.families import FamilyName
from bayeszoo.models.environment._floods.record import UPPER, Record
from bayeszoo.models.environment._volumes.fit import RegionalVolumeFit, VolumeFit, typical_volumes
from bayeszoo.models.environment._volumes.resolve import peak_options, resolve
from bayeszoo.models.environment.flood_frequency import flood_frequency
from bayeszoo.registry import register


def _by_site(name: str, mean: float, sd: float) -> pt.TensorVariable:
    spread = pm.HalfNormal(f"{name}_between", 0.2) * pm.Normal(f"{name}_z", dims="site")
    return pm.Normal(f"{name}_mean", mean, sd) + spread


@register(
    result=lambda recipe: VolumeFit if recipe.options["group"] is None else RegionalVolumeFit,
    resolve=resolve,
    example=lambda: (datasets.load("dam_inflows"), {"outcome": "peak", "volume_unit": "hm3"}),
)
def flood_volume(
    data: pd.DataFrame,
    *,
    outcome: str,
    volume_unit: Literal["m3", "hm3"],
    volume: str = "volume",
    time: str | None = None,
    window: float | None = None,
    year_start: int | None = None,
    family: FamilyName = "gev",
    history: Sequence[str] | Any = None,
    group: str | None = None,
    region: str | None = None,
    area: str | None = None,
    covariates: Sequence[str] | None = None,
) -> pm.Model:
    """Peaks follow `flood_frequency`, and a flood's volume is lognormal given its peak.

    The structure is the source's, and the priors are ours. With Q and V divided by their site's
    typical values::

        log V ~ Normal(volume_level + volume_slope log Q, volume_sd)
        level ~ Normal(0, 0.5),  slope ~ Normal(1, 0.3),  sd ~ LogNormal(log 0.3, 0.7)

    Across sites, the slopes and sds are pooled.

    Parameters
    ----------
    outcome
        The column of annual peaks in m3/s, or with `window` of the flows.
    volume_unit
        "m3" or "hm3", which is a million of those.
    volume
        The column of the same floods' volumes, which may have gaps.
    time
        The column of water years, or with `window` of dates.
    window
        For a flow series: the days around each year's peak that make its volume.
    year_start
        For a flow series: the water year's first month; by default that of the lowest flows.
    family
        The peaks' law, as in `flood_frequency`.
    history
        Perception periods, as there.
    group
        The column of sites.
    region
        The column of their regions.
    area
        The column of catchment areas.
    covariates
        Other columns that describe the catchments.
    """
    of_peaks = peak_options(locals())
    record = Record.of(data, of_peaks)
    floods, volumes = record.years[data[volume].notna()], data[volume].dropna()
    site = floods["site"].to_numpy()
    with flood_frequency(data, **of_peaks) as model:
        model.add_coord("flood", plain_labels(floods.index))
        if group is None:
            level, slope = pm.Normal("volume_level", 0, 0.5), pm.Normal("volume_slope", 1, 0.3)
            sd = pm.LogNormal("volume_sd", np.log(0.3), 0.7)
        else:
            level = pm.Normal("volume_level", 0, 0.5, dims="site")[site]
            slope = pm.Deterministic("volume_slope", _by_site("slope", 1, 0.3), dims="site")[site]
            log_sd = _by_site("log_sd", np.log(0.3), 0.7)
            sd = pm.Deterministic("volume_sd", pt.exp(log_sd), dims="site")[site]
        typical = np.log(typical_volumes(record, data[volume]))[site]
        size = np.log(floods[UPPER].to_numpy() / record.medians[site])
        observed = pm.Data("volumes", volumes.to_numpy(), dims="flood")
        pm.LogNormal("volume", typical + level + slope * size, sd, observed=observed, dims="flood")
    return model
