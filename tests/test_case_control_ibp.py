import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import bayeszoo as bz
from bayeszoo.datasets import trial
from bayeszoo.datasets.trials import BYSTANDERS, PREDICTIVE, PROGNOSTIC
from bayeszoo.inference.sampling import Settings
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.features import _biomarkers

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")

NAME = "case_control_ibp"
ROLES = {"group": "arm", "outcome": "pfs", "event": "progressed"}
PLANTED = dict.fromkeys(PROGNOSTIC, "prognostic") | dict.fromkeys(PREDICTIVE, "predictive")


def fit(table, **options):
    short = {"draws": 25, "tune": 40, "chains": 2, "random_seed": 1}
    return bz.fit(NAME, table, **ROLES | short | options)


def claims(table):
    return table["label"][table["label"] != "no claim"].to_dict()


@pytest.fixture(scope="module")
def example(example_fit):
    return example_fit(NAME)


@pytest.fixture
def brief_refits(monkeypatch):
    monkeypatch.setattr(_biomarkers, "_REFIT", Settings(25, 30, 1, progressbar=False))


def test_with_nobody_treated_the_graph_is_glfms():
    table = trial().drop(columns="progressed")
    ours = bz.build(NAME, table, group="arm", outcome="pfs", log=False)
    ours.set_data("treated", np.zeros(len(table), np.int8))
    theirs = bz.build("glfm", table.drop(columns="arm"), truncation=15, log=False)
    rng, point = np.random.default_rng(0), initial_point(ours)
    point = {n: v + 0.1 * rng.normal(size=v.shape) if n != "w" else v for n, v in point.items()}
    point["z"] = (rng.random(point["z"].shape) < 0.1).astype(np.int8)
    shared, own = [ours[rv.name] for rv in theirs.basic_RVs], [v.name for v in theirs.value_vars]
    expected = theirs.compile_logp(mode="FAST_COMPILE")({name: point[name] for name in own})
    assert np.isfinite(expected)
    assert ours.compile_logp(shared, mode="FAST_COMPILE")(point) == pytest.approx(expected)


def test_the_planted_subgroups_are_found(example):
    truth = trial(truth=True)
    treated = truth["arm"] == "drug"
    planted = np.c_[truth["advanced"], truth["metabolic"], truth["responder"] & treated]
    assert list(example.shares()["kind"]) == ["global", "global", "treatment"]
    assert (example.activations() - planted).abs().mean().max() < 0.02
    effect = example.quantities()["drug_effect"]
    assert abs(effect.mean() - 0.1 - 1.6 * planted[treated, 2].mean()) < 2 * effect.std()


def test_subpopulations_add_up_and_allow_for_censoring(example):
    table = example.subpopulations()
    assert table.groupby("arm")["size"].sum().to_dict() == pytest.approx(
        {"placebo": 60, "drug": 120}
    )
    assert not table.query("arm == 'placebo'")["F3"].any()
    large = table.query("size > 10")
    median = np.exp(1.1 - large["F1"] + 0.1 * (large["arm"] == "drug") + 1.6 * large["F3"])
    assert len(large) == 5
    assert list(large["median"]) == pytest.approx(list(median), rel=0.15)
    assert list(large["mean"]) == pytest.approx(list(median * np.exp(0.55**2 / 2)), rel=0.15)
    # Most responders are censored, and the times on record are a third shorter.
    assert trial(truth=True).query("responder & ~advanced & arm == 'drug'")["pfs"].median() < 11


