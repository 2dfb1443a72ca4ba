"""From a user's constraints on the graph to the parameters of its prior."""

import math
from collections.abc import Hashable, Mapping, Sequence, Set
from graphlib import CycleError
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list
from bayeszoo.distributions.dag import FORBIDDEN, FREE, MOST_NODES, OUTSIDER, REQUIRED
from bayeszoo.distributions.network_rows import parents_first
from bayeszoo.errors import InputError, check_count, check_positive, choose, unknown
from bayeszoo.inference.steps.networks.families import MOST_FAMILIES, Families, count_families
from bayeszoo.models.networks._rows import guessed
from bayeszoo.models.tables._table import Patterns

type Arcs = Sequence[Any] | None
"""Pairs of a parent and its child, or texts such as "smoke->cancer"."""

type Tiers = Sequence[Any] | None
"""From the earliest on, each a list of names or a text such as "age,sex"."""

type GraphPrior = Literal["fair", "uniform"]

MOST_CANDIDATES = 15
_MOST_PARENTS = 12


def position(names: pd.Index, name: Hashable) -> int:
    """Of a node."""
    spellings: list[list[Any]] = [names.tolist(), [str(known) for known in names]]
    for spelt in spellings:
        if isinstance(name, Hashable) and name in spelt:
            return spelt.index(name)
    raise unknown("modelled column", name, names)


def arc_matrix(names: pd.Index, option: str, arcs: Any) -> np.ndarray:
    """(parent, child): whether an option lists the arc."""
    if isinstance(arcs, Mapping | pd.DataFrame) or not getattr(arcs, "is_directed", lambda: True)():
        raise InputError(f"Option {option!r} must list arcs, unlike this {type(arcs).__name__}.")
    matrix = np.zeros((len(names), len(names)), bool)
    for arc in as_list(list(arcs.edges) if hasattr(arcs, "edges") else arcs):  # from networkx
        ends = [end.strip() for end in arc.split("->")] if isinstance(arc, str) else arc
        if not isinstance(ends, Sequence | np.ndarray) or len(ends) != 2:
            raise InputError(
                f"Option {option!r} must list arcs, as ('parent', 'child') or 'parent->child', "
                f"unlike {arc!r}."
            )
        matrix[position(names, ends[0]), position(names, ends[1])] = True
    return matrix


def arc_list(names: pd.Index, matrix: np.ndarray) -> list[tuple[Any, Any]]:
    """The parent and child of each arc in a matrix."""
    return list(zip(*(names[ends].tolist() for ends in np.nonzero(matrix)), strict=True))


def arc_text(names: pd.Index, nodes: Any) -> str:
    """A path, for a message."""
    return " -> ".join(repr(name) for name in names[list(nodes)])


def refuse_cycle(names: pd.Index, option: str, arcs: np.ndarray) -> None:
    """With the cycle in the message."""
    try:
        parents_first(arcs)
    except CycleError as error:
        raise InputError(
            f"Option {option!r} has a cycle: {arc_text(names, error.args[1])}."
        ) from None


def tier_lists(names: pd.Index, tiers: Any) -> list[list[Any]]:
    """The names in each tier."""
    if isinstance(tiers, Mapping | Set | pd.Series | pd.DataFrame):
        raise InputError(
            f"Option 'tiers' must list the tiers in order, unlike this {type(tiers).__name__}."
        )
    listed = []
    for tier in as_list(tiers):
        if isinstance(tier, str) and tier not in names:
            tier = [part.strip() for part in tier.split(",")]  # type: ignore[assignment]
        listed.append(names[[position(names, name) for name in as_list(tier)]].tolist())
    if len(listed) == 1:
        raise InputError(
            "Option 'tiers' has one tier, which bars no arc, since a column in no tier is free; "
            "give two or more, as in [['age', 'sex'], ['smoke']] or --tiers age,sex smoke."
        )
    return listed


def _against_tiers(names: pd.Index, tiers: Any) -> np.ndarray:
    rank = np.full(len(names), np.nan)  # a column in no tier is free
    for k, tier in enumerate(tier_lists(names, tiers)):
        for name in tier:
            if not np.isnan(rank[at := position(names, name)]):
                raise InputError(f"Option 'tiers' lists {name!r} twice.")
            rank[at] = k
    return rank[:, None] > rank


