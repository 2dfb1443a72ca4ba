"""The posterior of a graph with up to three unknowns, by quadrature. Nothing is compiled.

The nodes are a lattice, which integrates a step such as P(x > c) far better than a product grid
of the same size. Cauchy quantiles stretch it over the whole unconstrained space, so no tail is cut
off, and pilot runs centre and scale it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from scipy.special import logsumexp, softmax

from bayeszoo.errors import InputError
from bayeszoo.inference.graph import INTERPRETED, labelled, over_draws, point_function
from bayeszoo.inference.starts import initial_point
from bayeszoo.registry import Method

MOST_UNKNOWNS = 3
MOST_NODES = 2**20

_NODES = (1, 2**14, 2**16, 2**16)  # by the number of unknowns
_EFFECTIVE = 4000  # a default grid grows until it has this effective size
_STRIDES = ((), (), (0.6180339887498949,), (0.7548776662466927, 0.5698402909980532))
_PILOT, _PILOT_EFFECTIVE, _ROUNDS = 2048, 30, 60
_NEGLIGIBLE = 200  # in log weight below the largest
_BOUNDLESS = 1e30  # a scale at which the pilot runs are taken to diverge
_BATCH = 2048

type LogDensity = Callable[[np.ndarray], np.ndarray]


class PlacementError(InputError):
    """The posterior is too awkward for a grid."""


def effective_size(weights: np.ndarray) -> Any:
    """Of normalised weights along the last axis."""
    return 1 / np.einsum("...i,...i->...", weights, weights)


@lru_cache(maxsize=2)  # the pilot's, and the grid's
def _cauchy_lattice(count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """(node, unknown) points, and the log of the volume that each stands for."""
    # The strides are powers of the golden and of the plastic ratio, which fill space evenly.
    unit = np.outer(np.arange(count) + 0.5, [1 / count, *_STRIDES[size]][:size]) % 1
    points = np.tan(np.pi * (unit - 0.5))
    return points, np.log(np.pi * (1 + points**2)).sum(1) - np.log(count)


def _unpacked(model: pm.Model) -> tuple[Variable, dict[Variable, Variable], np.ndarray]:
    """One vector for all the unknowns, each value variable as a part of it, and its start."""
    point, vector = initial_point(model), pt.vector("unknowns")
    parts, start = {}, np.empty(0)
    for value in model.value_vars:
        own = point[value.name]
        part = vector[np.arange(own.size).reshape(own.shape) + len(start)]
        parts[value], start = value.type.filter_variable(part), np.append(start, own)
    return vector, parts, start


def at_nodes(outputs: list[Variable], vector: Variable) -> Callable[[np.ndarray], list[np.ndarray]]:
    """A function from (node, unknown) values of `vector` to the `outputs`, each as (node, ...)."""
    # Far out, a scale underflows to 0, which must give no density and not raise.
    rewrite, nodes = in2out(local_check_parameter_to_ninf_switch), pt.matrix("nodes")
    safe = rewrite_graph(outputs, include=(), custom_rewrite=rewrite)
    batched = vectorize_graph(safe, {vector: nodes})
    function = pytensor.function(
        [nodes], batched, mode=INTERPRETED, accept_inplace=True, on_unused_input="ignore"
    )

    def evaluate(points: np.ndarray) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            values = function(points)
        return [
            np.broadcast_to(value, (len(points), *value.shape[value.ndim - output.ndim :]))
            for output, value in zip(outputs, values, strict=True)
        ]

    return evaluate


def in_batches(function: LogDensity, batch: int = _BATCH) -> LogDensity:
    """The same on so many nodes at a time, with no density wherever it is not finite."""

    def log_density(points: np.ndarray) -> np.ndarray:
        runs = [function(points[i : i + batch]) for i in range(0, len(points), batch)]
        values = np.concatenate(runs)
        if not np.isfinite(values).any():
            raise PlacementError("The model has no density anywhere on its grid.")
        return np.where(np.isfinite(values), values, -np.inf)

    return log_density


def _bulk(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the root of the scatter of a fitted Student-t, which tails cannot sway."""
    size, pull = points.shape[1], weights
    for _ in range(20):
        centre = pull @ points / pull.sum()
        offsets = points - centre
        root = np.linalg.cholesky((offsets.T * pull) @ offsets / pull.sum())
        pull = weights / (4 + ((offsets @ np.linalg.inv(root).T) ** 2).sum(1) / size)
    return centre, root


