"""A fit by an approximate method says so on all that it returns, whatever its model."""

import copy
import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import pandas as pd
import xarray as xr

WORD = "APPROXIMATE"
ATTRIBUTE = "approximation"
"""The attribute, or key of `attrs`, that names the method."""

_INK: dict[str, Any] = {"color": "#d55e00", "size": "small", "parse_math": False, "gid": ATTRIBUTE}
_STRIP = 0.2  # inches


def notice(method: str) -> str:
    """The sentence that goes with such a fit."""
    return f"{WORD}: the draws are from {method}, not from the model's exact posterior."


def mark(idata: xr.DataTree, method: str) -> None:
    """Note in the draws themselves that they are approximate."""
    for node in (idata, idata["posterior"]):
        node.attrs[ATTRIBUTE] = method


def _stamp(figure: Any, ax: Any, method: str) -> None:
    """Under a figure of ours, or inside the user's `ax`, whose neighbours may be exact."""
    if any(text.get_gid() == ATTRIBUTE for text in (ax or figure).texts):
        return
    text = f"{WORD}: {method}"
    if ax is not None:
        ax.text(0.99, 0.99, text, ha="right", va="top", transform=ax.transAxes, **_INK)
        return
    strip = _STRIP / figure.get_figheight()
    if engine := figure.get_layout_engine():
        engine.set(rect=(0, strip, 1, 1 - strip))
    figure.text(0.99, strip / 2, text, ha="right", va="center", **_INK)


def flagged(result: Any, method: str, ax: Any = None) -> Any:
    """`result` with the flag, if it is a table, an array with labels, a criterion or a figure."""
    from arviz_stats.utils import ELPDData
    from matplotlib.figure import Figure

    if isinstance(result, pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray):
        result = result.copy(deep=False)  # it may be the user's own
        result.attrs = {**result.attrs, ATTRIBUTE: method}
    elif isinstance(result, ELPDData) and not hasattr(result, ATTRIBUTE):
        result = copy.copy(result)
        result[ATTRIBUTE] = method
        result._header = partial(str, f"{notice(method)}\n{result._header()}")
    elif isinstance(result, Figure):
        _stamp(result, ax, method)
    return result


def _flagging(verb: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(verb)
    def flagging(fit: Any, *arguments: Any, **options: Any) -> Any:
        return flagged(verb(fit, *arguments, **options), fit.approximation, options.get("ax"))

    return flagging


@cache
def with_flags(kind: type) -> type:
    """The subclass of a `Fit` class whose public methods flag their results, a user's included."""
    verbs = inspect.getmembers_static(kind, inspect.isfunction)
    members = {name: _flagging(verb) for name, verb in verbs if not name.startswith("_")}
    return type(kind.__name__, (kind,), members | {"__doc__": kind.__doc__})
