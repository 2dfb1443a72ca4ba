"""Revealed comparative advantage, and the simulators of trade."""

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.datasets import capabilities, exports, plot_triangle, rca

pytestmark = pytest.mark.filterwarnings("error::bayeszoo.InputWarning")

LINES = pd.DataFrame(
    [("A", "0101", 3), ("A", "2709", 1), ("NA", "0101", 1), ("NA", "2709", 3)],
    columns=["country", "product", "usd"],
)
AMOUNTS = np.random.default_rng(0).lognormal(size=(7, 9))


def plus(*lines):
    return pd.concat([LINES, pd.DataFrame(lines, columns=LINES.columns)], ignore_index=True)


def test_two_by_two(tmp_path):
    LINES.to_csv(tmp_path / "x.csv", index=False)
    assert rca(tmp_path / "x.csv").to_dict("index") == {
        "A": {"0101": 1, "2709": 0},
        "NA": {"0101": 0, "2709": 1},
    }
    assert rca([[3, 1], [1, 3]], values="ratio").to_numpy().tolist() == [[1.5, 0.5], [0.5, 1.5]]
    assert rca(LINES, values="counts").to_numpy().tolist() == [[2, 1], [1, 2]]
    assert rca(LINES, threshold=0.5).all(axis=None)
    assert not rca(LINES, threshold=1.6).any(axis=None)


def test_identities():
    ratio = rca(AMOUNTS, values="ratio")
    np.testing.assert_allclose(rca(1e9 * AMOUNTS, values="ratio"), ratio)
    np.testing.assert_allclose(ratio @ (AMOUNTS.sum(0) / AMOUNTS.sum()), 1)
    assert rca(np.outer(AMOUNTS[:, 0], AMOUNTS[0])).all(axis=None)


def test_repeats_are_summed_and_empty_lines_dropped():
    with pytest.warns(bz.InputWarning) as notes:
        ratio = rca(plus(("A", "2709", 2), ("B", "0101", 0), ("A", "9999", 0)), values="ratio")
    assert len(notes) == 3
    np.testing.assert_allclose(ratio, [[5 / 4, 5 / 6], [5 / 8, 5 / 4]])
    assert ratio.attrs["dropped"] == {"empty": ["B"], "filtered": [], "products": ["9999"]}


@pytest.mark.parametrize("option", [{"min_exports": 4}, {"countries": ["A", "NA"]}])
@pytest.mark.parametrize(
    ("world", "order", "first"), [("all", "after", 1.25), ("kept", "before", 1.5)]
)
def test_filters_say_their_order(option, world, order, first):
    with pytest.warns(bz.InputWarning, match=f"{order} the world's totals were taken: 'B'"):
        ratio = rca(plus(("B", "0101", 2)), values="ratio", world=world, **option)
    assert ratio["0101"].to_dict() == pytest.approx({"A": first, "NA": first / 3})


def test_a_missing_value_stays_hidden():
    with pytest.warns(bz.InputWarning, match="stay hidden"):
        matrix = rca(plus(("B", "0101", np.nan), ("B", "2709", 1)))
    assert matrix.loc["B"].fillna(-1).tolist() == [-1, 1]


def test_each_year_is_worked_out_alone():
    lines = exports(12, 3).query("not (year == 1966 and (country == 'C002' or product == '0102'))")
    with pytest.warns(bz.InputWarning, match="years when nobody exports them: '0102'"):
        panel = rca(lines, values="ratio")
    assert panel.loc["C002"].index.tolist() == [1965, 1967]
    alone = rca(lines.query("year == 1966").drop(columns="year"), values="ratio")
    pd.testing.assert_frame_equal(panel.xs(1966, level="year").dropna(axis=1), alone)
    pd.testing.assert_frame_equal(rca(lines, year=1966, values="ratio"), alone)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (plus(("A", "0101", -1)), {}, "'usd' cannot be negative, but row 4 has -1"),
        (-AMOUNTS, {}, "cannot be negative"),
        (plus(("World", "0101", 4), ("World", "2709", 4)), {}, "'World' is a total"),
        (plus(("A", "TOTAL", 4), ("NA", "TOTAL", 4)), {}, "'TOTAL' is a total"),
        (LINES.assign(tonnes=1), {}, "'outcome': one of 'usd', 'tonnes'"),
        (LINES.set_axis(["origin", "hs", "usd"], axis=1), {}, "looks long"),
        (LINES, {"year": 2000}, "needs a column of years"),
        (LINES.assign(year=2001), {"year": 2000}, "no year 2000"),
        (LINES, {"min_exports": 5}, "No country is left"),
        (LINES, {"threshold": 0}, "'threshold' must be"),
        (LINES, {"threshold": 2, "values": "counts"}, "is for binary"),
        (LINES, {"values": "count"}, "did you mean 'counts'"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        rca(data, **options)


def test_the_triangle_is_sorted():
    matrix = pd.DataFrame([[0, 1, 0], [1, 2, 1], [0, 1, 1]], ["$a$", "b", "c"], list("xyz"))
    (ax,) = plot_triangle(matrix).axes
    assert ax.images[0].get_array().tolist() == [[1, 1, 1], [1, 1, 0], [1, 0, 0]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "c", "$a$"]


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exports(30, 2).to_csv("usd.csv", index=False)
    assert main(["rca", "usd.csv", "--out", "x.csv", "--plot", "x.png"]) == 0
    assert "60 rows by 60 products" in capsys.readouterr().out
    assert bz.datasets.read("x.csv").equals(rca("usd.csv").reset_index())
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    assert main(["rca", "usd.csv", "--out", "usd.csv"]) == 1


def test_advantage_reveals_the_planted_capabilities():
    lines = exports(truth=True)
    found = rca(lines).stack().loc[pd.MultiIndex.from_frame(lines[["country", "product"]])]
    assert found[lines["capable"].to_numpy()].mean() > 0.8
    assert found[~lines["capable"].to_numpy()].mean() < 0.1


def test_planted_counts_follow_their_truth():
    even, unequal = (capabilities(126, 744, 15, unequal=u, truth=True) for u in (False, True))
    for planted in (even, unequal):
        assert 0.17 < (planted.data > 0).mean(axis=None) < 0.23
        residuals = (planted.data - planted.rates) / np.sqrt(planted.rates)
        assert (residuals**2).mean(axis=None) == pytest.approx(1, abs=0.05)
    assert unequal.z.sum(axis=1).std() > 2 * even.z.sum(axis=1).std()


def test_planted_switches_are_dated():
    planted = capabilities(20, 30, 3, years=10, truth=True)
    assert len(planted.switches) > 5
    for country, year, feature, gained in planted.switches.itertuples(index=False):
        assert planted.z.loc[country, feature].loc[year - 1 : year].tolist() == [not gained, gained]
