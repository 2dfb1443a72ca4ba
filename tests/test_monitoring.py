"""One patient of a known population: the posterior, the forecasts and the input."""

import tomllib
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.errors import InputError, InputWarning
from bayeszoo.inference.graph import point_function
from bayeszoo.inference.kinetics import Population
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.clinical._monitoring import importance
from bayeszoo.models.clinical._monitoring.chart import slips
from bayeszoo.models.clinical._monitoring.description import PRESETS, described
from bayeszoo.models.clinical._monitoring.patient import Patient
from tests.patients import GENTAMICIN, TABLET, course, monitor, neonate, typical_levels
from tests.pk_studies import phenobarbital
from tests.proof.harness import z_against, z_between


@pytest.fixture(scope="module")
def fit():
    return monitor(neonate())


def uncertain(logarithmic=False):
    """Three unlike draws of a population with slow metabolisers."""
    draws = Population(
        typical=np.array([[4.0, 40, 1], [5, 50, 1.5], [6, 45, 0.8]]),
        coefficients=np.zeros((3, 0)),
        root=np.array([[[0.2]], [[0.3]], [[0.25]]]),
        weights=np.array([[0.8, 0.2], [0.3, 0.7], [1, 0]]),
        means=np.array([[[0.2], [-0.8]], [[-0.7], [0.3]], [[0], [1]]]),
        additive=np.array([0.1, 0.2, 0.05]) * (not logarithmic),
        proportional=np.array([0.1, 0.2, 0.15]),
    )
    return replace(described(TABLET), draws=draws, logarithmic=logarithmic).plain()


def by_hand(population, eta, table, doubtful):
    """The joint density of eta and the levels, by draw and pattern, from the textbook's formula."""
    draws, doses = Population(**population["draws"]), table["TIME"][table["AMT"] > 0].to_numpy()
    samples = table.dropna(subset="DV")
    since = np.maximum(samples["TIME"].to_numpy()[:, None] - doses, 0)
    found = np.zeros((len(draws.typical), 2**doubtful, len(eta)))
    for d, (p, taken) in product(range(len(found)), enumerate(product((1, 0), repeat=doubtful))):
        clearance, volume, ka = draws.typical[d]
        k = clearance * np.exp(eta)[:, None, None] / volume
        curves = 100 * ka / volume * (np.exp(-k * since) - np.exp(-ka * since)) / (ka - k)
        level = curves @ np.append(np.ones(len(doses) - doubtful), taken)
        law = stats.norm(level, np.hypot(draws.additive[d], draws.proportional[d] * level))
        if population["logarithmic"]:
            law = stats.lognorm(draws.proportional[d], scale=level)
        terms = np.where(samples["BLQ"], law.cdf(samples["LLOQ"]), law.pdf(samples["DV"]))
        prior = stats.norm.pdf(eta, draws.means[d], draws.root[d][0][0]).T @ draws.weights[d]
        found[d, p] = prior * terms.prod(1) * stats.bernoulli.pmf(taken, 0.9).prod() / len(found)
    return found


def outpatient():
    table = course(np.arange(5) * 12.0, {26: 2.9, 50: 1.9, 71: 0.4})
    return table.assign(LLOQ=0.4, BLQ=1 * (table["TIME"] == 71))


def test_gentamicin_gives_the_published_models_levels():
    assert typical_levels(neonate({1: None, 12: None, 24: None})) == pytest.approx(
        [7.916, 2.560, 1.309], abs=5e-4
    )
    steady = neonate({1: None, 24: None}).assign(SS=[1, 0, 0], II=[24, 0, 0])
    assert typical_levels(steady) == pytest.approx([9.60, 1.780], abs=2e-3)


def test_presets_follow_their_formulas():
    baby = neonate({}, WT=1.5, GA=30, PNA=10, dopamine=1, creatinine=70)
    found = monitor(baby.assign(AMT=6)).parameters()["MAP"]
    size = 1.5 / 2.17
    clearance = 0.089 * size**0.75 * (1 - 1.87 * 4 / 34) * (1 + 0.054 * 9) * 0.88
    expected = [clearance, 0.908 * size * (1 + 0.922 * 4 / 34), 0.157 * size**0.75, 0.56 * size]
    assert list(found[:4]) == pytest.approx(expected, rel=1e-4)
    fit, size = monitor(baby.assign(AMT=30), "imipenem_neonate"), (1.5 / 1.16) ** 0.75
    ages = (1 - 0.22 * 11 / 21) * (1 + 1.31 * 3.1 / 26.9)
    expected = [0.21 * size * ages * (46.6 / 70) ** 0.2, 0.73 * size]
    assert list(fit.parameters()["MAP"][:2]) == pytest.approx(expected, rel=1e-4)
    assert "SECOND-HAND" in repr(fit)


