"""Crop insurance: its laws, its sampler, its prices and its input."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import integrate, stats

import bayeszoo as bz
from bayeszoo.datasets.harvests import TRUTH, harvests
from bayeszoo.inference.diagnostics import elements
from bayeszoo.models.economics._crops import space
from bayeszoo.models.economics._crops.laws import Yields, skew_parameters
from bayeszoo.models.economics._crops.reading import suits
from bayeszoo.models.economics._crops.years import crop_years
from tests.contracts.crop_insurance import check_pointwise
from tests.unsampled import fit_at

NAME = "crop_insurance"
CHAIN = {"R1": ["R2"], "R2": ["R1", "R3"], "R3": ["R2", "R4"], "R4": ["R3"]}
SHORT = {"region": "region", "draws": 20, "random_seed": 1}
brief = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")


@pytest.fixture
def fit(example_fit):
    return example_fit(NAME)


@pytest.fixture
def small():
    return harvests(9, 8, 3)


def law(mean, sd, weather_sd=0.0, shape=0.0, wipeout=0.0):
    parts = (np.full((1, 1, 1), float(own)) for own in (1, mean, sd**2, weather_sd, shape))
    return Yields(*parts, np.full((1, 1), wipeout))


def test_rates_of_a_normal_yield():
    found = [law(3000, 600).cover(np.array([3000 * c]))[0].item() for c in (0.7, 0.85)]
    assert found == pytest.approx([0.008373, 0.030863], abs=1e-6)


@pytest.mark.parametrize("shape", [-4.0, 3.0])
def test_a_yields_law_is_the_convolution(shape):
    weather, own = stats.skewnorm(shape, *skew_parameters(0.5, shape)), law(1, 0.4, 0.5, shape, 0.1)
    assert weather.stats() == pytest.approx((0, 0.25))
    c, y = np.linspace(-6, 6, 1201), np.linspace(0, 6, 601)
    weights = 0.9 * weather.pdf(c) * (c[1] - c[0])
    density, zero = stats.norm.pdf(y[:, None], 1 + c, 0.4) @ weights, stats.norm.cdf(0, 1 + c, 0.4)
    zero = 0.1 + zero @ weights
    found = [own.log_density(y[[at]]).item() for at in (0, 70)]
    assert found == pytest.approx(np.log([zero, density[70]]))
    assert own.mean().item() == pytest.approx(integrate.simpson(y * density, y))
    paid = (
        zero + integrate.simpson(share * density[:81], y[:81]) for share in (1 - y[:81] / 0.8, 1)
    )
    assert np.ravel(own.cover(np.array([0.8]))) == pytest.approx(list(paid))


def test_a_zero_far_in_the_short_tail_has_a_finite_score():
    assert -np.inf < law(3000, 100, 400, 5).log_density(np.zeros(1)).item() < -100


def test_an_intrinsic_field_is_scaled_in_each_part():
    found = space.intrinsic(space.adjacency(CHAIN | {"far": []}, [*CHAIN, "far"]))
    assert found[4] == pytest.approx(np.eye(5)[4])
    assert found[:4].sum(1) == pytest.approx(0, abs=1e-12)
    assert stats.gmean(found.diagonal()[:4]) == pytest.approx(1)


def test_the_example_recovers_its_truth(fit):
    summary = fit.summary().loc[list(TRUTH)]
    assert (abs(summary["mean"] - pd.Series(TRUTH)) < 2.5 * summary["sd"]).all()


def test_rates_rise_with_coverage_and_match_simulated_payouts(fit):
    rates = fit.rates()
    assert (rates["rate"].unstack().diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    assert fit.rate_draws().mean(("chain", "draw")).values.ravel() == pytest.approx(rates["rate"])
    own, losses = rates.xs(0.9, level="coverage"), fit.losses(0.9, price=2, simulations=100_000)
    liability = 2 * own["guarantee"] * fit.next_year()["area"].to_numpy()
    assert losses.attrs["liability"] == pytest.approx(liability.sum())
    assert abs(losses["shared"].mean() - liability @ own["rate"]) < 4 * losses["shared"].sem()


def test_the_burn_rate_is_the_farms_own_record(fit):
    past = fit.data[fit.data["farm"] == "F01"]
    forward = past["yield"] + fit.summary().loc["trend", "mean"] * (2025 - past["year"]) / 10
    found = fit.rates(0.9, {"farm": ["F01"], "agreed": [3500]}, contract="agreed").iloc[0]
    assert found["guarantee"] == 3150
    assert found["burn_rate"] == pytest.approx((1 - forward / 3150).clip(0).mean())


def test_more_farms_do_not_diversify_the_weather(fit):
    def risk(farms):
        rows = pd.DataFrame({"farm": range(farms), "area": 1.0})
        rows["region"] = np.resize(fit.design.regions, farms)
        return fit.portfolio(0.85, rows, simulations=8000).loc["loss_ratio_sd"]

    ratio = risk(600) / risk(60)
    assert ratio["shared"] > 0.85
    assert ratio["independent"] == pytest.approx(0.1**0.5, rel=0.1)


def test_new_farms_and_regions_are_less_certain(fit):
    rows = pd.DataFrame({"farm": ["F01", "a", "b"], "region": ["R1", "R1", "new"], "year": 2025})
    drawn = fit.predict(rows, random_seed=1)["yield"].values.reshape(-1, 3)
    assert (np.diff(drawn.std(0)) > 0).all()
    assert np.corrcoef(drawn.T).min() > 0.3
    scores = fit.score(rows.assign(**{"yield": 3000}))
    assert np.exp(scores).tolist() == pytest.approx(
        (abs(drawn - 3000) < 150).mean(0) / 300, rel=0.12
    )


@pytest.mark.parametrize("kind", ["rates", "map", "fan", "portfolio"])
def test_plots(fit, kind):
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in fit.plot(kind).axes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.rates(70), "such as 0.7"),
        (lambda fit: fit.portfolio([0.7, 0.8]), "one coverage"),
        (lambda fit: fit.portfolio(levels=99), "such as 0.99"),
        (lambda fit: fit.rates(rows={"farm": ["F01"], "year": [2024]}), "after the last fitted"),
        (lambda fit: fit.rates(rows={"farm": ["F01"], "year": [25]}), "century"),
        (lambda fit: fit.rates(rows={"farm": ["F01"], "region": ["R2"]}), "keep its fitted region"),
        (lambda fit: fit.rates(rows={"farm": ["other"]}), "needs the column 'region'"),
        (lambda fit: fit.rates(contract=-1), "positive"),
        (lambda fit: fit.plot("fan", farm="F1"), "no farm 'F1'"),
    ],
)
def test_bad_requests(fit, call, message):
    with pytest.raises(bz.InputError, match=message):
        call(fit)


@pytest.mark.parametrize(
    "typed",
    [
        [1999.0, 2000.0],
        [" 1999", "2000.0"],
        ["1999/00", "2000/01"],
        ["1999-2000", "2000\N{EN DASH}01"],
        [199900, 200001],
        ["FY1999", "harvest 2000"],
        ["1999-03-15", "2000-04-02"],
        pd.to_datetime(["1999-10-01", "2000-09-01"]),
        pd.period_range("1999", periods=2, freq="Y"),
    ],
)
def test_years_are_read_as_typed(typed):
    assert crop_years(pd.DataFrame({"year": typed}), "year").tolist() == [1999, 2000]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["2019/20", "2021"], "sowing or of harvest"),
        (["10/11", "11/12"], "a month and a year"),
        (["2019-12-20", "2020-01-05"], "both sides of New Year"),
        (["2019/20", "2020/22"], "row 1 has '2020/22'"),
        ([2019, 2019.5], "row 1 has 2019.5"),
        ([2019, 20200], "row 1 has 20200"),
        ([2019, None], "no value in row 1"),
    ],
)
def test_doubtful_years_are_named(typed, message):
    with pytest.raises(bz.InputError, match=message):
        crop_years(pd.DataFrame({"year": typed}), "year")


def first(name, value):
    return lambda table: table.assign(**{name: table[name].mask(table.index == 0, value)})


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (first("yield", -999), {}, "cannot be negative, but row 0"),
        (first("yield", np.nan), {}, "no value in row 0"),
        (first("area", -1), {"area": "area"}, "'area' cannot be negative"),
        (first("year", 2024), {}, "one row a year"),
        (first("year", 2204), {}, "mistyped"),
        (first("region", "R2"), {"region": "region"}, "stay in one"),
        (lambda t: t.assign(year=(t["year"] - 20) % 100), {}, "century"),
        (lambda t: t[t["year"] > 2022], {}, "3 years"),
        (lambda t: harvests(202, 8, 101), {"region": "region", "x": "x", "y": "y"}, "limit is 100"),
        (pd.DataFrame, {"x": "x", "y": "y"}, "needs the option 'region'"),
        (pd.DataFrame, {"covariates": ["yield"]}, "one role"),
        (pd.DataFrame, {"region": "region", "neighbours": CHAIN | {"R1": []}}, "other way round"),
        (pd.DataFrame, {"region": "region", "neighbours": {"R1": ["R2"]}}, "no entry for 'R2'"),
    ],
)
def test_bad_input(small, edit, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, edit(small), **options)


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (first("yield", 3.1), {}, "tonnes"),
        (lambda t: t[t["year"] > 2019], {}, "only 5 years"),
        (pd.DataFrame, {"region": "region", "neighbours": CHAIN | {"far": []}}, "no neighbours"),
    ],
)
def test_doubtful_input(small, edit, options, message):
    with pytest.warns(bz.InputWarning, match=message):
        bz.build(NAME, edit(small), **options)


def test_gibbs_leaves_other_laws_to_nuts(small):
    def taken(**priors):
        return suits(bz.build(NAME, small, region="region", priors=priors))

    assert taken(trend=0, weather_shape=0, farm_trend_sd=0, local_sd="Gamma(2, 0.01)")
    assert not taken(trend="StudentT(3, mu=0, sigma=100)")
    assert not taken(farm_z="Normal(0, 2)")
    assert not taken(noise_sd=300)


@brief
@pytest.mark.parametrize(
    ("options", "tolerance"), [({}, 1e-4), ({"wipeouts": False}, 1e-4), ({"noise": "dp"}, 0.02)]
)
def test_zeros_are_kept_and_scored_as_in_the_graph(options, tolerance):
    data = harvests(9, 8, 3, hail=0.05)
    fit = bz.fit(NAME, data, covariates="area", **SHORT, **options)
    assert (fit.data["yield"] == 0).sum() == (data["yield"] == 0).sum() > 0
    check_pointwise(fit, tolerance)
    losses, rates = fit.losses(0.8, simulations=20_000)["shared"], fit.rates(0.8)
    assert abs(losses.mean() - rates["rate"] @ rates["guarantee"]) < 4 * losses.sem()


@brief
@pytest.mark.parametrize("options", [{"neighbours": CHAIN}, {"x": "x", "y": "y"}])
def test_correlated_regions_survive_saving(small, options, tmp_path):
    fit = bz.fit(NAME, small, persistence=True, priors={"trend": 0}, **SHORT, **options)
    check_pointwise(fit, 1e-4)
    fit.save(tmp_path / "fit.nc")
    rows = pd.DataFrame({"farm": ["new"], "region": "R4", "x": 10.0, "y": 10.0})
    pd.testing.assert_frame_equal(
        bz.load(tmp_path / "fit.nc").rates(0.7, rows), fit.rates(0.7, rows)
    )


def test_each_region_is_priced_with_its_own_share_of_the_field(small):
    """The ends of a chain vary more than its middle."""
    values = {"spatial_share": 0.95, "local_sd": 600, "weather_sd": 50, "noise": 100}
    fit = fit_at(NAME, small, values, draws=1000, region="region", neighbours=CHAIN)
    for farm in ("F1", "F2"):
        rows = {"farm": [farm]}
        paid, own = fit.losses(0.8, rows)["shared"], fit.rates(0.8, rows).iloc[0]
        assert abs(paid.mean() - own["rate"] * own["guarantee"]) < 4 * paid.sem()


def test_a_fixed_noise_sd_is_that_of_the_graphs_mixture(small):
    fit = fit_at(NAME, small, priors={"noise_sd": 900}, draws=1, noise="dp")
    check_pointwise(fit, 0.02)


def test_effects_of_another_law_are_not_priced_as_normal(small):
    fit = fit_at(NAME, small, priors={"local_z": "StudentT(3)"}, region="region")
    with pytest.raises(bz.InputError, match="'local_z'"):
        fit.rates()


@brief
def test_a_persistent_shock_fades(small):
    fit = bz.fit(NAME, small, persistence=True, priors={"memory": 0.6}, **SHORT)
    rows = pd.DataFrame({"farm": "F1", "region": "R1", "year": [2024, 2026]})
    own = fit._outlook(rows, fit.thinned(1))
    shocks = own.levels[:, 0] - own["region_effect"][:, :1]
    assert shocks[:, 1] == pytest.approx(0.36 * (shocks[:, 0] - own["weather"][:, -1]))
    assert (own._loadings[:, 1] ** 2).sum(1) == pytest.approx((1 - 0.36**2) * own["local_sd"] ** 2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:With only 7 years")
@brief
def test_forecasts_and_folds_refit(small):
    fit = bz.fit(NAME, small.sample(frac=1, random_state=1), **SHORT | {"draws": 50})
    found, last = fit.lfo(2024), fit.data[fit.data["year"] == 2024]
    assert list(found.elpd_i["row"]) == list(last.index)
    past = bz.fit(NAME, fit.data[fit.data["year"] < 2024], **SHORT | {"draws": 50})
    direct = past.score(last.sort_index())[last["farm"]]
    assert found.elpd_i.values == pytest.approx(direct.to_numpy(), abs=0.25)
    assert fit.kfold(2).elpd_i.sizes == {"farm": 9}


@pytest.mark.slow
@brief
def test_a_fold_may_leave_one_region(small):
    data = small.assign(region=np.where(small["farm"] == "F1", "a", "b"))
    assert np.isfinite(bz.fit(NAME, data, **SHORT).kfold(2).elpd)


def disagreement(first, second):
    """By quantity, the larger z of the gaps in its mean and in its chance of being typical."""
    found = {}
    for name, both in ((n, (own, second[n])) for n, own in first.items()):
        low, high = np.quantile(both[1], [0.2, 0.8])
        for pair in (both, [1.0 * ((low < own) & (own < high)) for own in both]):
            error = np.hypot(*(array_stats.mcse(own) for own in pair))
            found[name] = max(found.get(name, 0), abs(pair[0].mean() - pair[1].mean()) / error)
    return pd.Series(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*tonnes")
@brief
@pytest.mark.parametrize(
    "options",
    [
        {"region": "region", "x": "x", "y": "y", "persistence": True, "covariates": ["rain"]},
        {"noise": "dp", "region": "region", "priors": {"concentration": "Gamma(8, 6)"}},
    ],
    ids=["correlated", "mixture"],
)
def test_gibbs_agrees_with_nuts(options):
    data = harvests(8, 8, 4, hail=0.03, random_seed=2)
    data["rain"] = np.random.default_rng(1).normal(data["year"] % 3, 0.5)
    data["yield"] = (data["yield"] - 2200).clip(0)  # so that some crops fail
    drawn = []
    for method, chains in {"gibbs": 12, "nuts": 4}.items():
        fit = bz.fit(
            NAME, data, method=method, draws=800, chains=chains, tune=300, random_seed=1, **options
        )
        drawn.append(elements(fit.idata["posterior"].to_dataset().drop_vars("local_z")))
    gaps = disagreement(*drawn)
    assert gaps.max() < 4, gaps.nlargest(5)


@pytest.mark.slow
@brief
def test_intervals_are_calibrated():
    # Priors that do not depend on the drawn yields.
    priors = {"intercept": "Normal(3000, 500)", "trend": "Normal(0, 300)"}
    priors |= {f"{n}_sd": "HalfNormal(300)" for n in ("farm", "farm_trend", "region", "local")}
    priors |= {"weather_sd": "HalfNormal(300)", "noise": "LogNormal(5.8, 0.3)"}
    options = {"region": "region", "neighbours": CHAIN, "wipeouts": True, "priors": priors}
    ranks = []
    for seed in range(30):
        data, truth = bz.simulate(NAME, harvests(24, 8, 4), random_seed=seed, **options)
        drawn = bz.fit(NAME, data, draws=60, chains=2, random_seed=seed, **options).quantities()
        ranks.append((drawn < truth[list(drawn)]).mean(("chain", "draw")))
    for name in ranks[0]:
        own = np.array([np.ravel(rank[name])[0] for rank in ranks])
        assert stats.kstest(own, "uniform").pvalue > 0.002, name
    every = np.concatenate([np.ravel(own) for rank in ranks for own in rank.values()])
    assert np.mean(abs(every - 0.5) < 0.445) == pytest.approx(0.89, abs=0.04)
