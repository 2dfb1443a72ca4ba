import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.inference.grid import Grid
from bayeszoo.models.environment._floods.grid import one_site

SANDY = bz.datasets.load("big_sandy")
BOUNDED = SANDY[3:15].assign(peak=30_000 - SANDY["peak"])  # short, and pressed against its bound
CASES = {
    "history": (SANDY, {"history": [1890, 1929, 18000]}),
    "gumbel": (SANDY[3:], {"family": "gumbel"}),
    "glo": (SANDY[3:], {"family": "glo", "low_outliers": 2000}),
    "bounded": (BOUNDED, {"priors": {"xi_share": "Beta(alpha=2, beta=9)"}}),
    "fixed": (SANDY[3:], {"priors": {"xi_share": 0.7, "mu": "LogNormal(mu=8, sigma=1)"}}),
}


@pytest.mark.parametrize("case", CASES)
def test_one_site_has_the_posterior_of_the_whole_graph(case, monkeypatch):
    data, options = CASES[case]
    model = bz.build("flood_frequency", data, outcome="peak", **options)
    whole = Grid.of(model)
    monkeypatch.delattr(Grid, "of")
    quick = one_site(model)
    assert quick.log_evidence == pytest.approx(whole.log_evidence, abs=2e-3)
    for rv in model.free_RVs:
        mean = whole.mean(rv.name)
        sds = [np.sqrt(own.weights @ (own[rv.name] - mean) ** 2) for own in (whole, quick)]
        assert quick.mean(rv.name) == pytest.approx(mean, abs=0.005 * sds[0])
        assert sds[1] == pytest.approx(sds[0], rel=0.005)
