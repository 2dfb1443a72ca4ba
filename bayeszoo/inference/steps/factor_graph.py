"""Counts whose rate is a sum of positive loadings, as the factor step reads them."""

from types import ModuleType
from typing import NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.distributions import Counts, LogLoadings
from bayeszoo.inference.graph import operation, parents
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import objection
from bayeszoo.inference.steps.factor_priors import PRIORS
from bayeszoo.inference.steps.reading import Claim, Offer, Reading, parts
from bayeszoo.inference.steps.sums import bare, summands, vector


class Block(NamedTuple):
    """One term of the rate: zeros and ones by (row, slot), times a table by (slot, column)."""

    design: Variable
    table: Variable


class Rate(NamedTuple):
    """`exposure[:, None]` times a sum of blocks, the first of which holds the features."""

    exposure: Variable
    blocks: list[Block]
    prior: ModuleType  # see `factor_priors`


def _prior_of(model: pm.Model, z: Variable) -> ModuleType | None:
    kinds = PRIORS.items() if z in model.free_RVs else ()
    return next((module for kind, module in kinds if forms.follows(z, kind)), None)


def _block(term: Variable) -> Block | None:
    """`z @ table`, a vector that every row has, or `table[group]`."""
    operands = [bare(operand) for operand in term.owner.inputs] if term.owner else []
    if operation(term) == "Dot" and operands[0].ndim == operands[1].ndim == 2:
        return Block(*operands)
    if operation(term) == "AdvancedSubtensor" and term.owner.op.idx_list == (0,):
        table, group = operands
        if (table.ndim, group.ndim) == (2, 1) and group.dtype != "bool":
            return Block(pt.eye(table.shape[0])[group], table)
    if term.type.broadcastable[0]:
        shared = vector(term, 1)
        return Block(pt.ones((1, 1)), term if shared is None else shared)
    return None


def rate_of(model: pm.Model, rv: Variable) -> Rate | None:
    """The parts of a likelihood's rate, if it has no others and its z has a prior that we know."""
    exposure, total = pt.ones(()), bare(parts(rv)[0].value)
    if operation(total) == "Mul" and len(factors := total.owner.inputs) == 2:
        for first, second in (factors, factors[::-1]):
            if first.type.broadcastable[1]:
                exposure, total = first[:, 0], second
    terms = list(summands(total))
    blocks = {term: block for term in terms if (block := _block(term))}
    products = [block for term, block in blocks.items() if operation(term) == "Dot"]
    if len(blocks) < len(terms) or len(products) != 1:
        return None
    fixed = [block for block in blocks.values() if block is not products[0]]
    prior = _prior_of(model, products[0].design)
    return Rate(exposure, [*products, *fixed], prior) if prior else None


class FactorGraph(Reading):
    """Roles: 'z', 'table B' (its logs) for block B, 'shape 0', 'mean 0', and the prior's own."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        self._rate, *link = parts(self.rv)
        rate = rate_of(self.model, self.rv)
        assert rate is not None
        self.exposure, self.blocks, self.prior = rate
        self.terms["exposure"], z = self.exposure, self.blocks[0].design
        self.terms["binary"] = link[0].value if forms.follows(self.rv, Counts) else pt.zeros(())
        self._offer("z", z)
        for b, block in enumerate(self.blocks):
            self.terms[f"loadings {b}"] = pt.atleast_2d(block.table)
            if b:
                self.terms[f"design {b}"] = block.design
            self._describe_table(b, block.table)
        self.prior.describe(self, z)

    def _offer(self, role: str, rv: Variable, known: bool = True) -> None:
        """Offer a variable, which must serve in just one place of the rate."""
        places = [self.exposure, *(part for block in self.blocks for part in block)]
        alone = sum(rv in parents(self.model, place) for place in places) == 1
        form = forms.Plain() if known and alone else None
        self.offers.append(Offer(rv, self._rate.edges, lambda: (role, form), None))

    def _describe_table(self, b: int, table: Variable) -> None:
        """Its loadings can be integrated out if they are Gamma, with one prior to a view."""
        logs = bare(table.owner.inputs[0]) if operation(table) == "Exp" else None
        if not b and logs in self.model.free_RVs and forms.follows(logs, LogLoadings):
            shape, mean, view, _ = parts(logs)
            self._offer("table 0", logs)
            self.positive("shape 0", shape, under="table 0")
            self.positive("mean 0", mean, under="table 0")
            self.terms["view"] = view.value
        elif table in self.model.free_RVs:
            if given := forms.shared_gamma(table):
                self.terms |= {f"shape {b}": given[0], f"mean {b}": given[0] * given[1]}
            self._offer(f"table {b}", table, given is not None)

    def decide(self) -> tuple[dict[str, Claim], dict[str, str]]:
        """Nothing is claimed without z, which needs a line for each row, all of them free."""
        z, shape, terms = self.blocks[0].design, self.observed().shape, self.read(self.origin)
        reason = objection(self.model, z, self._rate.edges)
        if terms is not None:
            widths = {terms[f"loadings {b}"].shape[1] for b in range(len(self.blocks))}
            if (len(self.value_of(z, self.origin)), *widths) != shape:
                reason = "the features and the table differ in shape"
            elif "eligible" in terms and not terms["eligible"].all():
                reason = "some rows are not eligible for features"
        claims, declined = ({}, {}) if reason else super().decide()
        if "z" in claims:
            return claims, declined
        reason = reason or declined.get(z.name, "the step cannot sample the features")
        return {}, {offer.rv.name: reason for offer in self.offers}
