"""Hidden layers: the graph and kernels against all paths, and the step against the graph."""

import logging
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayeszoo as bz
from bayeszoo.distributions import HiddenLayers
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.kernels.layers.stack import Series, filtered, infer, likeliest
from bayeszoo.models.hidden._layers.draws import Stacks
from tests.proof.harness import LIMIT, joint_test, z_between

pytestmark = pytest.mark.filterwarnings("ignore::bayeszoo.InputWarning")


def as_stack(starts, moves, mu, sigma, profiles, sizes):
    drawn = ([np.array(part)[None] for part in parts] for parts in (starts, moves))
    (stack,) = Stacks(*drawn, mu[None], sigma[None], np.array(profiles)[None], np.array(sizes))
    return stack


def test_two_binary_layers_have_their_known_values():
    starts, none = [[0.5, 0.5]] * 2, np.zeros((2, 0))
    moves = [[[[0.9, 0.1], [0.6, 0.4]], [[0.4, 0.6], [0.1, 0.9]]], [[0.9, 0.1], [0.2, 0.8]]]
    stack = as_stack(starts, moves, none, none, [[0.9, 0.1], [0.2, 0.8]], [2])
    series = Series.of(np.c_[[0.0, 1, 1]], np.array([2]), np.arange(3), np.arange(3))
    chances, terms = infer(series, stack, False)
    assert terms.sum() == pytest.approx(-2.205936, abs=1e-6)
    assert chances[2, 2:].sum() == pytest.approx(0.756289, abs=1e-6)


@pytest.mark.parametrize("rare", [1.0, 1e-200], ids=["products", "logs"])
@pytest.mark.parametrize("layers", [(3,), (3, 2), (2, 3, 2)])
def test_every_pass_agrees_with_all_paths(layers, rare):
    """Three slices: the first has two visits, the second none."""
    rng, depth = np.random.default_rng(0), len(layers)
    starts = [rng.dirichlet(np.ones(size)) for size in layers]
    moves = [rng.dirichlet(np.ones(k), (*layers[i + 1 : i + 2], k)) for i, k in enumerate(layers)]
    moves[-1][0, 0] *= rare
    moves[-1] /= moves[-1].sum(-1, keepdims=True)
    mu, sigma = rng.normal(size=(layers[0], 1)), rng.uniform(0.5, 1, (layers[0], 1))
    profiles = rng.dirichlet(np.ones(3), layers[0])
    cells, slices, follows = (
        np.array([[0.3, 2], [np.nan, 0], [-1, np.nan]]),
        np.array([0, 0, 2]),
        np.array([0, 1, 1]),
    )
    paths = np.array([*product(*[range(size) for size in layers] * 3)]).reshape(-1, 3, depth)
    prior = np.prod([starts[i][paths[:, 0, i]] for i in range(depth)], 0)
    for t, i in product((1, 2), range(depth)):
        prior *= moves[i][*paths[:, t, i + 1 : i + 2].T, paths[:, t - 1, i], paths[:, t, i]]
    normal = np.nan_to_num(stats.norm.pdf(cells[:, 0], mu, sigma), nan=1)
    emitted = normal * np.c_[profiles[:, [2, 0]], np.ones(layers[0])]
    masses = prior * np.cumprod([emitted[paths[:, t, 0], n] for n, t in enumerate(slices)], 0)
    joint = np.ravel_multi_index(paths.transpose(2, 1, 0), layers, order="F")

    parts = {"mu": mu, "sigma": sigma, "profiles": profiles, "sizes": [3]}
    law = HiddenLayers.dist(starts, moves, **parts, slices=slices, follows=follows)
    assert pm.logp(law, cells).eval(mode=INTERPRETED) == pytest.approx(np.log(masses[-1].sum()))
    stack, series = (
        as_stack(starts, moves, **parts),
        Series.of(cells, np.array([3]), slices, follows),
    )
    past, terms = filtered(series, stack)
    assert terms.cumsum() == pytest.approx(np.log(masses.sum(1)))
    for n, t in enumerate(slices):
        assert past[n] == pytest.approx(np.bincount(joint[t], masses[n]) / masses[n].sum())
    smoothed = [np.bincount(own, masses[-1]) / masses[-1].sum() for own in joint]
    assert infer(series, stack, True)[0] == pytest.approx(np.array(smoothed))
    assert likeliest(series, stack).tolist() == joint[:, masses[-1].argmax()].tolist()


