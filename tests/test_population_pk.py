"""`population_pk`'s results, and its fits of published studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, special, stats

import bayeszoo as bz
from bayeszoo.datasets.neonates import CLEARANCE, LOW_APGAR, OMEGA, PROPORTIONAL, VOLUME
from bayeszoo.errors import InputError, InputWarning
from bayeszoo.inference.kinetics import log_marginal, modes
from tests import pk_studies

pytestmark = pytest.mark.filterwarnings("ignore:.* is unreliable", "ignore:.*(NOT OK|not ok)")

QUICK = {"draws": 150, "tune": 150, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
DEFAULT = {"cores": 1, "random_seed": 1, "progressbar": False}
AT_1500_G = ["V ~ below(APGR, cut=5)", "V ~ power(WT, reference=1.5, exponent=1)"]


@pytest.fixture
def fit(example_fit):
    return example_fit("population_pk")


def test_nonmems_estimates_give_its_predictions_effects_and_likelihood():
    study, population = pk_studies.nonmem()
    eta = modes(study, population)[0][:, 0]
    assert study.levels(population, 0 * eta)[0, :2] == pytest.approx([17.970, 28.649], abs=1e-3)
    assert study.levels(population, eta)[0, :2] == pytest.approx([17.881, 28.966], abs=1e-3)
    printed = [-0.04386, 0.00543, -0.16632, -0.13183]
    assert eta[0, :2].ravel() == pytest.approx(printed, abs=2e-5)
    assert log_marginal(study, population).sum() == pytest.approx(-435.568, abs=0.005)


def test_all_59_infants_minimise_nonmems_objective():
    """Written out here from R's table, with none of our reader or kinetics."""

    def objective(eta, infant):
        doses, levels = infant.dropna(subset="dose"), infant.dropna(subset="conc")
        weight, apgar = infant[["Wt", "Apgar"]].iloc[0]
        typical = weight * np.array([0.00469555, 0.984258 * (1 + 0.15892 * (apgar < 5))])
        clearance, volume = typical * np.exp(eta)
        waits = levels["time"].to_numpy()[:, None] - doses["time"].to_numpy()
        earlier = levels.index.to_numpy()[:, None] > doses.index.to_numpy()
        f = earlier * np.exp(-clearance / volume * waits) @ doses["dose"].to_numpy() / volume
        misfit = np.log(f**2) + (levels["conc"].to_numpy() / f - 1) ** 2 / 0.013241
        return misfit.sum() + (eta**2 / [0.0293508, 0.027906]).sum()

    infants = pk_studies.phenobarbital()[0].groupby("Subject")
    found = modes(*pk_studies.nonmem())[0][0, 0]
    for eta, (_, infant) in zip(found, infants, strict=True):
        # The curvature is at least 2 / 0.03, so this slope puts the minimum within 1e-4.
        assert abs(optimize.approx_fprime(eta, objective, 1e-7, infant)).max() < 5e-3


def test_phenobarbitals_posterior_is_nonmems_fit():
    data, options = pk_studies.phenobarbital()
    phenobarbital = bz.fit("population_pk", data, **options, **DEFAULT)
    assert phenobarbital.diagnose().ok
    both = pk_studies.beside_nonmem(phenobarbital)
    assert (abs(both["median"] - both["estimate"]) < 0.6 * both["se"]).all()
    assert list(both["sd"][:4]) == pytest.approx(list(both["se"][:4]), rel=0.2)
    individuals, theirs = phenobarbital.individuals(), modes(*pk_studies.nonmem())[0][0, 0]
    apart = (individuals[["eta_CL", "eta_V"]] - theirs) / individuals[["sd_CL", "sd_V"]].to_numpy()
    assert abs(apart).max().max() < 0.5
    first = phenobarbital.residuals().head(2)[["PRED", "IPRED"]].to_numpy().T.ravel()
    assert first == pytest.approx([17.970, 28.649, 17.881, 28.966], rel=0.03)


