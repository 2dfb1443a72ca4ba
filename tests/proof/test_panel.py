"""The collapsed sampler of `panel_ridge`, against its graph."""

import numpy as np
import pytest
from scipy import special, stats

import bayeszoo as bz
from bayeszoo.datasets.firms import firms
from bayeszoo.inference.diagnostics import elements
from bayeszoo.inference.kernels.panel.collapsed import sweeps
from bayeszoo.inference.kernels.panel.heavy import heavy_sweeps
from bayeszoo.models.economics._panels import collapsed
from bayeszoo.models.economics._panels.collapsed import Equation, suits
from tests.proof.harness import LIMIT, constrained, joint_draws, paired_z, slow, z_between

OPTIONS = bz.example("panel_ridge")[1]
SMALL = firms(6, 5).drop([4, 8, 9]).assign(investment=lambda t: t["investment"] / 2)


def shifts(name, count=500, spoil=lambda linear: linear, **options):
    """Geweke's test: parameters and data from the graph, then sweeps given those data."""
    model, rng = bz.build("panel_ridge", SMALL, **OPTIONS | options), np.random.default_rng(0)
    drawn, own = joint_draws(model, count, rng), Equation.of(model, name)
    truth = constrained(model, drawn)
    scales = [
        truth[rv.name] if rv is not None else np.full(count, x)
        for rv, x in zip(own.scales, own.typical, strict=True)
    ]
    theta = [(truth[b.variable.name] - b.centre).reshape(count, -1) @ b.basis.T for b in own.blocks]
    before = np.column_stack([*scales, *theta])
    after, misfit = before.copy(), np.empty((2, count))
    for i in range(count):
        model["initial_values"].set_value(drawn["initial"][i])
        model["later_values"].set_value(drawn["y"][i])
        ends = model["ends"].get_value() if name == "y" else None
        products, *_ = collapsed._classes(collapsed._columns(model, name, own.blocks), ends)
        sweeps(rng, spoil(own.linear._replace(products=products)), after[i], 4, 1)
        for j, state in enumerate((before[i], after[i])):
            misfit[j, i] = (left := np.r_[state[3:], -1]) @ products.sum(0) @ left / state[0] ** 2
    ratios = [abs(x[:, 3]) / (x[:, 0] * x[:, 2]) for x in (before, after)]
    assert (before != after)[
        :, [*(rv is not None for rv in own.scales), *[True] * (before.shape[1] - 3)]
    ].all()
    return [paired_z(*pair) for pair in (*zip(before.T, after.T, strict=True), misfit, ratios)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("y", {}),
        slow("initial", {}),
        slow("y", {"ridge": "single", "effects": "random", "priors": {"sigma": "Gamma(3, 2)"}}),
        slow("y", {"ridge": "none", "priors": {"rho": 0.3, "effect_sd": "Uniform(0.5, 2)"}}),
    ],
)
def test_joint_distribution(name, options):
    assert max(shifts(name, 300 if not options else 1000, **options)) < LIMIT


@pytest.mark.slow
def test_the_joint_test_catches_a_planted_error():
    assert max(shifts("y", spoil=lambda linear: linear._replace(counts=linear.counts + 1))) > LIMIT


