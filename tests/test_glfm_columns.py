"""From a table as it comes to types, links and codes, and back."""

import datetime
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import bayeszoo as bz
from bayeszoo.models.features._columns import Columns, resolve_columns

ROWS = 300
UNSET = dict.fromkeys(["columns", "types", "levels", "log", "limits"])


def resolved(table, **options):
    return resolve_columns(pd.DataFrame(table), UNSET | options)[1]


def repeated(*cells, dtype=None):
    return pd.Series([cells[i % len(cells)] for i in range(ROWS)], dtype=dtype)


def rng():
    return np.random.default_rng(0)


SIZES = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
BANDS = pd.cut(np.arange(ROWS) % 30, [-1, 10, 20, 30])
MONEY = [Decimal(cents) / 100 for cents in range(105, 3000, 70)]
CASES = {
    "signed": (pd.Series(rng().normal(size=ROWS)), "real", None),
    "float32": (pd.Series(rng().normal(size=ROWS), dtype="float32"), "real", None),
    "signed whole": (pd.Series(rng().integers(-50, 50, ROWS), dtype="Int8"), "real", None),
    "weights": (pd.Series(rng().gamma(9, size=ROWS), dtype="Float64"), "positive", None),
    "counts": (pd.Series(rng().poisson(20, ROWS), dtype="UInt8"), "count", None),
    "small counts": (pd.Series(rng().poisson(1, ROWS)), "count", None),
    "whole floats": (repeated(*range(40), None, dtype=float), "count", None),
    "numbers as text": (repeated(*map(str, range(40)), "n/a", " ?", "None"), "count", None),
    "scale": (repeated(1, 2, 3, 4, 5, None), "ordinal", [1, 2, 3, 4, 5]),
    "scale from 0": (repeated(*range(11)), "ordinal", list(range(11))),
    "scale as text": (repeated("10", "9", "8.0", "NA"), "ordinal", [8, 9, 10]),
    "grades": (repeated(0, 0.5, 1), "ordinal", [0, 0.5, 1]),
    "float32 grades": (repeated(0.1, 0.2, 0.3, dtype="float32"), "ordinal", [0.1, 0.2, 0.3]),
    "sparse": (repeated(*range(40), None, dtype="Sparse[float]"), "count", None),
    "money": (repeated(*MONEY, None, dtype=pd.ArrowDtype(pa.decimal128(6, 2))), "positive", None),
    "ordered": (repeated("large", "small", dtype=SIZES), "ordinal", list(SIZES.categories)),
    "bands": (pd.Series(BANDS), "ordinal", ["(-1, 10]", "(10, 20]", "(20, 30]"]),
    "flag": (repeated(0, 1), "categorical", [0, 1]),
    "bool": (repeated(True, False), "categorical", [False, True]),
    "boolean": (repeated(True, False, None, dtype="boolean"), "categorical", [False, True]),
    "loose bool": (repeated(True, False, None), "categorical", [False, True]),
    "text": (repeated("b", "a ", "a", "N/A", "", "None"), "categorical", ["None", "a", "b"]),
    "accents": (repeated("caf\u00e9", "cafe\u0301", "tea"), "categorical", ["cafe\u0301", "tea"]),
    "signs": (repeated("+", "-", None, dtype="string"), "categorical", ["+", "-"]),
    "open-ended": (repeated("1", "2", "3+"), "categorical", ["1", "2", "3+"]),
    "postcodes": (repeated("0101", "0102", "2300"), "categorical", ["0101", "0102", "2300"]),
    "coded": (repeated(3, 1, 2, dtype="category"), "categorical", [1, 2, 3]),
    "states": (repeated(*(f"S{i:02}" for i in range(51))), "categorical", None),
}


@pytest.mark.parametrize("case", CASES)
def test_a_column_is_recognised_and_written_in_its_own_dtype(case):
    cells, kind, levels = CASES[case]
    table = cells.to_frame("x").set_axis([f"r{i // 2}" for i in range(ROWS)])
    options = resolved(table)
    assert options["types"] == {"x": kind}
    assert levels is None or options["levels"] == {"x": levels}
    assert resolve_columns(table, options)[1] == options
    columns = Columns.of(table, options)
    values = columns.encode(table)
    turned = np.where(np.isnan(values), np.nanmax(values), values)[::-1]
    written = columns.decode(turned, table)
    assert written["x"].dtype == cells.dtype
    assert written.index.equals(table.index)
    assert columns.encode(written) == pytest.approx(turned)
    assert table["x"].tolist()[:2] == cells.tolist()[:2]


