"""Every form of a matrix gives the same cells, and what is wrong with one is said."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayeszoo as bz
from bayeszoo.datasets.columns import as_table, label_columns, named_columns
from bayeszoo.inference import storage
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix, resolve_values

pytestmark = pytest.mark.filterwarnings("error::bayeszoo.InputWarning")

CELLS = np.array([[1.0, 0, 2], [0, 3, 1], [4, 1, 0]])
WIDE = pd.DataFrame(
    CELLS,
    pd.Index(["DE", "NA", "US"], name="country"),
    pd.Index(["0101", "2709", "8703"], name="product"),
)
ROLES = {"row": "country", "item": "product", "outcome": "n"}
PANEL = pd.concat({2000: WIDE, 2001: WIDE + 1}, names=["year"]).swaplevel().sort_index()


def long(wide):
    lines = wide.stack().rename("n")
    return lines[lines != 0].reset_index()


def changed(value):
    table = WIDE.astype(object if isinstance(value, str) else float)
    table.loc["NA", "2709"] = value
    return table


LONG = long(WIDE)


def resolved(data, resolve=resolve_matrix, **options):
    table = as_table(data, named_columns(options), label_columns(options))
    return resolve(table, options)[0]


def assert_same(found, expected, names=True):
    np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy())
    for ours, theirs in zip(found.axes, expected.axes, strict=True):
        assert ours.tolist() == theirs.tolist()
        assert not names or ours.names == theirs.names


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (WIDE, {}),
        (WIDE, ROLES),
        (WIDE.astype("Int64"), {}),
        (WIDE.reset_index(), {}),
        (WIDE.reset_index().iloc[:, ::-1], {"row": "country", "columns": list(WIDE)}),
        (WIDE.reset_index().assign(note="x"), {"columns": list(WIDE)}),
        (LONG[::-1], ROLES),
        (LONG.rename(columns=str.upper), ROLES),
        (LONG.set_index(["country", "product"])["n"], ROLES),
        (LONG.astype({"country": "category"}), ROLES),
        (LONG.assign(product=["0101", 8703, " 2709", "8703", "0101", 2709]), ROLES),
        (pd.DataFrame.sparse.from_spmatrix(sparse.csr_array(CELLS), WIDE.index, WIDE.columns), {}),
    ],
)
def test_forms_agree_and_resolve_once(data, options):
    before = data.copy()
    table = resolved(data, **options)
    assert_same(table.rename(columns=str), WIDE)
    assert_same(resolved(table, **options), table)
    assert data.equals(before)


def test_text_that_is_left_out_need_not_label_the_rows():
    table = WIDE.reset_index().assign(country="EU")
    assert resolved(table, columns=list(WIDE)).index.tolist() == [0, 1, 2]


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist])
def test_unlabelled_forms(form):
    assert_same(resolved(form(CELLS)), pd.DataFrame(CELLS))


def test_nan_is_hidden_in_every_form():
    gappy = changed(np.nan)
    stored = sparse.csr_array(gappy.to_numpy())
    for data, options in [
        (long(gappy), ROLES),
        (stored, {}),
        (pd.DataFrame.sparse.from_spmatrix(stored), {}),
    ]:
        np.testing.assert_array_equal(resolved(data, **options), gappy)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (WIDE.to_csv(), {}),
        (WIDE.to_csv(sep=";", decimal=","), {}),
        (WIDE.rename_axis(None).to_csv(), {}),
        (WIDE.rename_axis(None).to_csv().replace(",", " , "), {}),
        ("Advantages\n\n" + WIDE.astype(int).to_csv() + "\nSource: customs\n", {"row": "country"}),
        (LONG.to_csv(index=False), ROLES),
        (LONG.to_csv(), ROLES),
    ],
)
def test_files_keep_codes_and_namibia(text, options, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    assert_same(resolved(tmp_path / "x.csv", **options), WIDE, names=False)


@pytest.mark.parametrize(
    "codes", [["8703.1", "8703.10", "8704"], ["9", "10", "2709"], ["nan", "null", "total"]]
)
def test_a_files_labels_stay_as_written(codes, tmp_path):
    wide = WIDE.set_axis(pd.Index(codes, name="product"), axis=1)
    long(wide).to_csv(tmp_path / "long.csv", index=False)
    assert_same(resolved(tmp_path / "long.csv", **ROLES), wide)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [str, int, lambda code: f"{code}.10"])
def test_a_header_of_numbers(header, index, tmp_path):
    wide = bz.datasets.capabilities().rename(columns=header)
    wide.to_csv(tmp_path / "x.csv", index=index)
    assert_same(resolved(tmp_path / "x.csv"), wide.rename(columns=str))


def test_words_that_are_also_options():
    words = ["Count", "document", "word"]
    lines = long(WIDE.set_axis(words, axis=1)).set_axis(["document", "word", "count"], axis=1)
    options = {"row": "document", "item": "word", "outcome": "count"}
    table = resolved(resolved(lines, **options), **options)
    assert list(table) == words
    for rows in (table, lines):
        np.testing.assert_array_equal(Matrix.of(table, options).like(rows).values, CELLS)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (PANEL, {}),
        (PANEL.swaplevel().sort_index(), {"row": "country"}),
        (
            PANEL.reset_index().sort_values("year", ascending=False, kind="stable"),
            {"row": "country"},
        ),
        (PANEL.reset_index(), {}),
        (PANEL.reset_index("year"), {}),
        (PANEL.reset_index("country"), {"row": "country"}),
        (long(PANEL)[::-1], ROLES),
    ],
)
def test_panels(data, options):
    table = resolved(data, time="year", **options)
    assert_same(table, PANEL)
    assert_same(resolved(table, time="year", **options), PANEL)


def test_missing_years_are_gaps_not_zeros():
    panel = pd.concat([PANEL, PANEL.xs(2000, level=1, drop_level=False).rename({2000: 2003})])
    lines = long(panel.drop(("NA", 2001))).assign(size=2)
    with pytest.warns(bz.InputWarning) as notes:
        table = resolved(lines, time="year", exposure="size", **ROLES)
    assert [str(note.message).split(": ")[1] for note in notes] == ["2002.", "('NA', 2001)."]
    assert table.loc["NA", "0101"].fillna(-1).to_dict() == {2000: 0, 2001: -1, 2002: -1, 2003: 0}
    assert (table["size"] == 2).all()


TOTALLED = bz.datasets.capabilities(12, 20, 2)
NUMBERED = long(TOTALLED.set_axis(range(20), axis=1)).set_axis(["i", "j", "x"], axis=1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed(-1), {}, "negative, but in column '2709', row 'NA' has -1"),
        (changed(1.5), {}, "whole numbers, but in column '2709', row 'NA' has 1.5"),
        (changed(np.inf), {}, "'2709' must be finite"),
        (changed("many"), {}, "'2709' must hold numbers, but row 'NA' has 'many'"),
        (WIDE.assign(note="x"), {}, "'note' holds no numbers; name it as 'row'"),
        (changed(2e9), {}, "at most 1e9.*rca"),
        (bz.datasets.exports().eval("n = export_usd // 1000"), ROLES, "amounts, not counts.*rca"),
        (pd.concat([LONG, LONG[:1].assign(n=-1)]), ROLES, "'n' cannot be negative"),
        (WIDE * 0, {}, "Every cell is zero"),
        (WIDE * np.nan, {}, "Every cell is hidden"),
        (WIDE[:1], {}, "only one row"),
        (LONG[:2], ROLES, "only one row"),
        (WIDE[["0101"]], {}, "at least two columns"),
        (WIDE.rename({"NA": "DE"}), {}, "two rows labelled 'DE'"),
        (WIDE.rename(columns={"8703": 2709}), {}, "two columns labelled 2709"),
        (WIDE.reset_index().replace("NA", None), {}, "'country' has no label in row 1"),
        (LONG.replace("2709", " "), ROLES, "'product' has no label in row 2"),
        (LONG, {}, "looks long"),
        (LONG, {"row": "country"}, "looks long"),
        (NUMBERED, {}, "looks long"),
        (NUMBERED.sample(frac=1, random_state=0), {}, "looks long"),
        (LONG, {"row": "country", "item": "product"}, "'outcome' is not given"),
        (LONG, ROLES | {"item": "products"}, "did you mean 'product'"),
        (LONG, ROLES | {"item": "country"}, "both 'row' and 'item'"),
        (LONG, ROLES | {"row": ["country", "n"]}, "must name one column"),
        (WIDE, {"columns": ["0101", "2708"]}, "did you mean '2709'"),
        (TOTALLED.reset_index(names="nr"), {}, "'nr' looks like the rows' labels"),
        (WIDE.assign(year=2000), {}, "'year' holds years"),
        (WIDE.assign(Total=WIDE.sum(axis=1) + 1), {}, "Column 'Total' is a total"),
        (TOTALLED.assign(n=TOTALLED.sum(axis=1)), {}, "Column 'n' is a total"),
        (pd.concat([TOTALLED.sum().to_frame("EU").T, TOTALLED]), {}, "Row 'EU' is a total"),
        (WIDE.assign(e=[1, 0, 1]), {"exposure": "e"}, "positive exposures.*'NA' has 0"),
        (WIDE.assign(e=[1, None, 1]), {"exposure": "e"}, "'e' has no value in row 'NA'"),
        (LONG.assign(e=range(1, 7)), ROLES | {"exposure": "e"}, "several for 'DE'"),
        (WIDE.assign(g=["a", None, "b"]), {"group": "g"}, "'g' has no value in row 'NA'"),
        (LONG.assign(**{"2709": 1}), ROLES | {"exposure": "2709"}, "both an item and a column"),
        (WIDE.assign(year=2000), {"time": "year"}, "at least two years"),
        (WIDE.assign(year=2000.5), {"time": "year"}, "whole years"),
        (WIDE.assign(year=pd.Timestamp("2000")), {"time": "year"}, "not dates"),
        (WIDE.assign(year=[2000, 2001, 20020]), {"time": "year"}, "mistyped year"),
        (PANEL.rename({2001: 2000}), {"time": "year"}, r"two rows labelled \('DE', 2000\)"),
        (WIDE.astype(pd.SparseDtype(float)), {}, "stores zeros"),
        (sparse.eye_array(10**5), {}, "more than 20,000,000 cells"),
        (pd.DataFrame(dict.fromkeys(ROLES.values(), range(5000))), ROLES, "20,000,000 cells"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(bz.InputError, match=message):
        resolved(data, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (WIDE.assign(new=0), {}, "columns are all zero, and are kept: 'new'"),
        (WIDE.assign(new=np.nan), {}, "columns are all hidden.*'new'"),
        (WIDE.mul([1, 0, 1], axis=0), {}, "rows are all zero, and are kept: 'NA'"),
        (WIDE.mul([1, np.nan, 1], axis=0), {}, "rows are all hidden.*'NA'"),
        (WIDE.replace(0, np.nan), {}, "if they mean zero"),
        (LONG.replace({"DE": "d'I", "US": "d\u2019I"}), ROLES, "kept apart"),
        (LONG.replace("US", "de"), ROLES, "both 'DE' and 'de'"),
        (PANEL.rename({2001: 2005}), {"time": "year"}, "5 apart"),
    ],
)
def test_what_is_kept_is_reported(data, options, message):
    with pytest.warns(bz.InputWarning, match=message):
        table = resolved(data, **options)
    assert table.shape == (WIDE if "item" in options else data).shape


def test_repeated_pairs_add_up_only_as_counts():
    with pytest.warns(bz.InputWarning, match=r"\('DE', '0101'\) \(its lines differ in 'year'\)"):
        assert_same(resolved(long(PANEL), **ROLES), 2 * WIDE + 1)
    with pytest.raises(bz.InputError, match="keep one value"):
        resolved(long(PANEL), resolve_values, **ROLES)
    assert_same(resolved(long(WIDE / -3), resolve_values, **ROLES), WIDE / -3)


def test_narrow_counts_are_not_taken_for_a_long_table():
    rng = np.random.default_rng(0)
    for rows, mean in [(12, 2), (40, 2), (40, 30), (300, 30)] * 10:
        counts = pd.DataFrame(1 + rng.poisson(mean, (rows, 4)), columns=list("abcd"))
        assert resolved(counts).shape == counts.shape


@pytest.fixture
def matrix():
    options = ROLES | {"exposure": "size", "group": "region"}
    lines = long(changed(np.nan))
    sizes, regions = {"DE": 1, "NA": 2, "US": 3}, {"DE": "north", "NA": "south", "US": "north"}
    lines = lines.assign(size=lines.country.map(sizes), region=lines.country.map(regions))
    return Matrix.of(resolved(lines, **options), options)


def test_matrix(matrix):
    assert matrix.mean == pytest.approx(9 / (3 * 1 + 2 * 2 + 3 * 3))
    assert matrix.groups[matrix.group].tolist() == ["north", "south", "north"]
    table = matrix.table(CELLS)
    assert_same(table, WIDE.assign(size=[1, 2, 3], region=["north", "south", "north"]))
    assert_same(resolved(table, **matrix.layout._asdict()), table)


def test_new_rows_land_on_the_fitted_columns_and_groups(matrix):
    beside = {"size": 2, "region": ["west", "south", "east"]}
    new = matrix.like(WIDE.iloc[::-1, ::-1].assign(**beside).reset_index())
    np.testing.assert_array_equal(new.values, CELLS[::-1])
    assert (new.rows.tolist(), new.group.tolist()) == (["US", "NA", "DE"], [-2, 1, -1])
    lines = pd.DataFrame(
        {"country": "FR", "product": [2709, 9999], "n": 5, "size": 1, "region": "x"}
    )
    with pytest.warns(bz.InputWarning, match="not fitted, and are left out: 9999"):
        assert matrix.like(lines).values.tolist() == [[0, 5, 0]]
    with pytest.warns(bz.InputWarning, match="taken as hidden: '0101'"):
        assert np.isnan(matrix.like(WIDE.iloc[:, 1:].assign(**beside)).values[:, 0]).all()
    with pytest.raises(bz.InputError, match="no column 'size'"):
        matrix.like(WIDE)


def test_new_rows_without_labels():
    matrix = Matrix.of(WIDE, {})
    for rows in (CELLS[:1], CELLS[0], sparse.csr_array(CELLS[:1]), WIDE.iloc[0, ::-1]):
        assert matrix.like(rows).values.tolist() == [[1, 0, 2]]
    for rows, message in [
        (CELLS[:, :2], "need the 3 columns"),
        (CELLS / 2, "whole numbers"),
        (WIDE[:0], "no new rows"),
        (WIDE.add_prefix("hs"), "none of the fitted columns"),
    ]:
        with pytest.raises(bz.InputError, match=message):
            matrix.like(rows)


def test_a_panels_new_rows_are_kept_as_given():
    rows = PANEL.iloc[[5, 0]].rename({2001: 2009})
    new = Matrix.of(PANEL, {"row": "country", "time": "year"}).like(rows.reset_index())
    assert new.rows.tolist() == [("US", 2009), ("DE", 2000)]


def test_labels_and_their_names_survive_saving():
    table = resolved(long(PANEL).assign(size=2), time="year", exposure="size", **ROLES)
    pd.testing.assert_frame_equal(storage._unpacked(*storage._packed(table)), table)
