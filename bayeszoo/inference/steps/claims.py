"""The checks that decide whether a step may sample a variable.

A step recognises an expression by evaluating it at random points. That is a proof only when the
expression is analytic, since two analytic functions that agree at random points agree everywhere;
so `computed_by` first admits only the operations of the families below.
"""

from collections.abc import Collection

import pymc as pm
from pymc.distributions.transforms import _default_transform
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Edge, operation, parents, upstream

REARRANGING = frozenset(
    {"Alloc", "Cast", "DimShuffle", "Identity", "IncSubtensor", "Join", "MakeVector", "Reshape"}
    | {"Second", "SpecifyShape", "Subtensor", "ViewOp"}
)
ARITHMETIC = REARRANGING | frozenset(
    {"Add", "Sub", "Neg", "Mul", "TrueDiv", "Reciprocal", "Sum", "CumOp"}
    | {"Exp", "Expm1", "Log", "Log1p", "Log1mexp"}
)
POWERS = REARRANGING | frozenset(
    {"Mul", "TrueDiv", "Reciprocal", "Pow", "Sqr", "Sqrt", "Abs", "Sign", "MatrixInverse"}
)
"""Analytic for positive variables, which without sums can never change sign."""


def computed_by(model: pm.Model, expression: Variable, operations: Collection[str]) -> bool:
    """Whether `expression` comes from continuous free variables by these operations alone."""
    for variable in upstream(model, [expression]):
        if variable in model.free_RVs:
            if variable.dtype != "float64":
                return False
        elif variable.owner and operation(variable) not in operations and parents(model, variable):
            return False
    return True


def objection(model: pm.Model, rv: Variable, through: Collection[Edge]) -> str | None:
    """Why a step that accounts for `rv`'s uses at `through` cannot sample it; None if it can."""
    transform, default = model.rvs_to_transforms[rv], _default_transform(rv.owner.op, rv)
    if type(transform) is not type(default) or (
        getattr(transform, "args_fn", None) is not None
        and transform.args_fn(*rv.owner.inputs) != default.args_fn(*rv.owner.inputs)
    ):
        return "it has a transform of its own"
    for potential in model.potentials:
        if rv in parents(model, potential):
            return f"the potential {potential.name} depends on it"
    for other in model.basic_RVs:
        node, value = other.owner, model.rvs_to_values[other]
        uses = [use for i, use in enumerate(node.inputs) if (node, i) not in through]
        if bounds := getattr(model.rvs_to_transforms[other], "args_fn", None):
            uses += [bound for bound in bounds(*node.inputs) if isinstance(bound, Variable)]
        if rv in parents(model, value, *uses, cut=through):
            return f"{other.name} depends on it in a way that the step does not cover"
    return None