VISITS = pd.DataFrame(
    {
        "who": [1] * 5 + [2] * 4 + [3],
        "when": [0, 1, 2, 2.2, 5, 0, 1, 2, 3, 0],
        "level": [0.1, 0.4, 1.9, 2.3, 0.2, 2.0, 2.4, np.nan, 0.5, 1.0],
        "sign": [*"aabcabcc", None, "a"],
    }
)


def built(**options):
    return bz.build("deep_dynamic_network", VISITS, subject="who", time="when", step=1, **options)


def statistics(draws, cells):
    values = {}
    for name, value in draws.items():
        flat = value.reshape(len(value), -1)
        values |= {f"{name} first": flat[:, 0], f"{name} last": flat[:, -1]}
    errors = (cells[:, :, None, 0] - draws["mu"][:, None, :, 0]) / draws["sigma"][:, None, :, 0]
    likeliest = np.nan_to_num(abs(errors)).argmin(-1)
    stay = np.diagonal(draws["moves_1"], 0, -2, -1).reshape(len(cells), -1).mean(1)
    chances = np.take_along_axis(draws["profiles"][:, 0], cells[:, :1, 1].astype(int), 1)[:, 0]
    return values | {
        "errors": np.nansum(np.min(errors**2, -1), 1),
        "runs": stay * ((likeliest[:, 1:] == likeliest[:, :-1]).mean(1) - 0.5),
        "start": np.take_along_axis(draws["start_1"], likeliest[:, :1], 1)[:, 0],
        "level": chances,
    }


@pytest.mark.parametrize("count", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options",
    [{"layers": [3]}, {}, {"layers": [2, 2, 3], "sparse": True, "priors": {"alpha": 2}}],
    ids=["flat", "two layers", "three, sparse"],
)
def test_joint_distribution(options, count):
    model = built(**options)
    (step,) = bz.steps_for(model)
    assert len(step.vars) == len(model.free_RVs)
    hide = VISITS[["level", "sign"]].isna().to_numpy()
    shifts, moved = joint_test(model, step, statistics, hide=hide, count=count, steps=1)
    assert max(shifts.values()) < LIMIT, shifts
    assert min(moved.values()) > 0.99


def test_the_joint_test_sees_a_wrong_prior():
    (step,) = bz.steps_for(model := built())
    read = step._read_prior
    step._read_prior = lambda: read()._replace(shapes=read().shapes + 1)
    assert max(joint_test(model, step, statistics, count=400, steps=1)[0].values()) > LIMIT


def test_holds_what_it_cannot_sample(caplog):
    with caplog.at_level(logging.WARNING, "bayeszoo"):
        (step,) = bz.steps_for(built(priors={"mu": "Laplace(0, 1)", "start_2": [0.3, 0.7]}))
    assert "mu (" in caplog.text
    assert len(step.vars) == 5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize("priors", [{}, {"mu": "Laplace(1, 1)"}], ids=["alone", "beside NUTS"])
def test_agrees_with_nuts(priors):
    model, found = built(layers=[2, 2], priors=priors), []
    for method in ("auto", "nuts"):
        draws = bz.sample(model, 2000, tune=500, random_seed=1, method=method)["posterior"]
        stays = [
            np.trace(draws[f"moves_{k}"], 0, -2, -1).reshape(4, 2000, -1).sum(-1) for k in (1, 2)
        ]
        spread = [
            np.ptp(draws[name].values, axis=2)[..., 0] for name in ("mu", "sigma", "profiles")
        ]
        found.append([*stays, *spread, draws["sigma"].values.sum((2, 3))])
    assert max(map(z_between, *found)) < LIMIT