def test_new_rows_are_matched_to_the_fitted_levels():
    table = pd.DataFrame({"sign": repeated("+", "-", "-"), "flag": repeated(True, False)})
    columns = Columns.of(table, resolved(table))
    assert [link.reference for link in columns.links] == [1, 0]
    rows = pd.DataFrame({"flag": ["TRUE", "?"], "sign": ["-", "-"]})
    np.testing.assert_equal(columns.encode(rows), [[1, 1], [1, np.nan]])
    blank = pd.DataFrame({"sign": [np.nan], "flag": [np.nan]})
    assert columns.decode(np.array([[0.0, 1.0]]), blank).iloc[0].tolist() == ["+", True]
    with pytest.raises(bz.InputError, match="column 'sign', row 0 has '0', which is not among"):
        columns.encode(rows.assign(sign="0"))


def test_a_small_integer_dtype_does_not_wrap_around():
    table = pd.DataFrame({"x": pd.array([*range(100, 120), 100, None], "Int8")})
    columns = Columns.of(table, resolved(table, types={"x": "count"}))
    assert (columns.decode(np.full((22, 1), 130.0), table)["x"] == 127).all()


def test_logs_are_taken_only_where_they_plainly_help():
    table = {
        "heavy": rng().lognormal(0, 1.5, ROWS),
        "heavy counts": rng().lognormal(2, 2, ROWS).astype(int),
        "mild": rng().gamma(9, size=ROWS),
        "zeros": rng().normal(0, 1, ROWS).clip(0),
    }
    logs = resolved(table)["log"]
    assert logs == {"heavy": True, "heavy counts": True, "mild": False, "zeros": False}
    assert resolved(table, log={"heavy": False})["log"] == logs | {"heavy": False}
    assert resolved(table, log=["mild"])["log"] == dict.fromkeys(table, False) | {"mild": True}
    assert all(resolved(table, log=True)["log"].values())


@pytest.mark.parametrize("zero", [0, 1e-12])
def test_zeros_and_their_stand_ins_lie_below_a_limit(zero):
    table = pd.DataFrame({"x": [zero, zero, *np.linspace(0.4, 9.5, 30)]})
    options = resolved(table)
    assert options["limits"] == {"x": 0.2}
    assert Columns.of(table, options).encode(table)[:3, 0].tolist() == [0, 0, 0.4]
    stated = Columns.of(table, resolved(table, limits={"x": 0.5}))
    assert stated.encode(table)[2, 0] == 0
    assert "0 means below 0.5" in stated.describe(stated.encode(table)).loc["x", "detail"]


def test_overrides():
    table = pd.DataFrame(
        {"id": range(ROWS), "pain": repeated("mild", "bad"), "ward": repeated(1, 2, 3)}
    )
    options = resolved(
        table, types={"id": "ignore", "ward": "categorical"}, levels={"pain": ["no", "mild", "bad"]}
    )
    assert options["types"] == {"pain": "ordinal", "ward": "categorical"}
    assert Columns.of(table, options).encode(table)[:2].tolist() == [[1, 0], [2, 1]]
    assert resolved(table, types={"id": "count"})["types"]["id"] == "count"


def test_without_types_every_column_is_real():
    table = pd.DataFrame({"a": repeated(0, 1), "b": repeated("1.5", "2", "?"), "id": range(ROWS)})
    options = resolve_columns(table, {"columns": ["a", "b"]})[1]
    assert options == {"columns": ["a", "b"]}
    assert [link.kind for link in Columns.of(table, options).links] == ["real", "real"]
    with pytest.raises(bz.InputError, match="'id' looks like an identifier"):
        resolve_columns(table, {"columns": None})


def test_measurements_without_ties_are_not_identifiers():
    incomes = np.sort(rng().choice(np.arange(10_000, 90_000), ROWS, replace=False))
    assert resolved({"income": incomes})["types"] == {"income": "count"}


