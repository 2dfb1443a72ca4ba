"""A chain over a graph and the missing cells.

Imputed cells bear out the graph that imputed them, by about the share that is missing times an
arc's whole evidence, so a graph that moved alone would hardly move. Here a move for complete data,
on a fixed table of rough scores, proposes new families; their nodes' gaps are imputed afresh under
the new graph; and the two are accepted together. The rough scores affect only the mixing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.gaps.blocks import (
    Blocks,
    Side,
    choose_family,
    draw_in,
    gather,
    restore,
    take_out,
    take_out_of,
)
from bayeszoo.inference.kernels.gaps.counts import Counts, recount, score
from bayeszoo.inference.kernels.gaps.edits import Catalogue, exchange_parent, find, worth_trying
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine
from bayeszoo.inference.kernels.networks import Codes
from bayeszoo.inference.kernels.networks.chain import Chain
from bayeszoo.inference.kernels.networks.graph import (
    Graph,
    clear_marks,
    link,
    mark_descendants,
    unlink,
)
from bayeszoo.inference.kernels.networks.leaps import leap
from bayeszoo.inference.kernels.networks.menus import Menus, draw
from bayeszoo.inference.kernels.networks.moves import adopt, reverse_arcs
from bayeszoo.inference.kernels.networks.orders import stir

_ROUNDING = 1e-6  # nats between graphs that are equivalent


class Guide(NamedTuple):
    """The proposals' table: each family's log prior, plus `heat` times its rough score."""

    menus: Menus
    heat: float
    log_weights: Floats
    log_arcs: Floats


class Plan(NamedTuple):
    """The moves in one sweep."""

    redraws: int  # of each node's parents
    reversals: int
    edits: int  # of one parent, for each node
    imputations: int  # of each family's gaps, under the graph as it stands
    leaps: int = 0  # by the ladder, which is on the first guide
    renewals: int = 0  # of all the gaps at once, in each node that is mostly gaps


class State(NamedTuple):
    """Between moves the two sides are the same."""

    now: Side
    tried: Side
    rough: Floats  # of each family now
    offered: Floats  # and of those that are tried
    spare: Codes
    changed: Codes
    scarce: Codes  # the nodes that are mostly gaps
    counts: Counts
    blocks: Blocks

    @classmethod
    def of(
        cls, dag: np.ndarray, width: int, rough: np.ndarray, counts: Counts, missing: np.ndarray
    ) -> "State":
        """With the tables counted."""
        nodes = len(dag)
        now, tried = (Side(Graph.of(dag, width), np.arange(nodes, dtype=np.uint32)) for _ in "ab")
        _count_all(counts, now.graph.parents)
        spare, changed = np.arange(nodes, 2 * nodes), np.zeros(nodes, np.int64)
        scarce = np.flatnonzero(2 * missing.sum(0) > counts.weights.sum(1))
        blocks = Blocks.of(missing, counts.sizes)
        return cls(now, tried, rough, np.zeros(nodes), spare, changed, scarce, counts, blocks)


@kernel
def _count_all(counts: Counts, parents: Codes) -> None:
    for child in range(len(parents)):
        recount(counts, child, child, parents[child])


@inline
def _log_prior(guide: Guide, graph: Graph, child: int) -> float:
    size, arcs = 0, 0.0
    for p in graph.parents[child]:
        if p < len(graph.fans):
            size, arcs = size + 1, arcs + guide.log_arcs[p, child]
    return guide.log_weights[size] + arcs


@routine
def _copy_family(source: Side, target: Side, child: int) -> None:
    unlink(target.graph, child)
    for k, p in enumerate(source.graph.parents[child]):
        target.graph.parents[child, k] = p
    link(target.graph, child)
    target.slots[child] = source.slots[child]


@inline
def _changes(state: State, first: int, stop: int) -> int:
    count, now, tried = 0, state.now.graph.parents, state.tried.graph.parents
    for child in range(first, stop):
        differs = False
        for k in range(now.shape[1]):
            differs |= now[child, k] != tried[child, k]
        if differs:
            state.changed[count], count = child, count + 1
    return count


@routine
def _decide(rng: Generator, state: State, changes: int, ratio: float, afresh: bool) -> bool:
    """Take or undo a proposal, given its log `ratio` but for the likelihood."""
    now, tried, counts, blocks = state.now, state.tried, state.counts, state.blocks
    changed = state.changed[:changes]
    if afresh:
        for child in changed:
            choose_family(blocks, now.graph, child)
            choose_family(blocks, tried.graph, child)
    count = gather(blocks, counts)
    ratio -= take_out(blocks, count, counts, now)
    for k, child in enumerate(changed):
        slot = tried.slots[child] = state.spare[k]
        recount(counts, slot, child, tried.graph.parents[child])
        take_out_of(blocks, count, counts, slot, child)
        ratio += score(counts, slot, child) - score(counts, now.slots[child], child)
    ratio += draw_in(rng, blocks, count, counts, tried, False)
    taken = accept(rng, ratio)
    if taken:
        for k, child in enumerate(changed):
            state.spare[k], state.rough[child] = now.slots[child], state.offered[k]
            _copy_family(tried, now, child)
    else:
        restore(blocks, count, counts, tried, now)
        for child in changed:
            _copy_family(now, tried, child)
    return taken


@routine
def _correct(rng: Generator, state: State, guide: Guide, first: int, stop: int) -> bool:
    """Decide on what a move that is reversible under a guide did to some nodes' parents."""
    graph, changes, gain = state.tried.graph, _changes(state, first, stop), 0.0
    if not changes:
        return True
    for k, child in enumerate(state.changed[:changes]):
        state.offered[k] = (graph.logs[child] - _log_prior(guide, graph, child)) / guide.heat
        gain += state.offered[k] - state.rough[child]
    afresh = abs(gain) > _ROUNDING  # an equivalent graph would impute alike
    return _decide(rng, state, changes, -guide.heat * gain, afresh)


