"""The checks and automatic choices of `linkage_network`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels, read_genotypes
from bayeszoo.datasets.columns import (
    as_list,
    as_table,
    check_rows,
    check_size,
    column,
    complete_numbers,
)
from bayeszoo.datasets.markers import holds_haplotypes
from bayeszoo.datasets.reader import folded
from bayeszoo.distributions.dag import MOST_NODES
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.genetics._dosages import new_dosages, squared_correlations
from bayeszoo.registry import Options

INDIVIDUAL = "individual"
"""The name of the index, where it says whose each haplotype is."""

_MAP_HEADERS = {"pos": "position", "bp": "position", "chr": "chromosome", "chrom": "chromosome"}
_MOST_READ = 5000  # markers, before the rare and the identical ones are set aside
_OVERLAP = 0.8  # of the rows, which must have both markers for those to be merged


def _people(table: pd.DataFrame, subject: Any) -> pd.Index:
    """Whose each row is."""
    places, names = labels.identifiers(column(table, subject))
    return names[places].rename(INDIVIDUAL)


def _read(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, bool, Mapping, Any]:
    """The copies by row, whether rows are haplotypes, the alleles and any map."""
    others, phased = as_list(options["subject"]), options["phased"]
    names = as_list(options["columns"]) or [n for n in table.columns if n not in others]
    if len(names) > 2 * _MOST_READ:  # a marker may take two
        raise InputError(f"There are {len(names):,} columns; choose a region in 'columns'.")
    check_size(len(table), len(names))
    written = any(
        table[n].astype(str).str.contains("|", regex=False).any() for n in names[:20] if n in table
    )
    if phased is None:
        repeated = bool(others) and _people(table, others[0]).has_duplicates
        haploid = not written and (repeated or holds_haplotypes(table, names))
    else:
        haploid = phased and not written
    found = read_genotypes(table, options["columns"], exclude=others, haploid=haploid)
    phased = haploid or (phased is not False and found.is_phased())
    copies = found.haplotypes() if phased else found.dosages()
    if phased and (others or not haploid):
        rows = pd.RangeIndex(len(table)) if table.index.has_duplicates else table.index
        people = _people(table, others[0]) if others else rows.to_flat_index()
        copies.index = people.repeat(len(copies) // len(table)).rename(INDIVIDUAL)
    return copies, phased, found.alleles, found.map


def as_copies(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """New rows, at the fitted markers; phased people become two rows each."""
    alleles = {name: options["alleles"][name] for name in options["columns"]}
    paired = column(table, options["columns"][0]).astype(str).str.contains("|", regex=False).any()
    if options["phased"] and paired:
        return read_genotypes(table, alleles=alleles).haplotypes().rename_axis(INDIVIDUAL)
    copies = new_dosages(table, alleles, haploid=options["phased"])
    if options["phased"] and options["subject"] in table:
        copies.index = _people(table, options["subject"])
    return copies


def _places(given: Any, markers: pd.Index) -> pd.DataFrame:
    """By marker, its chromosome and position."""
    if isinstance(given, Mapping | pd.Series):
        rows = {name: ("", *as_list(place))[-2:] for name, place in given.items()}
        table = pd.DataFrame.from_dict(rows, "index", columns=["chromosome", "position"])
    else:
        table = as_table(given, ["position", "chromosome"])
        table = table.rename(columns=lambda name: _MAP_HEADERS.get(folded(name), name))
        named = [n for n in table.columns if n != "position" and markers.isin(table[n]).any()]
        table = table.set_index(named[0]) if named else table
    if len(absent := markers.difference(table.index, sort=False)) or table.index.has_duplicates:
        fault = f"lacks {some(absent)}" if len(absent) else "has a marker twice"
        raise InputError(f"The map in 'positions' does not match the columns: it {fault}.")
    table = table.loc[markers]
    chromosome = table["chromosome"].map(labels.spelling) if "chromosome" in table else ""
    return pd.DataFrame(
        {"chromosome": chromosome, "position": complete_numbers(table, "position")}, markers
    )


def _merged(copies: pd.DataFrame) -> tuple[pd.DataFrame, dict[Any, Any]]:
    """Without the markers that repeat another, which fill its gaps; and whom each repeats."""
    values = copies.to_numpy(copy=True)
    merged: dict[Any, Any] = {}
    known = (~np.isnan(values)).astype(float)
    same = (squared_correlations(values) > 1 - 1e-9) & (known.T @ known >= _OVERLAP * len(values))
    for first, second in np.argwhere(np.triu(same, 1)):
        own, other = values[:, first], values[:, second]
        turned = [x for x in (other, np.nanmax(values) - other) if not np.nansum(abs(x - own))]
        if turned and not merged.keys() & {*copies.columns[[first, second]]}:
            values[:, first] = np.where(np.isnan(own), turned[0], own)
            merged[copies.columns[second]] = copies.columns[first]
    return pd.DataFrame(values, copies.index, copies.columns).drop(columns=list(merged)), merged


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The markers that are modelled, in the map's order, as Categoricals of their copies."""
    check_rows(data)
    if not (isinstance(options["rarest"], int | float) and 0 <= options["rarest"] < 0.5):
        raise InputError(f"Option 'rarest' must be from 0 to below 0.5, not {options['rarest']!r}.")
    if options["alleles"] is None:
        copies, phased, alleles, places = _read(data, options)
    else:
        options = options | {"columns": as_list(options["columns"]) or list(options["alleles"])}
        copies, phased, alleles, places = (
            as_copies(data, options),
            bool(options["phased"]),
            options["alleles"],
            None,
        )
    if copies.shape[1] > _MOST_READ:
        raise InputError(f"There are {copies.shape[1]:,} markers; choose a region in 'columns'.")
    share = copies.mean() / (1 if phased else 2)
    constant, rare = copies.nunique() < 2, np.minimum(share, 1 - share) < options["rarest"]
    if constant.any():
        notify(f"Monomorphic markers are left out: {some(copies.columns[constant])}.")
    if (rare & ~constant).any():
        notify(
            f"Markers rarer than {options['rarest']:.1%} are left out: "
            f"{some(copies.columns[rare & ~constant])}."
        )
    copies = copies.loc[:, ~(constant | rare)]
    if (given := places if options["positions"] is None else options["positions"]) is not None:
        places = _places(given, copies.columns)
        places = places.iloc[np.lexsort((places["position"], places["chromosome"].factorize()[0]))]
        copies, places = copies[places.index], {name: tuple(own) for name, own in places.iterrows()}
    order = copies.columns.tolist()
    copies, merged = _merged(copies)
    if not 2 <= copies.shape[1] <= MOST_NODES:
        raise InputError(
            f"There are {copies.shape[1]:,} markers that vary and differ, and a network needs "
            f"from 2 to {MOST_NODES}."
        )
    states = pd.CategoricalDtype(range(2 if phased else 3))
    table = pd.DataFrame(
        {
            n: pd.Categorical.from_codes(own.fillna(-1).astype(int), dtype=states)
            for n, own in copies.items()
        },
        copies.index,
    )
    alleles = {name: list(alleles[name]) for name in order}
    found = {
        "columns": list(table.columns),
        "phased": phased,
        "alleles": alleles,
        "positions": places,
    }
    return table, options | found | {"merged": merged}