def test_theophylline_with_a_common_elimination_rate():
    """An effect on F is one on CL and V alike. The reference has its doses and CL per kg."""
    data, options = pk_studies.theophylline()
    options |= {"varying": ["ka", "F"], "correlated": False, "error": "additive"}
    fit = bz.fit("population_pk", data.drop(columns="wt"), **options | {"units": None}, **DEFAULT)
    assert fit.diagnose().ok
    median = fit.estimates()["median"]
    logs = np.log([median["CL/F"] / median["V/F"], median["ka"], median["CL/F"]])
    assert logs == pytest.approx([-2.47, 0.48, -3.23], abs=0.05)
    assert [*fit.variability()["sd"], median["sigma_add"]] == pytest.approx(
        [0.66, 0.17, 0.71], abs=0.03
    )
    assert list(fit.half_lives()["median"]) == pytest.approx(np.log(2) / np.exp(logs[1::-1]), 0.02)
    assert "before any dose are taken for assay error (3 in all)" in " ".join(fit.findings()[0])
    assert np.isfinite(fit.residuals().to_numpy(float)).all()
    assert np.isfinite(fit.vpc().to_numpy(float)).all()
    with pytest.raises(InputError, match="route='oral'"):
        bz.build("population_pk", data, **options | {"route": None})
    with pytest.raises(InputError, match="mg/kg"):
        bz.build("population_pk", data, **options | {"units": None})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "clearance"),
    [("theophylline", 2.8), ("indometacin", 8), ("remifentanil", 156), ("quinidine", 12)],
)
def test_published_studies_fit_by_default(name, clearance):
    data, options = pk_studies.STUDIES[name]()
    fit = bz.fit("population_pk", data, **options, **DEFAULT)
    assert fit.diagnose().ok
    assert fit.estimates()["median"].iloc[0] == pytest.approx(clearance, rel=0.15)
    for kind in ("vpc", "individuals", "residuals", "density"):
        fit.plot(kind)


@pytest.mark.slow
def test_intervals_cover_an_independent_simulators_truth():
    truth = [CLEARANCE, VOLUME, LOW_APGAR, *OMEGA, 0, PROPORTIONAL]
    ranks = []
    for seed in range(30):
        data = bz.datasets.neonates(40, random_seed=seed)
        fit = bz.fit("population_pk", data, effects=AT_1500_G, error="proportional", **QUICK)
        draws = fit.quantities().to_stacked_array("entry", ["chain", "draw"]).values
        ranks.append((draws < truth).mean((0, 1)))
    inside = abs(np.array(ranks) - 0.5) < 0.445
    assert 0.82 < inside.mean() < 0.96
    assert abs(np.mean(ranks, 0) - 0.5).max() < 3.3 / np.sqrt(12 * 30)


def test_tables_agree_with_the_draws(fit):
    draws, individuals = fit.idata["posterior"], fit.individuals()
    life = float((np.log(2) * draws["V"] / draws["CL"]).median())
    assert fit.half_lives().loc["elimination", "median"] == pytest.approx(life)
    cv = 100 * np.sqrt(np.expm1(draws["omega"] ** 2)).median(["chain", "draw"])
    assert list(fit.variability()["CV%"]) == pytest.approx(cv.values)
    assert 0 < fit.variability().loc["V", "shrinkage%"] < fit.variability().loc["CL", "shrinkage%"]
    weight, apgar = fit.data.loc[0, ["WT", "APGR"]]
    effects = draws["V_APGR"] * (apgar < 5) + draws["eta"].sel(subject=1, varying="V")
    volume = float((draws["V"] * weight / 1.4 * np.exp(effects)).median())
    assert individuals.loc[1, "V"] == pytest.approx(volume, rel=0.02)
    assert individuals["levels"].sum() == fit.data["DV"].count()
    assert "For research only" in repr(fit)


def test_checks_pass_a_true_model_and_fail_a_false_one(fit):
    assert stats.kstest(fit.residuals()["NPD"], "norm").statistic < 0.08
    check = fit.vpc()
    assert check["observed"].between(check["low"], check["high"]).mean() > 0.8
    data, options = bz.example("population_pk")
    false = bz.fit(
        "population_pk", data, priors={"CL": 0.02, "omega": [0.1, 0.1]}, **options, **QUICK
    )
    assert false.vpc(against="time").eval("observed > high").mean() > 0.3
    assert false.residuals()["NPD"].mean() > 0.3
    assert "CL" not in false.summary().index
    assert bz.compare({"false": false, "true": fit}).index[0] == "true"
    with pytest.warns(InputWarning, match="not how well a new subject is"):
        by_sample = fit.loo("sample")
    assert by_sample.elpd_i.sizes == {"sample": fit.data["DV"].count()}
    assert by_sample.elpd > fit.loo().elpd + 20


