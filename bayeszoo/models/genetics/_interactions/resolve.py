"""The checks and automatic choices of `gene_environment`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from bayeszoo.datasets import labels, read_genotypes
from bayeszoo.datasets.columns import (
    as_list,
    check_length,
    check_rows,
    column,
    complete_numbers,
    refuse_gaps,
)
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.genetics._dosages import new_dosages, squared_correlations
from bayeszoo.models.regression._design import as_covariate
from bayeszoo.models.regression._outcome import FLAGS
from bayeszoo.registry import Options

MOST_PEOPLE, MOST_FACTORS, MOST_LEVELS, MOST_CELLS = 1_000_000, 100, 50, 10_000_000
LINKED = 0.95
"""SNPs with a higher squared correlation share their evidence."""

_MUCH_MISSING = 0.05
_MOST_READ = 1000  # columns, before the monomorphic ones are set aside


def linked_groups(dosages: pd.DataFrame) -> list[np.ndarray]:
    """The positions of each set of two SNPs or more that are nearly the same."""
    sets = connected_components(squared_correlations(dosages.to_numpy()) > LINKED)[1]
    return [np.flatnonzero(sets == k) for k in np.flatnonzero(np.bincount(sets) > 1)]


def _outcome(table: pd.DataFrame, options: Options) -> Any:
    """Floats, or a Categorical whose second level is the case."""
    name, case = options["outcome"], options["case"]
    cells = column(table, name)
    refuse_gaps(labels.gaps(cells), cells)
    found = labels.distinct(cells)[1]
    if len(found) < 2:
        raise InputError(f"The outcome {name!r} has only one class or value, {found[0]!r}.")
    if len(found) == 3 and (coded := cells.isin([-9, "-9"])).any():  # PLINK's missing phenotype
        refuse_gaps(coded, cells)
    if len(found) > 2 and case is None:
        return complete_numbers(table, name)
    sides = labels.places(found, (*FLAGS, "control", "case", "controls", "cases"))
    chosen = (
        (sides % 2 == 1) & (sides >= 0).all() if case is None else labels.places(found, [case]) == 0
    )
    if len(found) > 2 or chosen.sum() != 1:
        raise InputError(
            f"The outcome {name!r} has the classes {some(found)}; it needs two, and the option "
            "'case' must name one of them."
        )
    known = [found[k] for k in chosen.argsort()]
    return pd.Categorical.from_codes(labels.codes(table, name, known), known)


def _dosages(
    table: pd.DataFrame, others: list[Any], options: Options
) -> tuple[pd.DataFrame, Mapping]:
    fractional = not options["dominance"]
    try:
        if (
            options["alleles"] is not None
            and options["columns"] is not None
            and set(as_list(options["columns"])) <= set(options["alleles"])
        ):
            alleles = {name: list(options["alleles"][name]) for name in as_list(options["columns"])}
            return new_dosages(table, alleles, fractional=fractional), alleles
        counted = {name: as_list(own)[-1] for name, own in (options["alleles"] or {}).items()}
        found = read_genotypes(
            table, options["columns"], exclude=others, counted=counted, fractional=fractional
        )
    except InputError as error:
        advice = " Imputed dosages need dominance=False." * ("must hold 0, 1 or 2" in str(error))
        raise InputError(f"{error}{advice}") from None
    return found.dosages(), found.alleles


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The columns in use, with SNPs as dosages; and options that name them and their alleles."""
    check_length(data, MOST_PEOPLE)
    check_rows(data)
    given = as_list(options["exposures"]) + as_list(options["covariates"])
    named = pd.Index(
        [options["outcome"], *given, *as_list(options["columns"])], tupleize_cols=False
    )
    for name in named[named.duplicated()]:
        raise InputError(f"Column {name!r} is named twice; each may have one role.")
    if (read := len(as_list(options["columns"])) or data.shape[1]) > _MOST_READ:
        raise InputError(
            f"There are {read:,} columns, past the limit of {MOST_FACTORS} SNPs and exposures; "
            "name the candidates in 'columns'."
        )
    table = pd.DataFrame({options["outcome"]: _outcome(data, options)}, data.index)
    for name in given:
        column(data, name)
        table[name] = as_covariate(data, name, name in as_list(options["categorical"]))
        if table[name].dtype == "category" and table[name].nunique() > MOST_LEVELS:
            raise InputError(f"Column {name!r} has more than {MOST_LEVELS} levels.")
    dosages, alleles = _dosages(data, list(table.columns), options)
    if constant := dosages.columns[dosages.nunique() < 2].tolist():
        if len(constant) == dosages.shape[1]:
            raise InputError(f"Every SNP is monomorphic: {some(constant)}.")
        notify(f"Monomorphic SNPs are left out: {some(constant)}.")
        dosages = dosages.drop(columns=constant)
    factors = dosages.shape[1] + len(as_list(options["exposures"]))
    if factors > MOST_FACTORS or factors * len(table) > MOST_CELLS:
        raise InputError(
            f"There are {factors:,} SNPs and exposures of {len(table):,} people, past the limit of "
            f"{MOST_FACTORS} and of {MOST_CELLS:,} cells; name the candidates in 'columns'."
        )
    if (rates := dosages.isna().mean())[lambda r: r > _MUCH_MISSING].size:
        notify(
            f"Over {_MUCH_MISSING:.0%} of the genotypes are missing at "
            f"{some(rates.index[rates > _MUCH_MISSING])}; the mean code weakens their effects."
        )
    for group in linked_groups(dosages):
        notify(
            f"{some(dosages.columns[group])} are nearly the same, and share their probability; "
            "see fit.linked()."
        )
    resolved = {"columns": list(dosages.columns), "alleles": {n: alleles[n] for n in dosages}}
    return pd.concat([table, dosages], axis=1), options | resolved
