"""hierarchical_pfa: prevalence by stratum, views, and strata that the fit never saw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.datasets.layered import PREVALENCE, tumours

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
NAME, TRUTH = "hierarchical_pfa", tumours()
SHORT = {"draws": 80, "tune": 50, "chains": 1, "cores": 1, "random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def fit(example_fit):
    return example_fit(NAME)


def planted_order(fit, truth):
    """The listed features' names, in the order of the planted ones that they match."""
    found = fit.activations()
    likeness = pd.DataFrame({k: found.corrwith(truth.z[k]) for k in truth.z})
    assert likeness.shape[0] == likeness.shape[1]
    assert likeness.max().min() > 0.9
    return likeness.idxmax().tolist()


def blank_rows(strata):
    return TRUTH.data.iloc[: len(strata), :-1].mul(np.nan).assign(cancer=strata)


def test_recovers_the_planted_prevalence(fit):
    table, order = fit.prevalence(), planted_order(fit, TRUTH)
    mean, low, high = (table[name].unstack()[order].to_numpy() for name in table)
    assert mean == pytest.approx(TRUTH.z.groupby(TRUTH.data["cancer"]).mean().to_numpy(), abs=0.08)
    assert ((low < PREVALENCE) & (high > PREVALENCE)).sum().sum() >= 10
    # The binomial sd of a share of 1/2 in 30 rows is 0.09, and 89% lie within 1.6 sds.
    assert (high - low)[:, 0] == pytest.approx(2 * 1.6 * 0.09, abs=0.05)
    assert fit.findings()[1]["enriched"][order].tolist() == ["", *PREVALENCE.index]


def test_contrasts_are_differences_in_prevalence(fit):
    shares, against = fit.prevalence()["prevalence"].unstack(), fit.contrasts("Lung")
    expected = (shares - shares.loc["lung"]).drop("lung")
    pd.testing.assert_frame_equal(against["difference"].unstack(), expected)
    assert against["higher"][against["low"] > 0].min() > 0.94
    assert against["higher"][against["high"] < 0].max() < 0.06
    others = (shares.sum() - shares) / 2
    pd.testing.assert_frame_equal(fit.contrasts()["difference"].unstack(), shares - others)
    with pytest.raises(bz.InputError, match="no stratum 'lugn'; did you mean 'lung'"):
        fit.contrasts("lugn")


def test_views_stand_side_by_side(fit):
    table = fit.top_by_view(20, names={"gene_03": "TP53"})
    assert table["genes"]["column"].dropna().str.startswith("gene_").sum() == 4 * 16
    assert table["words"]["column"].str.startswith("word_").sum() == 4 * 20
    assert table["genes"].set_index("column")["name"].dropna().to_dict() == {"gene_03": "TP53"}
    for k, name in enumerate(planted_order(fit, TRUTH)):
        for view in ("words", "genes"):
            own = table[view].loc[name].dropna(subset="column")
            assert own["loading"].is_monotonic_decreasing
            assert TRUTH.loadings.loc[k, own["column"][:3]].min() > 0


def test_shuffled_strata_raise_kappa_and_remove_the_enrichment(fit):
    data = TRUTH.data.assign(cancer=np.random.default_rng(0).permutation(TRUTH.data["cancer"]))
    shuffled = bz.fit(NAME, data, group="cancer", baselines=False, **SHORT)
    assert shuffled.quantities()["kappa"].mean() > 3 * fit.quantities()["kappa"].mean()
    assert (
        shuffled.contrasts()["difference"].max() < 0.25 < 0.5 < fit.contrasts()["difference"].max()
    )
    assert np.isfinite(shuffled.score(data.head(2).assign(cancer=["lung", "skin"]))).all()
    for verb, missing in ((shuffled.baselines, "baselines"), (shuffled.top_by_view, "views")):
        with pytest.raises(bz.InputError, match=f"has no {missing}"):
            verb()


def test_baselines_keep_plain_differences_out_of_the_features():
    rng, data = np.random.default_rng(0), TRUTH.data.copy()
    data["smoker"] = rng.poisson(2.0 * (data["cancer"] == "lung"))
    data["cough"] = rng.poisson(1.0 * (data["cancer"] == "lung"))
    fit = bz.fit(NAME, data, group="cancer", **SHORT)
    planted_order(fit, TRUTH)
    assert fit.baselines()["smoker"].tolist() == pytest.approx([0, 0, 2], abs=0.5)
    expected = fit.expected(blank_rows(["colon", "lung"]).assign(smoker=np.nan, cough=np.nan))
    assert expected["smoker"].tolist() == pytest.approx([0, 2], abs=0.5)


