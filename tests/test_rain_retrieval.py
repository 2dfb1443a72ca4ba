import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.datasets.overpasses import CURVES, TRUTH, overpasses
from bayeszoo.distributions.radiometer import lkj_root
from bayeszoo.inference import comparison
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.units import FORWARD
from tests.contracts.rain_retrieval import check_pointwise
from tests.unsampled import fit_at

NAME, DATA, CHANNELS = "rain_retrieval", overpasses(), ["P10", "P19", "P37"]
TRUE = CURVES._asdict() | {name: TRUTH[name] for name in "pms"}
TRUE |= {"nu_excess": TRUTH["nu"] - 2, "vine": (1 + np.array([0.4, 0.4, 0.4 / 1.4])) / 2}
CORRELATION = 0.4 + 0.6 * np.eye(3)


def changed(column, value, row=7):
    data = DATA.copy()
    data.loc[row, column] = value
    return data


def gapped():
    """With missing channels, unlabelled pixels and freezing heights."""
    data = DATA[:80].assign(km=np.linspace(2, 5, 80))
    data.loc[::7, "P19"] = data.loc[::5, "rain"] = data.loc[48, CHANNELS] = np.nan
    return data


@pytest.fixture(scope="module")
def perfect():
    """The simulator's own parameters."""
    return fit_at(NAME, DATA, TRUE)


@pytest.fixture(scope="module")
def independent(perfect):
    """Pixels drawn from them one by one."""
    rng, count = np.random.default_rng(1), 100_000
    rain = (rng.random(count) < TRUTH["p"]) * rng.lognormal(TRUTH["m"], TRUTH["s"], count)
    mean, sd = CURVES.at(rain)
    noise = stats.multivariate_t(shape=CORRELATION, df=TRUTH["nu"]).rvs(count, rng)
    rows = pd.DataFrame(mean + sd * noise, columns=CHANNELS).assign(rain=np.minimum(rain, 300))
    return rows, perfect.retrieve(rows, draws=1)


def test_the_known_retrievals():
    values = {"top": 1, "floor": 0, "b": [0.03, 0.15, 0.5], "d": 1, "noise": 0.06, "noise_slope": 0}
    values |= {"noise_bend": 0, "vine": 0.5, "p": 1, "m": 0, "nu": 1e7}
    fit = fit_at(NAME, DATA[DATA["rain"] > 0], {"s": 1.2}, priors=values)
    found = fit.retrieve(np.array([[0.85, 0.45, 0.08], [0.2, 0.02, 0]]))
    known = np.array([[5.222, 4.11, 5.17, 6.52], [51.2, 37.7, 49.8, 69.0]])
    assert found[["mean", "q5", "median", "q95"]].to_numpy() == pytest.approx(known, rel=0.005)
    assert list(found["chance"]) == [1, 1]


def test_a_missing_channel_is_integrated_out(perfect):
    logs, p = np.linspace(-9, 7, 8001), TRUTH["p"]
    rain = np.append(0, np.exp(logs))
    prior = np.append(1 - p, p * stats.norm.pdf(logs, TRUTH["m"], TRUTH["s"]) * 0.002)
    mean, sd = (x[:, ::2] for x in CURVES.at(rain))
    law = stats.multivariate_t(shape=CORRELATION[::2, ::2], df=TRUTH["nu"])
    joint = prior * law.pdf(([0.97, 0.8] - mean) / sd) / sd.prod(1)
    masses, row = joint / joint.sum(), np.array([[0.97, np.nan, 0.8]])
    known = {
        "chance": 1 - masses[0],
        "mean": masses @ rain,
        "over_1": masses[rain > 1].sum(),
        "log_evidence": np.log(joint.sum()),
        "information": masses @ np.log2(masses / prior),
    }
    found, density = perfect.retrieve(row).iloc[0], perfect.density(row).isel(pixel=0)
    assert dict(found[list(known)]) == pytest.approx(known, abs=0.002)
    assert found["mode"] == pytest.approx(rain[1:][masses[1:].argmax()], rel=0.03)
    assert found["linear_mode"] == pytest.approx(
        rain[1:][(masses[1:] / rain[1:]).argmax()], rel=0.03
    )
    area = np.trapezoid(density["density"], np.log(density["rain"]))
    assert area == pytest.approx(known["chance"], abs=0.002)
    wet = pd.DataFrame(row, columns=CHANNELS).assign(rain=rain[4200])
    assert perfect.skill(wet)[0] == pytest.approx(
        np.log(masses[4200] / 0.002 / rain[4200]), abs=1e-3
    )


