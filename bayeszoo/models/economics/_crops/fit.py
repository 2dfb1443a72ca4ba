"""The price of cover, and the risk of a portfolio."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayeszoo.datasets.columns import as_list, column, complete_numbers, first_row
from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError, check_count, check_positive, choose, notify, some
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._crops.outlook import Outlook
from bayeszoo.models.economics._crops.resolve import check_units
from bayeszoo.models.economics._crops.yields_fit import YieldsFit
from bayeszoo.models.economics._risk import checked_levels, tail_risk

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COVERAGES = (0.5, 0.6, 0.7, 0.8, 0.9)

_SHOWN = 200  # farms, on which a display or a curve rests
_MOST_SIMULATIONS = 1_000_000


class Book(NamedTuple):
    """Policies for one year, one to a farm. `insured` is the yield that coverage is a share of."""

    table: pd.DataFrame
    outlook: Outlook
    expected: np.ndarray
    insured: np.ndarray


def _coverages(coverage: Any) -> np.ndarray:
    values = np.array(as_list(coverage))
    shares = values.ndim == 1 and values.dtype.kind in "fi" and len(values)
    if not (shares and ((values > 0) & (values <= 1)).all()):
        raise InputError(
            f"Coverage must be a share above 0 and up to 1, such as 0.7, not {coverage!r}."
        )
    return values.astype(float)


def _one_coverage(coverage: Any) -> float:
    if len(values := _coverages(coverage)) > 1:
        raise InputError(f"This takes one coverage at a time, not {coverage!r}.")
    return values[0]


class CropFit(YieldsFit):
    """Cover pays the shortfall of a farm's yield from its guarantee, in a year not yet seen.

    In every verb `rows` are the policies, by default the `next_year` of all the farms. A column
    that they lack is taken from there. The guarantee is `coverage` times the farm's expected yield,
    or times its `contract` yield: a number, or a column of `rows`.
    """

    def next_year(self) -> pd.DataFrame:
        """Each farm's latest row, without its yield, in the year after the last fitted one."""
        design = self.design
        order = np.lexsort([self._rows.year, self._rows.farm])
        latest = self.data.iloc[order[np.diff(self._rows.farm[order], append=-1) != 0]]
        latest = latest.drop(columns=design.outcome).reset_index(drop=True)
        latest[design.time] = design.years[-1] + 1
        return latest

    def _completed(self, rows: Any) -> pd.DataFrame:
        design, usual = self.design, self.next_year()
        given = usual[[design.group]] if rows is None else self.new_rows(rows).copy()
        farms = column(given, design.group)
        place = pd.Index([*map(spelling, design.farms)]).get_indexer([*map(spelling, farms)])
        for name in usual.columns.difference(given.columns, sort=False):
            if name != design.time and (place < 0).any():
                raise InputError(
                    f"A farm that was not fitted needs the column {name!r}, and "
                    f"{first_row(place < 0, farms)}."
                )
            given[name] = usual[name].to_numpy()[place]
            if name in design.covariates and self._changes(name):
                notify(
                    f"Covariate {name!r} is held at each farm's latest value, so its own risk is "
                    "not priced; give the values for the insured year in `rows`."
                )
        return given

    def _changes(self, name: str) -> bool:
        return self.data[name].groupby(self._rows.farm).nunique().max() > 1

    def _book(self, rows: Any, contract: Any) -> Book:
        design, given = self.design, self._completed(rows)
        table = self._table(given, False)
        years = table[design.time]
        if years.nunique() > 1 or years.iloc[0] <= design.years[-1]:
            raise InputError(
                f"Cover is priced for one year at a time, after the last fitted, which is "
                f"{design.years[-1]}; column {design.time!r} has {some(years.unique().tolist())}."
            )
        outlook, expected = self._outlook(table, self.thinned(len(table))), np.empty(len(table))
        for block in outlook.blocks():
            expected[block] = outlook.law(outlook.rows.take(block)).mean().mean(0)
        if contract is None:
            return Book(table, outlook, expected, expected)
        if isinstance(contract, str):
            insured = pd.Series(complete_numbers(given, contract), given.index, name=contract)
            if (bad := insured <= 0).any():
                raise InputError(
                    f"A contract yield must be positive, but {first_row(bad, insured)}."
                )
        else:
            check_positive("contract", contract)
            insured = pd.Series(float(contract), given.index, name="contract")
        check_units(insured, design.scale)
        return Book(table, outlook, expected, insured.to_numpy())

    @staticmethod
    def _priced(book: Book, coverages: np.ndarray) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Blocks of rows, with their rates and chances of a claim by (draw, row, coverage)."""
        for block in book.outlook.blocks(cost=2):
            law = book.outlook.law(book.outlook.rows.take(block))
            guarantees = book.insured[block, None] * coverages
            rate, chance = np.stack([law.cover(level) for level in guarantees.T], -1)
            yield block, rate, chance

    def _burn_rates(self, book: Book, coverages: np.ndarray) -> np.ndarray:
        """What each farm's own record would have cost, once the common trend is brought forward."""
        past, rows = self._rows, book.outlook.rows
        yields = self.data[self.design.outcome].to_numpy()
        gain = self._draws["trend"].mean() * (rows.decades[0] - past.decades)
        yields = np.where(yields > 0, yields + gain, 0).clip(0)
        insured = pd.Series(book.insured, rows.farm).reindex(past.farm).to_numpy()
        paid = pd.DataFrame((1 - yields[:, None] / (insured[:, None] * coverages)).clip(0))
        return paid.groupby(past.farm).mean().reindex(rows.farm).to_numpy()

    def rates(self, coverage: Any = COVERAGES, rows: Any = None, *, contract: Any = None) -> Any:
        """By farm and coverage, the fair `rate`: the expected payout over the guarantee.

        Beside it are its 89% interval, the chance of a claim, and the farm's own burn rate.
        """
        coverages, book = _coverages(coverage), self._book(rows, contract)
        found = np.empty((4, len(book.table), len(coverages)))
        for block, rate, chance in self._priced(book, coverages):
            found[:, block] = rate.mean(0), *band(rate).values(), chance.mean(0)
        columns: dict[str, np.ndarray] = {"expected_yield": book.expected.repeat(len(coverages))}
        columns |= {"guarantee": np.outer(book.insured, coverages)}
        columns |= zip(("rate", "rate_low", "rate_high", "claim_probability"), found, strict=True)
        columns |= {"burn_rate": self._burn_rates(book, coverages)}
        index = pd.MultiIndex.from_product(
            [book.table[self.design.group].tolist(), coverages],
            names=[self.design.group, "coverage"],
        )
        return pd.DataFrame({name: own.ravel() for name, own in columns.items()}, index)

    def rate_draws(
        self, coverage: Any = COVERAGES, rows: Any = None, *, contract: Any = None
    ) -> xr.DataArray:
        """The rate under each draw, by (chain, draw, farm, coverage). Its mean is the price."""
        coverages, book = _coverages(coverage), self._book(rows, contract)
        posterior = self.thinned(len(book.table))
        units.check_size("The rates' draws", posterior, len(book.table) * len(coverages))
        found = np.empty((len(book.outlook.draws), len(book.table), len(coverages)))
        for block, rate, _ in self._priced(book, coverages):
            found[:, block] = rate
        coords = {"chain": posterior["chain"].values, "draw": posterior["draw"].values}
        coords |= {"farm": plain_labels(book.table[self.design.group]), "coverage": coverages}
        shape = [len(labels) for labels in coords.values()]
        return xr.DataArray(found.reshape(shape), coords, list(coords), "rate")

    def losses(
        self,
        coverage: float = 0.7,
        rows: Any = None,
        *,
        contract: Any = None,
        price: float = 1.0,
        simulations: int = 20_000,
        random_seed: Any = 0,
    ) -> pd.DataFrame:
        """The portfolio's payout in at least so many simulated years: area by shortfall by `price`.

        The column "shared" is the forecast. In "independent" each farm's payouts are shuffled over
        the years, which shows what ignoring the common weather would hide. `attrs["liability"]` is
        the sum insured.
        """
        check_positive("price", price)
        check_count("simulations", simulations, 1000, _MOST_SIMULATIONS)
        share, book, rng = (
            _one_coverage(coverage),
            self._book(rows, contract),
            generator(random_seed),
        )
        outlook, area, guarantee = book.outlook, self.options["area"], share * book.insured
        worth = price * (np.ones(len(guarantee)) if area is None else book.table[area].to_numpy())
        if not worth.any():
            raise InputError(f"Column {area!r} is 0 for every farm, so nothing is insured.")
        count = len(outlook.draws)
        repeats = -(-simulations // count)
        batch = max(units.BLOCK_CELLS // (count * outlook.regions), 1)
        totals = np.zeros((2, repeats * count))
        for start in range(0, repeats, batch):
            shocks = np.array([outlook.shocks(rng) for _ in range(min(batch, repeats - start))])
            own = totals[:, start * count : (start + batch) * count]
            for block in outlook.blocks(cost=len(shocks)):
                short = guarantee[block] - outlook.drawn(outlook.rows.take(block), shocks, rng)
                paid = worth[block] * short.clip(0).reshape(-1, len(block))
                own += paid.sum(1), rng.permuted(paid, axis=0).sum(1)
        found = pd.DataFrame(totals.T, columns=["shared", "independent"]).rename_axis("simulation")
        found.attrs["liability"] = float(worth @ guarantee)
        return found

    def portfolio(
        self, coverage: float = 0.7, rows: Any = None, *, levels: Any = (0.9, 0.99), **options: Any
    ) -> pd.DataFrame:
        """The fair premium, value at risk and expected shortfall; the `options` are `losses`'."""
        levels, losses = checked_levels(levels), self.losses(coverage, rows, **options)
        liability, premium = losses.attrs["liability"], losses.mean()
        found = {"liability": liability, "premium": premium, "rate": premium / liability}
        found["loss_ratio_sd"] = losses.std() / premium
        for level, at_risk, short in zip(
            levels, *tail_risk(losses.to_numpy(), levels), strict=True
        ):
            found |= {
                f"value_at_risk_{100 * level:g}": at_risk,
                f"shortfall_{100 * level:g}": short,
            }
        return pd.DataFrame(found).T

    def plot(self, kind: str = "rates", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the "rates" by coverage, their "map", a farm's yield "fan", or the "portfolio"."""
        from bayeszoo.models.economics._crops.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def _some_farms(self) -> pd.DataFrame:
        rows = self.next_year()
        return rows.sample(min(len(rows), _SHOWN), random_state=0)

    @cached_property
    def _headline(self) -> str:
        rates = self.rates([0.7, 0.85], self._some_farms())["rate"].unstack().median()
        held = ", with the covariates at their latest values" * bool(self.design.covariates)
        return (
            f"For {self.design.years[-1] + 1} the median farm's fair rate is {rates[0.7]:.2%} at "
            f"70% coverage and {rates[0.85]:.2%} at 85%{held}."
        )

    def _zeros_cluster(self) -> bool:
        """Whether some year, or region in a year, has more zeros than chance would give it."""
        lost, rows = self.data[self.design.outcome] == 0, self._rows
        cells = pd.concat(
            lost.groupby(by).agg(["sum", "size"]) for by in (rows.year, [rows.region, rows.year])
        )
        chances = stats.binom.sf(cells["sum"] - 1, cells["size"], self._draws["wipeout"].mean())
        return chances.min() < 0.01 / len(cells)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        design, zeros = self.design, int((self.data[self.design.outcome] == 0).sum())
        lines = [
            f"{len(design.farms):,} farms in {len(design.years)} years, {design.years[0]} to "
            f"{design.years[-1]}. Effects are in the units of {design.outcome!r}, and trends per "
            "decade."
        ]
        with suppress(InputError):  # `priors` may have replaced a law that pricing needs
            lines.append(self._headline)
        if zeros:
            lines.append(f"Yields of zero ({zeros:,}) are kept as total losses.")
        if zeros and self.options["wipeouts"] and self._zeros_cluster():
            lines[-1] += (
                " They come in clusters, but wipeouts are taken to be independent, so the "
                "portfolio's risk may be understated."
            )
        table = self.summary().iloc[:, :4]
        return lines, table[~table.index.str.match(r"(weather|region_effect|noise_sd)\[")]
