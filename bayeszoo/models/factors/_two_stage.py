"""A second layer found after the first, by fitting the same model again to its features."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import FitWarning, InputError, InputWarning, check_count
from bayeszoo.inference import fitting
from bayeszoo.inference.sampling import generator
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._meta import MetaFeatures


def two_stage(
    fit: FactorFit,
    repeats: int = 3,
    *,
    loading_shape: float = 0.5,
    truncation: int = 30,
    random_seed: Any = None,
    **settings: Any,
) -> MetaFeatures:
    """Meta-features from fitting `sparse_pfa` to several draws of a fit's own features.

    This is not a posterior, and says so: the first layer never hears from the second. The
    Bernoulli link makes the second stage a noisy OR, so its weights read like those of `deep_pfa`.

    Parameters
    ----------
    fit
        Of any Poisson factor model.
    repeats
        How many draws of the features to fit. The fits' draws are pooled.
    loading_shape, truncation
        The second stage's. The shape is by default that of the weights of `deep_pfa`.
    **settings
        For `bayeszoo.fit`, such as `draws` and `cores`.
    """
    if not isinstance(fit, FactorFit):
        raise InputError("two_stage needs the fit of a Poisson factor model, such as sparse_pfa.")
    aligned, rng = fit.aligned, generator(random_seed)
    if len(aligned.names) < 2:
        raise InputError(f"two_stage needs two features, but the fit has {len(aligned.names)}.")
    check_count("repeats", repeats, 1, len(aligned.on))
    # Draws that have all the listed features come first.
    chosen = np.lexsort((rng.random(len(aligned.on)), -aligned.found.sum(1)))[:repeats]
    settings |= {"link": "bernoulli", "truncation": truncation, "loading_shape": loading_shape}
    u, rates, failed = [], [], 0
    for draw in chosen:
        table = pd.DataFrame(aligned.on[draw].astype(int), columns=aligned.names)
        with warnings.catch_warnings():
            # A row with no features is nothing odd, and the verdicts are given once, below.
            warnings.simplefilter("ignore", InputWarning)
            warnings.simplefilter("ignore", FitWarning)
            second = fitting.fit("sparse_pfa", table, random_seed=rng, **settings)
        u.append(second._z)
        rates.append(np.hstack([second._kept("bias")[:, None], np.exp(second._log_loadings)]))
        failed += not second.diagnose().ok
    caveat = f"TWO-STAGE, not a posterior: sparse_pfa fitted to {repeats} of the features' draws."
    if failed:
        caveat += f" {failed} of these fits are NOT OK."
        warnings.warn(caveat, FitWarning, stacklevel=2)
    return MetaFeatures(fit, np.concatenate(u), np.concatenate(rates), caveat)
