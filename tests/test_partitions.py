"""Passes over a Dask DataFrame or a folder of Parquet files."""

import operator
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.inference import partitions
from bayeszoo.inference.partitions import Partitions

TABLE = pd.DataFrame({"x": np.arange(100) / 2, "year": np.repeat([2020, 2021], 50)})


def listed(source, columns=("x", "year"), executor=None):
    blocks = Partitions.of(source, executor).fold(columns, lambda block: [block], operator.add)
    return pd.concat(blocks, ignore_index=True), max(map(len, blocks))


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize("kind", ["dask", "folder", "subfolders"])
def test_every_row_is_met_once_in_order_and_in_small_blocks(kind, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "BLOCK_ROWS", 4)
    monkeypatch.setattr(partitions, "_JOB_ROWS", 20)
    source = dd.from_pandas(TABLE, npartitions=11) if kind == "dask" else tmp_path
    if kind == "folder":
        for name, part in {"a": TABLE[:70], "b": TABLE[:0], "c": TABLE[70:]}.items():
            part.to_parquet(tmp_path / f"{name}.parquet", row_group_size=9)
        (tmp_path / "_SUCCESS").touch()
    if kind == "subfolders":
        TABLE.to_parquet(tmp_path, partition_cols=["year"])
    with ThreadPoolExecutor(2) as pool:
        table, largest = listed(source, executor=pool if threads else None)
    pd.testing.assert_frame_equal(table, TABLE, check_dtype=False)
    assert largest == 4


def test_whole_numbers_in_the_first_file_do_not_cut_later_decimals(tmp_path):
    pd.DataFrame({"x": [1, 2]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"x": [2.5]}).to_parquet(tmp_path / "b.parquet")
    assert listed(tmp_path, ["x"])[0]["x"].tolist() == [1, 2, 2.5]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda path: path.write_text("x\n1\n"), "b.parquet"),
        (pd.DataFrame({"y": [1.0]}).to_parquet, "b.parquet has no column 'x'"),
        (pd.DataFrame({"x": ["one"]}).to_parquet, "do not agree.* x "),
    ],
)
def test_a_file_that_differs_is_refused(second, message, tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    second(tmp_path / "b.parquet")
    with pytest.raises(bz.InputError, match=message):
        listed(tmp_path, ["x"])


def test_a_stored_index_is_no_column_and_numbered_columns_keep_their_numbers(tmp_path):
    table = pd.DataFrame(np.arange(12.0).reshape(6, 2), columns=[1, 0])
    table[:3].to_parquet(tmp_path / "a.parquet")
    table.iloc[[3, 5, 4]].to_parquet(tmp_path / "b.parquet")
    assert Partitions.of(tmp_path).empty.columns.tolist() == [1, 0]
    assert listed(tmp_path, [0])[0][0].tolist() == [1, 3, 5, 7, 11, 9]


def test_a_damaged_file_is_named(tmp_path):
    TABLE.to_parquet(path := tmp_path / "a.parquet")
    path.write_bytes(b"PAR1" + b"\xff" * 60 + path.read_bytes()[64:])
    with pytest.raises(bz.InputError, match=r"a\.parquet cannot be read"):
        listed(tmp_path)


def test_a_table_that_changes_between_passes_is_refused():
    lengths = iter([100, 99])
    frame = dd.from_pandas(TABLE, 1).map_partitions(lambda own: own[: next(lengths)], meta=TABLE)
    parts = Partitions.of(frame)
    assert parts.fold(["x"], len, operator.add) == 100
    with pytest.raises(bz.InputError, match="from 100 rows to 99"):
        parts.fold(["x"], len, operator.add)


def test_an_error_names_the_file_and_its_row(tmp_path, monkeypatch):
    def summarise(block):
        if (bad := block.index[block["x"] == 40]).size:
            raise bz.InputError(f"row {bad[0]} is bad")
        return 0

    monkeypatch.setattr(partitions, "_JOB_ROWS", 20)
    TABLE.to_parquet(tmp_path / "a.parquet", row_group_size=9)
    with pytest.raises(bz.InputError, match=r"In a\.parquet: row 80 is bad"):
        Partitions.of(tmp_path).fold(["x"], summarise, operator.add)


def test_no_rows_no_files_and_a_model_that_cannot_reduce(tmp_path):
    with pytest.raises(bz.InputError, match="has no Parquet files"):
        Partitions.of(tmp_path)
    TABLE[:0].to_parquet(tmp_path / "a.parquet")
    with pytest.raises(bz.InputError, match="no rows"):
        listed(tmp_path)
    with pytest.raises(bz.InputError, match="needs its table in memory"):
        bz.build("ibp", tmp_path)
