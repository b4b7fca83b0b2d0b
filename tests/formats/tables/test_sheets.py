"""Workbooks: merged cells, date systems, errors and formulas."""

import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from conjoin.formats import read_table
from conjoin.rules import ConjoinError, Feature


@pytest.fixture
def write_workbook(tmp_path):
    def write_rows(rows, merged_ranges=(), epoch=None):
        workbook = openpyxl.Workbook()
        workbook.epoch = epoch or workbook.epoch
        for row in rows:
            workbook.active.append(row)
        for merged_range in merged_ranges:
            workbook.active.merge_cells(merged_range)
        workbook.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write_rows


def replace_in_workbook(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).replace(b"<v/>", b"<v />") for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def test_read_table_fills_merged_cells_below_merged_header(write_workbook):
    rows = [["Trial"], ["site", "pressure"], [None, "before", "after"], ["A", 120, 110], [None, 130], ["B", 90, 95]]
    frame = read_table(write_workbook(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5"]))
    assert frame.to_dict("list") == {"site": ["A", "A", "B"], "before": [120, 130, 90], "after": [110, 130, 95]}


def test_read_table_collapses_column_merged_in_every_row(write_workbook):
    path = write_workbook([["site", None, "dose"], ["A", None, 5], ["B", None, 7]], ["A1:B1", "A2:B2", "A3:B3"])
    assert read_table(path).to_dict("list") == {"site": ["A", "B"], "dose": [5, 7]}


def test_read_table_applies_1904_date_system(write_workbook):
    expected = pd.Timestamp("2020-03-15")
    serial_number = (expected - pd.Timestamp("1904-01-01")).days
    rows = [["start", "end_date"], [expected.date(), serial_number]]
    assert read_table(write_workbook(rows, epoch=CALENDAR_MAC_1904)).iloc[0].tolist() == [expected, expected]


def test_read_table_parses_stored_numbers_regardless_of_decimal_mark(write_workbook):
    path = write_workbook([["dose", "weight"], [2.125, "70,5"], ["1,250", "81,5"], ["3,5", 60.25]])
    assert read_table(path).to_dict("list") == {"dose": [2.125, 1.25, 3.5], "weight": [70.5, 81.5, 60.25]}


@pytest.mark.parametrize("other_cells", [[1, 2], ["low", "high"], ["#REF!", "#REF!"]])
@pytest.mark.parametrize(("cell", "message"), [("#VALUE!", "spreadsheet's error"), ("=A2*2", "no stored value")])
def test_read_table_rejects_error_cell_only_in_used_column(write_workbook, other_cells, cell, message):
    path = write_workbook([["dose", "result"], [5, cell], [9, other_cells[0]], [7, other_cells[1]]])
    with pytest.raises(ConjoinError, match=f"row 2, column 'result': .*{message}"):
        read_table(path)
    assert read_table(path, drop=["result"])["dose"].tolist() == [5, 9, 7]
    assert read_table(path, features=[Feature("dose")])["dose"].tolist() == [5, 9, 7]


def test_read_table_accepts_error_declared_as_missing(write_workbook):
    path = write_workbook([["dose", "result"], [5, "#REF!"], [9, "low"]])
    assert read_table(path, {"missing": ["#REF!"]})["result"].isna().tolist() == [True, False]


def test_read_table_reads_stored_formula_value(write_workbook):
    path = write_workbook([["dose", "double"], [5, "=A2*2"]])
    replace_in_workbook(path, b"<v />", b"<v>10</v>")
    assert read_table(path)["double"].tolist() == [10]


def test_read_table_reads_empty_formula_result_as_missing(write_workbook):
    path = write_workbook([["dose", "remark"], [5, '=""'], [6, "high"]])
    replace_in_workbook(path, b'<c r="B2">', b'<c r="B2" t="str">')
    assert read_table(path)["remark"].isna().tolist() == [True, False]


def test_read_table_rejects_placeholder_formula_zeros(write_workbook):
    path = write_workbook([["dose", "double"], [5, "=A2*2"]])
    replace_in_workbook(path, b"<v />", b"<v>0</v>")
    with pytest.raises(ConjoinError, match="no stored value"):
        read_table(path)
