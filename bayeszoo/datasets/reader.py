"""CSV, TSV, Excel and Parquet files, as people save them."""

import csv
import gzip
import io
import os
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from bayeszoo.datasets.numbers import MISSING, Reading, read_numbers
from bayeszoo.errors import InputError, unknown

FAULTS = "bayeszoo.faults"
"""Key in a table's `attrs`: by column, a cell that is no clear number and the message for it."""

_EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_HEAD = 60  # lines in which the header must lie
_SUMMARY = r"(?:grand |sub-?)?(?:totals?|sum|mean|median|average)\s*:?"


def folded(name: object) -> str:
    """A column's name without the differences that people do not mean."""
    return " ".join(str(name).replace("_", " ").split()).casefold()


def read(
    path: str | os.PathLike[str],
    columns: Collection[Any] = (),
    *,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table from a CSV, TSV (either may be gzipped), Excel or Parquet file.

    Titles, footnotes and empty rows are skipped. A column that cannot be read as numbers stays
    text, and a model that needs it says which line is at fault.

    Parameters
    ----------
    columns
        Names that the header holds, in any letter case. They help to find it.
    decimal
        "." or ",", for the rare file in which `1,234` could be either.
    sheet
        The Excel sheet, if several hold such a table.
    """
    path, wanted = Path(path), {folded(name) for name in columns}
    if decimal not in (None, ".", ","):
        raise unknown("decimal mark", decimal, ".,")
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path)
        if path.suffix.lower() in _EXCEL:
            decimal, separator = decimal or ".", ""
            grid = _sheet(path, wanted, sheet).map(partial(_cell_text, decimal)).astype("str")
        else:
            grid, separator = _text(path, wanted)
    except InputError:
        raise
    except Exception as error:  # each format's library has errors of its own
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path.name} cannot be read as a table ({reason}).") from None
    return _typed(_under_header(grid, wanted, path.name), decimal, separator, path.name)


def _header(lines: list[list[str]], wanted: set[str]) -> int | None:
    """The line that names the wanted columns, or else the first as wide as the table."""
    filled = [[cell for cell in line if cell.strip()] for line in lines]
    if wanted:
        naming = [i for i, line in enumerate(filled) if wanted <= set(map(folded, line))]
        if naming:
            return max(naming, key=lambda i: len(filled[i]))
    widths = Counter(len(line) for line in filled if line)
    width = max(widths, key=lambda n: (widths[n], n), default=1)
    for i, line in enumerate(lines):
        # Row names have no heading of their own.
        unnamed = width > 2 and bool(line) and not line[0].strip()
        if len(filled[i]) + unnamed >= width or (width == 2 and line[:1] == [""] and filled[i]):
            return i if _has_words(pd.Series(filled[i], dtype="str").str.strip()) else None
    return None


def _text(path: Path, wanted: set[str]) -> tuple[pd.DataFrame, str]:
    raw = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    matches = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    decoded = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252.")
    # A comma may be a decimal mark, so it separates only if it also divides the header.
    for separator in "\t;|,\x1f":
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        lines = list(islice(reader, _HEAD))
        divided = 2 * sum(len(line) > 1 for line in lines) > sum(map(any, lines))
        if divided and (header := _header(lines, wanted)) is not None and len(lines[header]) > 1:
            break
    grid = pd.read_csv(
        io.StringIO(text, None),
        sep=separator,
        names=range(max(map(len, lines), default=0) or 1),
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    return grid, separator


def _cell_text(decimal: str, cell: Any) -> str:
    """A cell that is a number already must read as the same number under the chosen mark."""
    return str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)


def _sheet(path: Path, wanted: set[str], name: str | None) -> pd.DataFrame:
    book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    if name is not None:
        if name not in book:
            raise unknown("sheet", name, book)
        return book[name]
    tables = {name: grid for name, grid in book.items() if len(grid) > 1} or book
    naming = {
        name: grid
        for name, grid in tables.items()
        if wanted <= set(map(folded, grid.head(_HEAD).to_numpy().ravel()))
    }
    if len(naming) > 1:
        names = ", ".join(map(repr, naming))
        raise InputError(f"{path.name} has tables on the sheets {names}; choose one with `sheet`.")
    return next(iter((naming or tables).values()))


def _under_header(grid: pd.DataFrame, wanted: set[str], file: str) -> pd.DataFrame:
    """The cells below the header, still text, indexed by their line in the file."""
    grid = grid.fillna("").apply(lambda cells: cells.str.strip())
    grid.index = pd.RangeIndex(1, len(grid) + 1)
    filled = grid != ""
    if not filled.to_numpy().any():
        raise InputError(f"{file} is empty.")
    header = _header(grid.head(_HEAD).to_numpy().tolist(), wanted)
    if header is None:
        raise InputError(f"{file} has no header; its first row must name the columns.")
    names, filled = grid.iloc[header], filled.iloc[header + 1 :]
    body = grid.iloc[header + 1 :]
    body = _without_footnotes(body[~body.isin(("", "-", "\u2013", "\u2014")).all(axis=1)])
    stray = filled.loc[:, filled.columns > names.index[names != ""][-1]].any(axis=1)
    if stray.any():
        raise InputError(
            f"Line {stray.idxmax()} of {file} has more cells than the header has names; if its "
            "commas are decimal marks, use semicolons between cells, and else name every column."
        )
    body = body.loc[:, names != ""].set_axis(names[names != ""].tolist(), axis=1)
    _check_header(body, wanted, file)
    return body


def _check_header(body: pd.DataFrame, wanted: set[str], file: str) -> None:
    fractions = body.columns.str.fullmatch(r"-?\d+[.,]\d+").any()
    # One column may well hold its own name, as `smoker` does; not most, nor beside a number.
    own = sum((cells == name).sum() > 1 for name, cells in body.items())
    repeats = 2 * own >= body.shape[1] or (own and body.columns.str.fullmatch(r"-?\d+").any())
    if (fractions or repeats) and not wanted & set(map(folded, body.columns)):
        raise InputError(
            f"{file} has no header: its first row, {list(body.columns)}, looks like data."
        )
    if body.shape[1] == 1 and not wanted and len(body):
        words, cells = len(body.columns[0].split()), body.iloc[:, 0]
        if words > 1 and (cells.head(_HEAD).str.split().str.len() == words).all():
            raise InputError(f"{file} seems to have spaces between its cells; use commas or tabs.")
    if body.columns.has_duplicates:
        twice = body.columns[body.columns.duplicated()][0]
        raise InputError(f"{file} has two columns named {twice!r}.")


def _without_footnotes(body: pd.DataFrame) -> pd.DataFrame:
    """Drop closing lines of words in the first cell alone, if a gap or a sign sets them off."""
    lone = (body.iloc[:, 1:] == "").all(axis=1).to_numpy()
    start = len(body) - np.argmin(lone[::-1]) if body.shape[1] > 1 and len(body) else len(body)
    for i in range(start, len(body)):
        is_set_off = body.index[i] > body.index[i - 1] + 1 or re.search(r"^\W|:", body.iloc[i, 0])
        if is_set_off and _has_words(body.iloc[i : i + 1, 0]):
            return body.iloc[:i]
    return body


def _has_words(cells: pd.Series) -> bool:
    return bool((read_numbers(cells, ".").unreadable & read_numbers(cells, ",").unreadable).any())


def _typed(body: pd.DataFrame, decimal: str | None, separator: str, file: str) -> pd.DataFrame:
    readings = {
        name: {mark: read_numbers(cells, mark) for mark in decimal or ".,"}
        for name, cells in body.items()
    }
    clean = {n: [m for m, r in by.items() if not r.unreadable.any()] for n, by in readings.items()}
    in_use = {marks[0] for marks in clean.values() if len(marks) == 1}
    table, faults = {}, {}
    for name, cells in body.items():
        by_mark = readings[name]
        mark = min(by_mark, key=lambda m: (by_mark[m].unreadable.sum(), m not in in_use))
        reading = by_mark[mark]
        fault = _unreadable(cells, reading, file)
        if not fault and len(clean[name]) == 2:
            fault = _ambiguous(cells, by_mark, in_use, separator, file)
        is_code = cells.str.fullmatch(r"0\d+|\d{16,}").any()
        if fault or is_code:
            table[name] = cells.mask(
                cells.str.lower().isin(MISSING) if is_code else cells.isin(("", "NA"))
            )
            if fault and reading.values.notna().any():
                faults[name] = fault
        else:
            whole = (reading.values % 1 == 0).all() and reading.values.abs().max() < 2**53
            table[name] = reading.values.astype(np.int64) if whole else reading.values
    frame = pd.DataFrame(table)
    _refuse_summary_row(body, frame, file)
    frame = frame.reset_index(drop=True)
    if faults:
        frame.attrs[FAULTS] = faults
    return frame


def _unreadable(cells: pd.Series, reading: Reading, file: str) -> tuple[str, str] | None:
    if not reading.unreadable.any():
        return None
    line = reading.unreadable.idxmax()
    leading = reading.unreadable.is_monotonic_decreasing
    hint = "; delete any units row, or name the columns if the header is further down" * leading
    found = f"line {line} of {file} has {cells[line]!r}{hint}"
    return cells[line], f"Column {cells.name!r} must hold numbers, but {found}."


def _ambiguous(
    cells: pd.Series, by_mark: dict[str, Reading], in_use: set[str], separator: str, file: str
) -> tuple[str, str] | None:
    """Where both marks read a column, the separator and the other columns must settle it."""
    differs = (by_mark["."].values - by_mark[","].values).abs() > 0
    if not differs.any():
        return None
    line, usual = differs.idxmax(), "," if separator == ";" else "."
    mark = "." if "." in cells[line] else ","
    if in_use in ({mark}, {usual}) or (mark == usual == "." and in_use != {","}):
        return None
    return cells[line], (
        f"In column {cells.name!r}, {cells[line]!r} on line {line} of {file} could have a decimal "
        "mark or a thousands mark; say which is the decimal mark with `decimal`."
    )


def _refuse_summary_row(body: pd.DataFrame, frame: pd.DataFrame, file: str) -> None:
    last = body.tail(8)
    named = last.apply(lambda cells: cells.str.fullmatch(_SUMMARY, case=False))
    # A label such as 'mean' that also occurs further up is an ordinary value.
    for name in named.columns[named.any()]:
        line = named[name].idxmax()
        if (body[name] == body[name][line]).sum() == 1:
            raise InputError(
                f"Line {line} of {file} is a summary ({body[name][line]!r}); delete it."
            )
    numbers = frame.select_dtypes("number").dropna(axis=1, how="all")
    if len(numbers) > 5:
        ends, sums = numbers.iloc[-1].dropna(), numbers.iloc[:-1].sum()
        adds_up = np.isclose(ends, sums[ends.index], rtol=1e-4, atol=0)
        if len(ends) and adds_up.all() and (ends > numbers.iloc[:-1].max()[ends.index]).any():
            raise InputError(
                f"Line {body.index[-1]} of {file} is the total of the others; delete it."
            )
