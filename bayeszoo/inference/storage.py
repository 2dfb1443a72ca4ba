"""Saved fits: one NetCDF file, with no pickle in it. docs/fitting.md describes the format."""

import io
import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError
from bayeszoo.inference.recipe import Recipe
from bayeszoo.registry import lookup

FORMAT_VERSION = 1

_HEADER, _TABLE = "bayeszoo", "bayeszoo_table"


def encoded(value: Any, owner: str) -> Any:
    """`value` as JSON. Whatever JSON lacks becomes an object whose one key names its type."""
    if isinstance(value, np.generic) and not isinstance(value, np.datetime64):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | np.ndarray | pd.Index):
        return [encoded(item, owner) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encoded(list(value), owner)}
    if isinstance(value, Mapping):
        return {"dict": [encoded(list(pair), owner) for pair in value.items()]}
    if isinstance(value, pd.Timestamp):
        zone = getattr(value.tz, "key", None)
        return {"zoned": [value.isoformat(), zone]} if zone else {"timestamp": value.isoformat()}
    if isinstance(value, pd.Timedelta):
        return {"timedelta": str(value)}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if value is pd.NA or value is pd.NaT:
        return {"missing": str(value)}
    if isinstance(value, pd.Interval):
        return {"interval": encoded([value.left, value.right, value.closed], owner)}
    if isinstance(value, datetime | date | time | Decimal):
        kind = next(k for k in (datetime, date, time, Decimal) if isinstance(value, k))
        return {kind.__name__.lower(): str(value)}
    if callable(value):
        return {"callable": getattr(value, "__name__", type(value).__name__)}
    raise InputError(f"The fit cannot be saved: {owner} holds a {type(value).__name__}.")


def decoded(value: Any) -> Any:
    """What was `encoded`."""
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    makers: dict[str, Callable[[Any], Any]] = {
        "tuple": tuple,
        "dict": dict,
        "timestamp": pd.Timestamp,
        "zoned": lambda parts: pd.Timestamp(parts[0]).tz_convert(parts[1]),
        "timedelta": pd.Timedelta,
        "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
        "missing": {"<NA>": pd.NA, "NaT": pd.NaT}.__getitem__,
        "interval": lambda parts: pd.Interval(*parts),
        "datetime": datetime.fromisoformat,
        "date": date.fromisoformat,
        "time": time.fromisoformat,
        "decimal": Decimal,
        "callable": _Absent,
    }
    return makers[kind](decoded(content))


class _Absent(str):
    """The name of a function that was an option."""


def _packed(table: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any]]:
    """The table as Parquet bytes, by position since labels need not be text, and its labels."""
    levels = [table.index.get_level_values(i) for i in range(table.index.nlevels)]
    parts = [pd.Series(level) for level in levels] + [
        cells.reset_index(drop=True) for _, cells in table.items()
    ]
    # Parquet holds one type a column, and keeps categories only if they are text.
    loose = [i for i, part in enumerate(parts) if part.dtype == object]
    for i in loose:
        parts[i] = parts[i].map(lambda cell: json.dumps(encoded(cell, "the data"))).astype("str")
    categories = {i: part.cat for i, part in enumerate(parts) if part.dtype == "category"}
    for i, category in categories.items():
        parts[i] = category.codes
    labels = {
        "index": encoded(list(table.index.names), "the index"),
        "columns": encoded(list(table.columns), "the header"),
        "header": encoded(table.columns.name, "the header"),
        "loose": loose,
        "categories": [
            [i, encoded(c.categories, "the data"), bool(c.ordered)] for i, c in categories.items()
        ],
    }
    by_position = pd.DataFrame({str(i): part for i, part in enumerate(parts)})
    return np.frombuffer(by_position.to_parquet(), np.uint8), labels


def _unpacked(content: np.ndarray, labels: Mapping[str, Any]) -> pd.DataFrame:
    parts = [cells for _, cells in pd.read_parquet(io.BytesIO(content.tobytes())).items()]
    for i in labels["loose"]:
        parts[i] = pd.Series([decoded(json.loads(cell)) for cell in parts[i]], dtype=object)
    for i, categories, ordered in labels["categories"]:
        parts[i] = pd.Series(pd.Categorical.from_codes(parts[i], decoded(categories), ordered))
    names = decoded(labels["index"])
    levels = [pd.Index(part).rename(name) for part, name in zip(parts, names, strict=False)]
    table = pd.concat(parts[len(names) :], axis=1).set_axis(decoded(labels["columns"]), axis=1)
    table.columns.name = decoded(labels.get("header"))
    return table.set_axis(levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels))


def described(recipe: Recipe) -> tuple[np.ndarray, dict[str, Any]]:
    """The recipe's table as bytes, and the rest of it as JSON."""
    content, labels = _packed(recipe.data)
    return content, {
        "format_version": FORMAT_VERSION,
        "model": recipe.entry.name,
        "options": {n: encoded(v, f"the option {n!r}") for n, v in recipe.options.items()},
        "priors": {
            n: encoded(np.asarray(v).tolist(), f"the prior {n!r}") for n, v in recipe.priors.items()
        },
        "reduction": dict(recipe.reduction),
        "table": labels,
    }


def write(path: Path, recipe: Recipe, idata: xr.DataTree, run: Mapping[str, Any]) -> None:
    """A fit, as one file."""
    (content, header), tree = described(recipe), idata.copy()
    tree[_TABLE] = xr.Dataset({"parquet": ("byte", content)})
    tree.attrs[_HEADER] = json.dumps(header | {"run": dict(run)})
    # With a Dask client about, xarray would ask its scheduler for a lock on our buffer, and fail.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        saved = tree.to_netcdf(engine="h5netcdf")  # in memory: HDF5 does not survive a full disk
    write_whole(path, saved)


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write beside `path` and then rename, so that a failure leaves an earlier file whole."""
    target = path.resolve()
    check_writable(target)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Refuse a path that no file can be saved at."""
    if path.is_dir() or not path.parent.is_dir():
        reason = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise InputError(f"Nothing can be saved as {str(path)!r}: {reason}.")


def read(path: Path, functions: Mapping[str, Any]) -> tuple[Recipe, xr.DataTree, dict[str, Any]]:
    """What `write` wrote. `functions` are the options that were saved only by name."""
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        # From memory, so that no handle outlives a failure and nothing is read later.
        tree = xr.load_datatree(io.BytesIO(path.read_bytes()), engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError):
        raise InputError(
            f"{path.name} is not a saved fit, or it is truncated or damaged."
        ) from None
    try:
        header = json.loads(tree.attrs.pop(_HEADER))
        version = header["format_version"]
        if version <= FORMAT_VERSION:
            table = _unpacked(np.asarray(tree[_TABLE]["parquet"]), header["table"])
            options, priors = (
                {n: decoded(v) for n, v in header[key].items()} for key in ("options", "priors")
            )
            name, run, _ = header["model"], header["run"], tree["posterior"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path.name} is a NetCDF file, but not a whole fit saved by bayeszoo."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path.name} is in format {version}, which needs a newer bayeszoo.")
    for option, value in options.items():
        if isinstance(value, _Absent):
            if option not in functions:
                raise InputError(
                    f"{path.name} needs its function {str(value)!r} again: pass {option}=."
                )
            options[option] = functions[option]
    entry = lookup(name)
    recipe = Recipe(entry, table, entry.complete(options), priors, header.get("reduction", {}))
    return recipe, tree.drop_nodes(_TABLE), run