def test_a_fitted_subject_keeps_their_effects_and_a_new_one_does_not(fit):
    own = fit.data[fit.data["ID"] == 2]
    rows = pd.concat([own.assign(ID="d"), own.assign(ID="2"), own.assign(ID="e")])
    level = np.log(fit.predict(rows.drop(columns="DV"), random_seed=1)["level"])
    d, known, e = (level.sel(row=level["subject"] == s).values.reshape(4000, -1) for s in "d2e")
    fitted = fit.predict()["level"].sel(row=own.dropna().index)
    np.testing.assert_allclose(np.exp(known), fitted.values.reshape(4000, -1))
    assert (d.std(0) > 1.5 * known.std(0)).all()
    assert np.corrcoef(d[:, 0], d[:, 1])[0, 1] > 0.7
    assert abs(np.corrcoef(d[:, 0], e[:, 0])[0, 1]) < 0.1
    scores = fit.score(rows)
    unseen = [scores["e"], *fit.score(own, new=True), *fit.score(own.drop(columns="ID"))]
    assert unseen == pytest.approx([scores["d"]] * 3)
    assert scores["d"] < scores["2"]


def test_a_score_is_the_density_of_the_predictions(fit):
    rows = pd.DataFrame({"TIME": [0, 30], "AMT": [40, 0], "WT": 2.0, "APGR": 8})
    predicted = fit.predict(rows, random_seed=1)["y"].values.ravel()
    below = fit.score(rows.assign(DV=[0, 1], LLOQ=17.0)).item()
    assert np.exp(below) == pytest.approx((predicted < 17).mean(), abs=0.025)
    in_other_units = rows.assign(**{"DV (ng/mL)": [0, 17_000]})
    assert fit.score(in_other_units).item() == pytest.approx(
        fit.score(rows.assign(DV=[0, 17])).item()
    )


def test_kfold_leaves_out_subjects_and_agrees_with_loo():
    data = bz.datasets.neonates(16)
    # Subjects' rows are interleaved, and one has no levels.
    data = data.assign(MDV=data["ID"] == 4).sort_values("TIME", kind="stable")
    with pytest.warns(InputWarning, match="no levels.*4"):
        fit = bz.fit("population_pk", data, error="lognormal", correlated=False, **QUICK)
    folds, loo = fit.kfold(3), fit.loo()
    assert list(folds.elpd_i["subject"]) == [s for s in range(1, 17) if s != 4]
    assert np.median(abs(folds.elpd_i - loo.elpd_i)) < 0.3
    assert "No levels were used for 4" in repr(fit)
    idle = fit.individuals().loc[4]
    assert idle["sd_V"] == pytest.approx(fit.variability().loc["V", "sd"], rel=0.25)


@pytest.mark.slow
def test_a_dp_finds_slow_metabolisers():
    rng, subjects = np.random.default_rng(0), 60
    clearance = 5 * np.where(np.arange(subjects) < 15, 0.3, 1) * rng.lognormal(0, 0.1, subjects)
    data = pd.MultiIndex.from_product([range(subjects), [0, 1, 6, 24]], names=["ID", "TIME"])
    data = data.to_frame(index=False).assign(AMT=lambda t: 500 * (t["TIME"] == 0))
    level = 10 * np.exp(-clearance[data["ID"]] / 50 * data["TIME"] + rng.normal(0, 0.1, len(data)))
    data["DV"] = level.mask(data["AMT"] > 0)
    options = {"varying": "CL", "error": "lognormal"} | QUICK
    dp = bz.fit("population_pk", data, random_effects="dp", truncation=20, **options)
    slow, between, usual = np.log(0.3) * np.array([0.75, 0.25, -0.25])
    density = dp.density("CL", [slow, between, usual])
    assert density["below"].iloc[1] == pytest.approx(0.25, abs=0.05)
    assert density["mean"].iloc[1] < 0.2 * density["mean"].iloc[0] < 0.2 * density["mean"].iloc[2]
    assert dp.variability().loc["CL", "sd"] == pytest.approx(np.log(clearance).std(), rel=0.15)
    cv = 100 * clearance.std() / clearance.mean()
    assert dp.variability().loc["CL", "CV%"] == pytest.approx(cv, rel=0.15)
    late = dp.predict(data.head(4), new=True, random_seed=1)["level"].isel(row=-1)
    assert float((late > 2.5).mean()) == pytest.approx(0.25, abs=0.08)
    assert not dp.truncation().binds
    assert not {"means", "weights"} & set(dp.quantities())
    normal = bz.fit("population_pk", data, **options)
    assert dp.loo().elpd > normal.loo().elpd + 20
    dp.plot("density")


