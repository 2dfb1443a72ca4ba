import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.datasets import energy
from bayeszoo.datasets.energy import Air, Site
from bayeszoo.datasets.meadow import SITE, TRUTH, meadow
from bayeszoo.models.environment._flux.grid import integrated
from tests.contracts.heat_flux import check_pointwise
from tests.unsampled import fit_at

NAME, DATA = "heat_flux", meadow()
NOON = {"Rn": [450], "G": [0], "Ta": [25], "VPD": [1.5], "wind": [2], "pressure": [101.3]}


def changed(column, value, row=24):
    data = DATA.copy()
    data.loc[row, column] = value
    return data


def test_penman_monteith_by_hand():
    air = Air.of(NOON)
    sensible = 450 - (latent := air.latent(0.02, 0.01))
    assert (sensible[0], latent[0]) == pytest.approx((140.07, 309.93), abs=0.005)
    assert air.surface(sensible, 0.02)[0] == pytest.approx(30.888, abs=5e-4)


def test_one_row_has_the_known_posterior():
    row = pd.DataFrame(NOON).assign(time=pd.Timestamp("2024-07-01 12:00"), Ts=32.0)
    row["wind"] *= 0.02 / Site.of(**SITE).aerodynamic(Air.of(NOON))
    fit = bz.fit(NAME, row, lai=2.5, draws=10_000, random_seed=1, **SITE)  # so that gs0 is 0.01
    draws = fit.idata["posterior"]["mean_H"].values
    assert fit.run["method"] == "grid"
    assert (draws.mean(), draws.std()) == pytest.approx((169.5, 64.8), abs=1)
    assert fit.score(row)[0] == pytest.approx(-2.483, abs=5e-4)


@pytest.mark.parametrize(
    ("ga", "warmth", "error"),
    [(0.02, 7, 0.05), (0.2, 0.6, 0.05), (0.003, 2, 0.3), (0.02, -12, 1), (0.2, 15, 0.3)],
)
def test_the_grid_follows_narrow_ridges_and_outliers(ga, warmth, error):
    air, z = Air.of(NOON), np.linspace(-12, 12, 1601)
    own = ga * np.exp(0.5 * z[:, None])
    mean = air.surface(450 - air.latent(own, 0.01 * np.exp(0.8 * z)), own)
    terms = -(((25 + warmth - mean) / error) ** 2 + z**2 + z[:, None] ** 2) / 2
    known = logsumexp(terms) + np.log((z[1] - z[0]) ** 2 / error / (2 * np.pi) ** 1.5)
    values = {"sa": 0.5, "ss": 0.8, "bias": 0, "closure": 0, "tower_sd": 0}
    shared = {name: np.full((1, 1), value) for name, value in values.items()}
    medians = np.full((1, 1), ga), np.full((1, 1), 0.01)
    seen = np.array([[25 + warmth], [np.nan], [np.nan]])
    (found,) = integrated(air, seen, medians, shared, error, None)
    assert found[0].item() == pytest.approx(known, abs=1e-4)


def test_the_grid_is_the_graphs_with_a_tower_gaps_and_stability():
    data = DATA[20:32].copy()  # one of which has no Ts
    data.loc[22, "H"] = data.loc[23, "LE"] = np.nan
    fit = fit_at(NAME, data, tower=True, stability=True, terms="learnt", **SITE)
    assert fit.units().size == 12
    assert set(fit.predict()) == {"Ts", "H", "LE"}
    check_pointwise(fit, 301)


