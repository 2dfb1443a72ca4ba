"""The step for a network's graph together with its table's missing cells."""

import threading
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import GappedRows
from bayeszoo.distributions.dag import allowing_only, is_lawful, random_dag
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.gaps.chain import Plan, advance
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.networks.families import MOST_FAMILIES, Families, count_families
from bayeszoo.inference.steps.networks.guides import Guides, Table, is_quickly_learnt
from bayeszoo.inference.steps.networks.step import NetworkGraph
from bayeszoo.inference.steps.reading import Offer, parts

MOST_COUNTS = 50_000_000
"""The largest family's cells, for each node."""

_LEARNING = threading.Lock()


class GappedGraph(NetworkGraph):
    """The role 'gaps' as well, under a prior that is uniform over each cell's states."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        names, given = ("dag", "ess", "sizes", "counts", "gaps"), parts(self.rv)
        self.terms |= {name: part.value for name, part in zip(names, given, strict=True)}
        self.structure(given[0])
        if (rv := self.source(given[-1].value)) is None:
            return
        known = rv is given[-1].value and forms.follows(rv, pm.DiscreteUniform)
        if known := known and not parents(self.model, *forms.parameters(rv)):
            self.terms["lowest"], self.terms["highest"] = forms.parameters(rv)

        def judge() -> tuple[str, forms.Form | None]:
            terms = self.given({})
            highest = terms["sizes"][np.nonzero(self.observed() == -1)[1]] - 1
            flat = known and not terms["lowest"].any() and (terms["highest"] == highest).all()
            return "gaps", forms.Plain() if flat else None

        self.offers.append(Offer(rv, given[-1].edges, judge, None))

    def given(self, point: Point) -> Point:
        """See `Reading.given`; also before anything is claimed."""
        return super().given(point) if point else self._evaluate(self.origin)


class GapStep(LikelihoodStep[GappedGraph]):
    """Samples the graph behind `GappedRows`, and the missing cells; either may be held.

    Attributes
    ----------
    plans
        The moves from one draw to the next, for each of the guides in turn.
    """

    name = "dag and gaps"
    stats_dtypes_shapes: ClassVar[dict] = {"log_score": (np.float64, [])}
    default_tune_steps = 100

    def __init__(self, vars: list[Any], *, graph: GappedGraph, model: pm.Model) -> None:
        self._shared: dict[str, Any] = {}  # by the chains, which are copies of the step
        super().__init__(vars, graph=graph, model=model)
        nodes = len(self.terms["sizes"])
        leaps = 3 if nodes <= 12 else 1
        cool = Plan(redraws=2, reversals=2 * nodes, edits=0, imputations=0, leaps=leaps)
        hot = Plan(redraws=1, reversals=nodes, edits=min(nodes + 4, 16), imputations=1, renewals=1)
        self.plans = cool, hot
        work = max(30 * nodes**2, self.terms["gaps"].size)
        self.default_draws = int(np.clip(3_000_000 // work, 600, 3000)) // 10 * 10

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> GappedGraph | None:
        """A table of `GappedRows`."""
        return GappedGraph(model, rv, point) if forms.follows(rv, GappedRows) else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`.

        If that is cheap, each chain learns guides of its own: then what they miss shows in R-hat.
        """
        super().setup_chain(rng, tune, draws)
        log_weights, rules = self._prior()
        self._seed = 0
        if is_quickly_learnt(len(self.observed), count_families(rules, len(log_weights) - 1)):
            self._shared, self._seed = {}, int(self.rng.integers(2**62))

    def _table(self, terms: Point) -> Table:
        """Checked for the kernels. Gaps that are held are as good as seen."""
        table = Table(self.observed, terms["sizes"], terms["counts"], float(terms["ess"]))
        if "gaps" not in self.graph.claims:
            table = table._replace(states=table.completed(terms["gaps"]))
        states, counts = table.states, table.counts
        if ((states < -("gaps" in self.graph.claims)) | (states >= table.sizes)).any():
            raise ValueError("The data have a state that the network lacks.")
        if counts.shape != states.shape or (counts != np.abs(np.round(counts))).any():
            raise ValueError("The rows' counts must be whole numbers, one for each cell.")
        if (counts[(states < 0).any(1)] > 1).any():
            raise ValueError("A row with a gap must be one individual.")
        return table

    def _prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The log weights and the rules; those that allow just the graph, if it is held."""
        if "dag" in self.graph.claims:
            return np.array(self.terms["log_weights"], float), self.terms["rules"]
        return allowing_only(self.terms["dag"])

    def _guides(self) -> Guides:
        """Learnt once, with other steps' variables at their origin."""
        table, (log_weights, rules) = self._table(self.graph.given({})), self._prior()
        inputs: list[Any] = [*table, log_weights, rules, self.terms.get("log_arcs", 0.0)]
        most = len(log_weights) - 1
        with _LEARNING:
            if not all(map(np.array_equal, inputs, self._shared.get("inputs", [None]))):
                if count_families(rules, most) > 2 * MOST_FAMILIES:
                    raise InputError("The prior allows too many families to score.")
                families = Families.under(rules, most)
                families = families.take(log_weights[families.degrees] > -np.inf)
                prior = families, log_weights, _room(families, table.sizes)
                rng = np.random.default_rng(self._seed)
                self._shared["guides"] = Guides.learnt(rng, table, prior, rules, inputs[-1])
                self._shared["inputs"] = [np.array(value) for value in inputs]
            return self._shared["guides"]

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """A random graph, and random states."""
        sizes = self.terms["sizes"][np.nonzero(self.observed == -1)[1]]
        gaps = rng.integers(sizes).astype(self.terms["gaps"].dtype)
        return {"dag": random_dag(rng, *self._prior(), sweeps=1), "gaps": gaps}

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`. Warm-up begins on the rough scores."""
        table, guides = self._table(self.terms), self._guides()
        dag, gaps = decoded.get("dag", self.terms["dag"]), decoded.get("gaps", np.zeros(0, int))
        self._places = np.argwhere(table.states < 0).copy()
        if not is_lawful(dag, *self._prior()):
            raise ValueError("The chain's first graph has a cycle, or breaks a rule of its prior.")
        if ((gaps < 0) | (gaps >= table.sizes[self._places[:, 1]])).any():
            raise ValueError("The chain's first gaps have a state that the network lacks.")
        if first or guides is not self.guides:
            self.guides: Guides = guides
            warm, self._scout = guides.warmed(self.rng, dag)
            dag = warm if first and self.searching else dag
        self.state = guides.state(table, dag, gaps)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        run = self.guides.guides, self.guides.catalogue, self.plans, self._places, draws, thin
        dags, gaps, logs = advance(self.rng, self.state, self._scout, *run)
        self.report = {"log_score": logs}
        return {"dag": dags, "gaps": gaps.astype(self.terms["gaps"].dtype, copy=False)}


def _room(families: Families, sizes: np.ndarray) -> int:
    """The cells that the largest family's counts take."""
    lines = np.append(sizes, 1.0)[families.parents].prod(1)
    room = (lines * (sizes[families.children] + 1)).max()
    if room > (limit := MOST_COUNTS // families.nodes):
        raise InputError(
            f"A column's table could have {room:.3g} cells, and with missing cells the limit is "
            f"{limit:,}; lower 'max_parents', or merge rare states."
        )
    return int(room)