def test_retrievals_are_calibrated_yet_low_in_heavy_rain(perfect, independent):
    rows, found = independent
    assert stats.kstest(perfect.pit(rows, draws=1), "uniform").pvalue > 0.01
    error = found["mean"] - rows["rain"]
    for own in (error, error[found["mean"] > 30]):
        assert abs(own.mean()) < 3 * own.sem()
    heavy = error[rows["rain"] > 60]
    assert heavy.mean() < -3 * heavy.sem()
    assert (found["flag"][rows["rain"] > 100] != "ok").mean() > 0.9
    assert (found["flag"][rows["rain"] < 10] == "saturated").mean() < 0.001
    assert 0.0005 < (found["flag"] == "unusual").mean() < 0.002


def test_draws_follow_the_retrieval(example_fit):
    fit, rows = example_fit(NAME), DATA.loc[[35, 87, 57]]
    drawn, found = (
        np.concatenate(fit.predict(rows, random_seed=1)["rain"].values),
        fit.retrieve(rows),
    )
    assert (drawn > 0).mean(0) == pytest.approx(found["chance"], abs=0.04)
    assert (drawn <= found["q95"].to_numpy()).mean(0) == pytest.approx(0.95, abs=0.02)
    assert drawn.mean(0) == pytest.approx(found["mean"], rel=0.06)


def test_recovers_the_curves(example_fit):
    fit = example_fit(NAME)
    posterior = fit.idata["posterior"]
    for name, truth in CURVES._asdict().items():
        draws = np.concatenate(posterior[name].values)
        assert (abs(draws.mean(0) - truth) < 3 * draws.std(0)).all()
    assert fit.saturation()[:3].is_monotonic_decreasing
    assert all(fit.plot(kind).axes[0].has_data() for kind in ("curves", "map", "pit", "bias"))


@pytest.mark.parametrize("options", [{}, {"radar_error": 0.3, "components": 3}])
def test_the_sums_are_the_graphs(options):
    check_pointwise(fit_at(NAME, gapped(), unlabelled="fit", freezing_height="km", **options))


def test_a_blurred_radar_is_calibrated(independent):
    rows = independent[0][:20_000].copy()
    rows["rain"] = np.minimum(
        rows["rain"] * np.random.default_rng(2).lognormal(0, 0.4, 20_000), 300
    )
    wet, fits = rows["rain"] > 0, [fit_at(NAME, DATA, TRUE, radar_error=e) for e in (0.4, 0)]
    right, wrong = (stats.kstest(f.pit(rows, draws=1), "uniform").pvalue for f in fits)
    assert right > 0.01 > wrong
    assert fits[0].skill(rows[wet]).mean() > fits[1].skill(rows[wet]).mean() + 0.2


def test_deeper_rain_looks_heavier(perfect):
    fit = fit_at(NAME, DATA.assign(km=4.5), TRUE, freezing_height="km")
    half = fit_at(NAME, DATA, TRUE | {"m": TRUTH["m"] - np.log(2)})
    rows, names = DATA.loc[[35, 87, 57]], ["mean", "median", "mode", "q95"]
    assert np.allclose(fit.retrieve(rows.assign(km=4.5))[names], perfect.retrieve(rows)[names])
    assert np.allclose(fit.retrieve(rows.assign(km=2.25))[names], 2 * half.retrieve(rows)[names])


