"""The one reader of genotypes. docs/genotypes.md lists the forms that it takes."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.datasets.calls import COUNTED, Call, diploid_calls, haploid_calls
from bayeszoo.datasets.columns import as_list, as_table, check_names, check_size, column, first_row
from bayeszoo.datasets.labels import distinct, in_order, spelling
from bayeszoo.datasets.markers import joined, lacks_a_genotype, looks_like_marker, paired_columns
from bayeszoo.datasets.vcf import SITES, read_vcf
from bayeszoo.errors import InputError, notify, some, unknown

GAP = -1
"""In `Genotypes.calls`, an allele that was not called."""

MOST_ALLELES = 1000


@dataclass(frozen=True, repr=False)
class Genotypes:
    """People by markers, as `read_genotypes` found them.

    Attributes
    ----------
    rows
        The table's index.
    alleles
        By marker, its alleles. The second is the counted one.
    calls
        By (row, marker, copy), the allele's place among `alleles`, or -1; in the order written.
    phased
        By (row, marker), whether that order is the order of the chromosomes.
    copies
        By (row, marker), the copies of the counted allele; NaN if any allele is missing.
    map
        By marker, the `chromosome` and `position` that a VCF file gave; else None.
    """

    rows: pd.Index
    alleles: dict[Hashable, list[str]]
    calls: np.ndarray
    phased: np.ndarray
    copies: np.ndarray
    map: pd.DataFrame | None

    @property
    def markers(self) -> pd.Index:
        """The markers' names."""
        return pd.Index(list(self.alleles), tupleize_cols=False)

    @property
    def counted(self) -> pd.Series:
        """Each marker's counted allele; missing where only one allele is known."""
        names = [names[1] if len(names) > 1 else None for names in self.alleles.values()]
        return pd.Series(names, self.markers, name="counted")

    def _first(self, mask: np.ndarray) -> tuple[str, Hashable]:
        """The first cell under a mask of (row, marker), for a message; and its marker."""
        at, row = np.argwhere(mask.T)[0]
        (marker,), (label,) = self.markers[[at]].tolist(), self.rows[[row]].tolist()
        names = [*self.alleles[marker], "."]
        cell = "/|"[int(self.phased[row, at])].join(names[i] for i in self.calls[row, at])
        return f"row {label!r} has {cell!r} at marker {marker!r}", marker

    def check_biallelic(self) -> None:
        """Refuse a third allele, naming the first row that has one."""
        if (third := (self.calls > 1).any(axis=2)).any():
            cell, marker = self._first(third)
            raise InputError(
                f"Markers must have two alleles, but {cell}, a third allele beside "
                f"{some(self.alleles[marker][:2])}; blank such calls, or leave the marker out."
            )

    def dosages(self) -> pd.DataFrame:
        """The copies of each marker's counted allele, NaN where missing. Refuses a third allele."""
        self.check_biallelic()
        return pd.DataFrame(self.copies, self.rows, self.markers)

    def is_phased(self) -> bool:
        """Whether the calls are phased. Refuses a mix; a homozygote is the same either way."""
        matters = (self.calls[..., 0] != self.calls[..., -1]) & (self.calls != GAP).all(axis=2)
        phased, unphased = matters & self.phased, matters & ~self.phased
        if phased.any() and unphased.any():
            raise InputError(
                f"Phased and unphased calls are mixed: {self._first(phased)[0]}, and "
                f"{self._first(unphased)[0]}; phase them all, or write them all with '/'."
            )
        return bool(self.phased.any() and not unphased.any())

    def haplotypes(self) -> pd.DataFrame:
        """A row a chromosome, under its person's label: 1 for the counted allele, 0 or NaN."""
        if not self.is_phased():
            raise InputError("Haplotypes need phased calls, such as 'A|G', and these have none.")
        self.check_biallelic()
        placed = self.phased | (self.calls[..., 0] == self.calls[..., -1])
        values = np.where((self.calls != GAP) & placed[..., None], self.calls, np.nan)
        by_copy = values.transpose(0, 2, 1).reshape(-1, len(self.alleles))
        return pd.DataFrame(by_copy, self.rows.repeat(self.calls.shape[2]), self.markers)

    def __repr__(self) -> str:
        return (
            f"Genotypes of {len(self.rows):,} rows at {len(self.alleles):,} markers, "
            f"{np.isnan(self.copies).mean():.1%} missing"
        )


