"""A simulated two-arm cancer trial with planted biomarkers. No real patient is in it.

The arms, the three subgroups' shares and the typical survival follow the liver cancer trial in
Melanie F. Pradier's thesis (UC3M, 2017). The markers and the effects are invented, and the
effects are larger than that trial's, so that 180 patients can show them.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count, choose

PROGNOSTIC = ("afp", "crp", "lesions", "stage")
"""Raised in the advanced subgroup, which progresses sooner in either arm."""

PREDICTIVE = ("nk_cells", "cd16", "interferon", "rash")
"""Raised in the responders."""

BYSTANDERS = ("bmi", "glucose", "triglycerides")
"""Raised, like `crp`, in the metabolic subgroup, whose outcome is no different."""

_SHARES = {"advanced": 0.35, "metabolic": 0.14, "responder": 0.21}
# What the drug adds to log survival: for everyone, and for responders besides.
_EFFECTS = {"subgroup": (0.1, 1.6), "constant": (0.7, 0.0), "none": (0.0, 0.0)}
_MISSING = 0.03


def trial(
    controls: int = 60,
    treated: int = 120,
    *,
    effect: Literal["subgroup", "constant", "none"] = "subgroup",
    baseline: bool = False,
    correlation: float = 0.0,
    truth: bool = False,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Simulated patients: `arm`, `pfs` in months, `progressed` (0 if censored) and 14 markers.

    Parameters
    ----------
    effect
        Whom the drug helps: mostly the responders, everyone alike, or nobody. With "none" it does
        nothing at all, to the markers either.
    baseline
        Whether the responders' markers are raised before treatment, and so in both arms. If not,
        the drug raises them.
    correlation
        Between the noises of `crp` and the bystanders, which no on/off feature explains exactly.
    truth
        Whether to add each patient's subgroups: `advanced`, `metabolic` and `responder`.
    """
    check_count("controls", controls, 0)
    check_count("treated", treated, 0)
    common, extra = choose("effect", effect, _EFFECTS)
    rng, rows = np.random.default_rng(random_seed), controls + treated
    drug = rng.permutation(np.arange(rows) >= controls)
    groups = {name: rng.random(rows) < share for name, share in _SHARES.items()}
    advanced, metabolic, responder = groups.values()
    raised = responder & (baseline | (drug & (effect != "none")))
    shared = np.sqrt(correlation) * rng.normal(size=rows)

    def latent(shift: Any = 0.0, linked: bool = False) -> np.ndarray:
        noise = rng.normal(size=rows)
        return shift + (shared + np.sqrt(1 - correlation) * noise if linked else noise)

    markers = pd.DataFrame(
        {
            "afp": np.exp(3.5 + 0.7 * latent(3 * advanced)).round(1),
            "crp": np.exp(1 + 0.4 * latent(3 * advanced + 2 * metabolic, True)).round(2),
            "lesions": np.floor(np.exp(0.9 + 0.4 * latent(2.5 * advanced))),
            "stage": 1 + np.digitize(latent(2.5 * advanced), [0, 1.2, 2.6]),
            "nk_cells": np.exp(5 + 0.35 * latent(3.5 * raised)).round(1),
            "cd16": (40 + 7 * latent(3.5 * raised)).round(1),
            "interferon": np.exp(1.5 + 0.45 * latent(3 * raised)).round(2),
            "rash": np.digitize(latent(2.5 * raised), [0.5, 1.6]),
            "bmi": (24 + 2.5 * latent(3.5 * metabolic, True)).round(1),
            "glucose": (5.2 + 0.55 * latent(3.5 * metabolic, True)).round(2),
            "triglycerides": np.exp(0.2 + 0.3 * latent(3 * metabolic, True)).round(2),
            "age": (62 + 9 * latent()).round(1),
            "sex": rng.choice(["F", "M"], rows, p=[0.3, 0.7]),
            "region": rng.choice(["America", "Asia", "Europe"], rows, p=[0.2, 0.5, 0.3]),
        }
    )
    months = np.exp(1.1 - advanced + drug * (common + extra * responder) + 0.55 * latent())
    followed = np.minimum(rng.uniform(9, 24, rows), 0.5 + rng.exponential(30, rows))
    patients = pd.DataFrame(
        {
            "arm": np.where(drug, "drug", "placebo"),
            "pfs": np.minimum(months, followed).round(2),
            "progressed": (months <= followed).astype(int),
        }
    ).join(markers.mask(rng.random(markers.shape) < _MISSING))
    return patients.assign(**groups) if truth else patients