def test_contrasts_recover_the_planted_shifts(example):
    table, folds = example.contrasts(), example.contrasts(fold_change=True)
    assert table.loc[("F3", "cd16"), "effect"] == pytest.approx(3.5, abs=0.5)
    assert table.loc[("F1", "pfs"), "high"] < 0 < table.loc[("F3", "pfs"), "low"]
    assert table.loc[("F2", "pfs"), "low"] < 0 < table.loc[("F2", "pfs"), "high"]
    assert table.loc[("F1", "region: Asia"), "measure"] == "log odds ratio"
    assert folds.loc[("F1", "afp"), "effect"] == pytest.approx(2.1 / np.log(2), abs=0.4)
    tied = table.query("descriptive_q < 0.01").loc["F2"].index
    assert sorted(tied) == sorted(["crp", *BYSTANDERS])


def test_planted_markers_get_their_labels(example):
    table = example.biomarkers()
    assert claims(table) == PLANTED
    assert list(table.loc[["afp", "cd16", "bmi"], "feature"]) == ["F1", "F3", ""]
    assert (table.loc[list(PREDICTIVE), "low"] > 0).all()
    with pytest.warns(bz.FitWarning, match="descriptive"):
        descriptive = example.biomarkers("descriptive")
    assert claims(descriptive) == PLANTED
    assert (table.columns.name, descriptive.columns.name) == ("calibrated", "descriptive")


@pytest.mark.slow
def test_a_baseline_marker_of_response_is_predictive_though_its_feature_is_global(brief_refits):
    table = trial(baseline=True, random_seed=1)
    table["sum"] = np.log(table["afp"]) + 2 * np.log(table["interferon"])
    result = fit(table)
    assert set(result.shares()["kind"]) == {"global"}
    assert claims(result.biomarkers()) == PLANTED | {"sum": "both"}


def test_no_claim_comes_of_a_constant_effect_or_of_correlation_alone(brief_refits):
    table = trial(effect="constant", baseline=True, correlation=0.5, truth=True, random_seed=2)
    # This marker follows the advanced subgroup, yet is uncorrelated with the outcome.
    rng, time = np.random.default_rng(0), np.log(table["pfs"])
    spread = time - time.groupby([table["arm"], table["advanced"]]).transform("mean")
    slope = table["advanced"].var() / spread.var()
    table["echo"] = table["advanced"] + slope * spread + 0.1 * rng.normal(size=len(table))
    result = fit(table.drop(columns=["advanced", "metabolic", "responder"]))
    assert result.biomarkers("descriptive").loc["echo", "label"] == "prognostic"
    assert claims(result.biomarkers()) == dict.fromkeys(PROGNOSTIC, "prognostic")


def test_refits_see_neither_the_outcome_nor_their_fold(brief_refits):
    table, found = trial(), []
    for hidden in ([], ["pfs", "progressed", "cd16"], ["afp"]):
        changed = table.assign(**{name: table[name].to_numpy()[::-1] for name in hidden})
        result = fit(changed, draws=4, tune=0, chains=1)
        fold = np.array([result.columns.position("cd16")])
        (features,) = _biomarkers._refits(result, [fold], np.random.default_rng(0))
        found.append(np.array([feature.on for feature in features]))
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])


def test_loo_prefers_treatment_features_where_there_are_some():
    full, without = fit(trial(), draws=60), fit(trial(), draws=60, treatment_truncation=0)
    assert without.idata["posterior"].attrs["sampler"] == "features"
    assert "w" not in without.model.named_vars
    table = bz.compare({"without": without, "full": full})
    assert table.loc["without", "elpd_diff"] < -2 * table.loc["without", "dse"]


def test_a_cut_fit_learns_the_global_weights_from_the_controls_alone():
    table = trial()
    treated, other = table["arm"] == "drug", table.copy()
    other.loc[treated, "afp"] = table.loc[treated, "afp"].to_numpy()[::-1]
    first, second = (fit(own, cut=True, draws=12, chains=1) for own in (table, other))
    a, b = first.idata["posterior"], second.idata["posterior"]
    assert a["weights"].values == pytest.approx(b["weights"].values, abs=1e-6)
    assert a["drug"].values != pytest.approx(b["drug"].values, abs=1e-3)
    responders = trial(truth=True).eval("responder & arm == 'drug'")
    assert first.activations().corrwith(responders).max() > 0.9
    assert "cut (APPROXIMATE)" in repr(first)
    assert "controls alone" in repr(first)