def _placed(log_density: LogDensity, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the mass lies. Each round closes in as far as its nodes can resolve."""
    root, resolved = np.eye(len(centre)), 0
    points, volumes = _cauchy_lattice(_PILOT, len(centre))
    for _ in range(_ROUNDS):
        log_weights = log_density(centre + points @ root.T) + volumes
        for heat in 4.0 ** np.arange(100):
            if effective_size(weights := softmax(log_weights / heat)) >= _PILOT_EFFECTIVE:
                break
        else:
            break
        shift, stretch = _bulk(points, weights)
        centre, root = centre + root @ shift, root @ stretch
        if np.abs(root).max() > _BOUNDLESS:
            raise InputError(
                "The posterior has no finite mass; give every variable a proper prior."
            )
        if (resolved := resolved + (heat == 1)) == 2:
            return centre, root
    raise PlacementError("The posterior is too narrow or too curved for a grid to find it.")


def suits(model: pm.Model) -> bool:
    """Whether the graph's unknowns are continuous, and few enough."""
    shapes: list[Any] = [value.type.shape for value in model.value_vars]
    if any(None in shape for shape in shapes):
        shapes = [value.shape for value in initial_point(model).values()]
    return not model.discrete_value_vars and sum(map(math.prod, shapes)) <= MOST_UNKNOWNS


@dataclass(frozen=True)
class Grid:
    """Nodes, with the free variables' `values` and normalised `log_weights` at each."""

    model: pm.Model
    values: dict[Variable, np.ndarray]
    log_weights: np.ndarray
    log_evidence: float

    @classmethod
    def of(
        cls,
        model: pm.Model,
        *,
        nodes: int | None = None,
        prior: bool = False,
        likelihood: Callable[[dict[Variable, np.ndarray]], np.ndarray] | None = None,
    ) -> Self:
        """The posterior, or the `prior` alone. Nodes of no weight are left out.

        `likelihood` maps the free variables' values to a log factor that the graph lacks.
        """
        if not suits(model):
            raise InputError(f"A grid takes at most {MOST_UNKNOWNS} unknowns, all continuous.")
        if not model.free_RVs:
            evidence = 0 if prior else point_function(model, {"all": model.logp()})({})["all"]
            evidence = evidence + (likelihood({}).sum() if likelihood else 0)
            return cls(model, {}, np.zeros(1), float(evidence))
        vector, parts, start = _unpacked(model)
        terms = [model.logp(model.free_RVs if prior else None)]
        terms += model.replace_rvs_by_values(model.free_RVs)
        logp, *free = graph_replace(terms, parts, strict=False)
        evaluate = at_nodes([logp], vector)
        of_graph = in_batches(lambda points: evaluate(points)[0])

        def values_at(points: np.ndarray) -> dict[Variable, np.ndarray]:
            values = over_draws(free, {vector: points}, len(points))
            return dict(zip(model.free_RVs, values, strict=True))

        def log_density(points: np.ndarray) -> np.ndarray:
            return of_graph(points) + (likelihood(values_at(points)) if likelihood else 0)

        return cls.under(model, log_density, start, values_at, nodes)

    @classmethod
    def under(
        cls,
        model: pm.Model,
        log_density: LogDensity,
        start: np.ndarray,
        values_at: Callable[[np.ndarray], dict[Variable, np.ndarray]],
        nodes: int | None = None,
    ) -> Self:
        """From the density of (node, unknown) points, and the free variables' values at those."""
        (centre, root), count = _placed(log_density, start), nodes or _NODES[len(start)]
        while True:
            points, volumes = _cauchy_lattice(count, len(start))
            points = centre + points @ root.T
            log_weights = log_density(points) + volumes + np.linalg.slogdet(root)[1]
            if nodes or effective_size(softmax(log_weights)) >= _EFFECTIVE:
                break
            if (count := 4 * count) > MOST_NODES:
                raise PlacementError("The posterior is too curved for a grid to resolve it.")
        kept, total = log_weights > log_weights.max() - _NEGLIGIBLE, float(logsumexp(log_weights))
        return cls(model, values_at(points[kept]), log_weights[kept] - total, total)

    @property
    def weights(self) -> np.ndarray:
        """They sum to 1."""
        return np.exp(self.log_weights)

    @property
    def effective(self) -> float:
        """How many equal weights would be as good."""
        return float(effective_size(self.weights))

    def evaluate(self, *outputs: Variable) -> list[np.ndarray]:
        """Expressions in the model's variables, each as (node, ...)."""
        return over_draws(outputs, self.values, len(self.log_weights), 8 * _BATCH)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.evaluate(self.model[name])[0]

    def mean(self, name: str) -> np.ndarray:
        """Of a named variable."""
        return np.tensordot(self.weights, self[name], 1)

    def draws(self, draws: int, chains: int, rng: np.random.Generator) -> xr.Dataset:
        """Independent draws of the free variables and the deterministics."""
        chosen = rng.choice(len(self.log_weights), chains * draws, p=self.weights)
        named = [*self.model.free_RVs, *self.model.deterministics]
        values = over_draws(named, {rv: v[chosen] for rv, v in self.values.items()}, len(chosen))
        arrays = {
            variable.name: np.array(own).reshape(chains, draws, *own.shape[1:])
            for variable, own in zip(named, values, strict=True)
        }
        return labelled(self.model, arrays, ("chain", "draw"))


def drawn_from(
    place: Callable[[pm.Model], Grid], model: pm.Model, draws: int, chains: int, random_seed: Any
) -> xr.DataTree | None:
    """A `Method`'s draws; None, which leaves the graph to NUTS, if the nodes cannot be placed."""
    try:
        grid = place(model)
    except PlacementError:
        return None
    posterior = grid.draws(draws, chains, np.random.default_rng(random_seed))
    return xr.DataTree.from_dict({"posterior": posterior})


def on_grid(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree | None:
    """Independent draws from the posterior on a fine grid; for at most three unknowns."""
    return drawn_from(Grid.of, model, draws, chains, random_seed)


GRID = Method(on_grid, exact=True, suits=suits)
