"""Which variables of a Gaussian mixture the kernels may sample, and the priors that they need."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels import laws
from bayeszoo.inference.kernels.linalg import make_layout
from bayeszoo.inference.kernels.mixture.chain import labels_suffice
from bayeszoo.inference.kernels.mixture.state import AtomPrior
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import POWERS, REARRANGING, computed_by
from bayeszoo.inference.steps.mixture_likelihood import Likelihood
from bayeszoo.inference.steps.reading import Claim, Offer, close
from bayeszoo.inference.steps.stick_reading import StickReading


class MixtureGraph(StickReading):
    """A mixture likelihood, with the roles mean and cov beside those of its weights."""

    def __init__(self, model: pm.Model, rv: Variable, likelihood: Likelihood, point: Point) -> None:
        self.likelihood = likelihood
        super().__init__(model, rv, point)

    def describe(self) -> None:
        """See `Reading.describe`."""
        self.weights(self.likelihood.weights, leftover=True)
        self.describe_atoms()

    def describe_atoms(self) -> None:
        """Read the means and covariances, and the parameters of the priors that kernels know."""
        terms = self.terms
        terms["mean"], terms["cov"] = self.likelihood.mean.value, self.likelihood.cov.value
        self._sources = sources = {
            role: rv for role in ("mean", "cov") if (rv := self.source(terms[role])) is not None
        }
        self._cov_law: forms.Positive | None = None
        if (rv := sources.get("mean")) is not None:
            if forms.follows(rv, pm.Normal):
                centre, sd = forms.parameters(rv)
                terms["variances"] = pt.full(rv.shape, sd**2)
            elif forms.follows(rv, pm.MvNormal):
                centre, terms["spread"] = forms.parameters(rv)
            if {"variances", "spread"} & terms.keys():
                terms["centre"], terms["mean variable"] = pt.full(rv.shape, centre), rv
        if (rv := sources.get("cov")) is not None:
            if forms.follows(rv, pm.Wishart):
                terms["nu"], terms["wishart factor"] = forms.parameters(rv)
            elif law := forms.scalar_law(rv):
                terms["cov law"], self._cov_law = law
        self._other_offers = list(self.offers)

    def observed(self) -> np.ndarray:
        """The observed table, (row, column)."""
        rows = super().observed()
        return rows.reshape(-1, rows.shape[-1] if self.rv.owner.op.ndim_supp else 1).astype(float)

    def read(self, point: Point) -> Point | None:
        """The terms in the kernels' shapes; None if the parameters vary from row to row."""
        terms = super().read(point)
        assert terms is not None
        slots, columns = terms["weights"].shape[-1], terms["mean"].shape[-1]
        width = terms["cov"].shape[-1]
        shapes = {
            "weights": (slots,),
            "mean": (slots, columns),
            "cov": (slots, columns // width, width, width),
        }
        for role, shape in shapes.items():
            core = terms[role].shape[-len(shape) :]
            if terms[role].size != np.prod(core):
                return None
            terms[role] = np.broadcast_to(terms[role].reshape(core), shape)
        vectors, matrices = shapes["cov"][:3], shapes["cov"]
        terms["mean"] = terms["mean"].reshape(vectors)
        if "centre" in terms and terms["centre"].size == slots * columns:
            terms["centre"] = terms["centre"].reshape(vectors)
            if "variances" in terms:
                terms["spread"] = terms["variances"].reshape(*vectors, 1) * np.eye(width)
            elif terms["spread"].shape[-1] == width == columns:
                terms["spread"] = np.broadcast_to(
                    terms["spread"].reshape(-1, *matrices[1:]), matrices
                )
            else:
                del terms["centre"]
        else:
            terms.pop("centre", None)
        return terms

    def decide(self) -> tuple[dict[str, Claim], dict[str, str]]:
        """See `Reading.decide`."""
        if (terms := self.read(self.origin)) is None:
            return {}, {}
        likelihood, sources, linked = self.likelihood, self._sources, False
        self.offers = list(self._other_offers)
        normal_mean = "centre" in terms and self._is_mean(sources["mean"])
        if (rv := sources.get("mean")) is not None:
            plain = forms.Plain() if normal_mean else None
            self.offers.append(Offer(rv, likelihood.mean.edges, lambda: ("mean", plain), None))
        if (rv := sources.get("cov")) is not None:
            linked = normal_mean and self._scales_mean(rv)
            edges = likelihood.cov.edges + ([(sources["mean"].owner, 3)] if linked else [])
            form = self._cov_form(rv, terms["cov"].shape)
            self.offers.append(Offer(rv, edges, lambda: ("cov", form), None))
        claims, declined = super().decide()
        self._linked = linked and "cov" in claims
        if (cause := self.against_labels(terms)) and not (
            "mean" in claims
            and "weights" in claims
            and self.value_of(claims["weights"].rv, self.origin).size < len(terms["weights"])
        ):
            reason = f"with {cause} the step needs both the weights and the means"
            return {}, {item.rv.name: reason for item in claims.values()} | declined
        return claims, declined

    def against_labels(self, terms: Point) -> str | None:
        """What rules out the label moves, if anything does."""
        resolution = np.broadcast_to(self.likelihood.resolution, terms["mean"][0].size)
        exact = labels_suffice(resolution.reshape(terms["mean"].shape[1:]))
        return None if exact else "several rounded columns"

    def _is_mean(self, rv: Variable) -> bool:
        return computed_by(self.model, self.terms["mean"], REARRANGING) and self.holds(
            rv, lambda _, terms, __: close(terms["mean"].ravel(), terms["mean variable"].ravel())
        )

    def _scales_mean(self, rv: Variable) -> bool:
        """Whether the means' prior covariance is the components' own over some kappa."""
        spread = self._sources["mean"].owner.inputs[3]
        if rv not in parents(self.model, spread) or not computed_by(self.model, spread, POWERS):
            return False

        def proportional(_: np.ndarray, terms: Point, first: Point) -> bool:
            kappa = first["cov"][..., :1, :1] / first["spread"][..., :1, :1]
            return close(terms["spread"] * kappa, terms["cov"])

        return self.holds(rv, proportional)

    def _cov_form(self, rv: Variable, shape: tuple[int, ...]) -> forms.Form | None:
        candidates: list[forms.Form] = []
        if forms.follows(rv, pm.Wishart):
            candidates = [forms.Precision(shape[-1])] * (
                self.value_of(rv, self.origin).shape[-1] == shape[-1] * (shape[-1] + 1) // 2
            )
        elif (law := self._cov_law) and shape[-1] == 1:
            candidates = [replace(law, power=power) for power in (0.5, 1.0, -1.0)]
        for form in candidates:

            def gives_cov(
                value: np.ndarray, terms: Point, _: Point, form: forms.Form = form
            ) -> bool:
                cov = form.decode(value)
                sized = cov.size in (terms["cov"].size, terms["cov"][0].size)
                return sized and close(terms["cov"], cov.reshape(-1, *shape[1:]))

            if computed_by(self.model, self.terms["cov"], POWERS) and self.holds(rv, gives_cov):
                return form
        return None

    def atoms(self, terms: Point, decoded: Point) -> tuple[np.ndarray, np.ndarray]:
        """The means and covariances: `decoded` where claimed, else from `terms`."""
        mean, cov = (np.array(terms[role], dtype=float, order="C") for role in ("mean", "cov"))
        for role, part in (("mean", mean), ("cov", cov)):
            if role in decoded:
                part[:] = np.reshape(decoded[role], (-1, *part.shape[1:]))
        return mean, cov

    def _shares_cov(self, cov: np.ndarray) -> bool:
        if "cov" not in self.claims:
            return bool((cov == cov[0]).all())
        rv, form = self.claims["cov"]
        return form.decode(self.value_of(rv, self.origin)).size < cov.size

    def atom_roles(self, mean: np.ndarray, cov: np.ndarray) -> Point:
        """A kernel's draws by role, for `encode`."""
        shared = self._shares_cov(cov.reshape(-1, *cov.shape[-4:])[0])
        return {"mean": mean, "cov": cov[..., :1, :, :, :] if shared else cov}

    def atom_prior(self, terms: Point) -> AtomPrior:
        """The atoms' prior, under the `given` terms."""
        slots, blocks, width = terms["mean"].shape
        free_mean, free_cov, linked = "mean" in self.claims, "cov" in self.claims, self._linked
        centre, spread, psi = np.zeros(terms["mean"].shape), *np.zeros((2, *terms["cov"].shape))
        kappa, nu = np.zeros((2, slots, blocks))
        cov_laws, power, wishart = np.zeros((slots, blocks, 3)), 1.0, False
        if free_mean or linked:
            centre[:] = terms["centre"]
            if linked:
                kappa[:] = terms["cov"][..., 0, 0] / terms["spread"][..., 0, 0]
            else:
                spread[:] = terms["spread"]
        shared = self._shares_cov(terms["cov"])
        if free_cov:
            form = self.claims["cov"].form
            if isinstance(form, forms.Positive):
                cov_laws[:], power = terms["cov law"].reshape(-1, blocks, 3), form.power
                family, first, second = np.moveaxis(cov_laws, -1, 0)
                if wishart := (family[0, 0], power) in ((laws.INVERSE_GAMMA, 1), (laws.GAMMA, -1)):
                    nu[:], psi[..., 0, 0] = 2 * first, 2 * second**power
            else:
                factor, wishart = terms["wishart factor"], True
                nu[:] = terms["nu"].reshape(-1, 1)
                psi[:] = np.linalg.inv(factor @ factor.mT).reshape(-1, 1, width, width)
        arrays = (centre, kappa, spread, nu, psi, cov_laws)
        movable = free_mean and (free_cov or shared)
        return AtomPrior(
            make_layout(blocks, width),
            *arrays,
            power=power,
            linked=linked,
            wishart=wishart,
            shared=shared,
            free_mean=free_mean,
            free_cov=free_cov,
            conjugate=bool(
                free_mean and linked and wishart and not shared and np.ptp(nu) == np.ptp(kappa) == 0
            ),
            movable=movable,
            exchangeable=movable and all((array == array[0]).all() for array in arrays),
        )