def test_map_is_nonmems():
    population = {
        "unit": "mg/L",
        "typical": {"CL": 0.00469555, "V": 0.984258},
        "effects": [
            "CL, V ~ power(WT, reference=1, exponent=1)",
            f"V ~ below(Apgar, cut=5, shift={np.log(1.15892)})",
        ],
        "omega": {"CL": 0.0293508**0.5, "V": 0.027906**0.5},
        "error": {"proportional": 0.013241**0.5},
    }
    data, columns = phenobarbital()[0], {"outcome": "conc", "rename": {"dose": "AMT"}}
    for subject, eta in {1: [-0.04386, 0.00543], 2: [-0.16632, -0.13183]}.items():
        fit = monitor(data[data["Subject"] == subject], population, **columns)
        assert list(fit.most_probable()) == pytest.approx(eta, abs=2e-4)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_graph_and_sampler_sum_out_draws_components_and_missed_doses(logarithmic):
    table, population, eta = outpatient(), uncertain(logarithmic), np.linspace(-2.5, 2.2, 941)
    fit = monitor(table, population, doubtful=2)
    joint = by_hand(population, eta, table, 2)
    logp = point_function(fit.model, {"logp": fit.model.logp()})
    for i in (350, 500, 600):
        assert logp({"eta": eta[[i]]})["logp"] == pytest.approx(np.log(joint[..., i].sum()))
    joint, draws = joint / joint.sum(), fit._draws
    checks = [(draws.eta, joint.sum((0, 1)) @ eta), (draws.eta**2, joint.sum((0, 1)) @ eta**2)]
    checks += [(draws.source == d, joint[d].sum()) for d in range(3)]
    checks += [(draws.pattern % 2, joint[:, 1::2].sum())]
    assert max(z_against(1.0 * own.reshape(4, -1), truth) for own, truth in checks) < 4
    missed = [joint[:, 2:].sum(), joint[:, 1::2].sum()]
    assert list(fit.adherence().doses["missed"]) == pytest.approx(missed, abs=0.025)
    assert fit.most_probable().item() == pytest.approx(eta[joint.sum((0, 1)).argmax()], abs=0.005)


@pytest.mark.slow
def test_a_large_pareto_k_hands_the_same_graph_to_nuts_which_agrees(monkeypatch):
    options = {"population": uncertain(), "doubtful": 2}
    quick = monitor(outpatient(), **options)
    monkeypatch.setattr(importance, "leave_one_out", lambda _: (None, [0.71]))
    nuts = monitor(outpatient(), **options, draws=500, tune=200)
    assert [f.idata["posterior"].attrs["sampler"] for f in (quick, nuts)] == ["importance", "nuts"]
    for first, second in zip(quick._draws, nuts._draws, strict=True):
        assert z_between(1.0 * first.reshape(4, -1), 1.0 * second.reshape(4, -1)) < 4
    assert z_between(*(f.quantities()["half_life"].values for f in (quick, nuts))) < 4


@pytest.mark.slow
@pytest.mark.parametrize(("random_effects", "doubtful"), [(None, 0), ("normal", 2), ("dp", 0)])
def test_importance_sampling_agrees_with_nuts(random_effects, doubtful):
    table, population = neonate(), GENTAMICIN
    if random_effects:
        data, options = bz.example("population_pk")
        options |= {"random_effects": random_effects, "draws": 200, "random_seed": 1}
        table, population = data[data["ID"] == 1], bz.fit("population_pk", data, **options)
    quick = monitor(table, population, doubtful=doubtful)
    nuts = monitor(table, population, doubtful=doubtful, method="nuts", draws=400, tune=200)
    for k, power in product(range(2), (1, 2)):
        assert (
            z_between(*(f.quantities()["eta"].values[..., k] ** power for f in (quick, nuts))) < 4
        )


