"""Maps and forecasts that fuse accurate monitors with a biased numerical model on a grid."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
from scipy.spatial.distance import cdist

from bayeszoo.datasets.monitors import air_quality
from bayeszoo.distributions.guided import Guided
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.spacetime.distribution import Field, SummedFields
from bayeszoo.inference.spacetime.sampler import INDEPENDENCE
from bayeszoo.models.environment._downscaling.design import Design, Sample, range_prior
from bayeszoo.models.environment._downscaling.fit import FusionFit
from bayeszoo.models.environment._downscaling.resolve import resolve
from bayeszoo.models.environment._downscaling.uncertainty import UncertaintyFit, covariance, guesses
from bayeszoo.registry import register


def _fusion(design: Design, sample: Sample, places: np.ndarray, place: Any) -> None:
    scale, ranges = design.scale, range_prior(places)

    def sd(name: str) -> Any:
        return pm.HalfNormal(f"{name}_sd", scale / 2)

    def in_space(name: str) -> Any:
        return pm.InverseGamma(f"{name}_range", **ranges)

    def in_time(name: str) -> Any:
        return pm.Uniform(f"{name}_memory", -1, 1)

    widths = [scale / 2 if name == design.forecast else scale for name in design.coefficients]
    width = pm.Data("coefficient_sd", np.array(widths), dims="coefficient")
    fields = [Field(width[i]) for i in range(len(widths))]
    fields += [
        Field(sd("bias"), length=in_space("bias")),  # w0(s)
        Field(sd("regional"), memory=in_time("regional")),  # b0(t)
        Field(sd("weather"), in_space("weather"), in_time("weather")),  # eta(s, t)
    ]
    if design.forecast is not None:
        fields += [
            Field(sd("local_slope"), length=in_space("local_slope")),  # w1(s)
            Field(sd("passing_slope"), memory=in_time("passing_slope")),  # b1(t)
        ]
    SummedFields(
        "y",
        pm.Data("mu", sample.mu, dims="reading"),
        fields,
        sd("noise"),
        places,
        pm.Data("step", sample.steps.astype(float), dims="reading"),
        place,
        pm.Data("columns", sample.columns, dims=("reading", "term")),
        observed=pm.Data("values", sample.values, dims="reading"),
        dims="reading",
    )


def _uncertainty(
    design: Design, sample: Sample, places: np.ndarray, place: Any, forecast: np.ndarray
) -> None:
    scale, noise, distance = design.scale, design.options["noise"], cdist(places, places)
    guides = guesses(sample.values - forecast, place.get_value(), noise)

    def field(name: str, mean: Any, sd: float, guide: tuple[np.ndarray, np.ndarray]) -> Any:
        spread = pm.HalfNormal(f"{name}_sd", sd)
        length = pm.InverseGamma(f"{name}_range", **range_prior(places))
        law = mean * np.ones(len(places)), covariance(distance, spread, length)
        return pm.MvNormal(name, *law, dims="place", default_transform=Guided(*guide))

    bias = field("bias", pm.Normal("bias_mean", 0, scale), scale / 2, guides[0])
    usual = pm.Normal("log_variance_mean", 2 * np.log(scale) - 1, 1.5)
    log_variance = field("log_variance", usual, 1.0, guides[1])
    noise_sd = pm.LogNormal("noise_sd", np.log(noise), 0.2)
    pm.Normal(
        "y",
        pm.Data("model_value", forecast, dims="reading") + bias[place],
        pm.math.sqrt(pm.math.exp(log_variance) + noise_sd**2)[place],
        observed=pm.Data("values", sample.values, dims="reading"),
        dims="reading",
    )


@register(
    result=lambda recipe: UncertaintyFit if recipe.options["mode"] == "uncertainty" else FusionFit,
    resolve=resolve,
    example=lambda: (air_quality().monitors, {}),
    methods={"independence": INDEPENDENCE},
)
def downscaler(
    data: pd.DataFrame,
    *,
    outcome: str = "value",
    forecast: str | None = "model_value",
    site: str = "site",
    x: str = "x",
    y: str = "y",
    time: str = "time",
    covariates: Sequence[str] | None = None,
    grid: str | pd.DataFrame | None = None,
    mode: Literal["auto", "level", "difference", "uncertainty"] = "auto",
    transform: Literal["none", "sqrt"] = "none",
    coordinates: Literal["auto", "km", "degrees"] = "auto",
    step: float | None = None,
    harmonics: int | None = None,
    noise: float | None = None,
    checks: bool = True,
) -> pm.Model:
    """Readings Y are regressed on the model's standardised values X, with varying coefficients.

    With S the readings' sd, and every field and coefficient integrated out::

        Y(s, t) = b0(t) + w0(s) + (b1(t) + w1(s)) X(s, t) + z'beta + eta(s, t) + Normal(0, noise)
        w0, w1: Matern-3/2 in space;  b0, b1: AR(1) about a mean and daily harmonics;  eta: both
        mean b0 ~ Normal(mean Y, S),  mean b1 ~ Normal(S, S / 2),  beta ~ Normal(0, S)
        each sd ~ HalfNormal(S / 2),  each memory ~ Uniform(-1, 1),  each range ~ InverseGamma

    The mode "uncertainty" maps the numerical model's own error, exp(v / 2), instead::

        Y - X ~ Normal(bias(s), sqrt(exp(v(s)) + noise^2));  bias, v: Matern-3/2 in space

    Parameters
    ----------
    outcome
        The column of readings, which may have gaps.
    forecast
        The column of the numerical model's values, in the same units. None gives kriging alone.
    site
        The column that names the monitors. Several may share a place.
    x
        The column of eastings or longitudes.
    y
        The column of northings or latitudes.
    time
        The column of dates, times or numbers.
    covariates
        Further numeric columns, such as a forecast of the temperature.
    grid
        A table or file of cell centres by time. Each reading gets its cell's forecast and
        covariates, where the data lack them.
    mode
        "level" models the values, and "difference" their changes from the step before. "auto" is
        "difference" for steps of an hour or less.
    transform
        "sqrt" models the square roots of the readings and of the forecast.
    coordinates
        "km" for any plane, or "degrees". "auto" goes by the columns' names, and asks if in doubt.
    step
        The time step, in hours for dates; by default the usual spacing.
    harmonics
        Daily harmonics in b0 and b1; by default 2 for steps of up to 4 hours.
    noise
        For the mode "uncertainty", the sd of instrument and sub-grid error, known to about 20%.
    checks
        False accepts a forecast that seems to be in other units, or on another clock.
    """
    design = Design(data, locals())
    sample = design.sample(data).readings()
    places, place = np.unique(sample.points, axis=0, return_inverse=True)
    coords = {"reading": plain_labels(data.index[sample.rows]), "place": range(len(places))}
    coords |= {"coefficient": design.coefficients, "term": range(sample.columns.shape[1])}
    with pm.Model(coords=coords) as model:
        at = pm.Data("place_of", place, dims="reading")
        if mode == "uncertainty":
            _uncertainty(design, sample, places, at, design.levels(data)[sample.rows, 1])
        else:
            _fusion(design, sample, places, at)
    return model