@pytest.mark.parametrize(("wind", "net"), [(0.5, 500), (2, 500), (3, 60)])
def test_stability_reaches_its_fixed_point(wind, net):
    air, site = Air.of(NOON | {"wind": [wind], "Rn": [net]}), Site.of(**SITE)
    ga, ends = site.aerodynamic(air, stability=True)[0], np.log([site.roughness, site.height])

    def conductance(inverse_length):
        """By integrating the gradients of wind and temperature over log height."""
        zeta = np.exp(logs := np.linspace(*ends, 2001)) * inverse_length
        unstable = 1 - 16 * np.minimum(zeta, 0)
        momentum, heat = (
            np.trapezoid(unstable**power + 5 * np.maximum(zeta, 0), logs) for power in (-0.25, -0.5)
        )
        return 0.41 * wind / momentum, 0.41**2 * wind / momentum / (heat + 2.3)

    def excess(inverse_length):
        friction, own = conductance(inverse_length)
        buoyancy = (net - air.latent(own, 0.012)) / air.capacity * 9.81 / 298.15
        return inverse_length + 0.41 * buoyancy[0] / friction**3

    assert ga == pytest.approx(conductance(optimize.brentq(excess, -2.3, 0.1))[1], rel=0.002)
    assert (ga > site.aerodynamic(air)[0]) == (net > 100)


def test_recovers_the_meadow(example_fit):
    fit = example_fit(NAME)
    table, moved = fit.estimates(), fit.contraction()
    for name in ("ca", "cs", "bias", "sa", "ss"):
        assert abs(moved.loc[name, "mean"] - TRUTH[name]) < 3 * moved.loc[name, "sd"]
    assert moved.loc["log ga", "contraction"] > moved.loc["phi", "contraction"] + 0.3
    errors = table[["H", "H_prior_only", "H_temperature_only"]].sub(DATA["true_H"], axis=0)
    assert (errors[table["flag"] == "ok"] ** 2).mean().idxmin() == "H"
    # NUTS and the grid draw the rows' conductances independently of each other.
    by_nuts = float(fit.idata["posterior"]["mean_H"].mean())
    assert table.loc[table["flag"] == "ok", "H"].mean() == pytest.approx(by_nuts, abs=2)


@pytest.fixture(scope="module")
def fixed():
    return bz.fit(NAME, DATA[:96], draws=150, chains=4, random_seed=1, **SITE)


def test_fluxes_balance_in_every_draw(fixed):
    found = fixed.fluxes()
    assert np.allclose(found["H"] + found["LE"], (DATA["Rn"] - DATA["G"])[:96])
    assert found["bowen"].isnull().equals(abs(found["LE"]) <= 10)
    assert found["evaporative_fraction"].isnull().all(["chain", "draw"]).sum() == 46
    assert all(fixed.plot(kind).axes[0].has_data() for kind in ("series", "daily"))


def test_flagged_rows_ignore_their_temperature(fixed):
    rows = DATA.iloc[[24] * 5].reset_index(drop=True).assign(Ts=40.0)
    rows.loc[1, "Ts"], rows.loc[2, "precip"], rows.loc[3, "Ts"] = np.nan, 0.2, 0
    rows.loc[4, "wind"] = np.nan
    found = fixed.estimates(rows)
    assert list(found["flag"]) == ["ok", "no Ts", "rain", "dew", "no weather"]
    assert list(found["H"][1:4]) == pytest.approx([found["H_prior_only"][0]] * 3, abs=20)
    assert found["H"][0] > found["H_prior_only"][0] + 100
    assert np.isnan(found["H"][4])
    assert list(fixed.score(rows).notna()) == [True] + [False] * 4


def test_stomata_close_at_night(fixed):
    gs = fixed.fluxes(DATA.iloc[[0, 24]].assign(Ts=np.nan))["gs"].median(["chain", "draw"])
    assert gs.values == pytest.approx([0.012 * 5 / 105 * 550 / 450, 0.012], rel=0.15)


def test_heat_from_the_ground_does_not_open_stomata(fixed):
    gs = fixed.fluxes(DATA[:1].assign(Rn=0.0, G=-30.0))["gs"].median()
    assert gs == pytest.approx(0.012 * 5 / 105 * 550 / 450, rel=0.15)


def test_rows_may_be_labelled_by_their_time(fixed):
    assert fixed.plot("series", rows=DATA[:48].set_index("time", drop=False)).axes[0].has_data()


