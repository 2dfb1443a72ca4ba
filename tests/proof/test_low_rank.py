"""The low-rank step samples the graph's posterior, also after the user has edited the graph."""

import logging

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.distributions import LowRankNormal
from bayeszoo.inference.kernels.low_rank.sides import positive_normal
from bayeszoo.inference.starts import initial_point
from tests.proof.harness import LIMIT, joint_test, z_between

pytestmark = pytest.mark.filterwarnings("ignore:.*diverged")

X = np.array([[1.2, 0.3, 2.0, 0.9, 0.1], [0.4, 1.1, np.nan, 0.2, 1.7], [2.2, 0.8, 3.1, 1.0, 0.6]])
# Lines that are complete, that hide a few cells, most, and all.
HIDDEN = np.array([[0, 0, 0, 0, 1], [0, 0, 1, 1, 1], [0, 0, 0, 1, 1]], bool)


def by_hand(scores, loadings):
    """Both scales free, and one rank more than the builders would allow."""
    with pm.Model() as model:
        sides = [
            pm.Normal(name, 0, scale, shape=shape)
            if kind == "normal"
            else pm.Exponential(name, scale=scale, shape=shape)
            for name, kind, shape, scale in (
                ("scores", scores, (3, 4), pm.LogNormal("first", 0, 0.5)),
                ("loadings", loadings, (4, 5), pm.Gamma("second", 4, 4)),
            )
        ]
        sigma = pm.Deterministic("sigma", pm.Gamma("precision", 3, 3) ** -0.5)
        LowRankNormal("x", *sides, sigma, observed=pm.Data("cells", np.ones(X.shape)))
    return model


def statistics(draws, data):
    u, v = draws["scores"], draws["loadings"]
    means, sigma = u @ v, draws["sigma"]
    values = {name: value for name, value in draws.items() if value.ndim == 1}
    values |= {f"mean {at}": means[:, *at] for at in [(0, 0), (1, 2), (2, 2), (0, 4)]}
    sizes = np.abs(u).sum((1, 2)), np.abs(v).sum((1, 2))
    for name in {"loading_sd", "loading_mean", "second"} & draws.keys():
        values["loadings over their scale"] = sizes[1] / draws[name]
    return values | {
        "score": u[:, 0, 0],
        "loading": v[:, 1, 3],
        "scores": sizes[0] / draws.get("first", 1),
        "loadings": sizes[1],
        "balance": np.abs(u[..., 0]).sum(1) / np.abs(v[:, 0]).sum(1),
        "overlap of scores": (u[..., 0] * u[..., 1]).sum(1),
        "overlap of loadings": (v[:, 0] * v[:, 1]).sum(1),
        "errors": np.nansum((data - means) ** 2, axis=(1, 2)) / sigma**2,
    }


MODELS = {
    "pmf": lambda: bz.build("pmf", X, rank=2),
    "nmf": lambda: bz.build("nmf", X, rank=2),
    "normal, free scales": lambda: by_hand("normal", "normal"),
    "one side positive": lambda: by_hand("exponential", "normal"),
    "fixed scores": lambda: bz.build("nmf", X, rank=2, priors={"scores": [[1, 2], [3, 1], [0, 1]]}),
}


@pytest.mark.parametrize("count", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", MODELS)
def test_joint_distribution(case, count):
    model = MODELS[case]()
    (step,) = bz.steps_for(model)
    assert len(step.vars) == len(model.free_RVs)

    def measure(draws, data):
        fixed = (
            {"scores": np.tile(model["scores"].eval(), (count, 1, 1))} if "fixed" in case else {}
        )
        return statistics(draws | fixed, data)

    shifts, moved = joint_test(model, step, measure, hide=HIDDEN, count=count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.99


def test_the_joint_test_sees_a_wrong_prior(monkeypatch):
    model = MODELS["pmf"]()
    (step,) = bz.steps_for(model)
    laws = step.graph.laws
    monkeypatch.setattr(step.graph, "laws", lambda *given: laws(*given) + np.array([0, 1, 0, 0]))
    assert max(joint_test(model, step, statistics, hide=HIDDEN, count=400)[0].values()) > LIMIT


@pytest.mark.parametrize(("slope", "precision"), [(2, 3), (0, 1), (-1, 0.5), (-1e4, 2), (-3, 0)])
def test_positive_normal(slope, precision):
    rng = np.random.default_rng(0)
    draws = [positive_normal(rng, slope, precision) for _ in range(4000)]
    law = stats.expon(scale=-1 / slope) if slope < -2 else None
    if law is None:
        sd = precision**-0.5
        law = stats.truncnorm(-slope * sd, np.inf, slope / precision, sd)
    assert stats.kstest(draws, law.cdf).pvalue > 0.001


@pytest.mark.parametrize("name", ["pmf", "nmf"])
def test_reports_the_graphs_likelihood(name):
    model = MODELS[name]()
    (step,) = bz.steps_for(model)
    point, _ = step.step(initial_point(model))
    expected = model.compile_logp(model["x"], mode="FAST_COMPILE")(point)
    assert step.report["log_likelihood"][0] == pytest.approx(expected, rel=1e-10)


def assert_agrees_with_nuts(model, sampler):
    runs = [bz.sample(model, 1000, tune=500, random_seed=1, method=m) for m in ("auto", "nuts")]
    assert runs[0]["posterior"].attrs["sampler"] == sampler
    ours, nuts = (
        np.dstack(
            [
                (draws["scores"].values @ draws["loadings"].values).reshape(4, 1000, -1),
                np.log(draws["sigma"]),
                np.log(draws["strength"]),
            ]
        )
        for draws in (run["posterior"] for run in runs)
    )
    assert max(z_between(ours[..., i], nuts[..., i]) for i in range(ours.shape[-1])) < LIMIT


@pytest.mark.parametrize("name", ["pmf", pytest.param("nmf", marks=pytest.mark.slow)])
def test_agrees_with_nuts(name):
    assert_agrees_with_nuts(MODELS[name](), "low_rank")


@pytest.mark.slow
def test_an_edited_graph_stays_exact():
    with MODELS["nmf"]() as model:
        pm.Potential("pull", -4 * (model["scores"][0, 0] - 2) ** 2)
    assert_agrees_with_nuts(model, "low_rank + nuts")


@pytest.mark.parametrize(
    "prior", ["Normal(1, 1)", "Normal(0, [1, 2])", "Laplace(0, 1)", "HalfNormal(1)"]
)
def test_declines_a_prior_that_it_does_not_know(prior, caplog):
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        (step,) = bz.steps_for(bz.build("pmf", X, rank=2, priors={"scores": prior}))
    assert "scores (" in caplog.text
    assert len(step.vars) == 3
