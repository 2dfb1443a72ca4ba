"""The step for belief networks samples its graph's posterior, move by move."""

import logging
from functools import cache
from itertools import permutations, product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.distributions.belief_rows import active_units, unit_values
from bayeszoo.distributions.dag import reach
from bayeszoo.inference.graph import over_draws, point_function
from bayeszoo.inference.kernels.belief.chain import Plan
from bayeszoo.inference.starts import initial_point
from tests.proof.harness import (
    LIMIT,
    constrained,
    joint_draws,
    joint_test,
    mean_and_error,
    z_between,
)

X = pd.DataFrame(
    [[0.9, 1.1, 0.2], [-1.2, -0.8, 1.3], [0.1, 0.4, -1.0], [1.0, 0.3, 0.6], [-0.9, -1.4, -0.7]],
    columns=list("abc"),
)
HIDDEN = np.eye(5, 3, dtype=bool)
CROWDED = {"alpha": "Gamma(6, 2)"}
NO_MOVES = Plan(False, False, False, 0, 0, 0, 0)


def cascade(**options):
    return bz.build("cascading_ibp", X, **{"layers": 3, "truncation": 2} | options)


def chefs(**options):
    return bz.build("indian_chefs", X, **{"truncation": 3} | options)


def features(draws, visible):
    """Of the whole graph, of its active part, and of the parameters."""
    edges = draws["edges"]
    active = active_units(edges, visible)
    used, weights = edges * active[:, None], draws["weights"]
    values = {name: value for name, value in draws.items() if value.ndim == 1}
    values |= {
        "units": active.sum(1),
        "edges": used.sum((1, 2)),
        "idle edges": (edges - used).sum((1, 2)),
        "paths": reach(used).sum((1, 2)),
        "hidden edges": used[:, :, visible:].sum((1, 2)),
        "visible edges": used[:, :visible, :visible].sum((1, 2)),
        "edges into the first": used[:, :, 0].sum(1),
        "last slot": active[:, -1] + 2 * edges[:, -1, 0],
        "weights": (used * weights**2).sum((1, 2)) - 4 * used.sum((1, 2)),
        "weight": weights[:, -1, 0],
        "bias": (active * (draws["bias"] ** 2 - 1)).sum(1),
        "precision": draws["precision"][:, 1],
        "noise": (active[:, None] * (draws["noise"] ** 2 - 1))[..., visible:].sum((1, 2)),
        "noise of a gap": draws["noise"][:, 0, 0],
    }
    if "hidden_precision" in draws:
        values["hidden precision"] = (active[:, visible:] * (draws["hidden_precision"] - 1)).sum(1)
    if "reputation" in draws:
        values["reputation"] = draws["reputation"][:, 0]
        values["reputations"] = (active * (draws["reputation"] - 0.5)).sum(1)
        values["idle reputations"] = (~active * (draws["reputation"] - 0.5)).sum(1)
    return values


def shifts_of(model, plan, count, steps=1):
    (step,) = bz.steps_for(model)
    assert len(step.vars) == len(model.free_RVs)
    step.plan, step.sweeps = plan, 4

    def statistics(draws, data):
        errors = data - X.mean().to_numpy() - draws["bias"][:, None, :3] * X.std(ddof=0).to_numpy()
        spread = np.nansum(errors**2 * draws["precision"][:, None], (1, 2))
        loading = (draws["edges"] * draws["weights"])[:, None, 3:, 1] * draws["noise"][..., 3:]
        drive = np.nansum(loading.sum(-1) * errors[..., 1], 1)
        return features(draws, 3) | {"spread": spread, "drive": drive}

    def keep(draws, data):
        """A masked cell lives on as its noise, through which it has driven its children."""
        noise, linear = draws["noise"].copy(), step.graph.linear
        roots = np.sqrt(np.hstack([draws["precision"], draws["hidden_precision"]]))
        cells = (data - X.mean().to_numpy()) / X.std(ddof=0).to_numpy()
        for i, (weights, bias) in enumerate(
            zip(draws["edges"] * draws["weights"], draws["bias"], strict=True)
        ):
            values = unit_values(weights, bias, noise[i] / roots[i], cells[i], linear)
            errors = values - bias - (values if linear else np.tanh(values / 2)) @ weights
            noise[i, :, :3][HIDDEN] = (errors * roots[i])[:, :3][HIDDEN]
        return {"noise": noise}

    return joint_test(model, step, statistics, hide=HIDDEN, keep=keep, count=count, steps=steps)


