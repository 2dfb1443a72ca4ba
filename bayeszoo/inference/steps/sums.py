"""The terms of a matrix that is a sum."""

from collections.abc import Iterator

from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import operation


def bare(variable: Variable) -> Variable:
    """`variable` without the wrappers that leave its values and axes alone."""
    while operation(variable) in ("Identity", "ViewOp", "SpecifyShape") or (
        operation(variable) == "Cast" and variable.dtype.startswith("float")
    ):
        variable = variable.owner.inputs[0]
    return variable


def vector(variable: Variable, axis: int) -> Variable | None:
    """The vector that `variable` lays along this axis of a matrix."""
    variable, order = bare(variable), [(0, "x"), ("x", 0)][axis]
    along = operation(variable) == "DimShuffle" and tuple(variable.owner.op.new_order) == order
    return bare(variable.owner.inputs[0]) if along else None


def summands(variable: Variable) -> Iterator[Variable]:
    """What is added up to make `variable`."""
    if operation(variable := bare(variable)) == "Add":
        for term in variable.owner.inputs:
            yield from summands(term)
    else:
        yield variable
