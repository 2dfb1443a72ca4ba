"""The priors on z that the factor step knows.

Each module has `describe(graph, z)`, which offers the prior's variables to the reading, and
`make(graph, values)`, which gives the kernels' `Prior` from the terms and roles in `values`.
"""

from types import ModuleType

from bayeszoo import distributions
from bayeszoo.inference.steps.factor_priors import buffet, layers, markov, restricted, strata

PRIORS: dict[type, ModuleType] = {
    distributions.Buffet: buffet,
    distributions.MarkovBuffet: markov,
    distributions.NoisyOr: layers,
    distributions.StratifiedBuffet: strata,
    distributions.NegativeBinomialBuffet: restricted,
    distributions.RestrictedBuffet: restricted,
    distributions.ThreeParameterBuffet: restricted,
}
