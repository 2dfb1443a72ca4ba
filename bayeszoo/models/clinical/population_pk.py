"""A drug's kinetics in a population, from dosing histories and sparse levels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets.columns import as_list, check_length
from bayeszoo.errors import InputError, check_count, unknown
from bayeszoo.inference.kinetics import concentrations
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.clinical._kinetics import graph
from bayeszoo.models.clinical._kinetics.covariates import read_effects, study_of
from bayeszoo.models.clinical._kinetics.events import read_events
from bayeszoo.models.clinical._kinetics.example import example
from bayeszoo.models.clinical._kinetics.fit import PopulationFit
from bayeszoo.models.clinical._kinetics.resolve import parameters_of, resolve
from bayeszoo.models.clinical._monitoring.fit import MonitoringFit
from bayeszoo.models.clinical._monitoring.graph import patient_graph
from bayeszoo.models.clinical._monitoring.importance import IMPORTANCE
from bayeszoo.models.clinical._monitoring.patient import Patient
from bayeszoo.models.clinical._monitoring.resolve import refuse_patient_options, resolve_patient
from bayeszoo.registry import Options, register

MOST_ROWS = 200_000


def _resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    check_length(table, MOST_ROWS, "give regular doses with ADDL or SS")
    if options["population"] is not None:
        return resolve_patient(table, options)
    refuse_patient_options(options)
    check_count("truncation", options["truncation"], 2, 200)
    table, options = resolve(table, options)
    parameters, varying = parameters_of(options), options["varying"]
    if varying is None:
        levels = read_events(table, options).frame.groupby("subject")["value"].count()
        usual = ["CL", "V", "V1", *["ka"] * int(levels.median() >= 4)]
        varying = [name for name in parameters if name in usual]
    for name in as_list(varying):
        if name not in parameters:
            raise unknown("parameter", name, parameters)
    if not as_list(varying):
        raise InputError("Option 'varying' must name at least one parameter.")
    return table, options | {"varying": [name for name in parameters if name in as_list(varying)]}


def _result(recipe: Recipe) -> type:
    if recipe.options["population"] is None:
        graph.check_priors(recipe.priors)
        return PopulationFit
    if recipe.priors:
        raise InputError("Option 'priors' cannot be used with `population`, which is the prior.")
    return MonitoringFit


@register(result=_result, example=example, resolve=_resolve, methods={"importance": IMPORTANCE})
def population_pk(
    data: pd.DataFrame,
    *,
    compartments: int = 1,
    route: Literal["iv", "oral", "mixed"] | None = None,
    lag: bool = False,
    effects: str | Sequence[str] | None = None,
    allometry: bool = True,
    carry: Literal["previous", "next"] = "previous",
    varying: str | Sequence[str] | None = None,
    correlated: bool = True,
    random_effects: Literal["normal", "dp"] = "normal",
    truncation: int = 10,
    error: Literal["combined", "additive", "proportional", "lognormal"] = "combined",
    lloq: float | None = None,
    guesses: Mapping[str, float] | None = None,
    group: str = "ID",
    time: str = "TIME",
    outcome: str = "DV",
    rename: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    population: str | Path | Mapping[str, Any] | PopulationFit | None = None,
    doubtful: int = 0,
    adherence: float = 0.9,
) -> pm.Model:
    """A linear compartment model with random effects, for a NONMEM event table.

    ::

        log P[i] = log typical P + covariate effects + eta[i, P]
        eta[i] ~ Normal(0, Omega), or a Dirichlet process mixture of such normals
        level = the closed-form concentration after all of subject i's doses
        y ~ Normal(level, sqrt(sigma_add^2 + (sigma_prop level)^2))

    The model is the standard one, and the priors are ours. Clearances are in L/h, volumes in L.

    Parameters
    ----------
    compartments
        1 (CL, V), 2 (CL, V1, Q2, V2) or 3 (also Q3, V3). Oral doses add ka, and mixed routes F.
    lag
        Whether oral doses wait before their absorption starts.
    varying
        The parameters that differ between subjects; by default CL and the central volume, and ka
        too if most subjects have at least four levels.
    correlated
        Whether their effects may be correlated.
    random_effects
        One "normal", or a "dp" mixture, which can find groups such as slow metabolisers.
    truncation
        The number of that mixture's components.
    error
        The assay's: "additive", "proportional", the two "combined", or "lognormal".
    guesses
        The centres of the typical values' priors, as in {"CL": 5}; by default from the data.
    group
        The column of subjects.
    time
        The column of times: numbers, dates with times, or times like 14:30 beside a column DATE.
    outcome
        The column of measured levels.
    rename
        NONMEM's names for other columns, as in {"dose": "AMT", "mass": "WT"}.
    units
        Of TIME, AMT, DV and WT, unless they are h, mg, mg/L and kg: {"AMT": "mg/kg", "WT": "g"}.
    route
        How doses are given. By default a column CMT or ROUTE says, and without one it is "iv".
    lloq
        The limit of quantification, where no column LLOQ gives it.
    effects
        Covariate effects such as "CL ~ power(CREAT)", "CL ~ maturation(PMA)", "V ~ linear(AGE)",
        "V ~ category(SEX)" or "V ~ below(APGR, cut=5)".
    allometry
        Whether a column WT scales clearances by the power 0.75 and volumes by 1.
    carry
        Whether a covariate between two rows is the previous row's or, as in NONMEM, the next's.
    population
        Makes the table one patient's, of this known population: a fit or its saved file, a TOML
        file, or the preset "gentamicin_neonate" or "imipenem_neonate".
    doubtful
        How many of that patient's last doses, up to 8, may have been missed.
    adherence
        The prior chance that each of those was taken.
    """
    options = dict(locals())
    if population is not None:
        return patient_graph(Patient.of(data, options))
    events = read_events(data, options).measured()
    covariates, parameters = read_effects(effects), parameters_of(options)
    study = study_of(
        events,
        covariates,
        parameters,
        [name for name in parameters if name in as_list(varying)],
        carry=carry,
        logarithmic=error == "lognormal",
    )
    coords = {"subject": events.subjects, "level": events.table.index[events.frame["sampled"]]}
    coords |= {"varying": study.varying, "varying_2": study.varying}
    coords |= {"component": range(truncation), "stick": range(truncation - 1)}
    assert guesses and route  # resolved
    with pm.Model(coords=coords) as model:
        typical = graph.typical_values({name: guesses[name] for name in parameters}, route)
        slopes = graph.coefficients(covariates)
        eta = graph.subject_effects(len(study.varying), correlated, random_effects == "dp")
        graph.measured_levels(study, concentrations(study, typical, slopes, eta), error)
    return model