def test_a_mixtures_skipped_components_do_not_matter():
    study, one = pk_studies.nonmem()
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.full(20, 0.1), 3), rng.normal(0, 0.2, (3, 20, 2))
    three = one.take([0] * 3)
    each = [log_marginal(study, three._replace(means=means[:, [k]])) for k in range(20)]
    whole = special.logsumexp(np.stack(each, 1), 1, weights[..., None])
    lost = (whole - log_marginal(study, three._replace(weights=weights, means=means))).sum(1)
    assert ((lost > 1e-9) & (lost < 0.02)).all()


def test_an_sd_that_is_fixed_at_0_is_no_effect(fit):
    idata, few = fit.idata.copy(deep=True), {"chain": [0], "draw": [0]}
    idata["posterior"]["omega"].loc[{"varying": "CL"}] = 0
    population = fit.population(idata["posterior"].to_dataset().isel(few))
    z = np.linspace(-6, 6, 401)
    eta = (z[:, None] * [0, np.linalg.norm(population.root[0, 1])])[:, None]
    terms = fit.study.log_likelihood(population, eta)
    expected = special.logsumexp(terms, 0, special.softmax(-(z**2) / 2)[:, None])
    assert log_marginal(fit.study, population)[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "priors",
    [
        {"eta": 0},
        {"z": "Normal(0, 2)"},
        {"correlation_root": [[1, 0.5], [0.5, 1]]},
        {"correlation_root": "Normal(0, 1)"},
    ],
)
def test_priors_that_new_subjects_would_not_follow_are_refused(priors):
    with pytest.raises(InputError, match=repr(*priors)):
        bz.fit("population_pk", bz.datasets.neonates(4), priors=priors)


@pytest.mark.parametrize("carry", ["previous", "next"])
def test_results_follow_a_changing_covariate_as_the_fit_does(fit, carry):
    data = fit.data.assign(WT=fit.data["WT"] * (1 + fit.data["TIME"] / 200))
    recipe = replace(fit.recipe, data=data, options=fit.options | {"carry": carry})
    fit = type(fit)(recipe, recipe.build(), fit.idata, fit.run)
    curve, own = fit.curves(3).droplevel([0, 1]), fit.residuals().query("subject == 3")
    assert len(curve) > 300
    assert list(curve.loc[own["time"], "PRED"]) == pytest.approx(list(own["PRED"]))
    assert list(curve.loc[own["time"], "median"]) == pytest.approx(list(own["IPRED"]), rel=0.01)
    rows = pd.DataFrame({"ID": 3, "TIME": [0, 100], "AMT": [40, 0], "WT": [1.4, 2.8], "APGR": 9})
    draws = fit.idata["posterior"]
    clearance, volume = (
        draws[p] * np.exp(draws["eta"].sel(subject=3, varying=p)) for p in fit.varying
    )
    rate = clearance / volume * (2**-0.25 if carry == "next" else 1)
    level = 40 * np.exp(-100 * rate) / (2 * volume)
    np.testing.assert_allclose(fit.predict(rows)["level"][..., 0], level)


def test_simulated_levels_are_never_negative():
    options = {"error": "additive", "priors": {"sigma_add": 30.0}, "random_seed": 1}
    data = bz.simulate("population_pk", rows=20, **options).data
    assert data["BLQ"].sum() > 3
    assert ((data["DV"] == data["LLOQ"]) == (data["BLQ"] == 1)).all()
    fit = bz.fit("population_pk", data, **QUICK)
    assert f"{data['BLQ'].sum():.0f} of them below" in repr(fit)
    assert np.isfinite(fit.residuals().to_numpy(float)).all()