def heavy_shifts(count=1000, spoil=lambda tails: tails, **options):
    """The same under t errors. The effects that the graph integrates out are drawn on a grid."""
    model = bz.build("panel_ridge", SMALL, errors="t", **OPTIONS | options)
    rng, own = np.random.default_rng(0), Equation.of(model, "y")
    truth, (tails, excess, _) = (
        constrained(model, drawn := joint_draws(model, count, rng)),
        own.heavy,
    )
    scales = [
        truth[rv.name] if rv is not None else np.full(count, x)
        for rv, x in zip([*own.scales, excess], [*own.typical, 0.0], strict=True)
    ]
    theta = [(truth[b.variable.name] - b.centre).reshape(count, -1) @ b.basis.T for b in own.blocks]
    before = np.column_stack([*scales[:3], *theta, scales[3]])
    after, misfit, lengths = before.copy(), np.empty((2, 2, count)), np.diff(tails.ends, prepend=0)
    for i in range(count):
        model["initial_values"].set_value(drawn["initial"][i])
        model["later_values"].set_value(drawn["y"][i])
        rows = np.array(collapsed._columns(model, "y", own.blocks).T, order="C")
        (sigma, spread), nu = before[i, :2], tails.least + before[i, -1]
        effects = np.empty(len(lengths))
        for k, left in enumerate(np.split(rows @ np.r_[-before[i, 3:-1], 1], tails.ends[:-1])):
            low = max(left.min() - 20 * sigma, -7 * spread)
            nodes = np.linspace(low, min(left.max() + 20 * sigma, 7 * spread), 1000)
            logs = np.log1p(((left[:, None] - nodes) / sigma) ** 2 / nu).sum(0) * (nu + 1)
            effects[k] = rng.choice(nodes, p=special.softmax(-(logs + (nodes / spread) ** 2) / 2))
        for j, state in enumerate((before[i], after[i])):
            if j:
                heavy_sweeps(
                    rng, own.linear, spoil(tails._replace(rows=rows)), state, effects, 4, 1
                )
            errors = (rows @ np.r_[-state[3:-1], 1] - effects.repeat(lengths)) / state[0]
            tail = stats.t.sf(abs(errors), tails.least + state[-1])
            misfit[:, j, i] = np.log(tail).mean(), abs(effects).mean() / state[1]
    ratios = [abs(x[:, 3]) / (x[:, 0] * x[:, 2]) for x in (before, after)]
    moving = (
        [rv is not None for rv in own.scales],
        [True] * len(own.linear.sds),
        [excess is not None],
    )
    assert ((before != after) == np.concatenate(moving)).all()
    return [paired_z(*pair) for pair in (*zip(before.T, after.T, strict=True), *misfit, ratios)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Nickell")
@pytest.mark.parametrize(
    "options",
    [
        {"priors": {"nu_excess": "Gamma(2, 1)"}},
        {"ridge": "single", "priors": {"nu": "Uniform(1.5, 6)", "sigma": 1}},
        {"ridge": "none", "effects": "fixed", "priors": {"nu": 3}},
    ],
)
def test_joint_distribution_under_t_errors(options):
    assert max(heavy_shifts(**options)) < LIMIT


@pytest.mark.slow
def test_that_test_catches_a_planted_error():
    assert (
        max(heavy_shifts(300, lambda tails: tails._replace(least=30.0), priors={"nu": 2})) > LIMIT
    )


@pytest.mark.slow
@pytest.mark.parametrize("errors", ["normal", "t"])
def test_agrees_with_nuts(errors):
    table, options = firms(25, 5), OPTIONS | {"errors": errors}
    if errors == "t":
        table.loc[[7, 33, 34, 90], "investment"] += 3 * table["investment"].std()
    own, nuts = (
        elements(
            bz.fit(
                "panel_ridge", table, method=method, draws=3000, random_seed=1, **options
            ).quantities()
        )
        for method in ("collapsed", "nuts")
    )
    assert max(z_between(own[name], nuts[name]) for name in own) < LIMIT
    spreads = [[abs(draws[name] - own[name].mean()) for draws in (own, nuts)] for name in own]
    assert max(z_between(*pair) for pair in spreads) < LIMIT


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"errors": "t"}, True),
        ({"errors": "t", "priors": {"nu_excess": "Weibull(2, 9)"}}, False),
        ({"priors": {"rho": "Beta(2, 2)"}}, False),
        ({"priors": {"alpha_scaled": "StudentT(3)"}}, False),
        ({"priors": {"alpha_scaled": "Normal(0, 1)"}}, False),
        ({"priors": {"alpha_scaled": 1}}, False),
        ({"priors": {"y_sd": "HalfNormal(1)"}}, False),
        ({"priors": {"beta": "Normal(0, 1)", "sigma": 2}}, True),
    ],
)
def test_leaves_other_priors_to_nuts(options, expected):
    assert suits(bz.build("panel_ridge", SMALL, **OPTIONS | options)) == expected
