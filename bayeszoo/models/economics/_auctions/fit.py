"""The results of `auction`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError, check_count, choose, some
from bayeszoo.inference import units
from bayeszoo.inference.bidding import NO_DRAWS, draw_bids
from bayeszoo.inference.diagnostics import BAND, band
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.kernels.bidding.equilibrium import schedules
from bayeszoo.inference.kernels.bidding.separate import separate_density
from bayeszoo.inference.kernels.bidding.shared import shared_density
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._auctions.book import MOST_BIDDERS, Book, auctions_of, rank_of
from bayeszoo.models.economics._auctions.layout import Layout
from bayeszoo.models.economics._auctions.resolve import check_noise
from bayeszoo.models.economics._auctions.revenue import over_levels

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_SOME = 400  # draws behind a table or a curve


class Draws(NamedTuple):
    """The parameters, with the chains laid end to end."""

    mass: np.ndarray
    beta: np.ndarray
    su: np.ndarray


def _summary(draws: np.ndarray, name: str) -> dict[str, np.ndarray]:
    return {name: draws.mean(0)} | {f"{name}_{end}": own for end, own in band(draws).items()}


class AuctionFit(Fit):
    """Values, bid functions and revenue.

    Amounts that belong to no row are those of a typical auction, with average covariates: as
    multiples of the appraisal if there is one, and else in the bids' own units.
    """

    correlated = True
    first_run: ClassVar[Mapping[str, int]] = {"tune": 300, "draws": 700}

    @property
    def unit(self) -> str:
        return "auction"

    @cached_property
    def book(self) -> Book:
        """The fitted bids, by auction."""
        return Book.of(self.data, self.options, rank_of(self.data, self.options))

    @cached_property
    def layout(self) -> Layout:
        """The grid and the components."""
        return Layout.of(self.book, self.options, rank_of(self.data, self.options))

    @property
    def _buying(self) -> bool:
        return self.layout.rules.sign < 0

    def _draws(self, posterior: xr.Dataset) -> Draws:
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        model, given = self.model, named_draws(self.model, posterior)

        def of(name: str, absent: np.ndarray) -> np.ndarray:
            if name not in model.named_vars:
                return absent
            found = given.get(model[name])
            return over_draws([model[name]], given, count)[0] if found is None else found

        mass = of("weights", NO_DRAWS) @ self.layout.components
        return Draws(mass, of("beta", np.zeros((count, 0))), of("su", np.zeros(count)))

    @cached_property
    def _some(self) -> Draws:
        posterior = self.idata["posterior"].to_dataset()
        every = max(1, posterior.sizes["chain"] * posterior.sizes["draw"] // _SOME)
        return self._draws(posterior.isel(draw=slice(None, None, every)))

    def _each(self, draws: Draws, book: Book) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Each draw's masses, and the means and sd of the auctions' levels."""
        layout = self.layout
        x = book.covariates - layout.origin
        for mass, beta, su in zip(*draws, strict=True):
            yield mass, x @ beta, float(layout.rules.level_sd(su)) if layout.shared else 0.0

    def _book_of(self, rows: Any, outcomes: bool = True) -> Book:
        if rows is None:
            return self.book
        table, options = self.new_rows(rows), self.options
        if not outcomes:
            table = table.assign(**{options["outcome"]: 1.0})
        book = Book.of(table, options, int(self.layout.rules.rank))
        truthful = not (self.layout.rules.shaded or self.layout.rules.rank)
        if not truthful and (alone := (book.bidders < 2) & (book.reserve == 0)).any():
            raise InputError(
                f"Auctions need two bidders, unlike {some(book.labels[alone])}; give a row for "
                "each bid."
            )
        return book

    def _mix(self, bidders: int | None) -> np.ndarray:
        if bidders is None:
            return np.bincount(self.book.bidders) / len(self.book.bidders)
        check_count("bidders", bidders, 1, MOST_BIDDERS)
        return np.eye(bidders + 1)[bidders]

    def _quantiles(self, mass: np.ndarray, chances: Any) -> np.ndarray:
        rules = self.layout.rules
        edges, chances = rules.edges(mass.shape[1]), 0.5 + rules.sign * (np.array(chances) - 0.5)
        logs = [np.interp(chances, np.append(0, np.cumsum(own)), edges) for own in mass]
        return np.exp(self.layout.centre + rules.sign * np.array(logs))

    def _bids(self, mass: np.ndarray, values: np.ndarray, counts: Any) -> np.ndarray:
        """By (number of bidders, value), the sealed bid with no reserve."""
        rules, unit = self.layout.rules, np.exp(self.layout.centre)
        if not rules.shaded:
            return np.tile(values, (len(counts), 1))
        table = schedules(mass, np.array(rules, float), int(max(counts)))
        logs, edges = rules.sign * np.log(values / unit), rules.edges(len(mass))
        return unit * np.array([np.interp(logs, edges, table[n]) for n in counts])

    @stored
    def quantities(self) -> xr.Dataset:
        """Quantiles of the values, the median bidder's markdown, `su` and `beta`."""
        posterior = self.idata["posterior"].to_dataset()
        mass = self._draws(posterior).mass
        values, name = self._quantiles(mass, QUANTILES), "cost" if self._buying else "value"
        found = {name: self._by_draw(values, percentile=[f"{q:.0%}" for q in QUANTILES])}
        if self.layout.rules.shaded:
            n, middle = max(2, int(np.median(self.book.bidders))), values[:, [2]]
            bids = np.array([self._bids(*own, [n])[0] for own in zip(mass, middle, strict=True)])
            margin = self._by_draw(np.abs(1 - bids / middle), among=[f"{n} bidders"])
            found["markup" if self._buying else "markdown"] = margin
        return xr.Dataset(found | {v: posterior[v] for v in ("su", "beta") if v in posterior})

    def _span(self) -> np.ndarray:
        low, high = self._quantiles(self._some.mass.mean(0)[None], [0.002, 0.99])[0]
        return np.geomspace(low, high, 120)

    def density(self) -> pd.DataFrame:
        """The density of a private value, apart from its auction's level, with an 89% band."""
        rules, mass = self.layout.rules, self._some.mass
        values = rules.values(mass.shape[1]) * np.exp(self.layout.centre)
        heights = mass / (values * np.diff(rules.edges(mass.shape[1])))
        return pd.DataFrame(
            _summary(heights, "density"), pd.Index(values, name="value")
        ).sort_index()

    def bid_function(self, bidders: int | None = None) -> pd.DataFrame:
        """Bids with no reserve, and their margins, by the number of bidders and the value."""
        counts, values = np.flatnonzero(self._mix(bidders)), self._span()
        if not len(counts := counts[counts > 1]):
            raise InputError("A bid function needs at least two bidders.")
        bids = np.array([self._bids(mass, values, counts).ravel() for mass in self._some.mass])
        index = pd.MultiIndex.from_product([counts, values], names=["bidders", "value"])
        table = pd.DataFrame(_summary(bids, "bid"), index)
        margin = np.abs(1 - table["bid"] / np.tile(values, len(counts)))
        return table.assign(**{"markup" if self._buying else "markdown": margin})

    def values(self, rows: Any = None) -> pd.DataFrame:
        """The median value behind each bid, its 89% interval, and the chance that it is an error.

        They are in the bids' own units, and allow for what an auction's other bids reveal.
        """
        book, rng = self._book_of(rows), self._rng(1)
        offset, reserve, starts, n, rules = self.layout.design(book)
        at, drawn = book.at, np.empty((len(self._some.mass), len(book.bids)), np.float32)
        for i, (mass, level, sd) in enumerate(self._each(self._some, book)):
            if sd:
                chances = rng.random(len(level))
                seen = book.bids, offset, starts, n, rules
                level = shared_density(mass, level, sd, *seen, chances)[-1]
            given = mass, np.nan_to_num(level), book.bids, offset, reserve, starts, n, rules
            drawn[i] = np.log(separate_density(*given, rng.random(len(at)))[-1]) + level[at]
        drawn.sort(axis=0)  # errors last
        sound = np.isfinite(drawn).sum(0)
        found = {"bid": book.bids}
        for name, chance in zip(("value", "value_low", "value_high"), (0.5, *BAND), strict=True):
            found[name] = np.exp(
                drawn[(chance * sound).astype(int), np.arange(len(at))] + offset[at]
            )
        table = pd.DataFrame(found | {"error": 1 - sound / len(drawn)}, book.rows)
        table = table[book.rows >= 0].sort_index()
        return table.set_axis(
            (self.data if rows is None else self.new_rows(rows)).index[table.index]
        )

    def _outcomes(
        self, reserves: np.ndarray, bidders: int | None, fallback: float | None, informed: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if fallback is None and self._buying:
            raise InputError(
                "A buyer's best reserve depends on what it costs to go without; give `fallback`."
            )
        fallback = 0.0 if fallback is None else fallback
        if not (isinstance(fallback, Real) and 0 <= float(fallback) < np.inf):
            raise InputError(f"Option 'fallback' must be a number of at least 0, not {fallback!r}.")
        (mass, _, su), unit = self._some, np.exp(self.layout.centre)
        given = mass, su * (not informed), self.layout.rules, self._mix(bidders), reserves / unit
        paid, unsold = over_levels(*given)
        return unit * paid + fallback * unsold, unsold

    def _reserves(self, informed: bool, fallback: Any) -> np.ndarray:
        ends = self._span()[[0, -1]] * np.exp(
            [-2, 2] * self._some.su.mean(keepdims=True) * (not informed)
        )
        if isinstance(fallback, Real) and 0 < float(fallback) < np.inf:
            ends = np.array(
                [min(ends[0], 0.9 * float(fallback)), max(ends[1], 1.1 * float(fallback))]
            )
        return np.geomspace(ends[0], ends[1], 200)

    def revenue(
        self,
        reserves: Any = None,
        *,
        bidders: int | None = None,
        fallback: float | None = None,
        informed: bool = False,
    ) -> pd.DataFrame:
        """The expected revenue, or a buyer's cost, and the chance of no sale, by reserve price.

        Parameters
        ----------
        reserves
            By default a range that covers the values.
        bidders
            Their number; by default it varies as in the data.
        fallback
            What an unsold lot is worth to the seller (0), or what it costs a buyer to go without.
        informed
            Whether whoever sets the reserve sees the auction's level, as the bidders do. Amounts
            are then multiples of that too.
        """
        if reserves is None:
            reserves = self._reserves(informed, fallback)
        reserves = pd.to_numeric(np.ravel(reserves), errors="coerce").astype(float)
        if not (reserves >= 0).all():
            raise InputError("Option 'reserves' must hold numbers of at least 0.")
        paid, unsold = self._outcomes(reserves, bidders, fallback, informed)
        found = _summary(paid, "cost" if self._buying else "revenue") | _summary(unsold, "no_sale")
        return pd.DataFrame(found, pd.Index(reserves, name="reserve"))

    def best_reserve(
        self, *, bidders: int | None = None, fallback: float | None = None, informed: bool = False
    ) -> pd.Series:
        """The reserve with the best posterior expected revenue. The options are `revenue`'s.

        Its interval is that of the best reserve under each draw. `gain` is over the laxest one.
        """
        sign = self.layout.rules.sign
        reserves = self._reserves(informed, fallback)[:: int(sign)]
        paid, unsold = self._outcomes(reserves, bidders, fallback, informed)
        best = np.argmax(sign * paid.mean(0))
        own = band(reserves[np.argmax(sign * paid, 1)])
        found = {"reserve": reserves[best]} | {f"reserve_{end}": own[end] for end in own}
        found |= _summary(paid[:, best], "cost" if self._buying else "revenue")
        found |= _summary(sign * (paid[:, best] - paid[:, 0]), "gain")
        return pd.Series(found | _summary(unsold[:, best], "no_sale"), dtype=float)

    def sensitivity(
        self, noises: Any = (0.05, 0.2), *, random_seed: Any = 0, **terms: Any
    ) -> pd.DataFrame:
        """By the option `noise`, the summary's means and the best reserve; it refits for each.

        The `terms` are `best_reserve`'s. A buyer's reserve is left out unless some are given.
        """
        from bayeszoo.inference.comparison import doubtful_refits, refitted

        def figures(fit: AuctionFit) -> pd.Series:
            means = fit.summary()["mean"]
            if self._buying and not terms:
                return means
            return pd.concat([means, fit.best_reserve(**terms)[["reserve", "gain", "no_sale"]]])

        for noise in (noises := as_list(noises)):
            check_noise(noise)
        found, rng, verdicts = {self.options["noise"]: figures(self)}, generator(random_seed), []
        for noise in (own for own in noises if own not in found):
            recipe = replace(self.recipe, options=self.options | {"noise": noise})
            refit = refitted(AuctionFit(recipe, self.model, self.idata, self.run), self.data, rng)
            found[noise] = figures(refit)
            verdicts.append(refit.diagnose().ok)
        doubtful_refits(self, verdicts)
        return pd.DataFrame(found).sort_index(axis=1).rename_axis(columns="noise")

    def _replicas(self, draws: Draws, book: Book, rng: np.random.Generator) -> Iterator[np.ndarray]:
        design = self.layout.design(book)
        return (draw_bids(rng, *own, *design) for own in self._each(draws, book))

    def by_bidders(self) -> pd.DataFrame:
        """The median bid by the number of bidders, beside the model's with its 89% interval.

        A trend in the misses says that the values depend on that number, as when bidders choose
        which auctions to enter. `above` is the share of replicas whose median is the higher.
        """
        book, at = self.book, self.book.at
        effects = (book.covariates - self.layout.origin) @ self._some.beta.mean(0)
        unit, n = (book.appraisal * np.exp(effects))[at], book.bidders[at]

        def medians(bids: np.ndarray) -> pd.Series:
            return pd.Series(np.where(bids > 0, bids / unit, np.nan)).groupby(n).median()

        seen = medians(book.bids)
        again = pd.DataFrame(map(medians, self._replicas(self._some, book, self._rng(2))))
        found = {"auctions": np.bincount(book.bidders)[seen.index], "bid": seen}
        found |= {"model": again.mean(), "model_low": again.quantile(BAND[0])}
        found |= {"model_high": again.quantile(BAND[1])}
        found["above"] = ((again > seen).sum() / again.count()).where(seen.notna())
        return pd.DataFrame(found).rename_axis("bidders")

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        appraisal, book = self.options["appraisal"], self.book
        lines = [f"{len(book.labels):,} auctions. Amounts are for one with average covariates"]
        lines[0] += "." if appraisal is None else f", as multiples of {appraisal!r}."
        if not self._buying:
            best = self.best_reserve()
            lines.append(
                f"If an unsold lot is worth nothing, the best reserve is {best['reserve']:.3g}: it "
                f"adds {best['gain'] / (best['revenue'] - best['gain']):.1%} to the revenue, and "
                f"{best['no_sale']:.1%} of the lots go unsold."
            )
        if self.options["reserve"] is not None:
            lines.append("The shape of the values that the reserves kept out is the prior's.")
        above = self.by_bidders()["above"].dropna()
        if len(missed := above.index[(above == 0) | (above == 1)]):
            lines.append(
                f"The model misses the median bid among {some(missed.tolist())} bidders, so its "
                "advice is in doubt; see `by_bidders()`."
            )
        return lines, self.summary().iloc[:, :4]

    def plot(self, kind: str = "values", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """The density of "values", the "bids" that they lead to, "revenue", or the "check"."""
        from bayeszoo.models.economics._auctions.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Bids in new auctions like `rows`, or like the fitted ones. 0 is a bidder kept out."""
        book, posterior = self._book_of(rows, False), self.idata["posterior"].to_dataset()
        units.check_size("The predictions", posterior, len(book.bids))
        bids = np.array([*self._replicas(self._draws(posterior), book, generator(random_seed))])
        return self._by_draw(bids, auction=plain_labels(book.labels)[book.at]).to_dataset(
            name="bid"
        )

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        book, draws = self._book_of(rows), self._draws(posterior)
        offset, reserve, starts, n, rules = self.layout.design(book)
        design = starts, n, rules, NO_DRAWS
        terms = np.empty((len(draws.mass), len(offset)))
        for i, (mass, mean, sd) in enumerate(self._each(draws, book)):
            if sd:
                terms[i] = shared_density(mass, mean, sd, book.bids, offset, *design)[-2]
            else:
                terms[i] = separate_density(mass, mean, book.bids, offset, reserve, *design)[-2]
        found = terms.reshape(posterior.sizes["chain"], -1, len(offset))
        return Pointwise(iter(np.array_split(found, 1 + terms.size // units.BLOCK_CELLS, axis=-1)))

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive density of each new auction's bids."""
        from bayeszoo.inference.criteria import log_predictive

        labels = self._book_of(rows).labels
        blocks, _ = self.pointwise(self.thinned(len(labels)), rows)
        return pd.Series(log_predictive(blocks), labels, name="score")

    def units(self) -> xr.DataArray:
        labels = plain_labels(self.book.labels)
        return xr.DataArray(np.arange(len(labels)), {"auction": labels}, "auction")

    def scored(self) -> tuple[str, list[bytes]]:
        from bayeszoo.inference.comparison import fingerprints

        made = self.book.bids > 0
        what = "each auction's " + ("price" if self.layout.rules.rank else "bids")
        what += " and absences" * (not made.all())
        return what, fingerprints(np.array([self.book.bids[made], self.book.at[made]], float))

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the auctions."""
        from bayeszoo.inference.comparison import kfold_by

        at = auctions_of(self.data, self.options["group"])[0]
        return kfold_by(self, self.units(), at, AuctionFit.score, folds, random_seed, executor)

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        raise InputError("auction cannot do this: its auctions have no order in time; use `loo`.")

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """`rows` counts auctions."""
        at, labels = auctions_of(table, options["group"])
        members = pd.Series(at).groupby(at).indices
        chosen = [members[i] for i in rng.integers(len(labels), size=rows)]
        resized = table.iloc[np.concatenate(chosen)].reset_index(drop=True)
        resized[options["group"]] = np.repeat(np.arange(rows) + 1, [*map(len, chosen)])
        return resized

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        book, bids = Book.of(table, options, rank_of(table, options)), drawn["bid"]
        if options["format"] == "ascending" and options["bidders"] is None:
            table = table.copy()  # whose rows count the bidders, so each is given the price
            table[options["outcome"]] = bids[auctions_of(table, options["group"])[0]]
            return table
        kept = bids > 0
        kept[book.starts[:-1]] |= np.bincount(book.at, kept) == 0
        table = table.iloc[book.first[book.at]].copy()
        table[options["outcome"]] = np.where(bids > 0, bids, np.nan)
        return table[kept].reset_index(drop=True)
