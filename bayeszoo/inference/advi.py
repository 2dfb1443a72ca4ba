"""`method="advi"`: independent draws from a normal law that is fitted to any continuous graph."""

from collections.abc import Collection, Sequence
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
from bayeszoo.inference.graph import (
    Point,
    labelled,
    operation,
    over_draws,
    parents,
    point_function,
    upstream,
)
from bayeszoo.inference.large import GROUP, LargeVariables
from bayeszoo.inference.nuts import compiled_gradient
from bayeszoo.inference.sampling import ARRAY_BYTES, InitialValues, generator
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


def _flat(model: pm.Model, point: Point) -> np.ndarray:
    return np.concatenate([np.ravel(point[v.name]) for v in model.value_vars], dtype=float)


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


class _Record:
    """Draws, block by block, as the groups that a sampler gives."""

    def __init__(
        self, model: pm.Model, point: Point, large: Collection[str], chains: int, draws: int
    ) -> None:
        self._model, self._large = model, LargeVariables(model, large, point, draws)
        self._shapes = {value.name: point[value.name].shape for value in model.value_vars}
        self.owners = np.repeat([rv.name for rv in model.free_RVs], self._sizes)
        named = (*model.free_RVs, *model.deterministics)
        self._kept = [variable for variable in named if variable not in self._large.variables]
        example = point_function(model, {variable.name: variable for variable in self._kept})(point)
        if (size := sum(own.nbytes for own in example.values()) * chains * draws) > ARRAY_BYTES:
            raise InputError(
                f"The draws would take {size / 1e9:.1f} GB, and the limit is "
                f"{ARRAY_BYTES / 1e9:g} GB; ask for fewer draws or a smaller model."
            )
        self._chains: list[list[Trace]] = [[] for _ in range(chains)]
        self.draws = 0

    @property
    def _sizes(self) -> list[int]:
        return [int(np.prod(shape)) for shape in self._shapes.values()]

    def add(self, positions: np.ndarray, ratios: np.ndarray) -> None:
        """From (chain, draw, value) and (chain, draw)."""
        for blocks, own, ratio in zip(self._chains, positions, ratios, strict=True):
            parts = zip(
                self._shapes.items(), np.split(own, np.cumsum(self._sizes), 1), strict=False
            )
            values = {name: part.reshape(len(own), *shape) for (name, shape), part in parts}
            small, kept = self._large.split(values, self.draws)
            stats = {"log_ratio": ratio, "diverging": np.zeros(len(own), bool)}
            blocks.append(Trace(small, stats, kept))
        self.draws += positions.shape[1]

    def groups(self) -> dict[str, xr.Dataset]:
        """The posterior with its Deterministics, `sample_stats` and any large variables."""
        model, traces = self._model, [join(blocks) for blocks in self._chains]
        (drawn, stats, _), shape = join(traces), (len(traces), self.draws)
        given = {value: drawn[value.name] for value in model.value_vars if value.name in drawn}
        wanted = [variable for variable in self._kept if variable not in self._large.derived]
        values = over_draws(model.replace_rvs_by_values(wanted), given, shape[0] * shape[1], 1000)
        drawn |= {variable.name: value for variable, value in zip(wanted, values, strict=True)}
        parts = {"posterior": {v.name: drawn[v.name] for v in self._kept}, "sample_stats": stats}
        groups = {
            group: labelled(
                model,
                {n: np.array(own).reshape(*shape, *own.shape[1:]) for n, own in part.items()},
                ("chain", "draw"),
            )
            for group, part in parts.items()
        }
        if self._large.variables:
            groups[GROUP] = self._large.as_group([trace.large for trace in traces])
        return groups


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
    home = _flat(model, point)
    if full_rank and len(home) > MOST_FULL_RANK:
        raise InputError(
            f"Method 'advi' takes at most {MOST_FULL_RANK} values at full rank, and this model has "
            f"{len(home):,}; leave 'full_rank' unset."
        )
    record = _Record(model, point, large, chains, draws)
    density = partial(_evaluated, _gradient(model, point))
    with watching(steps + draws, progressbar) as watch, threadpool_limits(1):
        with np.errstate(all="ignore"):
            ascent = Ascent(density, len(home), rng, watch)
            starts = [_flat(model, own) for own in points] or _dispersed(ascent, density, home, rng)
            if not (starts := [own for own in starts if np.isfinite(density(own[None])[0][0])]):
                flaw = flaw_finder(model, [*model.basic_RVs, *model.potentials])(point)
                flaw = flaw or "its gradient is not finite"
                raise InputError(f"The model has no density where ADVI would start: {flaw}.")
            found = ascent.run(starts[: 1 + steps // _STEPS_A_START], full_rank, steps)
        watch.advance(steps - found.steps)
        failures = _draw(record, found.law, density, (chains, draws), rng, watch)
    groups = record.groups()
    ratios = groups["sample_stats"]["log_ratio"].values.ravel()
    outcome = Optimisation(
        steps=found.steps,
        unsettled="" if found.converged else str(record.owners[found.change.argmax()]),
        change=float(found.change.max()),
        elbo=float(ratios.mean()),
        pareto_k=psis.pareto_k(ratios),
        no_density=failures / (failures + len(ratios)),
    )
    groups["posterior"].attrs.update(
        outcome._asdict(), sampler="advi", thin=1, interrupted=int(watch.stop.is_set())
    )
    return xr.DataTree.from_dict(groups)


def _draw(
    record: _Record,
    law: Normal,
    density: Density,
    shape: tuple[int, int],
    rng: np.random.Generator,
    watch: Watch,
) -> int:
    """Fill `record`, or after Ctrl-C begin to; return how many draws had no density."""
    (chains, draws), failures = shape, 0
    while record.draws < draws and not (record.draws and watch.stop.is_set()):
        count = min(_BLOCK, draws - record.draws)
        positions, ratios, failed = _drawn(law, density, chains * count, rng)
        record.add(positions.reshape(chains, count, -1), ratios.reshape(chains, count))
        watch.advance(count)
        failures += failed
    return failures


ADVI = Method(advi, exact=False, draws=500)
