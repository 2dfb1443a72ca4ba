"""Plain-text VCF files, as a table of people by markers."""

import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import check_size
from bayeszoo.datasets.reader import read_text
from bayeszoo.errors import InputError, notify, some

SITES = "bayeszoo.sites"
"""Key in a table's `attrs`: the `Sites` of the VCF file that it was read from."""

_FIXED = 9  # columns before the first person's


class Sites:
    """Holds a VCF's map, which pandas would otherwise copy with each column."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def __deepcopy__(self, memo: Any) -> Self:
        return self


@lru_cache(maxsize=4096)
def _spelt(call: str, alleles: tuple[str, ...]) -> str | None:
    """ "A|G" for "0|1"; None unless it is a call of one or two of these alleles."""
    names = {str(i): allele for i, allele in enumerate(alleles)} | {".": "."}
    parts = re.split(r"([/|])", call.lstrip("/|"))
    if len(parts) > 3 or not all(part in names for part in parts[::2]):
        return None
    parts[::2] = [names[part] for part in parts[::2]]
    return "".join(parts)


def _lines(path: Path) -> tuple[list[str], list[tuple[int, str]]]:
    """The people, and the numbered lines of the markers."""
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        text = read_text(path)
    except (OSError, EOFError) as error:
        raise InputError(f"{path.name} cannot be read ({error}).") from None
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    header = next((line for _, line in lines if line.upper().startswith("#CHROM")), "")
    if not (people := _fields(header)[_FIXED:]):
        raise InputError(f"{path.name} needs a #CHROM line that names at least one sample.")
    if len(set(people)) < len(people):
        twice = next(name for name in people if people.count(name) > 1)
        raise InputError(f"{path.name} has two samples named {twice!r}.")
    if not (records := [(at, line) for at, line in lines if line and line[0] != "#"]):
        raise InputError(f"{path.name} has no markers.")
    check_size(len(people), len(records))
    return people, records


def _fields(line: str) -> list[str]:
    return [field.strip() for field in line.split("\t" if "\t" in line else None)]


def read_vcf(data: Any) -> pd.DataFrame | None:
    """Cells such as "A|G", if `data` is the path of a .vcf or .vcf.gz file; else None.

    A marker is named by its ID or, if that is absent or taken, by its place.
    """
    if not (isinstance(data, str | os.PathLike) and re.search(r"(?i)\.vcf(\.gz)?$", str(data))):
        return None
    path = Path(data)
    people, records = _lines(path)
    columns, sites, filtered, phase_sets = [], {}, [], defaultdict(set)
    for at, line in records:
        fields, where = _fields(line), f"Line {at} of {path.name}"
        if len(fields) != _FIXED + len(people):
            raise InputError(f"{where} has {len(fields)} fields, not {_FIXED + len(people)}.")
        chromosome, position, name, ref, alt, _, verdict, _, keys = fields[:_FIXED]
        if not position.isdecimal() or keys.split(":")[0] != "GT":
            raise InputError(f"{where} needs a whole number as POS, and GT first in FORMAT.")
        place = f"{chromosome}:{position}"
        free = [n for n in (name, place, f"{place}:{ref}:{alt}") if n != "." and n not in sites]
        if not free:
            raise InputError(f"{where} repeats the marker at {place}.")
        name, cells = free[0], fields[_FIXED:]
        calls = [cell.partition(":")[0] for cell in cells]
        alleles = tuple(a for a in f"{ref},{alt}".upper().split(",") if a != ".")
        spelt = {call: _spelt(call, alleles) for call in dict.fromkeys(calls)}
        for call in (call for call, text in spelt.items() if text is None):
            raise InputError(
                f"{where}: row {people[calls.index(call)]!r} has {call!r} at marker {name!r}, "
                f"which is no call of one or two of its {len(alleles)} alleles."
            )
        if "PS" in (formats := keys.split(":")):
            for person, cell in enumerate(cells):
                values = dict(zip(formats, cell.split(":"), strict=False))
                if "|" in values["GT"] and len(set(values["GT"].split("|"))) > 1:
                    phase_sets[person, chromosome].add(values.get("PS", "."))
        columns.append([spelt[call] for call in calls])
        sites[name] = chromosome, int(position), alleles
        filtered += [name] * (verdict.upper() not in ("PASS", "."))
    table = pd.DataFrame(np.array(columns, object).T, people, list(sites), dtype=object)
    if any(len(sets) > 1 for sets in phase_sets.values()):
        notify(f"{path.name} is phased only within separate phase sets, so it is read as unphased.")
        table = table.map(lambda cell: cell.replace("|", "/"))
    if filtered:
        notify(f"Markers that failed a FILTER in {path.name} are kept: {some(filtered)}.")
    found = pd.DataFrame(sites.values(), list(sites), ["chromosome", "position", "alleles"])
    table.attrs[SITES] = Sites(found.rename_axis("marker"))
    return table
