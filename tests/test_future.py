"""Leave-future-out, on a constant whose forecasts are known in closed form."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayeszoo as bz
from bayeszoo.inference.comparison import refitted

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
FITTED = []  # each refit's days


def table(days=40, each=1, jump=0.0):
    day = np.repeat(np.arange(days), each)
    noise = np.random.default_rng(1).normal(size=len(day))
    return pd.DataFrame({"day": day, "y": noise + jump * (day >= 0.75 * days)})


def posterior(y, sigma):
    variance = 1 / (1 / 9 + len(y) / sigma**2)
    return variance * y.sum() / sigma**2, variance


def forecasts(data, start, sigma=1.0):
    rows = data[data["day"] >= start].itertuples()
    laws = [(row.y, *posterior(data["y"][data["day"] < row.day], sigma)) for row in rows]
    y, mean, variance = np.transpose(laws)
    return stats.norm.logpdf(y, mean, np.sqrt(variance + sigma**2))


def closed(model, *, draws, chains, random_seed):
    mean, variance = posterior(model["y"].get_value(), float(model["sigma"].get_value()))
    drawn = np.random.default_rng(random_seed).normal(mean, variance**0.5, (chains, draws))
    return xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), drawn)})})


@bz.register(methods={"closed": bz.Method(closed, exact=True, suits=lambda model: True)})
def steady(data: pd.DataFrame, *, sigma: float = 1.0) -> pm.Model:
    """A constant with normal noise."""
    FITTED.append(data["day"].max())
    with pm.Model(coords={"row": data.index}) as model:
        y, sd = pm.Data("y", data["y"], dims="row"), pm.Data("sigma", sigma)
        pm.Normal("seen", pm.Normal("mu", 0, 3), sd, observed=y, dims="row")
    return model


def fit(data, **options):
    return bz.fit("steady", data, random_seed=1, **options)


@pytest.mark.parametrize("each", [1, 6])
def test_reweighed_forecasts_are_the_exact_ones(each):
    data = table(each=each).sample(frac=1, random_state=1)
    found = fit(data).lfo(time="day")
    assert found.n_refits == 0
    assert found.min_observations == 20
    assert list(found.elpd_i["row"]) == list(data.index[data["day"] >= 20])
    assert list(found.elpd_i["time"]) == list(data["day"][data["day"] >= 20])
    assert found.elpd_i.values == pytest.approx(forecasts(data, 20), abs=0.03)


def test_a_jump_brings_refits_that_never_see_the_day_they_score():
    data = table(each=5, jump=2.5)
    whole = fit(data)
    FITTED.clear()
    found = whole.lfo(10, time="day")
    assert f"150 rows in 30 periods, from {found.n_refits + 1} refits" in str(found)
    assert found.refits.min() > 30
    assert [9, *(found.refits - 1)] == FITTED
    assert found.pareto_k.max() <= 0.7
    assert found.elpd == pytest.approx(forecasts(data, 10).sum(), rel=0.005)
    assert found.elpd < whole.loo().elpd_i[data["day"].to_numpy() >= 10].sum()


def test_one_series_gets_what_arviz_gives():
    data = table(jump=1.0)
    whole = fit(data)
    past = refitted(whole, data[:20], np.random.default_rng(0))

    class Wrapper(az.SamplingWrapper):
        def sel_observations(self, idx):
            return None, data.iloc[idx]

        def sample(self, modified_observed_data):
            return past

        def get_inference_data(self, fitted_model):
            return fitted_model.idata

        def log_likelihood__i(self, excluded_obs, idata__i):
            terms = stats.norm.logpdf(excluded_obs["y"], idata__i["posterior/mu"].values[..., None])
            return xr.DataArray(terms, dims=("chain", "draw", "row"))

    theirs = az.lfo_cv(whole.add_log_likelihood(), Wrapper(None), 20, 1, "row", pointwise=True)
    assert theirs.n_refits == 0
    assert whole.lfo(time="day").elpd_i.values == pytest.approx(theirs.elpd_i.values, abs=2e-3)


def test_ranks_fits_by_dates_as_people_type_them():
    data = table()
    dates = pd.date_range("2020-01-01", periods=40).strftime("%d/%m/%Y")
    fits = {"right": fit(data), "wide": fit(data, sigma=3.0)}
    ranks = bz.compare(fits, ic="lfo", time=dates, start="2020-01-11")
    assert list(ranks.index) == ["right", "wide"]
    exact = [forecasts(data, 10, sigma).sum() for sigma in (1, 3)]
    assert list(ranks["elpd"]) == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no time axis; give each row's time"),
        ({"time": "week"}, "did not keep a column 'week'"),
        ({"time": [1, 2, 3]}, "3 values for 40 rows"),
        ({"time": table()["day"][::-1]}, "index of 'time'"),
        ({"time": [0, 1] * 20}, "at least three periods"),
        ({"time": "day", "start": 1}, "from 2.0 to 39.0, not 1"),
        ({"time": "day", "start": 40}, "from 2.0 to 39.0, not 40"),
        ({"time": "day", "start": "May"}, "not 'May'"),
        ({"time": "day", "folds": 3}, "lfo option 'folds'"),
    ],
)
def test_refuses_before_any_refit(options, message):
    whole = fit(table())
    FITTED.clear()
    with pytest.raises(bz.InputError, match=message):
        bz.compare({"one": whole, "other": whole}, ic="lfo", **options)
    assert not FITTED
