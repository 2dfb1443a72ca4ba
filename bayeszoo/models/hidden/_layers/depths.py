"""Whether a stack's upper layers earn their place."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.comparison import CRITERIA, refitted
from bayeszoo.inference.ranking import ranked
from bayeszoo.inference.result import Fit
from bayeszoo.inference.sampling import generator

_VERDICTS = {
    "bottom layer": ("depth hurts", "depth does not help", "depth helps"),
    "flat": ("better than the stack", "as good as the stack", "worse than the stack"),
}


def compare_depths(fit: Fit, ic: str, random_seed: Any) -> pd.DataFrame:
    """See `LayerFit.compare_depths`."""
    if ic not in CRITERIA:
        raise unknown("criterion", ic, CRITERIA)
    if len(layers := fit.options["layers"]) < 2:
        raise InputError("This fit has one layer, so there is no depth to judge.")
    fits, estimates, rng = {"stack": fit}, {"stack": getattr(fit, ic)()}, generator(random_seed)
    verdicts = {"stack": ""}
    for name, states in zip(_VERDICTS, (layers[0], math.prod(layers)), strict=True):
        options = fit.options | {"layers": [states], "sparse": False}
        plan = Fit(replace(fit.recipe, options=options, priors={}), fit.model, fit.idata, fit.run)
        fits[name] = refitted(plan, fit.data, rng)
        estimates[name] = getattr(fits[name], ic)()
        gains = estimates["stack"].elpd_i.values - estimates[name].elpd_i.values
        clear = abs(gains.sum()) > max(4, 2 * gains.std() * len(gains) ** 0.5)
        verdicts[name] = _VERDICTS[name][1 + int(np.sign(gains.sum()) * clear)]
    oks = {name: own.diagnose().ok for name, own in fits.items()}
    return ranked(estimates).assign(ok=pd.Series(oks), verdict=pd.Series(verdicts))
