"""`method="advi"`: independent draws from a normal law that is fitted to any continuous graph."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.random.op import RandomVariable
from threadpoolctl import threadpool_limits

from bayeszoo.errors import InputError, check_count, some
from bayeszoo.inference import psis
from bayeszoo.inference.ascent import Ascent
from bayeszoo.inference.chains import Trace, Watch, join, watching
from bayeszoo.inference.diagnostics import Optimisation
from bayeszoo.inference.elbo import Density, Normal
from bayeszoo.inference.gradient import compiled_gradient, joined, parted
from bayeszoo.inference.graph import (
    Point,
    operation,
    parents,
    upstream,
)
from bayeszoo.inference.record import Record
from bayeszoo.inference.sampling import InitialValues, generator
from bayeszoo.inference.starts import flaw_finder, initial_point
from bayeszoo.registry import Method

MOST_FULL_RANK = 500
"""Values, since a step costs their number squared and more steps are needed."""

_STARTS = 4
_STEPS_A_START = 100  # about what trying one costs
_BLOCK = 25  # draws of each chain
_REDRAWS = 200
_JUMPS = ("Floor", "Ceil", "Sign", "Trunc", "RoundHalfToEven", "RoundHalfAwayFromZero")
_NO_GRADIENT = (NullTypeGradError, NotImplementedError, MethodNotDefined)


def _lacks_gradient(names: Sequence[str], reason: str) -> InputError:
    return InputError(f"Method 'advi' needs a gradient, and {some(names)} has none: {reason}.")


def _jumps(variable: Any) -> bool:
    """Whether it is a step function of its inputs. A discrete law is not: its density is smooth."""
    if not variable.owner or isinstance(variable.owner.op, RandomVariable | SymbolicRandomVariable):
        return False
    return operation(variable) in _JUMPS or getattr(variable, "dtype", "f")[0] in "biu"


def _check_graph(model: pm.Model) -> None:
    if not model.free_RVs:
        raise InputError("Every variable of the model is fixed, so there is nothing to sample.")
    if model.discrete_value_vars:
        name = model.discrete_value_vars[0].name
        raise InputError(f"Method 'advi' cannot fit {name!r}, which is discrete.")
    # PyTensor gives a jump the gradient 0, so such a variable would quietly keep its prior.
    terms = [*model.potentials, *(own for rv in model.basic_RVs for own in rv.owner.inputs)]
    jumps = {
        (own.owner, place)
        for own in upstream(model, terms)
        if _jumps(own)
        for place in range(len(own.owner.inputs))
    }
    if blind := parents(model, *terms) - parents(model, *terms, cut=jumps):
        raise _lacks_gradient(sorted(rv.name for rv in blind), "the density only jumps with it")


def _has_gradient(logp: Any, value: Any) -> bool:
    try:
        pytensor.grad(logp, value, disconnected_inputs="ignore")
    except _NO_GRADIENT:
        return False
    return True


def _gradient(model: pm.Model, point: Point) -> Any:
    try:
        return compiled_gradient(model, point)
    except _NO_GRADIENT:
        logp, values = model.logp(), model.rvs_to_values
        if lacking := [rv.name for rv in model.free_RVs if not _has_gradient(logp, values[rv])]:
            raise _lacks_gradient(lacking, "it passes through an operation without one") from None
        raise


def _evaluated(gradient: Any, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """See `Density`."""
    heights, slopes = np.full(len(positions), -np.inf), np.zeros(positions.shape)
    for row in np.flatnonzero(np.isfinite(positions).all(1)):
        try:
            heights[row], slopes[row] = gradient(np.ascontiguousarray(positions[row]))
        except (np.linalg.LinAlgError, ZeroDivisionError):
            continue
    failed = ~(np.isfinite(heights) & np.isfinite(slopes).all(1))
    heights[failed], slopes[failed] = -np.inf, 0
    return heights, slopes


def _dispersed(
    ascent: Ascent, density: Density, home: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Starts about `home`, at which a mixture's components would all be alike."""
    scales, starts = ascent.scales(home), []
    for attempt in range(10 * _STARTS):
        start = home + scales * rng.uniform(-2, 2, len(home)) / 2 ** (attempt // _STARTS)
        if np.isfinite(density(start[None])[0][0]):
            starts.append(start)
        if len(starts) == _STARTS:
            break
    return starts


def _drawn(
    law: Normal, density: Density, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int]:
    """Draws that have a density, the log of that over the law's, and how many had none."""
    positions, ratios, failures = np.empty((count, len(law.mean))), np.full(count, -np.inf), 0
    constant = law.log_volume + len(law.mean) * np.log(2 * np.pi) / 2
    for _ in range(_REDRAWS):
        wanted = np.flatnonzero(np.isinf(ratios))
        noise = rng.standard_normal((len(wanted), len(law.mean)))
        positions[wanted] = law.at(noise)
        ratios[wanted] = density(positions[wanted])[0] + (noise**2).sum(1) / 2 + constant
        if np.isfinite(ratios).all():
            return positions, ratios, failures
        failures += int(np.isinf(ratios).sum())
    raise InputError("Method 'advi' found no normal law whose draws have a density in this model.")


def advi(
    model: pm.Model,
    initvals: InitialValues = None,
    large: Collection[str] = (),
    *,
    draws: int,
    chains: int,
    random_seed: Any,
    progressbar: bool = True,
    full_rank: bool = False,
    steps: int = 10_000,
) -> xr.DataTree:
    """For a continuous graph: a normal law fitted by ADVI, with correlations if `full_rank`.

    It stops once it has converged, or after `steps`. The search begins at each of `initvals` if
    there are any, and the variables named in `large` are kept apart; see `LargeVariables`.
    """
    if not isinstance(full_rank, bool):
        raise InputError(f"Setting 'full_rank' must be True or False, not {full_rank!r}.")
    check_count("steps", steps, 1)
    _check_graph(model)
    given = initvals if isinstance(initvals, Sequence) else [initvals]
    points = [initial_point(model, own) for own in given if own is not None]
    point, rng = points[0] if points else initial_point(model), generator(random_seed)
    home = joined(model, point)
    if full_rank and len(home) > MOST_FULL_RANK:
        raise InputError(
            f"Method 'advi' takes at most {MOST_FULL_RANK} values at full rank, and this model has "
            f"{len(home):,}; leave 'full_rank' unset."
        )
    record = Record(model, point, large, (chains, draws))
    density = partial(_evaluated, _gradient(model, point))
    with watching(steps + draws, progressbar) as watch, threadpool_limits(1):
        with np.errstate(all="ignore"):
            ascent = Ascent(density, len(home), rng, watch)
            starts = [joined(model, own) for own in points] or _dispersed(
                ascent, density, home, rng
            )
            if not (starts := [own for own in starts if np.isfinite(density(own[None])[0][0])]):
                flaw = flaw_finder(model, [*model.basic_RVs, *model.potentials])(point)
                flaw = flaw or "its gradient is not finite"
                raise InputError(f"The model has no density where ADVI would start: {flaw}.")
            found = ascent.run(starts[: 1 + steps // _STEPS_A_START], full_rank, steps)
        watch.advance(steps - found.steps)
        traces, failures = [list[Trace]() for _ in range(chains)], 0
        for positions, logs, failed in _blocks(found.law, density, (chains, draws), rng, watch):
            for blocks, own, log in zip(traces, positions, logs, strict=True):
                small, kept = record.large.split(parted(model, point, own), len(blocks) * _BLOCK)
                blocks.append(Trace(small, {"log_ratio": log}, kept))
            failures += failed
    groups = record.groups([*map(join, traces)], 1000)
    sizes = [point[value.name].size for value in model.value_vars]
    owners = np.repeat([rv.name for rv in model.free_RVs], sizes)
    ratios = groups["sample_stats"]["log_ratio"].values.ravel()
    outcome = Optimisation(
        steps=found.steps,
        unsettled="" if found.converged else str(owners[found.change.argmax()]),
        change=float(found.change.max()),
        elbo=float(ratios.mean()),
        pareto_k=psis.pareto_k(ratios),
        no_density=failures / (failures + len(ratios)),
    )
    groups["posterior"].attrs.update(
        outcome._asdict(), sampler="advi", thin=1, interrupted=int(watch.stop.is_set())
    )
    return xr.DataTree.from_dict(groups)


def _blocks(
    law: Normal, density: Density, shape: tuple[int, int], rng: np.random.Generator, watch: Watch
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """`_drawn` by (chain, draw), a block at a time; after Ctrl-C, at least one."""
    chains, draws = shape
    for done in range(0, draws, _BLOCK):
        count = min(_BLOCK, draws - done)
        positions, ratios, failures = _drawn(law, density, chains * count, rng)
        yield positions.reshape(chains, count, -1), ratios.reshape(chains, count), failures
        watch.advance(count)
        if watch.stop.is_set():
            return


ADVI = Method(advi, exact=False, draws=500)
