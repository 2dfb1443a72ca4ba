"""The Gibbs sampler of `crop_insurance`, against its graph."""

from functools import cache

import numpy as np
import pymc as pm
import pytest

import bayeszoo as bz
from bayeszoo.datasets.harvests import harvests
from bayeszoo.inference.graph import over_draws
from bayeszoo.models.economics._crops import noise, shared
from bayeszoo.models.economics._crops.reading import COEFFICIENTS, suits
from bayeszoo.models.economics._crops.sampler import Chains
from tests.proof.harness import LIMIT, constrained, joint_draws, paired_z

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:With only 4 years")]

SMALL = harvests(5, 5, 3).query("year != 2022")[1:]
SMALL["rain"] = np.random.default_rng(0).normal(SMALL["year"] % 3, 1)
BORDERS = {"R1": ["R2"], "R2": ["R1", "R3"], "R3": ["R2", "bare"], "bare": ["R3"]}
FAILING = {"intercept": "Normal(1800, 300)", "wipeout": "Beta(2, 60)"}
REGIONS = {"region": "region", "covariates": ["rain"]}
CASES = {
    "plain": {"priors": {"trend": 100, "farm_sd": "Gamma(3, 0.01)"}},
    "regions": REGIONS | {"wipeouts": True, "priors": FAILING},
    "borders": REGIONS | {"neighbours": BORDERS, "persistence": True},
    "places": REGIONS | {"x": "x", "y": "y"},
    "mixture": {"region": "region", "noise": "dp", "wipeouts": True}
    | {"priors": FAILING | {"intercept": "Normal(2800, 300)", "concentration": "Gamma(4, 3)"}},
}


@cache
def drawn(case, count=1500):
    """The graph, and parameters and yields from it."""
    model = bz.build("crop_insurance", SMALL, **CASES[case])
    assert suits(model)
    draws = joint_draws(model, count, np.random.default_rng(0))
    return model, constrained(model, draws), draws["yield"]


def restart(state, model, truth, yields):
    """Put a chain at each `truth`, with its own `yields`, whose zeros are in the same rows."""
    count, u, own, panel = len(yields), state.unknowns, state.shared, state.panel
    u.chains, u.tuning = count, False
    u._lengths.clear()
    u.update({name: truth.get(name, u[name][:1].repeat(count)).copy() for name in u})
    fixed = dict(zip(COEFFICIENTS[:2], own.mean[:2, None].repeat(count, 1), strict=True))
    common = [(fixed | truth)[name] for name in (*COEFFICIENTS, "weather") if name in model]
    own.common = np.column_stack(common)
    own.weather, own.regional = own.common[:, own.count :], np.zeros((count, 1, own.years))
    state.noise.z = truth.get("noise_z", np.zeros((count, 1))).copy()
    if "region_z" in truth:
        own.z = truth
        own.regional = np.add(*own._parts(u))
    state.means, table = own.means(), np.zeros((count, *panel.seen.shape))
    table[:, panel.order[model["farm_of"].get_value()], model["year_of"].get_value()] = yields
    state.noise.panel, state.noise.latent = panel._replace(yields=table), table.copy()
    state.noise.lost = (slice(None), *np.nonzero(panel.seen & (table[0] == 0)))

    # What the graph sums out is drawn given the rest.
    sds = np.column_stack([u["farm_sd"], u["farm_trend_sd"]])[:, None]
    effects = (sds * truth["farm_z"])[:, np.argsort(panel.order)]
    mean, own = state.means + effects @ state.farms.powers[:, :2].T, state.noise
    if "sticks" in truth:
        own.sticks, own.centres, own.widths = (truth[n] for n in ("sticks", "centres", "widths"))
        first = noise.COMPONENTS * np.arange(count)[:, None, None]
        own._assign(own._labels((table - mean) / own._by_farm()) + first)
    own._draw_lost(mean)


def statistics(model, draws, yields):
    """Some of each variable, and the graph's own density of each."""
    given = {model[name]: values for name, values in draws.items()}
    seen = {model["yields"]: yields}
    logs = [pm.logp(rv, rv if rv in given else model["yields"]) for rv in model.basic_RVs]
    found = dict(zip(model.basic_RVs, over_draws(logs, given | seen, len(yields)), strict=True))
    found = {f"logp {rv.name}": x.reshape(len(x), -1).sum(1) for rv, x in found.items() if rv.ndim}
    for name, values in draws.items():
        found |= {f"{name}[{at}]": values.reshape(len(values), -1)[:, at] for at in (0, -1)}
    return found


def shifts(case, sweeps=4):
    """Geweke's test. The replicates that have the same zeros run as the chains of one sampler."""
    model, truth, yields = drawn(case)
    state = Chains(model, 1, np.random.default_rng(1))
    before = {rv.name: truth[rv.name] for rv in model.free_RVs}
    after = {name: values.copy() for name, values in before.items()}
    pattern = np.unique(yields == 0, axis=0, return_inverse=True)[1]
    for chosen in (pattern == own for own in range(pattern.max() + 1)):
        with np.errstate(all="ignore"):
            restart(state, model, {n: v[chosen] for n, v in before.items()}, yields[chosen])
            for name, values in state.after(sweeps).items():
                after[name][chosen] = values
    for name, values in before.items():
        assert np.isclose(values, after[name]).mean() < 0.3, name
    first, second = (statistics(model, draws, yields) for draws in (before, after))
    return {name: paired_z(first[name], second[name]) for name in first}


@pytest.mark.parametrize("case", CASES)
def test_joint_distribution(case):
    found = shifts(case)
    assert max(found.values()) < LIMIT, max(found, key=found.get)


@pytest.mark.parametrize(
    ("case", "module", "name", "wrong"),
    [
        ("borders", shared, "normal_below", lambda limit, rng: rng.normal(size=limit.shape)),
        ("regions", noise, "log_lost", lambda failing, chance: failing + np.log1p(-chance)),
    ],
    ids=["the weather's halves are whole", "no zero is a wipeout"],
)
def test_the_joint_test_catches_a_planted_error(case, module, name, wrong, monkeypatch):
    monkeypatch.setattr(module, name, wrong)
    assert max(shifts(case).values()) > LIMIT
