"""Ways to hold a sampler to its graph. Errors are measured in standard errors."""

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy.stats import rankdata

from bayeszoo.inference.graph import over_draws
from bayeszoo.inference.simulation import forward
from bayeszoo.inference.units import FORWARD

LIMIT = 4.0
"""Standard errors. A correct sampler exceeds this in one comparison in 16,000."""


def slow(*values):
    """A case for the long run. Most that compile a graph for NUTS are."""
    return pytest.param(*values, marks=pytest.mark.slow)


def joint_draws(model, count, rng):
    """Draws of the unconstrained variables and of the data, from the graph."""
    graphs = forward(model)
    outputs = {}
    for rv in model.basic_RVs:
        drawn, transform = graphs[rv.name], model.rvs_to_transforms[rv]
        value = drawn if transform is None else transform.forward(drawn, *drawn.owner.inputs)
        outputs[model.rvs_to_values[rv].name if rv in model.free_RVs else rv.name] = value
    values = pm.draw(list(outputs.values()), count, random_seed=rng, **FORWARD)
    return dict(zip(outputs, values, strict=True))


def constrained(model, draws):
    """The named variables under unconstrained `draws`."""
    variables = [*model.free_RVs, *model.deterministics]
    given = {value: draws[value.name] for value in model.value_vars}
    count = len(next(iter(given.values())))
    values = over_draws(model.replace_rvs_by_values(variables), given, count)
    return {v.name: value for v, value in zip(variables, values, strict=True)}


def paired_z(before, after):
    """How far the mean rank, and its spread, moved. Ranks tame the priors' heavy tails."""
    # A held variable comes back from its transform off in the last bit, more often one way.
    after = np.where(np.isclose(after, before, rtol=1e-13, atol=0), before, after)
    ranks = rankdata(np.concatenate([before, after])).reshape(2, -1) / len(before) - 1
    changes = np.stack([ranks[1] - ranks[0], np.abs(ranks[1]) - np.abs(ranks[0])])
    error = changes.std(axis=1) / np.sqrt(len(before))
    return float(np.max(np.abs(changes.mean(axis=1)) / np.maximum(error, 1e-12)))


def joint_test(model, step, statistics, *, hide=None, keep=None, count=1000, steps=4, seed=0):
    """Geweke's test, as independent replicates: a correct step maps the joint law to itself.

    Each replicate draws parameters and data from the graph and steps the parameters. `statistics`
    maps draws of the variables and the data to a dict of numbers by replicate; `hide` masks cells.
    If the graph has variables for masked cells, `keep(draws, data)` gives their values.
    Returns each statistic's shift in standard errors, and how often each variable moved.
    """
    rng = np.random.default_rng(seed)
    (observed,) = model.observed_RVs
    value = model.rvs_to_values[observed]
    container = value.owner.inputs[0] if value.owner else value  # PyMC may have cast it
    before = joint_draws(model, count, rng)
    data = before.pop(observed.name)
    if keep is not None:
        before |= keep(constrained(model, before), data)
    if hide is not None:
        data[:, hide] = np.nan if data.dtype.kind == "f" else -1
    after = {name: values.copy() for name, values in before.items()}
    for i in range(count):
        container.set_value(data[i].astype(container.dtype))
        step.setup_chain(rng, 0, 0)
        for name, values in step.run({n: v[i, ...] for n, v in before.items()}, steps).items():
            after[name][i] = values[-1]
    first, second = (statistics(constrained(model, draws), data) for draws in (before, after))
    shifts = {name: paired_z(first[name], second[name]) for name in first}
    moved = {
        value.name: np.mean(
            (np.abs(before[value.name] - after[value.name]) > 1e-6).reshape(count, -1).any(axis=1)
        )
        for value in step.vars
    }
    return shifts, moved


def mean_and_error(draws):
    """The mean of a (chain, draw) array and its Monte Carlo standard error."""
    draws = np.asarray(draws, float)
    error = array_stats.mcse(draws) if np.ptp(draws) else 0.0
    return draws.mean(), float(error)


def z_against(draws, truth):
    """Standard errors between the mean of (chain, draw) `draws` and an exact value."""
    mean, error = mean_and_error(draws)
    return abs(mean - truth) / max(error, 1e-12)


def z_between(first, second):
    """Standard errors between the means of two (chain, draw) arrays."""
    (a, a_error), (b, b_error) = mean_and_error(first), mean_and_error(second)
    return abs(a - b) / max(np.hypot(a_error, b_error), 1e-12)
