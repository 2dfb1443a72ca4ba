"""The step for switched interactions samples its graph's posterior."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

import bayeszoo as bz
from bayeszoo.distributions.interactions import HEREDITY
from bayeszoo.inference.graph import point_function
from bayeszoo.inference.kernels.heredity.chain import Plan
from bayeszoo.inference.starts import initial_point
from bayeszoo.models.genetics._interactions.design import Design
from tests.proof.harness import LIMIT, joint_test, slow, z_against

ROLES = {"outcome": "y", "exposures": "e", "covariates": "age"}
MAIN, PAIR = 0.4, 0.3
HELD = {"main_chance": MAIN, "gene_pairs_chance": PAIR, "exposure_pairs_chance": PAIR, "sigma": 1}
PLANS = {
    "all": Plan(True, 10, 10, 150),
    "flips": Plan(True, 0, 0, 3),
    "families": Plan(True, 10, 0, 1),
    "swaps": Plan(True, 0, 10, 1),
}


def people(binary=False, rows=45):
    rng = np.random.default_rng(2)
    a, b = (rng.permutation(np.arange(rows) % 3) for _ in range(2))
    e, age, noise = rng.normal(size=(3, rows))
    y = 0.3 * a + 0.3 * (a - 1) * e + noise
    return pd.DataFrame({"y": (y > 0) * 1 if binary else y, "a": a, "b": b, "e": e, "age": age})


def enumerated(heredity):
    """Each model's terms, and its probability with the coefficients integrated out by hand."""
    data = people()
    roles = ROLES | {"columns": ["a", "b"], "coding": "noia", "dominance": True}
    design, y = Design(data, roles), data["y"].to_numpy()
    (given, x), terms, unit = design.matrices(data), design.terms, y.std()
    products = x[:, terms.products[:, 0]] * x[:, terms.products[:, 1]]
    models, logs = [], []
    for on in np.array([*product((0, 1), repeat=6)]):
        allowed = on[terms.pairs].sum(1) >= HEREDITY[heredity]
        if on[3:][~allowed].any():
            continue
        used = [
            2.5 * given,
            0.5 * x * on[terms.owners],
            0.35 * products * on[3 + terms.products[:, 2]],
        ]
        root = unit * np.hstack([np.full((len(y), 1), 5), *used])
        chances = np.r_[np.where(on[:3], MAIN, 1 - MAIN), np.where(on[3:], PAIR, 1 - PAIR)[allowed]]
        evidence = multivariate_normal(cov=root @ root.T + np.eye(len(y))).logpdf(y - y.mean())
        models.append(on)
        logs.append(evidence + np.log(chances).sum())
    return terms, np.array(models), softmax(logs)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(("heredity", "count"), [("strong", 18), ("weak", 45), ("independent", 64)])
def test_inclusion_is_that_of_enumeration(heredity, count, plan):
    terms, models, chances = enumerated(heredity)
    model = bz.build("gene_environment", people(), heredity=heredity, priors=HELD, **ROLES)
    (step,) = bz.steps_for(model)
    step.plan = PLANS[plan]
    step.setup_chain(np.random.default_rng(0), 0, 0)
    draws = {name: own[100:] for name, own in step.run(initial_point(model), 40_100).items()}
    wanted = np.hstack([draws["gene_pairs"], draws["exposure_pairs"]])
    on = np.hstack([draws["main"], terms.included(draws["main"], wanted, HEREDITY[heredity])])
    assert len(models) == count
    assert on.mean(0) == pytest.approx(chances @ models, abs=0.02)
    errors = [
        z_against(own.reshape(4, -1), p) for own, p in zip(on.T, chances @ models, strict=True)
    ]
    assert max(errors) < LIMIT


def joint_shifts(binary, heredity, count, spoil=lambda step: None):
    priors = {f"{name}_chance": "Beta(2, 2)" for name in ("main", "gene_pairs", "exposure_pairs")}
    priors |= {"intercept": "Normal(0, 1)", "effect_sd": 1.0, "interaction_sd": 1.5}
    model = bz.build(
        "gene_environment", people(binary, 18), heredity=heredity, priors=priors, **ROLES
    )
    (step,) = bz.steps_for(model)
    spoil(step)
    x = model["x"].get_value()

    def statistics(draws, y):
        found = {n: own.reshape(len(y), -1).sum(1) for n, own in draws.items()}
        main, lean = draws["main"], (y - y.mean(1, keepdims=True)) @ x
        product_lean = (y - y.mean(1, keepdims=True)) @ (x[:, 0] * x[:, 2])
        return found | {
            "size": abs(draws["effects"][:, 0]) * main[:, 0],
            "fit": main[:, 0] * draws["effects"][:, 0] * lean[:, 0],
            "pair's fit": draws["gene_pairs"][:, 0] * draws["interactions"][:, 0] * product_lean,
            "family": draws["gene_pairs"][:, 0] * main[:, :2].sum(1),
            "chance by count": (draws["main_chance"] - 0.5) * (main.sum(1) - 1.5),
            "level": draws["intercept"] * (y.mean(1) - y.mean()),
        }

    return joint_test(model, step, statistics, count=count)


@pytest.mark.parametrize("count", [2000, slow(20_000)])
@pytest.mark.parametrize(
    ("binary", "heredity"), [(True, "strong"), (True, "independent"), (False, "weak")]
)
def test_joint_distribution(binary, heredity, count):
    shifts, moved = joint_shifts(binary, heredity, count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.2


def test_the_joint_test_sees_a_wrong_prior():
    def spoil(step):
        read = step._read_design
        step._read_design = lambda sizes: read(sizes)._replace(heredity=0)

    assert max(joint_shifts(True, "strong", 2000, spoil)[0].values()) > LIMIT


@pytest.mark.parametrize("binary", [True, False])
def test_reports_the_graphs_likelihood(binary):
    model = bz.build("gene_environment", people(binary), heredity="weak", **ROLES)
    (step,) = bz.steps_for(model)
    graph = point_function(model, {"all": model.logp([model["y"]])})
    step.setup_chain(np.random.default_rng(0), 5, 5)
    point = initial_point(model)
    for _ in range(30):
        point, (report,) = step.step(point)
        assert report["log_likelihood"] == pytest.approx(graph(point)["all"], rel=1e-9)
