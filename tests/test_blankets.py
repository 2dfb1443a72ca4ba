"""G2, HITON and MB-MBC."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chi2_contingency

from bayeszoo.distributions.dag import FORBIDDEN, FREE, random_dag, reach
from bayeszoo.models.networks._blankets import G2, Hiton, blanket_graph


def noisy_rows(dag, rows, rng):
    """Binary nodes, each likelier to be on the more of its parents are."""
    codes = np.zeros((rows, len(dag)), int)
    for child in nx.topological_sort(nx.DiGraph(dag)):
        drive = 2.2 * (codes[:, dag[:, child]] - 0.5).sum(1)
        codes[:, child] = rng.logistic(size=rows) < drive
    return codes


def planted():
    """Classes 0 -> 2 <- 1; a child of each, and one that two share; a spouse 7; and noise."""
    dag = np.zeros((10, 10), bool)
    dag[*np.transpose([(0, 2), (1, 2), (0, 3), (1, 4), (2, 5), (0, 6), (1, 6), (7, 5)])] = True
    return dag


def test_g2_is_scipys_summed_over_strata_without_empty_margins():
    rng = np.random.default_rng(0)
    codes, counts = rng.integers([3, 4, 2, 2], size=(300, 4)), rng.integers(1, 4, 300)
    codes[codes[:, 2] == 1, 0] %= 2
    codes[:20, 1] = codes[15:30, 3] = -1
    statistic = degrees = 0
    for stratum in np.ndindex(2, 2):
        chosen, table = (codes[:, 2:] == stratum).all(1) & (codes[:, 1] >= 0), np.zeros((3, 4))
        np.add.at(table, tuple(codes[chosen, :2].T), counts[chosen])
        test = chi2_contingency(table[table.any(1)], correction=False, lambda_="log-likelihood")
        statistic, degrees = statistic + test.statistic, degrees + test.dof
    assert degrees == 18
    # A declared state that never occurs changes nothing.
    assert G2(codes, [9, 4, 2, 2], counts).test(0, 1, [2, 3]) == pytest.approx((statistic, degrees))


def test_no_test_is_run_on_under_five_rows_a_degree():
    codes = np.tile(np.arange(3), (2, 7)).T
    assert G2(codes[:20], [3, 3]).associated(0) == [1]
    assert G2(codes[:19], [3, 3]).test(0, 1) == (0, -1)
    assert G2(codes[:19], [3, 3]).associated(0) == []


def test_the_search_for_a_separator_tries_every_set():
    rng = np.random.default_rng(1)
    causes = rng.integers(2, size=(4000, 5))
    for needed in [*combinations(range(5), 3), (4,), (1, 3)]:
        effects = 1.5 * (causes[:, needed] - 0.5).sum(1)[:, None] > rng.logistic(size=(4000, 2))
        tests = G2(np.hstack([causes, effects]), [2] * 7, alpha=1e-3)
        assert tests.separator(5, 6, range(5), False) == list(needed)
        assert set(tests.separator(5, 6, range(5), True)) >= {*needed, 4} or len({*needed, 4}) > 3


class Oracle:
    def __init__(self, dag):
        self.graph = nx.DiGraph(dag)

    def dependent(self, a, b, given):
        return not nx.is_d_separator(self.graph, a, b, set(given))

    def associated(self, node):
        return [other for other in self.graph if other != node and self.dependent(node, other, ())]

    def separator(self, a, b, among, last):
        sets = (s for size in (1, 2, 3) for s in combinations(among, size))
        sets = (s for s in sets if not last or among[-1] in s)
        return next((list(s) for s in sets if not self.dependent(a, b, s)), [])


def test_hiton_finds_the_true_blankets_from_d_separation():
    rng, rules = np.random.default_rng(2), np.where(np.eye(8), FORBIDDEN, FREE)
    for _ in range(15):
        dag = random_dag(rng, np.zeros(4) - np.arange(4), rules, sweeps=2)
        hiton = Hiton(Oracle(dag))
        moral = nx.moral_graph(hiton.tests.graph)
        assert all(hiton.blanket(node) == set(moral[node]) for node in range(8))


def test_mb_mbc_recovers_a_planted_graph_also_with_gaps():
    rng = np.random.default_rng(3)
    codes = noisy_rows(planted(), 6000, rng)
    assert (blanket_graph(codes, [2] * 10, [0, 1, 2], alpha=0.001) == planted()).all()
    codes[rng.random(codes.shape) < 0.05] = -1
    assert (blanket_graph(codes, [2] * 10, [0, 1, 2], alpha=0.001) == planted()).all()


def test_mb_mbc_stays_lawful_when_features_cause_the_classes():
    codes = noisy_rows(planted(), 3000, np.random.default_rng(4))
    barred = np.zeros((10, 10), bool)
    barred[5, 7] = True
    dag = blanket_graph(codes, [2] * 10, classes := [2, 5, 6], max_parents=1, barred=barred)
    assert not np.delete(dag[:, classes], classes, 0).any()
    assert dag.sum(0).max() == 1
    assert not dag[5, 7]
    assert not reach(dag).diagonal().any()


def test_only_the_chosen_families_are_relearnt():
    codes, old = noisy_rows(planted(), 6000, np.random.default_rng(5)), planted()
    old[:, 5], old[0, 5], old[1, 9], old[0, 3] = False, True, True, False
    expected = old.copy()
    expected[:, 5] = planted()[:, 5]
    new = blanket_graph(codes, [2] * 10, [0, 1, 2], alpha=0.001, dag=old, nodes=[5])
    assert (new == expected).all()


@pytest.mark.parametrize("rows", [150, 2000])
def test_the_tables_that_admit_a_newcomer_displace_the_same_nodes(rows):
    class Forgetful(G2):
        def separator(self, a, b, among, last):
            self._admitted = None
            found = super().separator(a, b, among, last)
            displaced.append(last and bool(found))
            return found

    rng, sizes, displaced = np.random.default_rng(0), np.tile([2, 3, 4], 6), []
    traits = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 18)) + rng.normal(size=(rows, 18))
    codes = np.where(
        rng.random(traits.shape) < 0.03, -1, traits.argsort(0).argsort(0) * sizes // rows
    )
    quick, full = (Hiton(kind(codes, sizes)) for kind in (G2, Forgetful))
    assert [*map(quick.candidates, range(18))] == [*map(full.candidates, range(18))]
    assert quick._separators == full._separators
    assert any(displaced)