def test_rows_of_an_unseen_stratum_share_one_fresh_effect(fit):
    strata = ["lung", "skin", "bone"]
    rows = blank_rows(np.repeat(strata, 30))
    x = fit.predict(rows, random_seed=1)["x"].values.reshape(-1, 6, 15, 48)
    own = TRUTH.loadings.loc[3] > 0
    halves = x[..., own].mean((2, 3))  # by draw, of each half of each stratum's rows
    # All strata share a draw's parameters, so take out what those alone predict.
    loadings, bias = np.exp(fit._kept("log_loadings"))[..., own], fit._kept("bias")[:, own]
    shared = bias.mean(1) + (np.exp(-fit._kept("rarity")) * loadings.mean(2)).sum(1)
    correlations = np.corrcoef(halves.T - shared)
    assert min(correlations[2, 3], correlations[4, 5]) > 0.6
    assert abs(correlations[2, 4]) < 0.2
    assert halves[:, 2].std() > 1.2 * halves[:, 0].std()
    lung = TRUTH.data[TRUTH.data["cancer"] == "lung"]
    assert halves[:, :2].mean() == pytest.approx(lung[own.index[own]].mean().mean(), rel=0.1)
    backgrounds, kinds = fit._backgrounds(fit.matrix.like(rows))
    fresh = backgrounds[:, kinds[30]] - fit._kept("bias")
    assert fresh.mean() == pytest.approx(0.1 * fit.matrix.mean, rel=0.1)


def test_a_rows_score_depends_on_its_stratum_and_not_on_its_company(fit):
    lung = TRUTH.data[TRUTH.data["cancer"] == "lung"].head(12)
    right, unseen, wrong = (fit.score(lung.assign(cancer=s)) for s in ("lung", "skin", "breast"))
    assert right.sum() > unseen.sum() > wrong.sum()
    mixed = fit.score(lung.head(3).assign(cancer=["bone", "skin", "lung"]))
    assert mixed.tolist()[1:] == pytest.approx([unseen.iloc[1], right.iloc[2]])


def test_many_strata_are_drawn_as_a_map():
    data = TRUTH.data.assign(cancer=np.arange(90) % 9, notes=2.0)
    fit = bz.fit(NAME, data, group="cancer", exposure="notes", **SHORT)
    assert fit.plot().axes[0].images[0].get_array().shape == (4, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": None}, "needs the option 'group'"),
        ({"group": "cancr"}, "did you mean 'cancer'"),
        ({"views": ["word_*"]}, "must map each view's name"),
        ({"views": {"words": "word_*"}}, "leaves out 'gene_00'"),
        (
            {"views": {"all": "*", "genes": "gene_03"}},
            "'gene_03' is in two views, 'all' and 'genes'",
        ),
        ({"views": {"all": "*", "none": []}}, "'none' has no columns"),
        ({"views": {"all": ["wrod_01"]}}, "did you mean 'word_01'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, TRUTH.data, **{"group": "cancer"} | options)


def test_strata_that_say_nothing_are_reported():
    with pytest.raises(bz.InputError, match="only the stratum 'lung'"):
        bz.build(NAME, TRUTH.data.assign(cancer="lung"), group="cancer")
    with pytest.warns(bz.InputWarning, match="each row its own stratum"):
        bz.build(NAME, TRUTH.data.assign(cancer=range(90)), group="cancer")


def left_to_others(model):
    ours = [step for step in bz.steps_for(model) if step.name == "factors"]
    return {model.values_to_rvs[v].name for v in model.value_vars if v not in ours[0].vars}


@pytest.mark.parametrize(
    ("priors", "left"),
    [
        ({"kappa": "LogNormal(1, 1)", "alpha": 2}, set()),
        ({"rarity": "Exponential(0.1)"}, set()),
        ({"rarity": "Gamma(2, 1)"}, {"rarity"}),
        ({"kappa": "Weibull(2, 1)"}, {"kappa"}),
    ],
)
def test_the_step_takes_only_the_priors_that_it_knows(priors, left):
    assert left_to_others(bz.build(NAME, TRUTH.data, group="cancer", priors=priors)) == left


def test_the_step_leaves_what_a_potential_reads():
    with bz.build(NAME, TRUTH.data, group="cancer") as model:
        pm.Potential("tilt", -model["rarity"][0])
    assert left_to_others(model) == {"rarity", "alpha"}


def test_noise_in_a_long_table_has_no_features_to_show():
    cells = pd.DataFrame(np.random.default_rng(0).poisson(3, (12, 6))).add_prefix("w")
    long = cells.rename_axis(index="id", columns="word").stack().rename("n").reset_index()
    long["site"] = np.where(long["id"] < 6, "_north", "$south$")
    options = {"row": "id", "item": "word", "outcome": "n", "views": {"a": "w[0-2]", "b": "w[3-5]"}}
    fit = bz.fit(NAME, long, group="site", priors={"alpha": 1e-3}, **options, **SHORT)
    assert fit.prevalence().empty
    assert fit.contrasts("_north").empty
    assert fit.top_by_view().empty
    assert "agree on: 0" in repr(fit)
    assert fit.plot().axes[0].get_title() == "No feature is found in most draws"
