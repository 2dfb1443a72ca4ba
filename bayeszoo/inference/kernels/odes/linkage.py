"""How a cached kernel reaches equations that were compiled later, perhaps in another process.

A graph holds a key and never an address, which would not survive pickling. This process's `TABLE`
maps keys to addresses, and kernels find it by a symbol that is resolved when they are loaded.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import carray, types
from numba.extending import intrinsic, register_jitable

from bayeszoo.inference.kernels.jit import Ints, inline

KEY, RATE, ALONG, BEGIN, READ, DOSE = range(6)
SIZE, PLAIN, PARAMETERS, CONDITIONS, FILTERS, LINEAR, SOLVES, FAILURES = range(6, 14)
"""An entry's fields. `PLAIN` is how many of the quantities that can be read are just states."""

WHICH, AMOUNT, KNOWN_SD, CONDITION = range(4)
"""What follows the parameters in the vector that the equations get."""

_ENTRIES, _FIELDS = 1 << 16, 14
_SYMBOL = "bayeszoo_equations"

TABLE = np.zeros((_ENTRIES, _FIELDS), np.int64)
binding.add_symbol(_SYMBOL, TABLE.ctypes.data)


@intrinsic
def _table(_: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        module = builder.module
        return module.globals.get(_SYMBOL) or ir.GlobalVariable(module, ir.IntType(64), _SYMBOL)

    return types.CPointer(types.int64)(), generate


@inline
def place_of(table: Ints, key: int) -> int:
    """The row that has this key, or else the empty one in which it belongs."""
    for probe in range(len(table)):
        row = (key + probe) % len(table)
        if table[row, KEY] == key or table[row, KEY] == 0:
            return row
    raise MemoryError("This process has compiled too many sets of equations.")


@register_jitable
def entry_of(key: float) -> Ints:
    """From compiled code, the table's row for this key."""
    table = carray(_table(), (_ENTRIES, _FIELDS))
    entry = table[place_of(table, int(key))]
    if entry[KEY] == 0:
        raise ValueError("These equations have not been compiled in this process.")
    return entry


@intrinsic
def tally(_: Any, entry: Any, field: Any) -> Any:
    """Add one to a field of an entry, which the chains' threads share."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        cell = builder.gep(first, [arguments[1]])
        builder.atomic_rmw("add", cell, ir.Constant(ir.IntType(64), 1), "monotonic")

    return types.void(entry, types.int64), generate


@intrinsic
def call(_: Any, address: Any, y: Any, p: Any, along: Any, out: Any, slopes: Any) -> Any:
    """Fill `out` with a function of `y`, `p` and the vector `along`.

    The values in `y`, `p` and `out` are each followed by so many blocks of their `slopes`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[1:5], arguments[1:5], strict=True)
        given = [context.make_array(kind)(context, builder, own).data for kind, own in arrays]
        given.append(arguments[5])
        kind = ir.FunctionType(ir.VoidType(), [own.type for own in given])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), given)

    return types.void(types.int64, y, p, along, out, types.int64), generate