DAYS = pd.Series(pd.date_range("2024-01-01", periods=ROWS))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (rng().permutation(ROWS) + 1000, {}, "'x' looks like an identifier"),
        ([*range(ROWS - 2), 7, 90], {}, "'x' looks like an identifier"),
        (rng().integers(10**8, 10**9, ROWS), {}, "'x' looks like an identifier"),
        ([f"P{i}" for i in range(ROWS)], {}, "'x' looks like an identifier or free text"),
        (DAYS, {}, "'x' holds dates"),
        (DAYS.dt.strftime("%d/%m/%Y"), {}, "'x' holds dates"),
        (repeated(datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)), {}, "'x' holds dates"),
        (repeated(7), {}, "'x' is constant (7)"),
        (repeated("a", "?"), {}, "'x' is constant ('a')"),
        (repeated("large", dtype=SIZES), {}, "'x' is constant ('large')"),
        (repeated(np.nan), {}, "'x' has no values"),
        (repeated(None, "n/a"), {}, "'x' has no values"),
        (repeated([1], [2]), {}, "'x' must hold one value in each cell"),
        (repeated(1.5, 2, np.inf), {}, "'x' must be finite, but row 2"),
        (repeated(*map(str, range(20)), "<0.1"), {}, "must hold numbers, but row 20 has '<0.1'"),
        (repeated(*(f"${i}" for i in range(20))), {}, "must hold numbers, but row 0 has '$0'"),
        (repeated(*(f"({i}.5)" for i in range(20))), {}, "hold numbers, but row 0 has '(0.5)'"),
        (DAYS.dt.strftime("%d.%m.%Y"), {}, "'x' holds dates"),
        (repeated(1, 1.7), {"types": {"x": "count"}}, "but row 1 has 1.7"),
        (repeated(1, -2), {"types": {"x": "count"}}, "but row 1 has -2"),
        (repeated(1, -2), {"types": {"x": "positive"}}, "below 0, but row 1 has -2"),
        (repeated("a", "b"), {"types": {"x": "real"}}, "must hold numbers, but row 0 has 'a'"),
        (repeated("a", "b", "c"), {"types": {"x": "ordinal"}}, "its labels have no order"),
        (range(ROWS), {"types": {"x": "categorical"}}, "'x' has 300 levels, past the limit"),
        (repeated("a", "b", "c"), {"levels": {"x": ["a", "b"]}}, "row 2 has 'c', which is not"),
        (repeated("a", "b"), {"levels": {"x": ["a", "b", "A"]}}, "each once"),
        (repeated("a", "b"), {"levels": {"x": {"a", "b"}}}, "must list two labels or more"),
        (repeated("yes", "Yes", "no"), {}, "'x' has both 'Yes' and 'yes'"),
        (repeated(1, 2), {"types": {"x": "ordinl"}}, "did you mean 'ordinal'"),
        (repeated(1, 2), {"types": {"xx": "real"}}, "did you mean 'x'"),
        (repeated(1, 2), {"types": "real"}, "'types' must be a dict by column"),
        (repeated(1, 2), {"types": {"x": "ignore"}}, "at least one column"),
        (repeated(1, 2), {"log": ["x"]}, "'log' is for positive and count columns"),
        (repeated(0, 2), {"limits": {"x": -1}}, "'limits' must be above 0"),
        (repeated(0, 2), {"limits": {"x": 5}}, "no value as large as its limit"),
    ],
)
def test_bad_columns_are_named(cells, options, message):
    with pytest.raises(bz.InputError, match=re.escape(message)):
        resolved({"x": cells}, **options)


def test_a_repeated_identifier_is_known_by_its_name():
    visits = repeated(*range(100, 160))
    assert resolved({"acid": visits})["types"] == {"acid": "count"}
    with pytest.raises(bz.InputError, match="'patient_id' looks like an identifier"):
        resolved({"patient_id": visits})


@pytest.mark.parametrize("name", ["PATIENTID", "pid", "subject", "Patient No", "USUBJID"])
@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_identifiers_have_other_names_and_may_be_text(name, spell):
    with pytest.raises(bz.InputError, match=f"'{name}' looks like an identifier"):
        resolved({name: repeated(*map(spell, range(100, 160)))})


@pytest.mark.parametrize("cells", [MONEY, range(40)])
def test_python_numbers_are_filled_with_their_own_kind(cells):
    table = repeated(*cells, None, dtype=object).to_frame("x")
    filled = Columns.of(table, resolved(table)).decode(np.full((ROWS, 1), 7.0), table)
    assert {type(cell) for cell in filled["x"]} == {type(cells[0])}


def test_a_files_column_may_hold_its_own_name(tmp_path):
    table = pd.DataFrame({"smoker": repeated("smoker", "never"), "a": repeated(1, 2), "b": 3})
    table.to_csv(path := tmp_path / "data.csv", index=False)
    pd.testing.assert_frame_equal(bz.datasets.read(path), table)
    table.to_csv(path, index=False, header=False)
    with pytest.raises(bz.InputError, match="has no header"):
        bz.datasets.read(path)