@pytest.mark.filterwarnings("ignore:FLAG")
def test_sharp_and_distant_posteriors_need_no_fall_back():
    precise = TABLET | {"cv": dict.fromkeys(["CL", "V", "ka"], 0.5), "error": {"lognormal": 0.01}}
    truth = {"CL": 1.5, "V": 100.0, "ka": 0.7}
    table = course([0], dict.fromkeys([0.5, 1, 2, 4, 8, 16, 32, 64]))
    table.loc[1:, "DV"] = typical_levels(table, TABLET | {"typical": truth})
    fit = monitor(table, precise)
    assert fit.run["method"] == "importance"
    assert fit.diagnose().ok
    assert fit.parameters()["median"][:3].to_dict() == pytest.approx(truth, rel=0.005)


def simulated_patients(count):
    """Percentiles a priori and of the truth a posteriori, and errors in forecasting a level."""
    table = neonate({1: 8, 12: 2.5, 24: 1.3})
    model = bz.build("population_pk", table, population=GENTAMICIN)
    drawn = pm.draw([model["eta"], model["y"]], count, random_seed=1, mode="FAST_COMPILE")
    for seed, (eta, y) in enumerate(zip(*drawn, strict=True)):
        fit = monitor(table.iloc[:3].assign(DV=[None, *y[:2]]), random_seed=seed, chains=2)
        level = typical_levels(table, eta=eta)[-1]
        medians = [fit.bands(24, a_priori=before)[50].item() for before in (True, False)]
        ranks = 100 * (fit._draws.eta < eta).mean(0)
        yield *fit.levels()["percentile"], *ranks, *np.log(np.divide(medians, level))


