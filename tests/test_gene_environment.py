import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.stats import chisquare

import bayeszoo as bz
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.genetics._interactions.design import gene_codes

NAME = "gene_environment"
DATA, ROLES = bz.example(NAME)


def test_noia_is_orthogonal_out_of_equilibrium():
    shares = np.array([0.5, 0.3, 0.2])
    additive, dominance = gene_codes(shares, "noia").T
    assert additive == pytest.approx([-0.7, 0.3, 1.3])
    assert dominance == pytest.approx([-0.1967, 0.6557, -0.4918], abs=1e-4)
    assert shares @ np.c_[additive, dominance, additive * dominance] == pytest.approx(0)


def test_finds_the_planted_terms(example_fit):
    fit = example_fit(NAME)
    table = fit.inclusion()
    assert set(table.index[table["probability"] > 0.5]) == {"rs1", "rs2", "smokes", "rs1 x smokes"}
    assert set(fit.models(1).index[0].split(", ")) == set(table.index[:4])
    assert fit.select(0.1)["fdr"].max() <= 0.1
    priors = table.loc[["rs1", "rs1 x rs2", "rs1 x smokes"], "prior"].tolist()
    assert priors == pytest.approx([0.2, 0.1 / 15, 0.1 / 15], rel=0.01)
    assert table["allele"].dropna().to_dict() == {f"rs{k}": "G" for k in range(1, 7)}
    assert fit.effects().loc["rs2", "low"] < 0.6 < fit.effects().loc["rs2", "high"]
    assert fit.plot("terms").axes[0].has_data()


def test_odds_ratios_read_alike_in_either_coding():
    data = bz.datasets.cohort(4000, 2)
    noia, functional = (
        bz.fit(NAME, data, coding=coding, random_seed=1, **ROLES).odds_ratios("rs1", "smokes")
        for coding in ("noia", "functional")
    )
    assert np.log(noia["median"].values) == pytest.approx(
        np.log(functional["median"].values), abs=0.2
    )
    assert np.log(noia.loc[(2, "yes"), "median"]) == pytest.approx(2.7, abs=0.3)


def test_strong_heredity_can_miss_a_pure_interaction():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.binomial(2, 0.5, (1500, 4)), columns=[*"abcd"])
    data["y"] = 0.25 * (data["a"] - 1) * (data["b"] - 1) + rng.normal(size=1500)
    strong, free = (
        bz.fit(NAME, data, outcome="y", heredity=h, random_seed=1).inclusion()["probability"]
        for h in ("strong", "independent")
    )
    assert strong["a x b"] < 0.5 < free["a x b"]
    assert strong["a x b"] <= strong[["a", "b"]].min()


def test_new_rows_count_the_fitted_allele(example_fit):
    fit = example_fit(NAME)
    rare = DATA[DATA["rs1"] == "GG"].head(5)
    assert fit.score(rare).tolist() == pytest.approx(fit.score(DATA)[rare.index].tolist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"case": DATA["case"].mask(DATA.index == 4, -9)}, "'case' has no value in row 4"),
        ({"case": 1}, "'case' has only one class"),
        ({"rs3": DATA["rs3"].mask(DATA.index == 7, "AT")}, "row 7 .* 'rs3', a third allele"),
        ({"rs3": np.linspace(0, 2, len(DATA))}, "dominance=False"),
    ],
)
def test_refuses(change, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, DATA.assign(**change), columns=["rs1", "rs3"], **ROLES)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("AA", "Monomorphic.*rs3"),
        (DATA["rs1"], "'rs1'.*'rs3' are nearly the same"),
        (DATA["rs3"].mask(DATA.index < 60), "missing at 'rs3'"),
    ],
)
def test_warns(cells, message):
    with pytest.warns(bz.InputWarning, match=message):
        bz.build(NAME, DATA.assign(rs3=cells), columns=["rs1", "rs3"], **ROLES)


def test_every_main_effect_can_be_held_in():
    data = DATA.assign(rs3=DATA["rs3"].replace("GG", "AG"))
    priors = {"main_chance": 1.0, "gene_pairs_chance": 0.0}
    fit = bz.fit(NAME, data, columns=["rs1", "rs3"], priors=priors, random_seed=1, **ROLES)
    chances = fit.inclusion()["probability"]
    assert chances[["rs1", "rs3", "smokes", "rs1 x rs3"]].tolist() == [1, 1, 1, 0]
    assert chances["rs1 x smokes"] > 0.9
    assert fit.odds_ratios("rs3").index.tolist() == [0, 1]


@pytest.mark.slow
def test_the_logistic_path_is_calibrated():
    """Simulation-based calibration: the truth has a uniform rank among the posterior's draws."""
    data, rng, kept = bz.datasets.cohort(150, 3), np.random.default_rng(0), 19
    priors = {f"{name}_chance": "Beta(2, 2)" for name in ("main", "gene_pairs", "exposure_pairs")}
    priors |= {"intercept": "Normal(0, 1)", "effect_sd": 1.0, "interaction_sd": 1.5}
    model = bz.build(NAME, data, priors=priors, **ROLES)
    (step,), start, ranks = bz.steps_for(model), initial_point(model), []
    variables = [*model.free_RVs, model["y"]]
    forward = pm.draw(variables, 600, rng)
    owners, pairs, products = step.graph.layout

    def statistics(draws):
        main = draws["main"]
        on = np.hstack([draws["gene_pairs"], draws["exposure_pairs"]]) * main[:, pairs].prod(2)
        effects = draws["effects"] * main[:, owners]
        interactions = draws["interactions"] * on[:, products[:, 2]]
        sizes = [main.sum(1), on.sum(1), (effects**2).sum(1), (interactions**2).sum(1)]
        return np.column_stack(
            [*sizes, draws["intercept"], draws["slopes"], effects[:, 0], interactions[:, -1]]
        )

    truths = statistics({rv.name: own for rv, own in zip(variables, forward, strict=True)})
    for truth, y in zip(truths, forward[-1], strict=True):
        model["outcome"].set_value(y.astype(float))
        step.setup_chain(rng, 0, 0)
        draws = statistics(step.run(start, 5 + kept, 20))[5:]
        ranks.append((draws < truth).sum(0) + rng.integers((draws == truth).sum(0) + 1))
    tallies = [np.bincount(own // 2, minlength=10) for own in np.transpose(ranks)]
    assert chisquare(tallies, axis=1).pvalue.min() > 0.001