CASES = {
    "cascade": lambda: cascade(priors=CROWDED),
    "plain linear cascade": lambda: cascade(extended=False, activation="linear", priors=CROWDED),
    "chefs": lambda: chefs(priors={"gamma": "Gamma(6, 2)"}),
    "pinned linear chefs": lambda: chefs(inputs="a", outputs="c", activation="linear"),
}


@pytest.mark.parametrize("count", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES)
def test_joint_distribution(case, count):
    shifts, moved = shifts_of(CASES[case](), Plan(), count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.5, moved


ALONE = {
    "flips": {"flips": True},
    "tweaks": {"tweaks": 30, "toggles": True},
    "reranks": {"reranks": True},
    "births": {"births": 30},
    "replacements": {"replacements": 100},
    "reversals": {"reversals": 10},
}


@pytest.mark.slow
@pytest.mark.parametrize("move", ALONE)
@pytest.mark.parametrize("case", ["cascade", "chefs"])
def test_joint_distribution_of_each_move(case, move):
    shifts, _ = shifts_of(CASES[case](), NO_MOVES._replace(**ALONE[move]), 10_000, steps=3)
    assert max(shifts.values()) < LIMIT, shifts


def test_the_joint_test_sees_a_wrong_prior(monkeypatch):
    from bayeszoo.inference.steps.belief import BeliefStep

    read = BeliefStep._read_prior
    monkeypatch.setattr(BeliefStep, "_read_prior", lambda *a: read(*a)._replace(weight_sd=1.5))
    assert max(shifts_of(CASES["cascade"](), Plan(), 200)[0].values()) > LIMIT


def chains(model, plan, draws, start=None, sweeps=8):
    """The variables of four chains, by (chain, draw)."""
    (step,) = bz.steps_for(model)
    step.plan, step.sweeps, runs = plan, sweeps, []
    for chain in range(4):
        step.setup_chain(np.random.default_rng(chain), 0, 0)
        values = step.run(initial_point(model, start), draws + 50)
        runs.append({name: value[50:] for name, value in values.items()})
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


@pytest.mark.parametrize("name", ["cascading_ibp", "indian_chefs"])
def test_returns_the_prior_without_data(name):
    model = bz.build(name, X.iloc[:2], truncation=5)
    model["columns"].set_value(np.full((2, 3), np.nan))
    ours = features(constrained(model, chains(model, Plan(), 1000)), 3)
    forward = features(constrained(model, joint_draws(model, 4000, np.random.default_rng(0))), 3)
    shifts = {key: z_between(*(d[key].reshape(4, -1) for d in (ours, forward))) for key in ours}
    assert max(shifts.values()) < LIMIT, shifts
    assert np.mean(np.diff(ours["units"]) != 0) > 0.4


def log_evidence(active, cells):
    """Of a linear network with these edges, by 16 runs of quasi-Monte Carlo over its priors."""
    units, visible, arcs = len(active), cells.shape[1], np.nonzero(active)
    u = np.vstack([stats.qmc.Sobol(len(arcs[0]) + units, rng=i).random(2**11) for i in range(16)])
    weights = np.zeros((len(u), units, units))
    weights[:, *arcs] = stats.norm.ppf(u[:, units:], 0, 2)
    precision = stats.expon.ppf(u[:, :units])
    precision[:, :visible] = stats.gamma.ppf(u[:, :visible], 2, scale=2)
    paths = np.linalg.inv(np.eye(units) - weights)[..., :visible]
    cov, of_mean = paths.mT @ (paths / precision[..., None]), paths.mT @ paths
    # The biases shift only the rows' mean, which is 0.
    logs = -(len(cells) - 1) / 2 * np.linalg.slogdet(cov)[1]
    logs -= np.linalg.slogdet(cov + len(cells) * of_mean)[1] / 2
    logs -= np.einsum("nij,ij->n", np.linalg.inv(cov), cells.T @ cells) / 2
    return logsumexp(logs.reshape(16, -1), axis=1)


def shape_of(edges, visible):
    """The active graph, as bytes."""
    return (edges * active_units(edges, visible)[..., None, :]).astype(np.int8)


@cache
def enumerated(case):
    """A small linear model, and the posterior of its active graphs from the graph's own prior."""
    fixed = {"alpha": 1.5}
    if case == "cascade":
        table, fixed = X[["a", "b"]], fixed | {"beta": 1.0, "skip": 0.5}
        options = {"layers": 2, "truncation": 1}
    else:
        table, options = X[["a", "b", "c"][: 3 if case == "dags" else 2]], {"truncation": 0}
        fixed["phi"] = 1.0
        if case == "chefs":
            options, fixed["gamma"] = {"truncation": 1}, 1.0
    name = "cascading_ibp" if case == "cascade" else "indian_chefs"
    model = bz.build(name, table, activation="linear", priors=fixed, **options)
    units, visible = len(model.coords["unit"]), table.shape[1]
    free = np.argwhere(
        np.tri(units, k=-1) * (np.arange(units) >= visible)[:, None]
        if case == "cascade"
        else 1 - np.eye(units)
    )
    graphs = np.zeros((2 ** len(free), units, units), np.int8)
    graphs[:, *free.T] = list(product((0, 1), repeat=len(free)))
    value = model["edges"].type()
    orders = [None] if case == "cascade" else list(permutations(np.linspace(0.2, 0.8, units)))
    prior = 0
    for order in orders:  # the density depends on the reputations only by their order
        draws = {value: graphs}
        if order:
            draws[model["reputation"]] = np.tile(order, (len(graphs), 1))
        prior += np.exp(over_draws([pm.logp(model["edges"], value)], draws, len(graphs))[0]) / len(
            orders
        )
    assert prior.sum() == pytest.approx(1)
    shapes, place = np.unique(shape_of(graphs[prior > 0], visible), axis=0, return_inverse=True)
    cells = ((table - table.mean()) / table.std(ddof=0)).to_numpy()
    evidence = np.exp([log_evidence(shape, cells) for shape in shapes])
    return model, shapes, np.bincount(place, prior[prior > 0])[:, None] * evidence


@pytest.mark.parametrize(
    ("case", "moves", "start", "reached"),
    [
        ("cascade", {"flips": True}, [(2, 0), (3, 2)], 21),
        ("cascade", {"tweaks": 20, "toggles": True}, [(2, 0), (3, 2)], 21),
        ("cascade", {"reranks": True}, [(2, 0)], 2),
        ("cascade", {"births": 8}, [], 28),
        ("dags", {"flips": True, "reranks": True}, [], 25),
        ("dags", {"reversals": 4, "reranks": True}, [(0, 1), (1, 2)], 4),
        ("chefs", {"replacements": 20, "reranks": True}, [(0, 1)], 3),
        ("chefs", {"tweaks": 20, "toggles": True, "reranks": True}, [(2, 0)], 13),
        ("chefs", Plan()._asdict(), [], 16),
    ],
)
def test_each_move_keeps_the_enumerated_posterior(case, moves, start, reached):
    """Within the graphs that it can reach."""
    model, shapes, posterior = enumerated(case)
    edges = np.zeros(shapes.shape[1:], np.int8)
    for edge in start:
        edges[edge] = 1
    initial = {"edges": edges, "weights": edges + 0.1}
    if case != "cascade":
        initial["reputation"] = (1 + reach(edges).sum(1) + np.arange(len(edges)) / 10) / 5
    drawn = chains(model, NO_MOVES._replace(**moves), 3000, initial)["edges"]
    visits = (shape_of(drawn, len(model.coords["column"]))[:, None] == shapes).all((2, 3))
    met = visits.any(0)
    assert visits.any(1).all()
    assert met.sum() == reached
    exact = posterior[met] / posterior[met].sum(0)
    means, errors = np.transpose([mean_and_error(own.reshape(4, -1)) for own in visits.T[met]])
    errors = np.hypot(errors, stats.sem(exact, axis=1))
    assert np.max(abs(means - exact.mean(1)) / errors) < LIMIT


@pytest.mark.parametrize("case", ["cascade", "chefs"])
def test_reports_the_graphs_likelihood(case):
    model = CASES[case]()
    model["columns"].set_value(np.where(HIDDEN, np.nan, X))
    (step,) = bz.steps_for(model)
    step.setup_chain(np.random.default_rng(0), 0, 0)
    graph = point_function(model, {"cells": pm.logp(model["x"], model["columns"])})
    point = initial_point(model)
    for _ in range(10):
        point, (report,) = step.step(point)
        assert report["log_likelihood"] == pytest.approx(graph(point)["cells"].sum(), rel=1e-8)


@pytest.mark.parametrize(
    "priors", [{"weights": "Laplace(0, 1)"}, {"precision": 4}, {"noise": "Normal(0, 2)"}]
)
def test_declines_the_whole_network_if_it_cannot_draw_a_part(priors, caplog):
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        (flips,) = bz.steps_for(cascade(priors=priors))
    assert isinstance(flips, pm.BinaryGibbsMetropolis)
    assert "edges is left to single flips" in caplog.text
