"""A normal likelihood whose mean is a sum of buffet features, as the feature step reads it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.math import Dot

from bayeszoo.distributions import Buffet, LinkedNormal
from bayeszoo.distributions.linked_normal import links_of
from bayeszoo.distributions.links import Link
from bayeszoo.inference.graph import Point, operation, parents, point_function
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import POWERS, computed_by, objection
from bayeszoo.inference.steps.reading import Claim, Offer, Part, Reading, close, parts
from bayeszoo.inference.steps.sums import bare, summands, vector

_SCATTERED = POWERS | {"AdvancedSubtensor", "AdvancedIncSubtensor"}


class Block(NamedTuple):
    """One term of the mean: `design @ weights`, or fixed weights in the rows of a 0/1 design."""

    term: Variable
    design: Variable | None
    weights: Variable
    buffet: bool


def buffet_terms(model: pm.Model, rv: Variable) -> list[Block]:
    """The terms `z @ weights` of the likelihood's mean in which z is a free `Buffet`."""
    found = []
    for term in summands(parts(rv)[0].value):
        if operation(term) == Dot.__name__ and term.ndim == 2:
            z, weights = map(bare, term.owner.inputs)
            if z in model.free_RVs and forms.follows(z, Buffet) and weights.ndim == 2:
                found.append(Block(term, z, weights, True))
    return found


