"""Societies that follow a rule, from given parameters or from a posterior's."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logit

from bayeszoo.errors import InputError, check_count, check_positive, check_share
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.opinions.rules import VARIANCES
from bayeszoo.inference.kernels.opinions.society import converse, windows
from bayeszoo.inference.sampling import generator
from bayeszoo.models.dynamics._opinions.minds import Minds, rule_code
from bayeszoo.models.dynamics._opinions.resolve import checked_bounds

if TYPE_CHECKING:
    import networkx as nx

MOST_EXCHANGES, MOST_CELLS = 2_000_000_000, 20_000_000

_FRAMES = 60
_AT_A_TIME = 5_000_000  # exchanges in one call of the kernel, between which Ctrl-C is heard


class Ties(NamedTuple):
    """Whom each agent hears: the `speakers` between two of its `starts`, or with none, everyone."""

    labels: np.ndarray
    starts: np.ndarray
    speakers: np.ndarray

    @classmethod
    def of(cls, graph: Any) -> "Ties":
        """Of a number of agents, or of a graph whose edges run from speaker to listener."""
        import networkx as nx

        if not isinstance(graph, nx.Graph):
            if not isinstance(graph, Real):
                kind = type(graph).__name__
                raise InputError(f"The graph must be a number or a NetworkX graph, not a {kind}.")
            check_count("graph", graph, 2, MOST_CELLS)
            return cls(np.arange(int(float(graph))), *np.empty((2, 0), np.int64))
        for agent in nx.nodes_with_selfloops(graph):
            raise InputError(f"Agent {agent!r} hears itself; remove the graph's loops.")
        if not graph.number_of_edges():
            raise InputError("The graph has no edges.")
        hears = nx.to_scipy_sparse_array(graph, weight=None).T.tocsr()
        return cls(
            plain_labels(list(graph)), *(x.astype(np.int64) for x in (hears.indptr, hears.indices))
        )


def _start(start: Any, agents: int, low: float, high: float) -> np.ndarray:
    try:
        opinions = np.array(start, float)
    except (TypeError, ValueError):
        opinions = np.empty(0)
    if opinions.shape != (agents,) or not ((low <= opinions) & (opinions <= high)).all():
        raise InputError(
            f"Option 'start' must have an opinion from {low:g} to {high:g} for each of the "
            f"{agents:,} agents."
        )
    return opinions


def _check_work(exchanges: int, cells: int) -> None:
    for count, most, what in [
        (exchanges, MOST_EXCHANGES, "exchanges"),
        (cells, MOST_CELLS, "opinions"),
    ]:
        if count > most:
            raise InputError(
                f"That is {count:,} {what}, and the limit is {most:,}; ask for fewer runs."
            )


def run(
    minds: Minds,
    ties: Ties,
    rng: np.random.Generator,
    sweeps: int,
    start: Any,
    communicated: bool,
    tolerance: float,
    frames: int = _FRAMES,
) -> xr.Dataset:
    """One society for each draw, with agents from its population. See `society`."""
    check_count("sweeps", sweeps, 1, MOST_EXCHANGES)
    check_share("tolerance", tolerance)
    (low, high), runs, agents = minds.scale[:2], len(minds.shared), len(ties.labels)
    kept = np.unique(np.r_[0, np.geomspace(sweeps, 1, frames).round()]).astype(np.int64)
    _check_work(runs * agents * sweeps, runs * agents * len(kept))
    start = None if start is None else _start(start, agents, low, high)
    bayesian, stride = minds.rule <= VARIANCES, max(1, _AT_A_TIME // agents)
    opinions, states = np.empty((2, runs, len(kept), agents))
    for at, (own, log_width) in enumerate(zip(*minds.newcomers(agents, rng), strict=True)):
        opinion = rng.uniform(low, high, agents) if start is None else start.copy()
        state = np.exp(log_width * (1 + bayesian))
        fixed = minds.rule, minds.shared[at, 4:].copy(), minds.scale[:2], bool(communicated)
        for frame, more in enumerate(np.diff(kept, prepend=0)):
            for done in range(0, more, stride):
                count = int(min(stride, more - done))
                converse(rng, opinion, state, own, ties.starts, ties.speakers, *fixed, count)
            opinions[at, frame], states[at, frame] = opinion, state
    clusters = windows(np.sort(opinions).reshape(-1, agents), tolerance * (high - low))
    dims = "run", "sweep", "agent"
    found = xr.Dataset(
        {"opinion": (dims, opinions), "clusters": (dims[:2], clusters.reshape(runs, -1))},
        {"run": np.arange(runs), "sweep": kept, "agent": ties.labels},
    )
    found["consensus"] = (found["clusters"] == 1).mean("run")
    return found.assign(uncertainty=(dims, np.sqrt(states))) if bayesian else found


def _alike(p: Any, s0: Any, moments: int, ratio: float, bounds: Any, runs: int) -> Minds:
    """Agents with the same parameters, who always update and make no errors."""
    if isinstance(p, bool) or not (isinstance(p, Real) and 0 <= float(p) <= 1):
        raise InputError(f"Option 'p' must be a number from 0 to 1, not {p!r}.")
    check_positive("s0", s0)
    check_positive("ratio", ratio)
    check_count("moments", moments, 1, 2)
    check_count("runs", runs, 1, 100_000)
    shared = np.tile([logit(float(p)), 0, np.log(s0), 0, ratio, 0, 0], (runs, 1))
    scale, nobody = np.array([*checked_bounds(bounds), 0]), np.empty((runs, 0))
    return Minds(shared, nobody, nobody, rule_code("bayesian", moments), scale)


def society(
    graph: "int | nx.Graph" = 100,
    *,
    p: float,
    s0: float,
    moments: int = 2,
    ratio: float = 1.0,
    communicated: bool = False,
    bounds: Sequence[float] = (0.0, 1.0),
    start: Any = None,
    sweeps: int = 1000,
    runs: int = 20,
    tolerance: float = 0.05,
    random_seed: Any = None,
) -> xr.Dataset:
    """Simulate the Bayesian rule. In each exchange a random agent hears a random neighbour.

    Returns each agent's "opinion" and "uncertainty" and the number of "clusters", by run and at up
    to 60 sweeps evenly spread on a log scale; and the share of the runs in "consensus".

    Parameters
    ----------
    graph
        A number of agents who all hear one another, or a NetworkX graph. A directed edge runs from
        speaker to listener. Weights are not used.
    p, s0, moments, ratio, bounds
        As in `opinion_dynamics`; `s0` is the first uncertainty.
    communicated
        Whether listeners learn the speaker's uncertainty, or take it to be like their own.
    start
        The first opinions, in the order of the graph's nodes; by default uniform on the scale.
    sweeps
        The exchanges for each agent.
    tolerance
        A share of the span. Clusters are the fewest windows so wide that hold all the opinions, and
        consensus is one cluster.
    """
    minds, rng = _alike(p, s0, moments, ratio, bounds, runs), generator(random_seed)
    return run(minds, Ties.of(graph), rng, sweeps, start, communicated, tolerance)


def phase_diagram(
    graph: "int | nx.Graph" = 100,
    *,
    p: Sequence[float],
    s0: Sequence[float],
    moments: int = 2,
    ratio: float = 1.0,
    communicated: bool = False,
    bounds: Sequence[float] = (0.0, 1.0),
    sweeps: int = 1000,
    runs: int = 10,
    tolerance: float = 0.05,
    random_seed: Any = None,
) -> xr.Dataset:
    """For each `p` and `s0`, a `society`'s final mean "clusters" and its "consensus"."""
    axes = {"p": np.atleast_1d(p), "s0": np.atleast_1d(s0)}
    for name, values in axes.items():
        if values.ndim > 1 or not 0 < len(values) <= 200:
            raise InputError(f"Option {name!r} must be a list of 1 to 200 numbers.")
    ties, rng, ends = Ties.of(graph), generator(random_seed), []
    cells = [(one, two) for one in axes["p"].tolist() for two in axes["s0"].tolist()]
    _alike(*cells[0], moments, ratio, bounds, runs)
    check_count("sweeps", sweeps, 1)
    _check_work(len(cells) * runs * len(ties.labels) * sweeps, 0)
    for cell in cells:
        minds = _alike(*cell, moments, ratio, bounds, runs)
        found = run(minds, ties, rng, sweeps, None, communicated, tolerance, frames=1)
        ends.append(found["clusters"].values[:, -1])
    shape = len(axes["p"]), len(axes["s0"]), runs
    clusters = xr.DataArray(np.reshape(ends, shape), axes, (*axes, "run"))
    return xr.Dataset({"clusters": clusters, "consensus": clusters == 1}).mean("run")
