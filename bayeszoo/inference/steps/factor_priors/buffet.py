"""`Buffet`, as the factor step reads it. Role: 'alpha'."""

from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factors.buffet import BuffetPrior
from bayeszoo.inference.steps.reading import Reading, parts


def describe(graph: Reading, z: Variable) -> None:
    """Offer alpha."""
    alpha, eligible, _ = parts(z)
    graph.positive("alpha", alpha, under="z")
    graph.terms["eligible"] = eligible.value


def make(graph: Reading, values: Point) -> BuffetPrior:
    """The prior at `values`."""
    rows, features = values["z"].shape
    return BuffetPrior(rows, features, values["alpha"].item(), graph.laws("alpha", values)[0])