class FeatureGraph(Reading):
    """Roles: 'z B', 'alpha B', 'weights B' and 'scale B' for block B, 'sigma' and 'gaps'.

    Attributes
    ----------
    blocks
        The terms that the step handles, buffets first. The others are its 'offset'.
    tied
        For each block whose weights the step samples, whether their sd is a multiple of sigma.
    """

    def describe(self) -> None:
        """See `Reading.describe`."""
        self._mean, sigma, *others = parts(self.rv)
        self._summands = list(summands(self._mean.value))
        self._sigma = sigma.value
        if forms.follows(self.rv, LinkedNormal):
            gaps, censored, table = others
            self.links, self.terms["censored"] = links_of(table.value), censored.value
            self.positive("gaps", gaps)
        else:
            width = point_function(self.model, {"x": self.model.rvs_to_values[self.rv]})({})["x"]
            self.links = [Link()] * width.shape[-1]
            self.terms |= {"censored": pt.zeros(()), "gaps": pt.zeros((0,))}
        self.blocks = [b for b in buffet_terms(self.model, self.rv) if self._alone(b.design, b)]
        self.blocks = [b for b in self.blocks if b.design not in parents(self.model, b.weights)]
        ties = [self._tie(block) for block in self.blocks]
        self.tied = ties if None not in ties else []
        for block in self._fixed_terms() if self.tied else ():
            if (tie := self._tie(block)) is not None:
                self.blocks.append(block)
                self.tied.append(tie)
        handled = {block.term for block in self.blocks}
        offset = pt.add(pt.zeros((1, 1)), *(t for t in self._summands if t not in handled))
        self.terms["offset"], edges = offset, list(sigma.edges)
        for b, block in enumerate(self.blocks):
            edges += self._describe_block(b, block)
        self.positive("sigma", Part(sigma.value, edges))

    def read(self, point: Point) -> Point | None:
        """None unless there is a buffet, and the noise and gaps vary by column at most."""
        terms = super().read(point)
        assert terms is not None
        sigma, numeric = terms["sigma"], sum(not link.labelled for link in self.links)
        by_column = sigma.size == sigma.shape[-1] and sigma.size in (1, numeric)
        by_column &= terms["gaps"].size == sum(link.gaps for link in self.links)
        return terms if self.blocks and by_column else None

    def decide(self) -> tuple[dict[str, Claim], dict[str, str]]:
        """Nothing is claimed unless the data, as they now stand, bear `describe` out."""
        sizes = {len(self.value_of(b.design, self.origin)) for b in self.blocks if b.buffet}
        if sizes - {len(self.observed())}:
            reason = "the features and the table differ in their rows"
        elif self.tied and self.tied != [self._tie(block) for block in self.blocks]:
            reason = "the weights can no longer be integrated out"
        else:
            return super().decide()
        return {}, {offer.rv.name: reason for offer in self.offers}

    def _alone(self, rv: Variable | None, block: Block) -> bool:
        """Whether the block is all that uses this free variable."""
        users = [term for term in self._summands if rv in parents(self.model, term)]
        alone = rv in self.model.free_RVs and users == [block.term]
        return alone and not objection(self.model, rv, self._mean.edges)

    def _fixed_terms(self) -> Iterator[Block]:
        """Vectors added to every row, or to the rows that fixed zeros and ones pick out."""
        for term in self._summands:
            if (weights := vector(term, 1)) is not None:
                yield Block(term, None, weights, False)
            elif operation(term) == "Mul" and len(factors := term.owner.inputs) == 2:
                for first, second in (factors, factors[::-1]):
                    gate, weights = vector(first, 0), vector(second, 1)
                    if gate is not None and weights is not None and self._is_gate(gate):
                        yield Block(term, gate, weights, False)

    def _is_gate(self, gate: Variable) -> bool:
        if parents(self.model, gate):
            return False
        return bool(np.isin(point_function(self.model, {"x": gate})({})["x"], (0, 1)).all())

    def _scale_of(self, block: Block) -> Variable | None:
        """The one variable, besides those of sigma, that the sd of the block's weights reads."""
        found = parents(self.model, forms.parameters(block.weights)[1])
        found -= parents(self.model, self._sigma)
        return found.pop() if len(found) == 1 and not any(rv.ndim for rv in found) else None

    def _tie(self, block: Block) -> bool | None:
        """None if the block's weights cannot be integrated out; else see `tied`."""
        rv, model = block.weights, self.model
        if not (self._alone(rv, block) and forms.follows(rv, pm.Normal)):
            return None
        centre, sd = forms.parameters(rv)
        if not (computed_by(model, sd, _SCATTERED) and computed_by(model, self._sigma, POWERS)):
            return None
        evaluate = point_function(model, {"sd": sd, "sigma": self._sigma, "centre": centre})
        numeric = np.repeat([not k.labelled for k in self.links], [k.width for k in self.links])
        rng, of_sigma = np.random.default_rng(0), parents(model, self._sigma)
        point, found = self.random_point(rng), []
        for _ in range(3):
            names = [model.rvs_to_values[rv].name for rv in of_sigma]
            point |= {name: self.random_point(rng)[name] for name in sorted(names)}
            terms, noise = evaluate(point), np.ones(len(numeric))
            if terms["sigma"].size not in (1, numeric.sum()):
                return None
            noise[numeric] = terms["sigma"].ravel()
            ratios = terms["sd"] / noise
            if not close(ratios, ratios.flat[0]):
                return None
            found.append((ratios.flat[0], terms["sd"].flat[0]))
        centred = not parents(model, centre) and not terms["centre"].any()
        if self.value_of(rv, self.origin).shape[-1] != len(numeric) or (
            block.buffet and not centred
        ):
            return None
        ratios, sds = np.transpose(found)
        return True if close(ratios, ratios[0]) else False if close(sds, sds[0]) else None

    def _describe_block(self, b: int, block: Block) -> list:
        """Offer the block's variables; return the edges at which its prior uses sigma."""
        self.terms[f"weights {b}"] = block.weights
        if block.buffet:
            assert block.design is not None
            alpha, eligible, _ = parts(block.design)
            self.terms[f"eligible {b}"] = pt.neq(eligible.value, 0)
            self._plain(f"z {b}", block.design)
            self.positive(f"alpha {b}", alpha, under=f"z {b}")
        else:
            self.terms[f"eligible {b}"] = pt.ones(()) if block.design is None else block.design
        if not self.tied:
            return []
        centre, sd = parts(block.weights)
        self.terms |= {f"centre {b}": centre.value, f"sd {b}": sd.value}
        self._plain(f"weights {b}", block.weights)
        if (scale := self._scale_of(block)) is not None and (power := self._power(sd.value, scale)):
            self.positive(f"scale {b}", Part(scale**power, sd.edges), under=f"weights {b}")
        return sd.edges

    def _power(self, sd: Variable, scale: Variable) -> float | None:
        """The power of `scale` that `sd` is proportional to, if it is one that kernels know."""
        evaluate = point_function(self.model, {"sd": sd, "scale": scale})
        rng, name = np.random.default_rng(0), self.model.rvs_to_values[scale].name
        point = self.random_point(rng)
        found = [evaluate(point | {name: self.random_point(rng)[name]}) for _ in range(3)]
        for power in (1.0, 0.5, -0.5):
            with np.errstate(invalid="ignore"):
                rest = np.array([terms["sd"] / terms["scale"] ** power for terms in found])
            if close(rest, rest[0]):
                return power
        return None

    def _plain(self, role: str, rv: Variable) -> None:
        self.offers.append(Offer(rv, self._mean.edges, lambda: (role, forms.Plain()), None))
