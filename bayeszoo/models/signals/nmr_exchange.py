"""The barrier to exchange between two sites, from NMR spectra at several temperatures."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.spectra import FREQUENCY, ring_flip
from bayeszoo.inference.exchange import exchange_spectra
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.held import held
from bayeszoo.models.signals._exchange.fit import NOISE_SD, SpectraFit
from bayeszoo.models.signals._exchange.laws import Lines, RateLaw, barrier_for, coalescing_rate
from bayeszoo.models.signals._exchange.priors import own_terms, started
from bayeszoo.models.signals._exchange.rates_fit import RatesFit, relative_errors
from bayeszoo.models.signals._exchange.resolve import resolve
from bayeszoo.models.signals._exchange.survey import Spectra, Survey
from bayeszoo.registry import register


def _log_rates(options: Mapping[str, Any], guess: float, stated: Any, error: float) -> Any:
    """Their mean, and the sd that an `error` in each temperature gives them."""
    barrier, entropy = pm.Normal("barrier", held(guess), 8), pm.Normal("entropy", 0, 40)
    law = RateLaw(options["law"], held(options["reference"]), barrier, entropy)
    kelvin = stated + pm.Normal("thermometer", 0, 1)
    return law.log_rate(kelvin), pm.Data("temperature_sd", error) * law.steepness(kelvin)


def _of_spectra(data: pd.DataFrame, options: Mapping[str, Any]) -> pm.Model:
    spectra = Spectra.of(data, options)
    survey, kelvin = Survey.of(spectra, options), spectra.temperature
    guess = barrier_for(coalescing_rate(survey.splitting), survey.broadest)
    level, slope = survey.trend(kelvin - options["reference"])
    median, spread = survey.splitting_prior(options["splitting"])
    coords = {"spectrum": kelvin, "term": ["log_rate", "log_width"]}
    with pm.Model(coords=coords | {"point": plain_labels(data.index[spectra.rows])}) as model:
        rate = _log_rates(options, guess, stated := held(kelvin), 0.3)
        lines = Lines(
            held(options["reference"]),
            held(kelvin[0]),
            splitting=started("splitting", held(median), spread, survey.splitting, 0.005, log=True),
            splitting_slope=pm.Normal("splitting_slope", 0, 5),
            centre=pm.Normal("centre", held(level), held(survey.splitting)),
            drift=pm.Normal("drift", held(10 * slope), 20),
            width=pm.LogNormal("width", held(np.log(options["width"])), 0.5),
            viscosity=pm.Normal("viscosity", 0, 5),
            imbalance=pm.Data("imbalance", 0.0)
            if options["populations"] == "equal"
            else started("imbalance", 0.0, 2.0, survey.imbalance, 0.05),
        )
        centre = lines.middle(stated), pm.InverseGamma("wander", 2, 1)
        natural = lines.log_width(stated) + held(np.log(spectra.reference_width))
        width, sites = (
            (natural, pm.Data("shim_sd", 0.1)),
            (lines.apart(stated), lines.share(stated)),
        )
        own = own_terms(rate, centre, width, sites, survey.own, survey.fast)
        phase = pm.Normal("phase", 0, pm.Data("phase_sd", 6.0), dims="spectrum")
        log_noise = pm.Normal("log_noise", held(survey.own[-1]), NOISE_SD, dims="spectrum")
        exchange_spectra(
            "intensity",
            [*own, phase, log_noise, *sites, pm.Uniform("rho", -1, 1)],
            *(spectra.frequency, spectra.spans, survey.scales),
            observed=pm.Data("outcome", spectra.intensity, dims="point"),
            dims="point",
        )
    return model


def _of_rates(data: pd.DataFrame, options: Mapping[str, Any]) -> pm.Model:
    stated, values = (data[options[key]].to_numpy() for key in ("temperature", "outcome"))
    direct = options["measured"] == "rates"
    factor = 1.0 if direct else np.pi / np.sqrt(2)
    guess = np.median(barrier_for(factor * values, stated))
    with pm.Model(coords={"row": plain_labels(data.index)}) as model:
        kelvin = pm.Data("temperature", stated, dims="row")
        mean, sd = _log_rates(options, guess, kelvin, 0.3 if direct else 2.0)
        errors = relative_errors(data, options["outcome"], options["sd"])
        variance = sd**2 + pm.Data("stated_error", errors, dims="row") ** 2
        variance += pm.HalfNormal("scatter", 0.2) ** 2
        pm.LogNormal(
            "rate" if direct else "splitting",
            mean - np.log(factor),
            pt.sqrt(variance),
            observed=pm.Data("outcome", values, dims="row"),
            dims="row",
        )
    return model


@register(
    result=lambda recipe: SpectraFit if recipe.options["measured"] == "spectra" else RatesFit,
    resolve=resolve,
    example=lambda: (ring_flip(), {"frequency": FREQUENCY}),
)
def nmr_exchange(
    data: pd.DataFrame,
    *,
    frequency: float | None = None,
    temperature: str = "temperature",
    shift: str | None = None,
    outcome: str | None = None,
    axis: Literal["ppm", "Hz"] = "ppm",
    window: Sequence[float] | None = None,
    populations: Literal["fitted", "equal"] = "fitted",
    law: Literal["eyring", "arrhenius"] = "eyring",
    splitting: float | None = None,
    width: float | None = None,
    widths: str | None = None,
    reference: float | None = None,
    measured: Literal["spectra", "rates", "coalescence"] = "spectra",
    sd: str | None = None,
) -> pm.Model:
    """All the spectra are fitted at once, with the errors of the thermometer in the model.

    The line shape G is Bloch and McConnell's for two uncoupled sites, and the law is Eyring's. The
    priors, the errors and the trends with temperature are ours::

        rate = (kB T / h) exp(-(barrier - (T - reference) entropy) / (R T))
        T = stated + thermometer + Normal(0, 0.3 K),   thermometer ~ Normal(0, 1 K)
        intensity = amplitude Re(exp(i phase) G(shift)) + a linear baseline + AR(1) noise

    Each spectrum has its own amplitude, baseline, phase and noise, and a centre and natural width
    near their trends. Energies are in kJ/mol, and entropies in J/mol/K.

    Parameters
    ----------
    frequency
        The spectrometer's for this nucleus, in MHz.
    temperature
        The column of kelvins. The rows of one temperature are one spectrum.
    shift
        The column of chemical shifts; by default it is named as the `axis`.
    outcome
        The column of what was `measured`; by default "intensity", "rate" or "splitting".
    axis
        The unit of the shifts.
    window
        The two shifts between which to fit. It should hold both lines, their tails and no others.
    populations
        "equal" is for sites that are alike by symmetry. To be "fitted", both lines must show in
        the coldest spectrum.
    law
        Either is stated by its barrier and entropy at the reference temperature.
    splitting
        A guess in Hz, for equal sites whose lines have merged. It is taken as good to 30%.
    width
        A guess of the natural width at half height: 2 Hz by default, or 1 times the `widths`.
    widths
        A column with the width in Hz of a line that does not exchange, in each spectrum.
    reference
        The temperature at which `barrier` holds; by default that of the broadest spectrum.
    measured
        Phased "spectra"; or "rates" per second from A to B; or for "coalescence", the splittings
        in Hz of equal lines that merge at each temperature.
    sd
        A column of the standard errors of rates or splittings.
    """
    options = dict(locals())
    return (_of_spectra if measured == "spectra" else _of_rates)(data, options)
