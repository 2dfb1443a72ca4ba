"""The step for Poisson factor models."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import Counts
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factors.chain import Chain, Schedule
from bayeszoo.inference.kernels.factors.state import Cells, State
from bayeszoo.inference.kernels.factors.warming import warmed
from bayeszoo.inference.steps.factor_graph import FactorGraph, rate_of
from bayeszoo.inference.steps.forms import follows
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep

LARGEST_COUNT = 2**31 - 1


class FactorStep(LikelihoodStep[FactorGraph]):
    """Samples the binary features behind a table of counts, with their loadings and their prior.

    Attributes
    ----------
    cycles
        The cycles of moves from one draw to the next.
    schedule
        How often a cycle tries each move.
    """

    name = "factors"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 250
    default_draws = 500

    def __init__(self, vars: list[Any], *, graph: FactorGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        filled = max(int((self.observed > 0).sum()), 1)
        self.cycles = int(np.clip(80_000 // filled, 1, 3))
        self.schedule = Schedule(sweeps=2 if filled < 400_000 else 1)

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> FactorGraph | None:
        """A `Counts` or Poisson table whose rate is `z @ loadings` and a few simpler terms."""
        counts = follows(rv, Counts) or follows(rv, pm.Poisson)
        ours = counts and rv.ndim == 2 and rate_of(model, rv)
        return FactorGraph(model, rv, point) if ours else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`."""
        super().setup_chain(rng, tune, draws)
        self._tune = tune

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """No features yet: while tuning, each chain meets the counts in an order of its own."""
        return {}

    def _cells(self) -> Cells:
        values, terms = self.observed.astype(float, copy=False), self.terms
        view = terms.get("view", np.zeros(values.shape[1], int))
        views = terms["mean 0"].size if "view" in terms else 1
        exposure = np.broadcast_to(terms["exposure"], len(values))
        known, binary = values[np.nan_to_num(values) != 0], bool(terms["binary"].all())
        if ((known < 0) | (known > (1 if binary else LARGEST_COUNT)) | (known % 1 != 0)).any():
            raise ValueError(f"{self.graph.rv.name} holds a value that its link cannot give.")
        return Cells.of(values, exposure, view % views, views, binary)

    def _state(self, values: Point, views: int) -> State:
        designs, loadings, logs, shapes, means = [], [], [], [], []
        for b in range(len(self.graph.blocks)):
            table, free = values[f"loadings {b}"], f"table {b}" in values
            design = values[f"design {b}" if b else "z"] != 0
            designs.append(np.broadcast_to(design, (len(self.observed), len(table))))
            logs.append(values[f"table {b}"].reshape(table.shape) if free else 0 * table)
            loadings.append(np.exp(logs[-1]) if free else table)
            shapes.append(np.full(len(table), values[f"shape {b}"].item() if free else 0.0))
            means.append(np.full((len(table), views), values[f"mean {b}"].ravel() if free else 1.0))
        self._edges = np.cumsum([0, *map(len, shapes)])
        shape_law, mean_laws = (
            self.graph.laws(role, self.terms) if role in self.graph.claims else np.zeros((size, 4))
            for role, size in (("shape 0", 1), ("mean 0", views))
        )
        z = np.ascontiguousarray(np.hstack(designs), np.uint8)
        rates, log_rates, shape, mean = (
            np.ascontiguousarray(np.concatenate(part), float)
            for part in (loadings, logs, shapes, means)
        )
        return State(len(shapes[0]), z, rates, log_rates, shape, mean, shape_law[0], mean_laws)

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        values, cells = self.terms | decoded, self._cells()
        state = self._state(values, len(cells.widths))
        prior = self.graph.prior.make(self.graph, values)
        # A fresh z is empty or, if its prior forbids that, the same in every row.
        if first and self.searching and (decoded["z"] == decoded["z"][0]).all():
            self._chain = warmed(self.rng, cells, state, prior, self._tune * self.cycles // 6)
        else:
            self._chain = Chain(self.rng, cells, state, prior)

    def _roles(self) -> Point:
        chain, edges = self._chain, self._edges
        roles = {"z": chain.z.view(np.int8), "shape 0": chain.state.shape[0]}
        for b in range(len(self.graph.blocks)):
            roles[f"table {b}"] = chain.state.log_loadings[edges[b] : edges[b + 1]]
        roles |= {"mean 0": chain.state.mean[0], "log_likelihood": np.array(chain.log_likelihood)}
        return roles | chain.prior.values()

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        out: Point = {}
        for draw in range(draws):
            for _ in range(thin):
                self._chain.draw(self.cycles, self.schedule)
            for role, value in self._roles().items():
                if not draw:
                    out[role] = np.empty((draws, *np.shape(value)), np.asarray(value).dtype)
                out[role][draw] = value
        self.report = {"log_likelihood": out["log_likelihood"]}
        return out