@pytest.mark.slow
def test_a_saved_fit_gives_the_same_results(example, brief_refits, tmp_path):
    example.save(tmp_path / "trial.nc")
    loaded = bz.load(tmp_path / "trial.nc")
    pd.testing.assert_frame_equal(loaded.subpopulations(), example.subpopulations())
    pd.testing.assert_frame_equal(loaded.contrasts(), example.contrasts())
    pd.testing.assert_frame_equal(loaded.biomarkers(folds=2), example.biomarkers(folds=2))


def test_new_patients_outcomes_follow_their_markers_and_arm(example):
    new = trial(truth=True, random_seed=9).query("~advanced")
    months = example.impute(new.assign(pfs=np.nan).drop(columns="progressed"))["pfs"]
    helped = new["responder"] & (new["arm"] == "drug")
    assert months[helped].median() > 3 * months[~helped].median()
    late = new.head(1).assign(pfs=0.05)
    assert (
        example.score(late.assign(progressed=0)).item()
        > example.score(late.assign(progressed=1)).item() + 5
    )
    with pytest.raises(bz.InputError, match="'dose 2', which is neither 'placebo' nor 'drug'"):
        example.score(new.assign(arm="dose 2"))


@pytest.mark.parametrize("kind", ["outcomes", "means", "contrasts"])
def test_plots_draw_alone_and_into_given_axes(kind, example):
    example.plot(kind).canvas.draw()
    ax = plt.subplots()[1]
    assert example.plot(kind, ax=ax) is ax.figure
    assert ax.has_data()


@pytest.mark.slow
def test_a_binary_outcome_with_markers_that_are_noise(brief_refits):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"$x^": rng.normal(size=80), "arm": np.arange(80) % 2 == 1})
    table["dose"] = np.where(table["arm"], rng.normal(size=80), np.nan)
    table["cured"] = np.where(rng.random(80) < 0.2 + 0.5 * table["arm"], "yes", "no")
    result = fit(table, outcome="cured", event=None, draws=100)
    groups = result.subpopulations()
    cured = (groups["size"] * groups["mean"]).groupby(groups["arm"]).sum() / 40
    assert list(cured) == pytest.approx(
        list((table["cured"] == "yes").groupby(table["arm"]).mean()), abs=0.1
    )
    assert claims(result.biomarkers()) == claims(result.biomarkers("descriptive")) == {}
    assert "Treated (True): 40" in repr(result)
    result.plot().canvas.draw()


def test_a_binding_treatment_truncation_is_named():
    problems = fit(trial(), treatment_truncation=2).diagnose().problems
    assert "treatment_truncation=4" in problems[0]


@pytest.mark.parametrize(
    ("labels", "options", "control"),
    [
        (["Control", "A"], {}, "Control"),
        ([0, 1], {}, 0),
        (["old", "new"], {"control": "OLD"}, "old"),
        ([1, 0], {"control": "1"}, 1),
    ],
)
def test_the_control_is_recognised_or_named(labels, options, control):
    table = trial()
    table["arm"] = np.where(table["arm"] == "placebo", *labels)
    model = bz.build(NAME, table, **ROLES, **options)
    assert list(model["treated"].get_value()) == list(table["arm"] != control)


