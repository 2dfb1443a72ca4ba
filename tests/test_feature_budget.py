"""A feature fit whose chains are in separate modes stops, and says so."""

import numpy as np
import pytest

import bayeszoo as bz


def test_continuous_factors_end_the_fit_after_its_first_run():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 4)) @ rng.normal(size=(4, 10)) + rng.normal(0, 0.2, (2000, 10))
    with pytest.warns(bz.FitWarning, match="separate modes"):
        fit = bz.fit("ibp", table, truncation=8, random_seed=1)
    assert fit.idata["posterior"].attrs["thin"] == 1
    assert "settled on different features" in repr(fit)
