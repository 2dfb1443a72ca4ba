"""Simulated export values of invented countries. Only the products' codes and names are real."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.trade import FIRST_YEAR
from bayeszoo.errors import check_count

_NEEDS = {
    "farming": "0102 cattle, 0201 beef, 0406 cheese, 0603 cut flowers, 0702 tomatoes, "
    "0803 bananas, 0805 citrus, 0901 coffee, 1001 wheat, 1006 rice, 1701 sugar, 1801 cocoa",
    "sewing": "4202 bags, 6105 knitted shirts, 6109 T-shirts, 6110 pullovers, 6115 socks, "
    "6201 overcoats, 6203 suits, 6206 blouses, 6302 bed linen, 6305 sacks, 6403 shoes, 6505 hats",
    "mining": "2510 phosphates, 2601 iron ore, 2602 manganese ore, 2603 copper ore, "
    "2604 nickel ore, 2606 bauxite, 2607 lead ore, 2608 zinc ore, 2701 coal, 2709 crude oil, "
    "7102 diamonds, 7108 gold",
    "machining": "8408 diesel engines, 8413 pumps, 8427 forklifts, 8429 excavators, 8458 lathes, "
    "8481 valves, 8482 bearings, 8483 gears, 8701 tractors, 8703 cars, 8704 lorries, "
    "8708 car parts",
    "electronics": "8471 computers, 8504 transformers, 8507 batteries, 8517 telephones, "
    "8518 loudspeakers, 8528 monitors, 8532 capacitors, 8533 resistors, 8534 printed circuits, "
    "8536 switches, 8541 diodes, 8542 microchips",
}
PRODUCTS = pd.DataFrame(
    [(*entry.split(" ", 1), need) for need, text in _NEEDS.items() for entry in text.split(", ")],
    columns=["product", "name", "needs"],
).set_index("product")
"""Each product's name, and the capability that it is planted to need."""

_SHARES = np.array([0.28, 0.24, 0.2, 0.15, 0.13])  # how common each capability is


def exports(
    countries: int = 80, years: int = 1, *, truth: bool = False, random_seed: Any = 0
) -> pd.DataFrame:
    """A simulated long table: `year`, `country`, `product`, its `name`, and `export_usd`.

    A country sells much of the products whose capability it has, and little or none of the others.
    Over the years some gain a capability, and fewer lose one.

    Parameters
    ----------
    truth
        Whether to add `capable`: whether the country then had what the product needs.
    """
    check_count("countries", countries, 2, 999)
    check_count("years", years, 1, 100)
    rng = np.random.default_rng(random_seed)
    lasting = rng.multinomial(1, _SHARES, countries).astype(bool)
    first = lasting | (rng.random(lasting.shape) < _SHARES / 2)
    changes = ~lasting & (rng.random(first.shape) < np.where(first, 0.3, 0.12))
    when = rng.integers(1, max(years, 2), first.shape)
    has = first ^ (changes & (np.arange(years)[:, None, None] >= when))
    capable = has[..., pd.factorize(PRODUCTS["needs"])[0]]  # (year, country, product)
    size = rng.normal(17, 0.6, (countries, 1)) + rng.normal(0, 0.8, len(PRODUCTS))
    amounts = np.exp(size + rng.normal(0, np.where(capable, 0.45, 1.3)) - 3.5 * ~capable)
    labels = [range(FIRST_YEAR, FIRST_YEAR + years), [f"C{i + 1:03}" for i in range(countries)]]
    index = pd.MultiIndex.from_product(
        [*labels, PRODUCTS.index], names=["year", "country", "product"]
    )
    table = index.to_frame(index=False).join(PRODUCTS["name"], on="product")
    table["export_usd"] = np.ceil(amounts).astype(np.int64).ravel()
    if truth:
        table["capable"] = capable.ravel()
    return table[(capable | (rng.random(capable.shape) < 0.6)).ravel()].reset_index(drop=True)
