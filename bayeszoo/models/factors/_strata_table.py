"""A matrix whose rows come in strata, and whose columns may come in views."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError, notify, some, unknown
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix
from bayeszoo.registry import Options


def resolve_strata(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """As `resolve_matrix`, with strata to compare, and the views as lists of text."""
    if (group := options["group"]) is None:
        raise InputError("hierarchical_pfa needs the option 'group'.")
    wide, options = resolve_matrix(table, options)
    matrix = Matrix.of(wide, options)
    assert matrix.groups is not None
    if len(matrix.groups) < 2:
        raise InputError(
            f"Column {group!r} has only the stratum {some(matrix.groups)}; use sparse_pfa."
        )
    if len(matrix.groups) == len(matrix.rows):
        notify(f"Column {group!r} gives each row its own stratum, so the strata say nothing.")
    if (views := options["views"]) is None:
        return wide, options
    view_codes(matrix.columns, views)
    texts = {str(name): list(map(str, as_list(members))) for name, members in views.items()}
    return wide, options | {"views": texts}


def view_codes(columns: pd.Index, views: Any) -> tuple[np.ndarray, list[str]]:
    """Each column's place among the views, and their names.

    `views` maps a name to the view's columns: labels, or patterns such as "gene_*".
    """
    if not isinstance(views, Mapping) or not views:
        raise InputError(
            "Option 'views' must map each view's name to its columns, as in "
            "{'words': ['fever', 'cough'], 'genes': 'gene_*'}."
        )
    names, codes = [str(name) for name in views], np.full(len(columns), -1)
    places = {str(label): d for d, label in enumerate(columns)}
    for code, (name, members) in enumerate(zip(names, views.values(), strict=True)):
        for text in map(str, as_list(members)):
            found = [places[text]] if text in places else _matching(text, places)
            for d in found:
                if codes[d] not in (-1, code):
                    raise InputError(
                        f"Column {columns[d]!r} is in two views, {names[codes[d]]!r} and {name!r}."
                    )
            codes[found] = code
        if code not in codes:
            raise InputError(f"The view {name!r} has no columns.")
    if len(left := columns[codes < 0]):
        raise InputError(f"Option 'views' must place every column, but leaves out {some(left)}.")
    return codes, names


def _matching(pattern: str, places: Mapping[str, int]) -> list[int]:
    if not (found := [d for label, d in places.items() if fnmatchcase(label, pattern)]):
        raise unknown("column of counts", pattern, places)
    return found