def test_daily_totals_do_not_take_a_gap_for_a_dry_hour(fixed):
    by_hand = fixed.fluxes()["LE"][..., :48].sum("row") * 1800 / 2.45e6
    assert np.allclose(fixed.evapotranspiration()[..., 0], by_hand)
    for rows in (DATA[:96].drop(72), changed("Rn", np.nan, 72)[:96]):
        totals = fixed.evapotranspiration(rows)
        assert list(totals.isnull().any(["chain", "draw"])) == [False, True]
        assert list(totals["covered"]) == pytest.approx([1, 47 / 48])
    assert fixed.evapotranspiration(rows, partial=True).notnull().all()


def test_the_towers_energy_gap_is_closed(fixed):
    perfect = DATA[:96].assign(H=0.7 * DATA["true_H"])
    perfect["LE"] = 0.7 * (DATA["Rn"] - DATA["G"] - DATA["true_H"])
    scores, found = fixed.against_tower(perfect), fixed.estimates()
    error = (found["H_temperature_only"] - DATA["true_H"][:96])[found["flag"] == "ok"]
    assert scores["closure"].iloc[0] == pytest.approx(0.7)
    assert scores.loc["temperature only", "rmse"] == pytest.approx(np.sqrt((error**2).mean()))


def test_later_days_continue_the_series():
    values = {"phi": 0.6, "daily_sd": 0.5, "daily_z": [0, 0, 0, 3]}
    fit = fit_at(NAME, DATA, values, draws=4000, terms="learnt", **SITE)
    rows = DATA.iloc[[24] * 3].assign(
        time=pd.to_datetime(["2024-07-04", "2024-07-05", "2025-07-05"])
    )
    daily = fit._daily(np.arange(4000), rows)
    assert daily.mean(0) == pytest.approx([1.2, 0.72, 0], abs=0.03)
    assert daily.std(0) == pytest.approx([0, 0.4, 0.5], abs=0.02)


def test_other_forms_of_the_same_record():
    sky, kelvins = 330.0, DATA["Ts"] + 273.15
    other = DATA.drop(columns=["Ts", "VPD"]).rename(columns={"Ta": "Tair", "Rn": "RN"})
    other["RH"] = 100 * (1 - DATA["VPD"] / energy.saturation(DATA["Ta"]))
    other["LW_up"], other["LW_down"] = 0.97 * 5.670374e-8 * kelvins**4 + 0.03 * sky, sky
    other["time"] = DATA["time"].dt.strftime("%Y%m%d%H%M").astype(int)
    fit = fit_at(NAME, other, names={"Ta": "Tair"}, emissivity=0.97, **SITE)
    pd.testing.assert_frame_equal(fit.data, DATA[fit.data.columns], check_dtype=False)
    pd.testing.assert_series_equal(fit.score(other), fit.score(fit.data))


def test_zoned_times_and_repeated_labels():
    data = DATA[:96].assign(time=pd.date_range("2024-03-31", periods=96, freq="30min", tz="CET"))
    fit = fit_at(NAME, data.set_axis([0] * 96), terms="learnt", **SITE)
    assert list(fit.evapotranspiration()["covered"]) == pytest.approx([1, 1, 2 / 48])
    assert len(fit.estimates()) == len(fit.score(fit.data)) == 96


