"""The step for events samples its graph's posterior."""

import logging
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy.special import logsumexp, perm

import bayeszoo as bz
from bayeszoo.inference.graph import INTERPRETED, point_function
from bayeszoo.inference.starts import initial_point
from tests.proof.harness import LIMIT, joint_test, z_against

POSTS = pd.DataFrame(
    {
        "day": ["2020-01-01", "2020-01-01", "2020-01-02", "2020-01-02"],
        "who": [["ana"], ["ana", "bo"], ["cy"], []],
        "where": [["rome"], [], ["oslo"], ["oslo"]],
        "what": [["win", "win"], ["win"], ["fire"], ["fire", "smoke"]],
    }
)
LISTS = {"time": "day", "entities": "who", "places": "where", "keywords": "what"}
MOVES = {"reseats": (True, 0, 0), "deals": (False, 6, 0), "blocks": (False, 0, 6)}


@cache
def enumerated(slots):
    """The model, its partitions, and the log of their joint density with the tokens."""
    priors = {"alpha": 1, "beta": 0.5}
    model = bz.build("latent_event", POSTS, truncation=slots, priors=priors, **LISTS)
    labels = np.array([*product(range(min(slots, 4)), repeat=4)], np.int16)
    partitions = np.unique([pd.factorize(own)[0] for own in labels], axis=0).astype(np.int16)
    density = pytensor.function(model.value_vars, model.logp(), mode=INTERPRETED)
    logs = [density(own) + np.log(perm(slots, own.max() + 1)) for own in partitions]
    return model, partitions, np.array(logs)


def test_the_graph_has_the_known_posterior():
    _, partitions, logs = enumerated(10)
    chances = np.exp(logs - logsumexp(logs))
    assert len(partitions) == 15
    assert logsumexp(logs) == pytest.approx(-16.437832, abs=1e-6)
    events = [partitions[:, 0] == partitions[:, 1], partitions[:, 2] == partitions[:, 3]]
    found = np.array([*events, partitions.max(1) == 1]) @ chances
    assert found == pytest.approx([0.8261, 0.7764, 0.6770], abs=1e-4)


@pytest.mark.parametrize("slots", [10, 3])
@pytest.mark.parametrize("move", MOVES)
def test_each_move_alone_keeps_the_enumerated_posterior(move, slots):
    model, partitions, logs = enumerated(slots)
    (step,) = bz.steps_for(model)
    step.reseats, step.deals, step.blocks = MOVES[move]
    step.setup_chain(np.random.default_rng(0), 0, 0)
    labels = step.run(initial_point(model), 80_020)["event"][20:]
    together = [(own[:, :, None] == own[:, None]).reshape(-1, 16) for own in (labels, partitions)]
    visits = (together[0][:, None] == together[1]).all(-1).T
    pairs = zip(visits, np.exp(logs - logsumexp(logs)), strict=True)
    assert max(z_against(own.reshape(4, -1), chance) for own, chance in pairs) < LIMIT
    assert z_against((labels[:, 0] == slots - 1).reshape(4, -1), 1 / slots) < LIMIT


def joint_shifts(count, spoil=lambda step: None):
    posts = pd.concat([POSTS, POSTS.assign(day="2020-01-03"), POSTS[:1]], ignore_index=True)
    priors = {"alpha": "Gamma(2, 1)", "beta": "LogNormal(-1, 0.7)"}
    model = bz.build("latent_event", posts, truncation=5, collapse=False, priors=priors, **LISTS)
    (step,) = bz.steps_for(model)
    spoil(step)
    post, field = (model[name].get_value() for name in ("post_of", "field_of"))

    def statistics(draws, tokens):
        event = draws["event"]
        pairs = (event[:, post, None] == event[:, None, post]) & (field[:, None] == field)
        agree = pairs & (tokens[:, :, None] == tokens[:, None])
        return {
            "alpha": draws["alpha"],
            "clusters": draws["n_clusters"],
            "alpha by clusters": np.log(draws["alpha"]) * draws["n_clusters"],
            "label": event[:, 0],
            "together": pairs.sum((1, 2)),
            "agreement": agree.sum((1, 2)) / pairs.sum((1, 2)),
            "beta by agreement": np.log(draws["beta"][:, 3])
            * agree.sum((1, 2))
            / pairs.sum((1, 2)),
        } | {f"beta {f}": draws["beta"][:, f] for f in range(4)}

    return joint_test(model, step, statistics, count=count)


@pytest.mark.parametrize("count", [1500, pytest.param(20_000, marks=pytest.mark.slow)])
def test_joint_distribution(count):
    shifts, moved = joint_shifts(count)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.9  # a lone cluster gets its label back one time in five


def test_the_joint_test_sees_a_wrong_prior():
    def spoil(step):
        laws = step.graph.laws
        step.graph.laws = lambda *given: laws(*given) + np.array([0, 0.5, 0, 0])

    assert max(joint_shifts(300, spoil)[0].values()) > LIMIT


def test_reports_the_graphs_likelihood():
    model = bz.build("latent_event", bz.datasets.posts(60), time="posted", text="text")
    (step,) = bz.steps_for(model)
    graph = point_function(model, {"all": pm.logp(model["tokens"], model["codes"])})
    step.setup_chain(np.random.default_rng(0), 5, 5)
    point = initial_point(model)
    for _ in range(10):
        point, (report,) = step.step(point)
        assert report["log_likelihood"] == pytest.approx(graph(point)["all"], rel=1e-9)


def test_declines_a_concentration_that_something_else_reads(caplog):
    with bz.build("latent_event", POSTS, **LISTS) as model:
        pm.Potential("pull", -model["beta"].sum())
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        (step,) = bz.steps_for(model)
    assert set(step.var_names) == {"event", "alpha_log__"}
    assert "beta (the potential pull" in caplog.text