@pytest.mark.filterwarnings("ignore:FLAG")
@pytest.mark.parametrize("count", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_percentiles_are_uniform_and_levels_improve_the_forecast(count):
    *percentiles, before, after = np.transpose([*simulated_patients(count)])
    assert min(stats.kstest(own, stats.uniform(0, 100).cdf).pvalue for own in percentiles) > 0.002
    assert after.std() < 0.8 * before.std()


def test_a_priori_percentiles_and_bands_are_the_populations():
    """With V alone varying, the level straight after a bolus is log-normal."""
    population = {"unit": "mg/L", "typical": {"CL": 1, "V": 10}, "omega": {"V": 0.4}}
    fit = monitor(course([0], {1e-6: 15}), population | {"error": {"lognormal": 0.3}})
    assert fit.levels()["percentile"].item() == pytest.approx(
        100 * special.ndtr(np.log(1.5) / 0.5), abs=0.5
    )
    z = special.ndtri(np.array([5, 10, 25, 50, 75, 90, 95]) / 100)
    for options, mean, sd in [
        ({"a_priori": True}, 0, 0.4),
        ({"a_priori": True, "assay": True}, 0, 0.5),
        ({}, 0.64 * np.log(1.5), 0.24),
    ]:
        found = fit.bands(1e-6, **options).to_numpy()[0]
        assert found == pytest.approx(10 * np.exp(mean + sd * z), rel=0.05)


def test_simulates_a_patient():
    data, truth = bz.simulate("population_pk", neonate(), population=GENTAMICIN, random_seed=1)
    assert list(data["DV"][1:]) != list(neonate()["DV"][1:])
    assert list(truth["eta"]["varying"]) == ["CL", "V1"]


def test_a_patient_with_no_levels_is_the_population(tmp_path):
    fit = monitor(neonate({}).drop(columns="DV"))
    eta = fit._draws.eta
    assert eta.std(0) == pytest.approx(np.sqrt(np.log1p([0.28**2, 0.18**2])), rel=0.04)
    assert np.corrcoef(eta.T)[0, 1] == pytest.approx(0.87, abs=0.02)
    assert "no data were used" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    assert np.isfinite(bz.load(tmp_path / "fit.nc").bands()).all(axis=None)
    assert fit.plot().axes[0].has_data()


@pytest.mark.slow
def test_a_fit_lends_its_uncertainty_and_is_not_needed_again(example_fit, tmp_path):
    population, data = example_fit("population_pk"), bz.example("population_pk")[0]
    population.save(tmp_path / "population.nc")
    table = data[data["ID"] == 1]
    fit = monitor(table, tmp_path / "population.nc")
    assert fit.idata["posterior"].equals(monitor(table, population).idata["posterior"])
    own, all_draws = fit.patient.drug.draws.typical, population.population().typical
    assert own.std(0) == pytest.approx(all_draws.std(0), rel=0.2)
    fit.save(tmp_path / "patient.nc")
    (tmp_path / "population.nc").unlink()
    loaded = bz.load(tmp_path / "patient.nc")
    assert repr(loaded) == repr(fit)
    assert loaded.predict(random_seed=1).equals(fit.predict(random_seed=1))
    with pytest.warns(InputWarning, match="WT is outside the population's range"):
        monitor(table.assign(WT=9.0, AMT=table["AMT"] * 9 / table["WT"]), population)


def test_a_fit_lends_its_columns_and_units_and_its_lack_of_convergence():
    data, options = bz.example("population_pk")
    data = data.assign(AMT=data["AMT"] / data["WT"]).rename(columns={"DV": "conc", "AMT": "dose"})
    options |= {"outcome": "conc", "rename": {"dose": "AMT"}, "units": {"AMT": "mg/kg"}}
    with pytest.warns(bz.FitWarning):
        short = bz.fit("population_pk", data, **options, draws=20, tune=50, random_seed=1)
    with pytest.warns(InputWarning) as caught:
        fit = monitor(data[data["ID"] == 1], short)
    assert "mg/kg" in str(caught[0].message)
    assert len(fit.levels())
    assert fit.flags() == ["FLAG: the population's fit is not ok; see its diagnosis."]


@pytest.mark.parametrize("carry", ["previous", "next"])
def test_spelling_out_a_history_changes_no_level(carry):
    """Repeats that tie with a level after rounding, a reset, a steady state, and growth."""
    table = pd.DataFrame(
        [
            (50, 1, 90, 12, 3, 0, 1.0),
            (0, 4, 100, 4, 1, 1, 2.0),
            (7, 1, 50, 0.7, 9, 0, 3.0),
            (7 + 2.1, 0, 0, 0, 0, 0, 3.0),
            (11, 0, 0, 0, 0, 0, 5.0),
            (20, 0, 0, 0, 0, 0, 8.0),
        ],
        columns=["TIME", "EVID", "AMT", "II", "ADDL", "SS", "WT"],
    ).assign(DV=np.nan)
    population = TABLET | {"typical": {"CL": 5, "V": 50}, "carry": carry}
    population |= {"effects": "CL, V ~ power(WT, reference=3, exponent=0.75)"}
    fit = monitor(table, population)
    patient = fit.patient
    frame = patient.events.frame.assign(sampled=table["EVID"] == 0, row=table.index)
    direct = patient.study(frame).levels(patient.drug.draws, fit._draws.eta[:, None])
    assert fit.predict()["level"].values.reshape(-1, 3) == pytest.approx(direct)
    assert list(fit.bands([20, 9.1, 11])[50]) == pytest.approx(np.median(direct, 0)[[2, 0, 1]])
    assert fit.bands().index[0] > 0


def test_a_missed_dose_explains_a_low_level():
    table = course([0], {2: 1.6, 50: 0.75}).assign(II=[12, 0, 0], ADDL=[20, 0, 0])
    fit = monitor(table, TABLET, doubtful=3)
    doses, clearance = fit.adherence()
    assert list(doses.index) == [24, 36, 48]
    assert doses["missed"][48] > 0.95
    assert clearance["median"]["doses in doubt"] < 0.7 * clearance["median"]["every dose taken"]
    assert fit.predict(table)["level"].equals(fit.predict()["level"])
    assert fit.predict()["level"][..., 1].median() == pytest.approx(fit.levels()["fitted"][2])


def test_units_dates_and_a_messy_file_change_nothing(fit, tmp_path):
    (tmp_path / "baby.csv").write_text(
        "Patient 7\n\nDate;Time;Amt (mg/kg);Dur;DV (ng/mL);Weight (g);ga;PNA (d);Dopamine\n"
        "2026-03-01;20:00;4;0,5;.;2170;34;1;0\n2026-03-01;21:00;.;.;8900;2170;34;1;0\n"
        "2026-03-02;08:00;.;.;3400;2170;34;1;0\n",
        encoding="utf-16",
    )
    other = monitor(tmp_path / "baby.csv")
    assert other.bands("2026-03-02 20:00").to_numpy() == pytest.approx(1000 * fit.bands(24).values)
    ours, theirs = (f.regimens([3, 4], [24, 36], unit="mg/kg") for f in (fit, other))
    assert list(theirs.table["both"]) == pytest.approx(list(ours.table["both"]))
    notes = " ".join(theirs.notes)
    assert "peak 6000 to 10000 ng/mL" in notes
    assert "Hour 36 is 2026-03-03 08:00." in notes
    assert "last values: WT 2.17, GA 34, PNA 1, dopamine 0." in notes


def test_command_line_takes_a_users_file(fit, tmp_path, capsys):
    (tmp_path / "mine.toml").write_text(PRESETS[GENTAMICIN].read_text())
    neonate().to_csv(tmp_path / "baby.csv", index=False)
    files = {"--population": "mine.toml", "--out": "fit.nc", "--plot": "fit.png"}
    words = [word for flag, name in files.items() for word in (flag, str(tmp_path / name))]
    assert main(["fit", "population_pk", str(tmp_path / "baby.csv"), *words, "--seed", "1"]) == 0
    assert "For research only" in capsys.readouterr().out
    assert bz.load(tmp_path / "fit.nc").bands().equals(fit.bands())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"GA": 23}, "GA is outside the population's range of 24 to 42 weeks"),
        ({"AMT": [86.8, 0, 0]}, "A dose of 40 mg/kg is outside"),
        ({"DUR": 0}, "read as a bolus"),
        ({"DV": [None, 8.9, 9]}, "FLAG: 9 mg/L at 12 h is unexpectedly high"),
        ({"DV": [None, 8.9, 0.1], "LLOQ": 0.3}, "FLAG: under 0.3 mg/L at 12 h is unexpectedly low"),
    ],
)
def test_cautions_are_given_and_shown(changes, message):
    with pytest.warns(InputWarning) as caught:
        fit = monitor(neonate().assign(**changes))
    assert any(message in str(warning.message) for warning in caught)
    assert message in " ".join(repr(fit).split())


