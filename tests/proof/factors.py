"""Small Poisson factor models for the proofs, and their exact posteriors."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln, logsumexp

import bayeszoo as bz
from bayeszoo.distributions import Buffet, Counts, LogLoadings
from bayeszoo.inference.kernels.factors.chain import Schedule
from bayeszoo.inference.starts import initial_point

STILL = Schedule(sweeps=1, pairs=0, scans=0, exchanges=0, restarts=0)
MOVES = {
    "scan": STILL._replace(scans=1),
    "exchange": STILL._replace(exchanges=2),
    "restart": STILL._replace(restarts=1),
    "pairs": STILL._replace(pairs=4),
}
"""Each move on z alone. The sweep in each still shares the counts out afresh."""


def buffet(rows, slots):
    return Buffet("z", pm.Gamma("alpha", 4, 2), shape=(rows, slots))


def count_model(
    prior=buffet, rows=6, columns=5, slots=4, scale=0.6, link="poisson", extras=False, held=()
):
    """`prior(rows, slots)` makes z. `extras` are views, exposures, baselines and a free shape."""
    constants = np.random.default_rng(0)
    with pm.Model() as model:
        z, view = prior(rows, slots), np.arange(columns) % 2 * extras
        shape = pm.LogNormal("shape", -0.5, 0.5) if extras else 0.5
        if "loadings" in held:
            rate = z @ constants.gamma(1, scale, (slots, columns))
        else:
            mean = pm.LogNormal("mean", np.log(scale), 0.7, shape=1 + extras)
            rate = z @ pt.exp(
                LogLoadings("log_loadings", shape, mean, view, shape=(slots, columns))
            )
        if "bias" in held:
            rate += constants.gamma(2, scale / 4, columns)
        else:
            rate += pm.Gamma("bias", 1.5, 3 / scale, shape=columns)
        if extras:
            rate += pm.Gamma("baselines", 0.7, 2 / scale, shape=(2, columns))[np.arange(rows) % 2]
            rate *= constants.uniform(0.3, 3, rows)[:, None]
        Counts("x", rate, link, observed=pm.Data("cells", np.ones((rows, columns))))
    return model


def hidden(rows=6, columns=5):
    """A mask of scattered cells and one whole row."""
    mask = np.random.default_rng(1).random((rows, columns)) < 0.35
    mask[2] = True
    return mask


def statistics(draws, data):
    """Of the parameters, and of how they sit with the data."""
    z, x, found = draws["z"], np.log1p(np.nan_to_num(data)), {}
    sizes, alike = z.sum(1), (z[:, 0] == z[:, 1]).sum(1)
    found |= {"used": (sizes > 0).sum(1), "ones": sizes.sum(1), "first slot": sizes[:, 0]}
    found |= {"largest": sizes.max(1), "single": (sizes == 1).sum(1), "alike": alike}
    found["overlap"] = (z.sum(2) ** 2).sum(1)
    totals = x.sum(2) - x.sum(2).mean(1, keepdims=True)
    found["z with data"] = (z.sum(2) * totals).sum(1)
    if "log_loadings" in draws:
        rates = np.log1p(z @ np.exp(draws["log_loadings"]))
        found |= {"rates": rates.sum((1, 2)), "misfit": ((rates - x) ** 2).sum((1, 2))}
    for name, values in draws.items():
        if name != "z":
            flat = values.reshape(len(values), -1)
            found |= {f"{name} {i}": flat[:, i] for i in (0, -1)[: flat.shape[1]]}
    return found


def fixed_model(x, prior, slots=2, shape=0.5, rate=1.0, bias=0.1):
    """The model that `log_likelihoods` enumerates."""
    with pm.Model() as model:
        logs = LogLoadings("log_loadings", shape, shape / rate, shape=(slots, x.shape[1]))
        total = prior(len(x), slots) @ pt.exp(logs)
        Counts("x", total + np.full(x.shape[1], bias) if bias else total, observed=pm.Data("c", x))
    return model


def log_likelihoods(x, slots=2, shape=0.5, rate=1.0, bias=0.1):
    """Every z, and log p(x | z) as a sum over all the ways to share the counts out."""
    every = np.array(list(itertools.product((0, 1), repeat=len(x) * slots)))
    every = every.reshape(-1, len(x), slots)
    total, sizes = np.zeros(len(every)), every.sum(1)[:, None]
    for column in x.T.astype(int):
        ways = [
            [w for w in itertools.product(range(count + 1), repeat=slots + 1) if sum(w) == count]
            for count in column
        ]
        shares = np.array(list(itertools.product(*ways)))  # (way, row, slot and bias)
        own, rest = shares[..., :-1].sum(1), shares[..., -1].sum(1)
        terms = gammaln(shape + own) - gammaln(shape) + shape * np.log(rate)
        terms = (terms - (shape + own) * np.log(rate + sizes)).sum(-1)
        terms += rest * np.log(bias or 1) - len(x) * bias - gammaln(shares + 1).sum((1, 2))
        possible = ((shares[..., :-1] > 0) <= every[:, None]).all((2, 3))
        total += logsumexp(np.where(possible & (bool(bias) | (rest == 0)), terms, -np.inf), 1)
    return every, total


def chains_of_z(model, schedule, draws=3000, chains=2):
    """Draws of z by (chain, draw, row, slot), from every feature on."""
    (step,) = bz.steps_for(model)
    step.schedule, step.cycles, point, runs = schedule, 1, initial_point(model), []
    for chain in range(chains):
        step.setup_chain(np.random.default_rng(chain), 0, 0)
        runs.append(step.run(point | {"z": np.ones_like(point["z"])}, draws)["z"])
    return np.array(runs)