def test_calm_counts_as_a_breeze():
    ga = [bz.build(NAME, DATA.assign(wind=w), **SITE)["ga0"].get_value()[0] for w in (0, 0.5, 1)]
    assert ga[0] == ga[1] == pytest.approx(ga[2] / 2)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.assign(Ta=DATA["Ta"] + 273.15), {}, "'Ta' must be in degrees Celsius"),
        (DATA.assign(Ts=DATA["Ts"] + 273.15), {}, "'Ts' must be in degrees Celsius"),
        (DATA.assign(pressure=980), {}, "'pressure' must be in kPa"),
        (DATA.assign(VPD=10 * DATA["VPD"]), {}, "'VPD' must be in kPa, not hPa"),
        (DATA.drop(columns="VPD").assign(RH=0.6), {}, "'RH' must be in percent"),
        (changed("Rn", -9999), {}, "'Rn' seems to hold a fill value: row 24"),
        (changed("LE", -9999), {"tower": True}, "'LE' seems to hold a fill value"),
        (changed("wind", -1), {}, "'wind' .* row 24"),
        (changed("time", DATA["time"][0]), {}, "each time once, but row 24"),
        (DATA.assign(time=np.arange(192)), {}, "'time' must hold dates"),
        (DATA.assign(Rn=DATA["Rn"] * 0.0018, G=0), {}, "nothing to fit"),
        (DATA.drop(columns="Ts"), {}, "no column 'Ts'"),
        (DATA.drop(columns=["H", "LE"]), {"tower": True}, "'tower' needs"),
        (DATA, {"height": 0.47}, "'height' must exceed 0.476"),
        (DATA, {"emissivity": 98}, "'emissivity'"),
        (DATA, {"sensor_error": 0}, "'sensor_error'"),
        (DATA, {"names": {"Tair": "Ta"}}, "no column to rename 'Tair'"),
        (DATA, {"names": {"G": "soil"}}, "no column 'soil'"),
        (DATA, {"priors": {"e": "StudentT(3)"}}, "no site term 'e'"),
        (DATA, {"priors": {"sa": 0}}, "'sa' must be a positive"),
        (meadow(300), {}, "limits are 6,000"),
    ],
)
def test_refuses(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, data, **SITE | options)


def test_says_what_it_assumes():
    with pytest.warns(bz.InputWarning, match="ground is taken as 0"):
        bz.build(NAME, DATA.drop(columns="G"), **SITE)
    with pytest.warns(bz.InputWarning, match="in 'wind', row 24"):
        bz.build(NAME, changed("wind", np.nan), **SITE)


def test_says_when_the_data_fight_the_priors(example_fit):
    fit = fit_at(NAME, DATA, {"ca": 2.0}, terms="learnt", **SITE)
    assert "pull ca over 3 sds" in fit.findings()[0][-1]
    assert "pull" not in repr(example_fit(NAME))


@pytest.mark.slow
def test_a_tower_gives_its_closure_and_sharper_fluxes(example_fit):
    fit = bz.fit(NAME, DATA, tower=True, terms="learnt", random_seed=1, **SITE)
    assert fit.diagnose().ok
    assert fit.summary().loc["closure", "mean"] == pytest.approx(TRUTH["closure"], abs=0.04)
    errors = [(f.estimates()["H"] - DATA["true_H"]).std() for f in (fit, example_fit(NAME))]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.slow
def test_nuts_agrees_with_the_grid(fixed):
    fit = bz.fit(NAME, DATA[:96], method="nuts", random_seed=1, **SITE)
    ours, theirs = (f.summary().loc["mean_H"] for f in (fixed, fit))
    assert abs(ours["mean"] - theirs["mean"]) < 4 * np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
    assert abs(ours["sd"] - theirs["sd"]) < 4 * np.hypot(ours["mcse_sd"], theirs["mcse_sd"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_refits_score_as_loo_does():
    fit = bz.fit(NAME, meadow(5), terms="learnt", draws=300, tune=300, random_seed=1, **SITE)
    loo, future = fit.loo(), fit.lfo()
    assert fit.kfold(3).elpd == pytest.approx(loo.elpd, abs=4)
    assert len(np.unique(future.elpd_i["time"])) == 2
    assert future.elpd == pytest.approx(
        float(loo.elpd_i.sel(row=future.elpd_i["row"]).sum()), abs=4
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_is_calibrated():
    names, ranks = ["ca", "cs", "bias", "sa", "ss", "light", "daily_sd", "mean_H"], []
    for seed in range(50):
        data, truth = bz.simulate(NAME, rows=60, random_seed=seed)
        run = {"draws": 300, "tune": 300, "chains": 1, "random_seed": seed}
        posterior = bz.fit(NAME, data, terms="learnt", **run, **SITE).idata["posterior"]
        ranks.append([float((posterior[name] < truth[name]).mean()) for name in names])
    assert min(stats.kstest(own, "uniform").pvalue for own in np.transpose(ranks)) > 0.002
    assert np.mean(abs(np.array(ranks) - 0.5) < 0.445) == pytest.approx(0.89, abs=0.06)
