"""Summaries of graphs, held to enumeration."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bayeszoo.distributions.dag import reach
from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.structure.prior import prior_graphs
from bayeszoo.inference.kernels.structure.relations import ancestors, blankets, compelled
from bayeszoo.models._drawing import Arc, draw_graph
from bayeszoo.models.networks._consensus import consensus
from tests.networks import all_dags


def matrix(nodes, *arcs):
    dag = np.zeros((nodes, nodes), bool)
    for arc in arcs:
        dag[arc] = True
    return dag


def classes_of(dags, oriented):
    """Graphs are equivalent if they share their skeleton, colliders and oriented arcs."""
    joined = dags | dags.mT | np.eye(dags.shape[1], dtype=bool)
    colliders = dags[:, :, None] & dags[:, None] & ~joined[..., None]
    parts = [part.reshape(len(dags), -1) for part in (joined, colliders, dags & oriented)]
    return pd.factorize(np.array([row.tobytes() for row in np.hstack(parts)], object))[0]


@pytest.mark.parametrize("share", [0, 0.1, 0.2, 0.4])
def test_compelled_arcs_are_those_of_every_equivalent_graph(share):
    dags = all_dags(5).astype(bool)
    oriented = np.triu(np.random.default_rng(3).random((5, 5)) < share, 1)
    oriented |= oriented.T
    assert oriented.any() == (share > 0)
    groups = classes_of(dags, oriented)
    assert share or groups.max() + 1 == 8782
    shared = np.ones((groups.max() + 1, 5, 5), bool)
    np.logical_and.at(shared, groups, dags)
    assert (compelled(dags, oriented) == shared[groups]).all()


def test_ancestors_and_blankets():
    dags = all_dags(4).astype(bool)
    assert (ancestors(dags) == reach(dags)).all()
    for dag, found in zip(dags, blankets(dags), strict=True):
        assert (nx.to_numpy_array(nx.moral_graph(nx.DiGraph(dag)), range(4)) == found).all()


def test_prior_graphs_keep_every_kind_of_rule():
    required, forbidden = matrix(4, (0, 1)), matrix(4, (2, 3)) | np.eye(4, dtype=bool)
    outsider, weights = matrix(4, (1, 2), (3, 2)), np.array([1, 0.4, 2, 0, 0])
    dags = all_dags(4).astype(bool)
    lawful = ((dags >= required) & ~(dags & forbidden)).all((1, 2))
    lawful &= (dags & outsider).sum(1).max(1) <= 1
    exact = np.average(dags, 0, lawful * weights[dags.sum(1)].prod(1))
    rng, free = np.random.default_rng(0), ~required & ~forbidden
    drawn = prior_graphs(
        rng, weights[:4], required.copy(), free, outsider, np.ones(free.shape), 200_000
    )
    assert drawn.mean(0) == pytest.approx(exact, abs=0.01)


def test_consensus_keeps_split_arcs_and_makes_no_collider():
    """A star's arcs each point inwards in some graphs, but never two at once."""
    star = [matrix(4, *((k, 0) if k == root else (0, k) for k in (1, 2, 3))) for root in range(4)]
    dags, free = np.array([star[1], star[2]]), np.zeros((4, 4), bool)
    assert (dags.mean(0)[[1, 2], 0] == 0.5).all()
    dag = consensus(dags, free, 0.5)
    assert ((dag | dag.T) == (star[0] | star[0].T)).all()
    assert not compelled(dag[None], free).any()


def test_consensus_skips_the_arc_that_would_close_a_cycle():
    ring = [(0, 1), (1, 2), (2, 0)]
    dags = np.array([matrix(3, *ring[:2])] * 3 + [matrix(3, *ring[1:]), matrix(3, *ring[::2])] * 2)
    dag = consensus(dags, np.ones((3, 3), bool), 0.5)
    assert (dag == matrix(3, *ring[:2])).all()


def test_consensus_joins_what_no_single_graph_has():
    """Each graph has one collider of two, and the likelier state of every pair is the collider."""
    left, right = [(0, 1), (2, 1)], [(3, 4), (5, 4)]
    halves = [(left, [(4, 3), (4, 5)]), ([(1, 0), (1, 2)], right), (left, []), ([], right)]
    dags = np.array([matrix(6, *a, *b) for a, b in halves])
    assert (consensus(dags, np.zeros((6, 6), bool), 0.5) == matrix(6, *left, *right)).all()


def test_drawing_takes_bands_positions_and_labels():
    arcs = [Arc("$a^$", "b", 0.5, label="$c=1"), Arc("b", "$a^$"), Arc("b", 3, directed=False)]
    bands = {"classes": ["b"], "features": ["$a^$"]}
    figure = draw_graph(None, ["$a^$", "b", 3], arcs, bands=bands, positions={3: (4, -7)})
    figure.draw_without_rendering()  # mathematical text would fail
    (ax,) = figure.axes
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert places.keys() == {"$a^$", "b", "3", "$c=1"}
    assert places["b"][1] > places["$a^$"][1]
    assert places["3"] == (4, -7)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(bands)
    assert ax.patches[0].get_linewidth() < ax.patches[1].get_linewidth()


def test_a_graph_too_large_to_read_is_refused():
    with pytest.raises(InputError, match="room for 1,000 nodes"):
        draw_graph(None, range(1001), [])


def test_arcs_bend_within_the_frame():
    places = {(x, y): (x, y) for x in range(12) for y in range(12)}
    (ax,) = draw_graph(None, places, [Arc((0, 0), (11, 0))], positions=places).axes
    ax.figure.draw_without_rendering()
    (arrow,) = ax.patches
    assert arrow.get_window_extent().y0 >= ax.bbox.y0