@pytest.mark.parametrize("kind", ["individuals", "residuals", "covariates", "density"])
def test_plots(fit, kind):
    assert all(ax.get_xlabel() and ax.has_data() for ax in fit.plot(kind).axes)


def test_a_subject_whose_chains_disagree_is_reported(fit):
    idata = fit.idata.copy(deep=True)
    idata["posterior"]["eta"].loc[{"chain": 0, "subject": 7}] += 1
    stuck = type(fit)(fit.recipe, fit.model, idata, fit.run)
    xr.testing.assert_equal(stuck.quantities(), fit.quantities())
    assert "disagree on eta[7, " in repr(stuck.diagnose())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(fit.data.drop(columns="APGR")), "no column 'APGR'"),
        (lambda fit: fit.predict(fit.data.assign(WT=1500)), "declare grams"),
        (lambda fit: fit.predict(fit.data.assign(ROUTE="oral")), "must agree with route='iv'"),
        (lambda fit: fit.predict(fit.data.head(1)), "nothing to predict"),
        (lambda fit: fit.score(fit.data.drop(columns="DV")), "no measured level"),
        (lambda fit: fit.score(fit.data.iloc[[1]]), "before any dose"),
        (lambda fit: fit.loo("row"), "no unit 'row'"),
        (lambda fit: fit.curves(99), "no subject '99'"),
        (lambda fit: fit.density("ka"), "no varying parameter 'ka'"),
        (lambda fit: fit.vpc(0), "'bins' must be"),
        (lambda fit: fit.plot("vcp"), "did you mean 'vpc'"),
    ],
)
def test_bad_requests_are_refused(fit, call, message):
    with pytest.raises(InputError, match=message):
        call(fit)


@pytest.mark.slow
@pytest.mark.parametrize("maturation", ["fixed", "estimated"])
def test_a_crossover_with_both_routes_and_a_lag(maturation):
    """Each child has an infusion and, after a reset, tablets at steady state, in days and grams."""
    rng, rows = np.random.default_rng(0), []
    for child in range(40):
        age = rng.uniform(28, 120)
        covariates = {"ID": f"c{child}", "PMA": age, "WT": round(90 * age)}
        rows += [{"TIME": 0, "EVID": 1, "AMT": 10, "DUR": 1 / 24, "CMT": 2} | covariates]
        rows += [{"TIME": h / 24, "DV": 5, "CMT": 2} | covariates for h in (1.2, 3, 8, 20)]
        rows += [{"TIME": 0, "EVID": 4, "AMT": 10, "II": 0.5, "SS": 1, "CMT": 1} | covariates]
        rows += [{"TIME": h / 24, "DV": 5, "CMT": 2} | covariates for h in (0.3, 1, 2.5, 11)]
    options = {
        "units": {"TIME": "d", "AMT": "mg/kg", "WT": "g"},
        "lag": True,
        "varying": ["CL", "V"],
    }
    options |= {"effects": "CL ~ maturation(PMA)", "error": "lognormal", "correlated": False}
    truth = {"CL": 1.0, "V": 5.0, "ka": 1.2, "lag": 0.5, "F": 0.6, "sigma_prop": 0.1}
    truth |= {"CL_PMA_half": 50.0, "CL_PMA_hill": 3.4}
    priors = truth | {"omega": [0.25, 0.2]}
    data = bz.simulate("population_pk", pd.DataFrame(rows), priors=priors, random_seed=1, **options)
    if maturation == "fixed":
        half, hill = truth.pop("CL_PMA_half"), truth.pop("CL_PMA_hill")
        options["effects"] = f"CL ~ maturation(PMA, half={half}, hill={hill})"
    fit = bz.fit("population_pk", data.data, **options, **DEFAULT)
    assert fit.diagnose().ok
    summary = fit.summary().loc[list(truth)]
    assert (abs(summary["mean"] - list(truth.values())) < 3 * summary["sd"]).all()
    assert (summary["sd"] < 0.2 * summary["mean"]).all()
    assert list(fit.curves("c3").index.unique("occasion")) == [1, 2]
    for kind in ("individuals", "covariates"):
        fit.plot(kind)
