"""The collapsed sampler of `panel_ridge`, against its graph."""

import numpy as np
import pytest

import bayeszoo as bz
from bayeszoo.datasets.firms import firms
from bayeszoo.inference.diagnostics import elements
from bayeszoo.inference.kernels.panel.collapsed import sweeps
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


@pytest.mark.slow
def test_agrees_with_nuts():
    own, nuts = (
        elements(
            bz.fit(
                "panel_ridge", firms(25, 5), method=method, draws=3000, random_seed=1, **OPTIONS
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
        ({"errors": "t"}, False),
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