def daily(doses, levels, **columns):
    return course(doses, levels, 8.68).assign(**neonate().iloc[0, 3:].to_dict() | columns)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (daily([0, 36], {1: 8.9}, AMT=[8.68, None, None]), "row at 36.0 h has no AMT and no level"),
        (daily([0, 24], {1: 7.9}, DV=[0, 7.9, 3]), "level at 24.0 h is on a dose's row"),
        (daily([0], {23: 4.5}, DUR=30), "an infusion lasts 30 h"),
        (daily([0, 0], {1: 12}), "two doses at 0.0 h"),
        (daily([0, 36], {60: 3}, II=[24, 0, 0], ADDL=[5, 0, 0]), "earlier dose at 48.0 h"),
        (daily([0], {47: 1.2}, SS=[1, 0], II=[24, 0]), "the row with SS and 47.0 h"),
    ],
)
@pytest.mark.filterwarnings("ignore:Levels on rows")
def test_likely_slips_are_flagged(table, message):
    with pytest.warns(InputWarning, match=message):
        Recipe.of("population_pk", table, None, {"population": GENTAMICIN})


@pytest.mark.parametrize(
    "table",
    [
        daily([0], {1: 8.9, 6: None}, AMT=[8.68, None, None], EVID=[1, 0, 2]),
        daily([0, 24], {1: 7.9}, DV=[0, 7.9, 3], MDV=[1, 0, 1]),
        daily([0, 12], {47: 4}, II=[24, 24, 0], ADDL=[3, 3, 0]),
        daily([0], {47: 1.8}, SS=[1, 0], II=[24, 0], ADDL=[1, 0]),
    ],
)
@pytest.mark.filterwarnings("ignore:Levels on rows")
def test_what_is_said_on_purpose_is_no_slip(table):
    recipe = Recipe.of("population_pk", table, None, {"population": GENTAMICIN})
    assert not [*slips(Patient.of(recipe.data, recipe.options))]


def test_a_last_level_at_odds_with_the_others_withholds_advice():
    """As when the kidneys begin to fail: the level is usual in the population."""
    troughs = {23: 0.6, 47: 0.7, 71: 0.6, 95: 0.7}
    stable, rising = (monitor(daily(range(0, 120, 24), troughs | {119: c})) for c in (0.8, 2.6))
    assert not stable.flags()
    assert not rising.levels()["flagged"].any()
    with pytest.warns(bz.FitWarning, match="119 h is unexpectedly high beside this patient's"):
        assert rising.regimens(8.68, 36).best is None


