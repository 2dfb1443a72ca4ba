"""What the moves need of atoms and of rows. The first argument's type picks the implementation."""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from bayeszoo.inference.kernels.grouped import gaussian, simplex

type Rows = gaussian.Rows | simplex.Rows
type Atoms = gaussian.Atoms | simplex.Atoms

_MODULES = {kind: module for module in (gaussian, simplex) for kind in (module.Rows, module.Atoms)}


def _operation(name: str) -> Callable[..., Any]:
    def call(first: Any, *rest: Any) -> Any:
        raise NotImplementedError(f"{name} is for compiled code.")

    @overload(call, jit_options={"forceinline": True, "_nrt": False}, strict=False)
    def _(first: Any, *rest: Any) -> Any:
        chosen = getattr(_MODULES[first.instance_class], name)

        def forward(first: Any, *rest: Any) -> Any:
            return chosen(first, *rest)

        forward.__qualname__ += f"_{name}"  # the compiled symbols of cached kernels must differ
        return forward

    return call


log_slot = _operation("log_slot")
"""`(rows, chunk, centre, spread, out)`: one atom's log density over a chunk and its padding."""

complete = _operation("complete")
"""`(atoms, rng, labelling)`: draw the values behind missing cells, given the labels."""

clear = _operation("clear")
"""`(atoms, c)`: empty a cluster. There is one a slot, and then two spares."""

add = _operation("add")
"""`(atoms, c, row)`: add a complete row to a cluster."""

pool = _operation("pool")
"""`(atoms, first, second, c)`: make cluster `c` the union of two others."""

refresh = _operation("refresh")
"""`(atoms, c, slot)`: bring a cluster's `predictive` up to date, as if it sat in `slot`."""

predictive = _operation("predictive")
"""`(atoms, c, row)`: roughly the log density of one more row. It only guides proposals."""

weigh = _operation("weigh")
"""`(atoms, rng, c, slot)`: the log evidence of a cluster's rows in `slot`.

Where the atom cannot be integrated out, this is the log of its target density over its proposal
density: at the slot's own atom or, if `c` is a spare, at one freshly proposed.
"""

adopt = _operation("adopt")
"""`(atoms, c, slot)`: give `slot` the atom that `weigh` proposed for a spare, if any."""

draw = _operation("draw")
"""`(atoms, rng)`: update every slot's atom given its rows."""