@routine
def _leap(rng: Generator, state: State, guide: Guide, scout: Chain) -> None:
    ladder = scout.ladder
    for block in range(len(ladder.rows)):
        rows = ladder.rows[block]
        stir(rng, ladder, block)
        traded = leap(rng, guide.menus, state.tried.graph, scout.spare, ladder, block, False)
        if traded and not _correct(rng, state, guide, 0, len(state.rough)):
            rows[0], rows[1] = rows[1], rows[0]  # the ladder gets its order back


@routine
def _move_graph(rng: Generator, state: State, guide: Guide, plan: Plan) -> None:
    graph, menus, nodes = state.tried.graph, guide.menus, len(state.rough)
    for move in range(plan.redraws * nodes + plan.reversals):
        first, stop = 0, nodes
        if move < plan.redraws * nodes:
            first, stop = move % nodes, move % nodes + 1
            clear_marks(graph)
            mark_descendants(graph, first, 1)
            unlink(graph, first)
            adopt(graph, menus, first, draw(rng, menus, first, nodes, graph.marks, 1))
            link(graph, first)
        else:
            reverse_arcs(rng, menus, graph, 1)
        _correct(rng, state, guide, first, stop)


@routine
def _edit(rng: Generator, state: State, catalogue: Catalogue, child: int, tries: int) -> None:
    """Put a random node, or none, in a random slot of a child's parents."""
    graph, tokens, old, empty = state.tried.graph, catalogue.tokens, -1, 0
    parents, nodes = graph.parents[child], len(graph.fans)
    for _ in range(tries):
        if old < 0:
            key, empty = tokens[0, child], 0
            for p in parents:
                key, empty = key + tokens[1, p], empty + (p == nodes)
            old = find(catalogue, key)
        slot, node = index_below(rng, len(parents)), index_below(rng, nodes + 1)
        adds, drops = parents[slot] == nodes, node == nodes
        new = find(catalogue, catalogue.keys[old] - tokens[1, parents[slot]] + tokens[1, node])
        if new < 0 or new == old or not worth_trying(rng, catalogue, old, new, adds == drops):
            continue
        clear_marks(graph)
        mark_descendants(graph, child, 1)
        if not graph.marks[node]:
            unlink(graph, child)
            exchange_parent(parents, slot, node)
            link(graph, child)
            state.changed[0], state.offered[0] = child, catalogue.rough[new]
            ways = (empty + 1 if drops else 1) / (empty if adds else 1)  # any empty slot will do
            ratio = catalogue.priors[new] - catalogue.priors[old] + math.log(ways)
            _decide(rng, state, 1, ratio, True)
            old = -1


@kernel
def advance(
    rng: Generator,
    state: State,
    scout: Chain,
    guides: tuple[Guide, ...],
    catalogue: Catalogue,
    plans: tuple[Plan, ...],
    places: Codes,
    draws: int,
    sweeps: int,
) -> tuple[Codes, Codes, Floats]:
    """Graphs and the states at (row, node) `places`, `sweeps` apart, and their log density.

    The `scout` is a chain for complete data that has run on the first guide, and lends its ladder.
    """
    now, counts, blocks, nodes = state.now, state.counts, state.blocks, len(state.rough)
    dags, logs = np.zeros((draws, nodes, nodes), np.int8), np.zeros(draws)
    gaps = np.empty((draws, len(places)), np.int16)
    for d in range(draws):
        for sweep in range(sweeps * len(plans)):
            plan = plans[sweep % len(plans)]
            for _ in range(plan.leaps):
                _leap(rng, state, guides[0], scout)
            _move_graph(rng, state, guides[sweep % len(plans)], plan)
            for child in range(nodes):
                _edit(rng, state, catalogue, child, plan.edits)
            for turn in range(plan.imputations * nodes):
                choose_family(blocks, now.graph, turn % nodes)
                draw_in(rng, blocks, gather(blocks, counts), counts, now, True)
            for turn in range(plan.renewals * len(state.scarce)):
                blocks.chosen[state.scarce[turn % len(state.scarce)]] = True
                _decide(rng, state, 0, 0.0, False)
        for child in range(nodes):
            logs[d] += score(counts, now.slots[child], child)
            logs[d] += _log_prior(guides[0], now.graph, child)
            for p in now.graph.parents[child]:
                if p < nodes:
                    dags[d, p, child] = 1
        for k in range(len(places)):
            gaps[d, k] = counts.states[places[k, 1], places[k, 0]]
    return dags, gaps, logs
