import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayeszoo.inference.mixing import rhat_and_ess


@pytest.mark.parametrize("draws", [4, 5, 9, 10, 13, 14, 101, 1000])
@pytest.mark.parametrize("chains", [1, 2, 4])
def test_rhat_and_ess_are_those_of_arviz(chains, draws):
    rng = np.random.default_rng(draws)
    for memory in (-0.9, 0, 0.5, 0.999):
        series = lfilter([1], [1, -memory], rng.normal(size=(chains, draws)))
        uneven = series * np.arange(1, chains + 1)[:, None]
        for values in (series, uneven, series.round(), 1.0 * (series > np.median(series))):
            rhat, ess = rhat_and_ess(values)
            assert ess == pytest.approx(array_stats.ess(values), rel=1e-9)
            if chains == 1:
                assert np.isnan(rhat)
                continue
            with np.errstate(all="ignore"):
                both = [array_stats.rhat(values, method=m) for m in ("z_scale", "folded")]
            # Halves that are each constant leave only rounding to divide by.
            assert min(rhat, 1e6) == pytest.approx(min(np.fmax(*both), 1e6), rel=1e-9)