def test_flags_and_masks(perfect):
    rows = pd.DataFrame([[1, 1, 1], [0, 1, 0], [np.nan] * 3, [250] * 3], columns=CHANNELS)
    rows["Surface"] = ["Ocean", "ocean", "sea", "land"]
    found = perfect.retrieve(rows)
    assert list(found["flag"]) == ["ok", "unusual", "no channels", "masked"]
    assert (found["chance"][2], found["information"][2]) == pytest.approx((TRUTH["p"], 0), abs=1e-6)
    assert found.iloc[3, :-1].isna().all()
    assert np.isnan(perfect.score(rows)[3])
    assert perfect.predict(rows)["rain"][..., 3].isnull().all()
    totals = perfect.totals(rows, pixel_area=3.6).loc["all"]
    assert (totals["pixels"], totals["flow"]) == pytest.approx((3, found["mean"].sum()))
    with pytest.warns(bz.InputWarning, match="100 pixels are not ocean"):
        model = bz.build(NAME, DATA.assign(surface=np.where(DATA["overpass"] == 2, "ice", "ocean")))
    assert len(model.coords["pixel"]) == 200


def test_a_pixel_far_from_every_node_and_a_coarse_grid():
    fit = fit_at(NAME, DATA, TRUE | {"nu_excess": 1e6, "noise": [0.002] * 3})
    with pytest.warns(bz.FitWarning, match="nodes=800"):
        found = fit.retrieve(np.array([[0.1, 1, 0.5]])).iloc[0]
    assert found["flag"] == "unusual"
    assert -np.inf < found["log_evidence"] < -1000


def test_the_gradient_is_finite_at_no_rain():
    model = bz.build(NAME, gapped(), unlabelled="fit")
    gradient = pytensor.grad(model.logp(), model.rvs_to_values[model["d"]])
    function = pytensor.function(
        model.value_vars, gradient, mode=INTERPRETED, on_unused_input="ignore"
    )
    assert np.isfinite(function(**initial_point(model))).all()


def test_the_vine_is_lkj():
    with pm.Model():
        root = pm.draw(lkj_root("vine", 4, 2), 2000, random_seed=1, **FORWARD)
    correlation = root @ root.mT
    assert np.allclose(correlation.diagonal(0, 1, 2), 1)
    for own in correlation[:, *np.triu_indices(4, 1)].T:
        assert stats.kstest((own + 1) / 2, stats.beta(3, 3).cdf).pvalue > 0.001


def test_the_graph_draws_what_it_scores():
    model = bz.build(NAME, DATA, priors={name: np.array(x).tolist() for name, x in TRUE.items()})
    rain, wet = pm.draw([model["rain"], model["wet"]], 30, random_seed=1, **FORWARD)
    assert (rain > 0).mean() == pytest.approx(TRUTH["p"], abs=0.02)
    assert (
        stats.kstest(np.log(rain[rain > 0]), stats.norm(TRUTH["m"], TRUTH["s"]).cdf).pvalue > 0.01
    )
    mean, sd = CURVES.at(DATA["rain"][DATA["rain"] > 0].to_numpy())
    scaled = np.concatenate((wet - mean) / sd)
    distance = (scaled @ np.linalg.inv(CORRELATION) * scaled).sum(1)
    assert stats.kstest(distance / 3, stats.f(3, TRUTH["nu"]).cdf).pvalue > 0.01