def check_nodes(count: int) -> None:
    """Refuse more nodes than a `DAG` can have."""
    if count > MOST_NODES:
        raise InputError(
            f"A network has at most {MOST_NODES} nodes, not {count:,}; choose some columns."
        )


def arc_rules(
    names: pd.Index, options: Mapping[str, Any], barred: np.ndarray | None = None
) -> np.ndarray:
    """A `DAG`'s rules, from 'dag', 'required', 'forbidden' and 'tiers', and a model's own bars."""
    check_nodes(len(names))
    fixed = options.get("dag") is not None
    option = "dag" if fixed else "required"
    if fixed and options.get("required"):
        raise InputError("Option 'dag' fixes the graph, so 'required' cannot apply.")
    required = arc_matrix(names, option, options.get(option))
    refuse_cycle(names, option, required)
    bars = {
        "'forbidden'": arc_matrix(names, "forbidden", options.get("forbidden")),
        "'tiers'": _against_tiers(names, options.get("tiers")),
        "this model": np.zeros_like(required) if barred is None else barred,
    }
    rules = np.where(required, REQUIRED, FORBIDDEN if fixed else FREE).astype(np.int8)
    for source, bar in bars.items():
        for arc in np.argwhere(bar & required):
            raise InputError(f"Option {option!r} has {arc_text(names, arc)}, which {source} bars.")
        rules[bar] = FORBIDDEN
    np.fill_diagonal(rules, FORBIDDEN)
    return rules


def most_parents(names: pd.Index, rules: np.ndarray, given: int | None) -> int:
    """The limit: 3, none for six nodes or fewer, and never less than is required."""
    required = (rules == REQUIRED).sum(0)
    if given is None:
        given = max(3 if len(names) > 6 else 5, required.max())
    else:
        check_count("max_parents", given, 0)
    if required.max() > given:
        raise InputError(
            f"Column {names[required.argmax()]!r} is given {required.max()} parents, but "
            f"'max_parents' is {given}."
        )
    if (most := int(min(given, (rules != FORBIDDEN).sum(0).max()))) > _MOST_PARENTS:
        raise InputError(f"A column may have at most {_MOST_PARENTS} parents, not {most}.")
    return most


def log_weights(nodes: int, most: int, graph_prior: GraphPrior, arc_weight: float) -> np.ndarray:
    """Of a child with each number of parents. The "fair" prior is the same for each number."""
    check_positive("arc_weight", arc_weight)
    fair = choose("graph_prior", graph_prior, {"fair": True, "uniform": False})
    ways = [math.comb(nodes - 1, k) if fair else 1 for k in range(most + 1)]
    return np.arange(most + 1) * np.log(arc_weight) - np.log(np.array(ways, float))


def within_reach(
    rules: np.ndarray,
    most: int,
    codes: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    limit: int = MOST_FAMILIES,
) -> np.ndarray:
    """`rules`; or if they allow too many families, with all but the best parents as outsiders."""
    if count_families(rules, most) <= limit:
        return rules
    parents, children = np.nonzero(rules == FREE)
    pairs = Families(len(rules), children, parents[:, None])
    gains = np.full(rules.shape, -np.inf)
    gains[parents, children] = pairs.scores(codes, sizes, counts, 1.0)
    ranks = np.argsort(-gains, axis=0, stable=True).argsort(0)
    for candidates in range(MOST_CANDIDATES, 1, -1):
        narrowed = np.where((rules == FREE) & (ranks >= candidates), OUTSIDER, rules)
        if count_families(narrowed, most) <= limit:
            return narrowed.astype(np.int8)
    raise InputError(
        f"{len(rules)} columns with up to {most} parents make too many families; lower "
        "'max_parents', or choose fewer columns."
    )


def graph_prior_of(
    patterns: Patterns,
    options: Mapping[str, Any],
    barred: np.ndarray | None = None,
    limit: int = MOST_FAMILIES,
) -> tuple[np.ndarray, np.ndarray]:
    """A `DAG`'s log weights and rules, from whichever of the options for them a model has."""
    rules = arc_rules(patterns.items, options, barred)
    most = most_parents(patterns.items, rules, options.get("max_parents"))
    kind, weight = options.get("graph_prior", "fair"), options.get("arc_weight", 1.0)
    rules = within_reach(rules, most, *guessed(patterns), limit)
    return log_weights(len(rules), most, kind, weight), rules