class _Marker(NamedTuple):
    """One marker's distinct cells, each row's place among them, and what they say."""

    cells: pd.Series
    rows: np.ndarray
    found: list[Any]
    calls: dict[Any, Call]

    def refuse(self, labels: Collection[Any], rule: str) -> None:
        if labels:
            wrong = np.array([*(label in labels for label in self.found), False])[self.rows]
            raise InputError(
                f"Marker {self.cells.name!r} {rule}, but {first_row(wrong, self.cells)}."
            )

    def alleles(self, listed: Sequence[str], counted: Any) -> list[str]:
        """The commonest allele, the counted one, and any others. `listed` ones are known of."""
        tally = Counter(dict.fromkeys(listed, 0))
        for label, count in zip(self.found, np.bincount(self.rows + 1)[1:].tolist(), strict=True):
            for allele in filter(None, self.calls[label].alleles):
                tally[allele] += count
        if len(tally) > MOST_ALLELES:
            raise InputError(f"Marker {self.cells.name!r} has more than {MOST_ALLELES:,} alleles.")
        if tally.keys() <= {*COUNTED}:  # the user has chosen what to count
            names = list(COUNTED) if tally or self.found else []
        else:
            names = sorted(listed or in_order(list(tally)), key=lambda allele: -tally[allele])
        if counted is None:
            return names
        alike = [name for name in names if name.upper() == spelling(counted).upper()]
        chosen = alike[0] if len(alike) == 1 else spelling(counted)
        if chosen not in names and len(names) > 1:
            raise unknown(f"allele of {self.cells.name!r} named", counted, names)
        others = [name for name in names if name != chosen] or ["other"]
        return [others[0], chosen, *others[1:]]

    def coded(self, names: Sequence[str], ploidy: int) -> tuple[np.ndarray, ...]:
        """By row: the alleles' places, the phase, and the copies of the counted allele."""
        place = {name.upper(): i for i, name in enumerate(names)}
        place |= {name: i for i, name in enumerate(names)}
        calls = [*(self.calls[label] for label in self.found), Call((None,) * ploidy)]
        codes = [
            [GAP if a is None else place.get(a, place.get(a.upper(), -2)) for a in call.alleles]
            for call in calls
        ]
        new = [label for label, code in zip(self.found, codes, strict=False) if -2 in code]
        self.refuse(new, f"has the alleles {some(names)}")
        copies = [np.nan if GAP in code else code.count(1) for code in codes]
        for i, call in enumerate(calls):
            if call.dosage is not None:
                copies[i] = call.dosage if place.get(COUNTED[1]) == 1 else 2 - call.dosage
        by_label = np.array(codes, np.int16), np.array([c.phased for c in calls]), np.array(copies)
        return tuple(values[self.rows] for values in by_label)


def _by_marker(option: str, value: Any) -> Mapping[Hashable, Any]:
    if not isinstance(value, Mapping | pd.Series | None):
        raise InputError(f"Option {option!r} must map markers to their alleles, not {value!r}.")
    return {} if value is None else {k: v for k, v in value.items() if pd.isna(v) is not True}


def _marker_cells(
    table: pd.DataFrame, asked: list[Hashable], exclude: Collection[Hashable], haploid: bool
) -> dict[Hashable, pd.Series]:
    """The columns that were asked for, or else all; with each pair of allele columns as one."""
    pairs = {} if haploid or SITES in table.attrs else paired_columns(table, asked, exclude)
    stems: dict[Any, Any] = {half: stem for stem, halves in pairs.items() for half in halves}
    names = asked or [name for name in table.columns if name not in exclude]
    return {
        name: joined(table, name, pairs[name]) if name in pairs else column(table, name)
        for name in dict.fromkeys(stems.get(name, name) for name in names)
    }