def test_the_report_says_how_the_table_was_read():
    table = daily([0, 24], {0.25: 5, 6: None, 24.001: 11}, DUR=[0.5, 0, 0, 0, 0]).round({"TIME": 2})
    with pytest.warns(InputWarning, match="bolus"):
        shown = " ".join(repr(monitor(table)).split())
    assert "The last dose was 8.68 mg (4 mg/kg) as a bolus, at 24 h." in shown
    assert "neither a dose nor a level: 6.0 h." in shown
    assert "during an infusion: 0.25 h." in shown
    assert "AFTER a bolus: 24.0 h." in shown


def test_a_written_population_lends_its_unit():
    with pytest.warns(InputWarning, match="ng/mL"):
        fit = monitor(course([0], {2: 1500}), TABLET | {"unit": "ng/mL"})
    assert 1000 < fit.levels()["fitted"].item() < 2000


def test_a_level_under_a_high_limit_is_not_flagged():
    assert not monitor(neonate({24: 0}, LLOQ=6)).flags()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (neonate(WT=2170), {}, "declare grams"),
        (neonate(AMT=[4, 0, 0]), {}, "looks like mg/kg"),
        (neonate(GA=238), {}, "'GA' is far from"),
        (neonate(GA=10), {}, "positive multiplier"),
        (neonate(dopamine=5), {}, "knows only 0, 1"),
        (neonate().rename(columns={"PNA": "PNA (h)"}), {}, "must be in days"),
        (neonate().drop(columns="dopamine"), {}, "no column 'dopamine'"),
        (neonate(creatinine=0.5), {"population": "imipenem_neonate"}, "umol/L"),
        (neonate(ID=[1, 1, 2]), {}, "one patient's"),
        (neonate(II=[1, 0, 0], ADDL=[5000, 0, 0]), {}, "SS = 1"),
        (neonate(), {"outcome": "conc"}, "no column 'conc'"),
        (neonate(), {"route": "oral"}, "is for route='iv'"),
        (neonate(), {"compartments": 2}, "'compartments' cannot be used"),
        (neonate(), {"priors": {"eta": "Normal(0, 1)"}}, "'priors' cannot be used"),
        (neonate(), {"doubtful": 9}, "from 0 to 8"),
        (neonate(), {"doubtful": 2}, "only 1 single doses"),
        (neonate(), {"adherence": 90}, "between 0 and 1"),
        (neonate(), {"population": "gentamicin"}, "did you mean 'gentamicin_neonate'"),
        (neonate(), {"population": "absent.toml"}, "no file"),
        (neonate(), {"population": 3}, "not a int"),
        (neonate(), {"population": None, "doubtful": 1}, "needs the option `population`"),
    ],
)
def test_bad_patients_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        monitor(table, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cv": {"CL": 28}}, "write 0.28"),
        ({"omega": {"CL": 0.3}}, "either `cv` or `omega`"),
        ({"typical": {"CL": 1, "V1": 1}}, "must give"),
        ({"typical": {"CL": -1, "V1": 1, "Q2": 1, "V2": 1}}, "positive"),
        ({"correlations": {"CL, V1": 87}}, "between -1 and 1"),
        ({"correlations": {"CL, V2": 0.5}}, "two of"),
        ({"error": {}}, "needs additive"),
        ({"effects": ["CL ~ power(WT, reference=2)"]}, "needs its coefficients"),
        ({"ranges": {"WT": [5, 1]}}, "low and a high"),
        ({"dosing": {"targets": {"through": [1, 2]}}}, "did you mean 'trough'"),
        ({"unit": "mg"}, "like mg/L"),
        ({"eror": {}}, "did you mean 'error'"),
    ],
)
def test_bad_populations_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        monitor(neonate(), tomllib.loads(PRESETS[GENTAMICIN].read_text()) | changes)


def test_verbs_refuse_what_they_cannot_do(fit):
    for verb, message in [
        (fit.loo, "single unit"),
        (fit.adherence, "doubtful=3"),
        (lambda: fit.bands(-1), "must follow"),
        (lambda: fit.bands([np.nan]), "takes hours"),
        (lambda: fit.bands("2026-01-01"), "takes hours"),
        (lambda: monitor(neonate(), fit), "not a MonitoringFit"),
    ]:
        with pytest.raises(InputError, match=message):
            verb()
