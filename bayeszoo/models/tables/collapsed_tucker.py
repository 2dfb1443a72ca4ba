"""Which categorical items belong together, when each group of them has classes of its own."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.datasets.columns import as_list
from bayeszoo.distributions import CollapsedTucker, LogGamma, Profiles
from bayeszoo.errors import InputError, check_count, some, unknown
from bayeszoo.models.tables._reduction import reduce_table
from bayeszoo.models.tables._table import Levels, Patterns, resolve_table
from bayeszoo.models.tables._table_fit import MOST_PAIRED
from bayeszoo.models.tables._tucker_fit import TuckerFit
from bayeszoo.registry import register

MOST_GROUPS = 50
MOST_CLASSES = 100
MOST_CELLS = 20_000_000
"""Patterns times groups times slots, which a chain holds a few times over."""

MOST_LEVELS = 2000
"""Of all the items together, if the groups are learned: the warm-up crosses each with each."""


def _fixed(groups: Any, items: pd.Index) -> np.ndarray:
    """Each item's place among the user's groups."""
    if not isinstance(groups, Mapping) or not 0 < len(groups) <= MOST_GROUPS:
        raise InputError(
            f"Option 'groups' must map up to {MOST_GROUPS} names to lists of columns, as in "
            "{'work': ['mental', 'phys'], 'health': ['systol', 'protein']}; 'max_groups' is for "
            "groups that are to be learned."
        )
    if len(set(map(str, groups))) < len(groups):
        raise InputError(f"The names of the 'groups' must differ as text, unlike {some(groups)}.")
    places: dict[Hashable, int] = {}
    for place, (name, columns) in enumerate(groups.items()):
        if not as_list(columns):
            raise InputError(f"Group {name!r} has no columns.")
        for column in as_list(columns):
            if not isinstance(column, Hashable) or column not in items:
                raise unknown("modelled column", column, items)
            if column in places:
                raise InputError(f"Column {column!r} is in 'groups' twice.")
            places[column] = place
    if left := [item for item in items if item not in places]:
        raise InputError(f"No group has the columns {some(left)}; add them, or choose 'columns'.")
    return np.array([places[item] for item in items])


def _room(patterns: Patterns, max_groups: int | None) -> int:
    """How many groups there may be, if they are learned."""
    items, levels = len(patterns.items), patterns.sizes.sum()
    if items > MOST_PAIRED or levels > MOST_LEVELS:
        raise InputError(
            f"Groups are learned for up to {MOST_PAIRED} columns with {MOST_LEVELS:,} levels in "
            f"all, not {items:,} with {levels:,}; give 'groups', or use latent_class."
        )
    if max_groups is not None:
        check_count("max_groups", max_groups, 1, MOST_GROUPS)
    return min(items, max_groups or 4)


@register(
    result=TuckerFit,
    resolve=resolve_table,
    reduce=reduce_table,
    example=lambda: (datasets.questionnaire(), {}),
)
def collapsed_tucker(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    weights: str | None = None,
    levels: Levels = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    max_groups: int | None = None,
    truncation: int = 10,
    core_truncation: int = 10,
) -> pm.Model:
    """Items in groups, a latent class for each group, and a core class that ties those together.

    The class of models is Johndrow's, whose thesis abstract gives no equations; this formulation,
    with symmetric Dirichlet weights as the softmax of `LogGamma` logits, is ours::

        shares ~ Dirichlet(1, ..., 1),  groups[j] ~ Categorical(shares)
        nu ~ Dirichlet(core_mass / L, ...),  psi[t, g] ~ Dirichlet(class_mass / H, ...)
        profiles[h, j] ~ Dirichlet(profile_shape, ..., profile_shape)
        y[i] ~ sum_t nu[t] prod_g sum_h psi[t, g, h] prod_{j in g} profiles[h, j, y[i, j]]

    Parameters
    ----------
    columns
        The items; by default every column but `weights`. Cells may be missing.
    weights
        A column that counts the individuals in each row, if the rows are a table's cells.
    levels
        By column, all its labels in order, those that never occur included.
    groups
        By name, each group's columns, if they are known. By default they are learned.
    max_groups
        The most groups that may be learned; by default 4.
    truncation
        H, the most classes that a group may have.
    core_truncation
        L, the most core classes. 1 makes the groups independent.
    """
    check_count("truncation", truncation, 2, MOST_CLASSES)
    check_count("core_truncation", core_truncation, 1, MOST_CLASSES)
    if groups is not None and max_groups is not None:
        raise InputError("Option 'groups' fixes them, so 'max_groups' cannot apply.")
    patterns = Patterns.of(data, {"weights": weights})
    known = None if groups is None else _fixed(groups, patterns.items)
    names: Any = range(_room(patterns, max_groups)) if groups is None else list(map(str, groups))
    if len(patterns.counts) * len(names) * max(truncation, core_truncation) > MOST_CELLS:
        raise InputError(
            f"{len(patterns.counts):,} patterns times {len(names)} groups times the truncation are "
            f"more than {MOST_CELLS:,} numbers; lower those, or fit a sample of the table."
        )
    slots = {"group": names, "core": range(core_truncation), "component": range(truncation)}
    with pm.Model(coords=patterns.coords | slots) as model:
        if known is not None or len(names) == 1:
            fixed = np.zeros(len(patterns.items), int) if known is None else known
            grouping = pm.Data("groups", fixed, dims="item")
        else:
            shares = pm.Dirichlet("shares", np.ones(len(names)), dims="group")
            grouping = pm.Categorical("groups", shares, dims="item")
        core_shape = pm.Data("core_mass", 0.3) / core_truncation
        class_shape = pm.Data("class_mass", 0.3) / truncation
        shape = pm.Data("profile_shape", 1.0)
        CollapsedTucker(
            "y",
            LogGamma("core_logits", core_shape, dims="core"),
            LogGamma("class_logits", class_shape, dims=("core", "group", "component")),
            Profiles("profiles", shape, patterns.sizes, dims=("component", "level")),
            grouping,
            patterns.sizes,
            repeats=pm.Data("repeats", patterns.counts.astype(float), dims="pattern"),
            observed=pm.Data("patterns", patterns.codes, dims=("pattern", "item")),
            dims=("pattern", "item"),
        )
    return model