def test_folds_hold_whole_overpasses(perfect, monkeypatch):
    kept = []
    monkeypatch.setattr(comparison, "_refit", lambda plan, *_: kept.append(plan.data) or perfect)
    with pytest.warns(bz.FitWarning, match="refits"):
        found = perfect.kfold(skill=True)
    assert sorted(sorted(set(data["overpass"])) for data in kept) == [[1, 2], [1, 3], [2, 3]]
    assert found.elpd_i.values == pytest.approx(perfect.skill())
    stored = fit_at(NAME, DATA, TRUE).add_log_likelihood()["skill"]["rain"]
    assert stored[0, 0].values == pytest.approx(perfect.skill())


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed("P19", -9999), {}, "'P19' seems to hold a fill value: row 7"),
        (changed("rain", -9999.9), {}, "'rain' seems to hold a fill value"),
        (changed("rain", -0.5), {}, "'rain' must hold rates from 0 .* row 7"),
        (DATA.assign(P37=200 + DATA["P37"]), {}, "'P37' .* not kelvins"),
        (DATA[DATA["rain"] > 0], {}, "cannot tell how often it rains"),
        (DATA.assign(rain=0), {}, "has no rain"),
        (DATA.assign(P10=1), {}, "'P10' is constant"),
        (DATA.assign(surface="lake"), {}, "'surface' must say ocean"),
        (DATA.assign(km=4500), {"freezing_height": "km"}, "'km' must hold heights"),
        (DATA.drop(columns=CHANNELS), {}, "option 'columns'"),
        (DATA.rename(columns={"P10": "low"}), {"columns": ["low", "P19"]}, "'frequencies'"),
        (DATA, {"frequencies": [1e10, 2e10, 4e10]}, "from 5 to 100 GHz"),
        (DATA, {"outcome": "rian"}, "did you mean 'rain'"),
        (DATA, {"radar_error": 0.01}, "'radar_error'"),
        (DATA, {"components": 0}, "'components'"),
        (overpasses(6, 100), {}, "limit is 50,000"),
        (overpasses(1, 100), {"radar_error": 0.3}, "limit is 2,000"),
    ],
)
def test_refuses(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, data, **options)


def test_headers_in_any_case_and_order(perfect):
    other = fit_at(NAME, DATA.iloc[:, ::-1].rename(columns=str.upper))
    pd.testing.assert_frame_equal(other.data, perfect.data)


def test_refuses_new_rows_and_options(perfect):
    with pytest.raises(bz.InputError, match="not kelvins"):
        perfect.retrieve(np.array([[170.0, 200, 220]]))
    with pytest.raises(bz.InputError, match="no column 'P19'"):
        perfect.retrieve(DATA.drop(columns="P19"))
    with pytest.raises(bz.InputError, match="'quantiles'"):
        perfect.retrieve(quantiles=[95])


@pytest.mark.slow
def test_a_mixture_finds_two_kinds_of_rain():
    rng, data = np.random.default_rng(1), overpasses(5)
    data["rain"] = (data["rain"] > 0) * rng.lognormal(rng.choice([-1, 2.3], 500), 0.4)
    mean, sd = CURVES.at(data["rain"].to_numpy())
    data[CHANNELS] = mean + sd * stats.multivariate_t(shape=CORRELATION, df=8).rvs(500, rng)
    fits = {str(k): bz.fit(NAME, data, components=k, random_seed=1) for k in (1, 5)}
    assert fits["5"].diagnose().ok
    assert bz.compare(fits).loc["1", "elpd_diff"] < -30


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_a_stated_radar_error_is_not_taken_for_noise():
    data = DATA.assign(rain=DATA["rain"] * np.random.default_rng(1).lognormal(0, 0.4, 300))
    data.loc[::10, "rain"] = np.nan
    run = {"draws": 200, "tune": 200, "chains": 1, "random_seed": 1}
    fits = [bz.fit(NAME, data, radar_error=0.4, unlabelled="fit", **run), bz.fit(NAME, data, **run)]
    right, wrong = (f.some_laws().curves.at(np.array([5.0]))[1][:, 0, 1].mean() for f in fits)
    truth = CURVES.at(np.array(5.0))[1][1]
    assert right == pytest.approx(truth, rel=0.35)
    assert wrong > 1.5 * truth


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_is_calibrated():
    names, ranks = ["p", "m", "s", "nu", "b", "d", "floor", "noise", "noise_bend", "vine"], []
    for seed in range(40):
        data, truth = bz.simulate(NAME, rows=100, random_seed=seed)
        posterior = bz.fit(NAME, data, draws=200, tune=300, chains=1, random_seed=seed).idata[
            "posterior"
        ]
        ranks.append(np.hstack([(posterior[n] < truth[n]).mean(["chain", "draw"]) for n in names]))
    assert min(stats.kstest(own, "uniform").pvalue for own in np.transpose(ranks)) > 0.0005
    assert np.mean(abs(np.array(ranks) - 0.5) < 0.445) == pytest.approx(0.89, abs=0.04)