def _cell(name, value, row=7):
    return lambda t: t.assign(**{name: t[name].astype(object).mask(t.index == row, value)})


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda t: t.query("arm == 'drug'"), {}, "Nobody is in the second arm.*'arm' has 'drug'"),
        (lambda t: t.query("arm == 'drug'"), {"control": "sham"}, "Nobody is in the arm 'sham'"),
        (
            lambda t: t.astype({"arm": "category"}).query("arm != 'drug'"),
            {},
            "Nobody is in the arm 'drug'",
        ),
        (_cell("arm", "high dose"), {}, "two arms, but has 3: 'drug', 'high dose', 'placebo'"),
        (_cell("arm", None), {}, "'arm' has no value in row 7"),
        (lambda t: t.replace({"arm": {"placebo": "old"}}), {}, "option 'control'"),
        (None, {"control": "placebi"}, "did you mean 'placebo'"),
        (None, {"group": "army"}, "did you mean 'arm'"),
        (None, {"event": "pfs"}, "'pfs' cannot be both the outcome and the event"),
        (None, {"outcome": ["pfs", "afp"]}, "'outcome' must name one column"),
        (_cell("progressed", 2), {}, "'progressed' must be 1 where.*row 7 has 2"),
        (lambda t: t.assign(progressed=t["progressed"] + 1), {}, "as in R's survival, subtract 1"),
        (lambda t: t.rename(columns={"progressed": "status"}), {"event": None}, "the event flag"),
        (_cell("progressed", None), {}, "'progressed' has no value in row 7"),
        (lambda t: t.assign(CNSR=1 - t["progressed"]), {"event": "CNSR"}, "censoring flag"),
        (lambda t: t.assign(progressed=t["arm"] == "drug"), {}, "'placebo', every 'pfs' is"),
        (_cell("pfs", -1.0), {}, "'pfs' is positive.*row 7"),
        (None, {"outcome": "region", "event": None}, "'region' must be numbers or ordered"),
        (None, {"outcome": "stage", "types": {"stage": "ordinal"}}, "cannot be censored"),
        (None, {"types": {"pfs": "ignore"}}, "'pfs' is the outcome"),
        (None, {"columns": ["afp", "arm"]}, "'arm' is the group"),
        (None, {"columns": ["pfs"]}, "no marker"),
        (lambda t: t.assign(patient_id=t.index), {}, "'patient_id' looks like an identifier"),
        (None, {"treatment_truncation": -1}, "'treatment_truncation' must be a whole number"),
        (None, {"cut": True, "treatment_truncation": 0}, "cut fit needs treatment features"),
        (None, {"cut": True, "method": "nuts"}, "'cut' cannot be used with method 'nuts'"),
    ],
)
def test_bad_input_is_named(edit, options, message):
    with pytest.raises(bz.InputError, match=message):
        fit(edit(trial()) if edit else trial(), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.biomarkers("calibrate"), "did you mean 'calibrated'"),
        (lambda f: f.biomarkers(fdr=10), "'fdr'"),
        (lambda f: f.biomarkers(folds=1), "'folds'"),
        (lambda f: f.subpopulations(-1), "'smallest'"),
        (lambda f: f.plot("contrast"), "did you mean 'contrasts'"),
        (lambda f: f.plot("contrasts", columns="afq"), "did you mean 'afp'"),
    ],
)
def test_bad_requests_are_named(call, message, example):
    with pytest.raises(bz.InputError, match=message):
        call(example)


def test_new_patients_need_no_outcome_column(example):
    new = example.data.head(3).drop(columns=["pfs", "progressed"])
    assert example.impute(new)["pfs"].equals(example.impute(new.assign(pfs=np.nan))["pfs"])
    assert "pfs" not in new


def test_the_display_says_which_way_is_up_and_where_follow_up_ends():
    table = trial()[["arm", "pfs", "progressed", "afp", "crp"]]
    end = round(table["pfs"].median(), 1)
    early = table.assign(pfs=table["pfs"].clip(upper=end), progressed=table["pfs"] < end)
    assert f"Follow-up ends at {end:g}." in " ".join(fit(early).findings()[0])
    worded = table.assign(pfs=np.where(table["pfs"] > end, "better", "worse"))
    lines = fit(worded, event=None).findings()[0]
    assert "(higher means worse, lower better)" in " ".join(lines)