def read_genotypes(
    data: Any,
    columns: Any = None,
    *,
    exclude: Collection[Hashable] = (),
    counted: Mapping[Any, Any] | None = None,
    alleles: Mapping[Any, Sequence[str]] | None = None,
    haploid: bool = False,
    fractional: bool = False,
) -> Genotypes:
    """Read genotypes written as 0/1/2, `AG`, `A/G`, `A|G`, two columns a marker, or VCF.

    Blank, `NA`, `./.` and `-9` are missing, never zero.

    Parameters
    ----------
    data
        A table with a row a person, an array, or the path of such a table or of a VCF file.
    columns
        The markers. By default, every column that holds genotypes and is not in `exclude`.
    counted
        By marker, the allele to count. By default the minor one; 0/1/2 stay as they are.
    alleles
        For new rows, the `alleles` of an earlier reading. Any other allele is refused.
    haploid
        A row is one chromosome, and a cell one allele: 0, 1 or a name.
    fractional
        Accept imputed dosages between 0 and 2, which have no `calls`.
    """
    counted, known = _by_marker("counted", counted), _by_marker("alleles", alleles)
    asked = list(known) if columns is None else as_list(columns)
    if columns is not None:
        check_names(asked)
    table = as_table(data, asked) if (vcf := read_vcf(data)) is None else vcf
    check_size(len(table), len(asked) or table.shape[1])
    if not len(table):
        raise InputError("The data have no rows.")
    sites = table.attrs[SITES].table if SITES in table.attrs else None
    listed = {} if sites is None else sites["alleles"].to_dict()
    parse, ploidy = (haploid_calls, 1) if haploid else (diploid_calls, 2)
    found, parts, others, hemizygous, doubtful = {}, [], [], [], []
    for name, cells in _marker_cells(table, asked, exclude, haploid).items():
        rows, labels = distinct(cells)
        calls = parse(frozenset(labels), tuple(known.get(name, listed.get(name, ()))))
        if name in listed and not haploid:
            single = [label for label in labels if not {"/", "|"} & {*label} and label != "."]
            calls = calls | dict.fromkeys(single, Call((None, None)))
            hemizygous += [name] * bool(single)
        if not (asked or name in listed or looks_like_marker(rows, labels, calls)):
            others.append(name)
            continue
        marker = _Marker(cells, rows, labels, calls)
        marker.refuse({*labels} - calls.keys(), _ONE_ALLELE if haploid else _TWO_ALLELES)
        if not fractional:
            marker.refuse([k for k in labels if (calls[k].dosage or 0) % 1], "must hold 0, 1 or 2")
        found[name] = list(
            known.get(name) or marker.alleles(listed.get(name, ()), counted.get(name))
        )
        parts.append(marker.coded(found[name], ploidy))
        guessed = not (asked or haploid) and any(call.dosage for call in calls.values())
        doubtful += [name] * (guessed and lacks_a_genotype(parts[-1][2]))
    if not found:
        raise InputError(
            f"None of the columns {some(others)} holds genotypes, such as 0, 1, 2 or AG."
        )
    for name in counted.keys() - found.keys():
        raise unknown("marker", name, found)
    if others:
        notify(f"Columns that hold no genotypes are left out: {some(others)}.")
    if doubtful:
        notify(
            f"Columns read as genotypes have only two of 0, 1 and 2: {some(doubtful)}. If they are "
            "something else, such as a sex or an outcome, name the markers in 'columns'."
        )
    if hemizygous:
        notify(f"Calls of one allele, such as a male's on X, count as missing: {some(hemizygous)}.")
    codes, phased, copies = (np.stack(values, axis=1) for values in zip(*parts, strict=True))
    places = None if sites is None else sites.reindex(list(found))[["chromosome", "position"]]
    return Genotypes(table.index, found, codes, phased, copies.astype(float), places)


_ONE_ALLELE = "must hold one allele of a haplotype in each row: 0, 1 or a name such as 'A'"
_TWO_ALLELES = "must hold either allele counts (0, 1, 2) or pairs of alleles such as 'A/G'"
