import datetime
import sys

import numpy as np
import pytest

from hwrc.data import load_dataset
from hwrc.data.readers.excel import read_spreadsheet
from hwrc.data.readers.options import ReaderOptions
from hwrc.errors import DataError, MissingDependencyError

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("python_calamine")

VALUES = np.random.default_rng(0).normal(size=50).round(12)


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return str(path)


def test_data_sheet_keeps_numbers_and_text_and_skips_notes(tmp_path):
    rows = [
        ["volts, AC", "state"],
        *([x, "on,high" if x > 0 else "off"] for x in VALUES.tolist()),
    ]
    path = write_workbook(tmp_path / "a.xlsx", notes=[["run", 7]], data=rows)
    columns = read_spreadsheet(path, ReaderOptions()).columns
    np.testing.assert_array_equal(columns["volts, AC"].numbers, VALUES)
    assert columns["state"].text.tolist() == [row[1] for row in rows[1:]]


def test_date_cells_give_the_step_rate(tmp_path):
    start, step = datetime.datetime(2024, 1, 1), datetime.timedelta(seconds=10)
    rows = [["time", "v"], *([start + i * step, x] for i, x in enumerate(VALUES.tolist()))]
    train = load_dataset(write_workbook(tmp_path / "a.xlsx", data=rows), horizon=1).train
    assert (train.channel_names, train.step_rate) == (("v",), pytest.approx(0.1))


def test_two_data_sheets_are_rejected(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", first=[[1], [2]], second=[[3], [4]])
    with pytest.raises(DataError, match="data in the sheets 'first', 'second'"):
        read_spreadsheet(path, ReaderOptions())


def test_corrupt_workbook_error_names_the_file(tmp_path):
    (tmp_path / "a.xlsx").write_text("a,b\n1,2\n")
    with pytest.raises(DataError, match=r"a\.xlsx as a spreadsheet"):
        load_dataset(tmp_path / "a.xlsx", horizon=1)


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [
        ("xlsx", "python_calamine", "excel"),
        ("h5", "h5py", "hdf5"),
        ("hea", "wfdb", "wfdb"),
        ("cbor", "cbor2", "cbor"),
    ],
)
def test_missing_library_error_names_the_extra(suffix, module, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"a.{suffix}").write_text("content")
    with pytest.raises(MissingDependencyError, match=rf"\.\[{extra}\]"):
        load_dataset(tmp_path / f"a.{suffix}", horizon=1)


def test_table_that_starts_below_and_right_of_a1_keeps_its_header(tmp_path):
    rows = [[], [], [None, "level"], *([None, x] for x in VALUES.tolist())]
    table = read_spreadsheet(write_workbook(tmp_path / "a.xlsx", data=rows), ReaderOptions())
    np.testing.assert_array_equal(table.columns["level"].numbers, VALUES)
