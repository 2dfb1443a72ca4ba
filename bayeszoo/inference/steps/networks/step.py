"""The step for a network's graph."""

import threading
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import DAG, NetworkRows
from bayeszoo.distributions.dag import FREE, OUTSIDER, is_lawful, random_dag
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.networks.chain import Chain, Plan, advance
from bayeszoo.inference.kernels.networks.graph import Graph
from bayeszoo.inference.kernels.networks.orders import Ladder
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.networks.families import MOST_FAMILIES, Families, count_families
from bayeszoo.inference.steps.networks.forests import Forests
from bayeszoo.inference.steps.networks.landscape import Landscape
from bayeszoo.inference.steps.reading import Offer, Part, Reading, parts

_SCORING = threading.Lock()
_MOST_RESCORED = 100_000  # families in each draw, which then takes a few tenths of a second
_ROWS_A_FAMILY = 5000  # that take as long to count as a family takes to list


class NetworkGraph(Reading):
    """One role, 'dag', under a `DAG` prior whose parameters are terms."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        dag, *others = parts(self.rv)
        self.terms |= {n: p.value for n, p in zip(("ess", "sizes", "counts"), others, strict=True)}
        self.structure(dag)

    def structure(self, dag: Part) -> None:
        """Offer the graph, if the likelihood reads it as it stands."""
        if (rv := self.source(dag.value)) is None:
            return
        if known := rv is dag.value and forms.follows(rv, DAG):
            self.terms |= zip(
                ("log_weights", "rules", "log_arcs"), forms.parameters(rv), strict=True
            )
        form = forms.Plain() if known else None
        self.offers.append(Offer(rv, dag.edges, lambda: ("dag", form), None))


class DAGStep(LikelihoodStep[NetworkGraph]):
    """Samples the graph behind `NetworkRows`, from a table of every family's score.

    Attributes
    ----------
    plan
        The moves in each sweep.
    sweeps
        From one draw to the next.
    """

    name = "dag"
    stats_dtypes_shapes: ClassVar[dict] = {"log_score": (np.float64, []), "leaps": (np.float64, [])}
    default_tune_steps = 200
    state: Chain

    def __init__(self, vars: list[Any], *, graph: NetworkGraph, model: pm.Model) -> None:
        self._shared: dict[str, Any] = {}  # by the chains, which are copies of the step
        super().__init__(vars, graph=graph, model=model)
        nodes = len(self.terms["rules"])
        self.plan = Plan(leaps=1, reversals=nodes, redraws=1)
        self.sweeps = 3 if nodes <= 12 else 1
        # An arc's probability is within 0.01 only after thousands of effective draws.
        # With 600, chains often differ by 0.1 on some arc by chance, which no thinning cures.
        least = 1000 if nodes <= 150 else 600
        if not np.isin(self.terms["rules"], (FREE, OUTSIDER)).any():  # just one graph
            least, self.sweeps, self.default_tune_steps = 250, 1, 0
        self.default_draws = int(np.clip(1_500_000 // nodes**2, least, 5000)) // 10 * 10

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> NetworkGraph | None:
        """A table of `NetworkRows`."""
        return NetworkGraph(model, rv, point) if forms.follows(rv, NetworkRows) else None

    def scores(self, families: Families) -> np.ndarray:
        """The log marginal likelihood of each family."""
        sizes, counts = self.terms["sizes"], self.terms["counts"]
        if self.observed.shape[1:] != sizes.shape or len(sizes) != families.nodes:
            raise ValueError("The data must have a column, and a size, for each node of the graph.")
        if ((self.observed < 0) | (self.observed >= np.minimum(sizes, 2**16))).any():
            raise ValueError("The data have a state that the network lacks.")
        if (counts != np.abs(np.round(counts))).any() or not np.isfinite(counts).all():
            raise ValueError("The rows' counts must be whole numbers.")
        if not 0 < (ess := float(self.terms["ess"])) < np.inf:
            raise ValueError(f"The equivalent sample size must be positive, not {ess}.")
        return families.scores(
            self.observed, sizes, np.broadcast_to(counts, self.observed.shape), ess
        )

    def _weighed(self) -> tuple[Forests | None, Families, np.ndarray]:
        """The families that the prior allows, and their log weights, as `Forests.split` them."""
        rules, log_weights = self.terms["rules"], self.terms["log_weights"]
        if (count := count_families(rules, len(log_weights) - 1)) > 2 * MOST_FAMILIES:
            raise InputError(f"The prior allows {count:,} families, too many to score.")
        most = int(_MOST_RESCORED / (1 + len(self.observed) / _ROWS_A_FAMILY))
        if count > max(most, len(rules)) and not self._self_contained:
            raise InputError(
                f"With a prior on 'ess' or the like, all {count:,} families are scored again for "
                f"each draw, and with these rows the limit is {most:,}; lower 'max_parents', or "
                "compare a few fixed values."
            )
        families = Families.under(rules, len(log_weights) - 1)
        logs = self.scores(families) + families.log_priors(
            log_weights, self.terms.get("log_arcs", 0)
        )
        return Forests.split(families.take(possible := logs > -np.inf), logs[possible])

    def _landscape(self) -> tuple[Forests | None, Landscape]:
        """Scored once for all the chains, and again when the data or a term changes."""
        inputs = [self.observed, *self.terms.values()]
        with _SCORING:
            known = self._shared.get("inputs")
            if known is None or not all(map(np.array_equal, inputs, known)):
                forests, families, logs = self._weighed()
                self._shared["landscape"] = forests, Landscape.of(families, logs)
                self._shared["inputs"] = [np.array(value) for value in inputs]
            return self._shared["landscape"]

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """A random graph."""
        return {"dag": random_dag(rng, self.terms["log_weights"], self.terms["rules"], sweeps=1)}

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        dag = decoded["dag"]
        if not is_lawful(dag, self.terms["log_weights"], self.terms["rules"]):
            raise ValueError("The chain's first graph has a cycle, or breaks a rule of its prior.")
        if first:
            self.forests, (self.menus, contenders, powers, blocks) = self._landscape()
            if self.forests:  # their own stream, so that a run in pieces has the same draws
                self._forest_rng = np.random.default_rng(self.rng.integers(2**62))
            rest = Ladder.of(contenders, powers, blocks), np.zeros(1, np.int64)
        else:
            # The rungs are chains of their own, so they keep their first scores. A leap is exact
            # whatever those are.
            rest = self.state.ladder, self.state.swept
            if not self._self_contained:
                self.forests, families, logs = self._weighed()
                self.menus = families.menus(logs)
        if self.forests:
            # Hot rungs are in equilibrium only while the scores stay as they are.
            tempered = first and self._self_contained
            self._forest_parents, dag = self.forests.parents(dag, tempered), dag.copy()
            dag[:, self.forests.nodes] = 0
            if first and self.searching:
                self.forests.anneal(self._forest_rng, self._forest_parents)
        graph, spare = (Graph.of(dag, self.menus.parents.shape[1]) for _ in range(2))
        self.state = Chain(graph, spare, *rest)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        sweeps = thin * self.sweeps  # what forests leave of a graph is small, and gets more
        run = self.plan, draws, sweeps * (3 if self.forests else 1), self.tuning
        dags, logs, leaps = advance(self.rng, self.menus, self.state, *run)
        if self.forests:
            logs += self.forests.fill(self._forest_rng, self._forest_parents, dags, sweeps)
        self.report = {"log_score": logs, "leaps": leaps}
        return {"dag": dags}
