"""Markers as copies of an allele, for the models that take two alleles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import read_genotypes
from bayeszoo.datasets.columns import all_numbers


def new_dosages(
    table: pd.DataFrame, alleles: Mapping[Any, Sequence[str]], **options: Any
) -> pd.DataFrame:
    """Of the fitted markers in new rows. Numbers up to 2 count the allele that the fit counts."""
    numeric = [n for n in alleles if n in table and _holds_numbers(table[n])]
    counted = [n for n in numeric if not np.nanmax(all_numbers(table[[n]]), initial=0) > 2]
    known = {name: ["0", "1"] if name in counted else own for name, own in alleles.items()}
    found = read_genotypes(table, alleles=known, **options)
    return found.dosages()


def _holds_numbers(cells: pd.Series) -> bool:
    return getattr(cells.dtype, "categories", cells).dtype.kind in "biuf"


def squared_correlations(values: np.ndarray) -> np.ndarray:
    """Between columns, over the rows that have both; 0 where one of them does not vary there."""
    known, x = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    count, total, square = known.T @ known, x.T @ known, (x**2).T @ known
    spread = count * square - total**2
    scale = spread * spread.T
    return (count * (x.T @ x) - total * total.T) ** 2 / np.where(scale > 1e-9, scale, np.inf)
