"""What an ARFF file declares takes precedence over inference."""

import pandas as pd
import pytest

from conjoin.formats import read_table
from conjoin.rules import ConjoinError, Feature


@pytest.fixture
def read_arff(tmp_path):
    def read_content(attributes, rows, **options):
        lines = ["@relation test", *(f"@attribute {attribute}" for attribute in attributes), "@data", *rows]
        path = tmp_path / "table.arff"
        path.write_text("\n".join(lines))
        frame = read_table(path, **options)
        return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()

    return read_content


@pytest.mark.parametrize(
    ("attribute", "cells", "expected"),
    [
        ("x {NULL, n/a, '?', '.'}", ["NULL", "n/a", "'?'", "?", "."], ["NULL", "n/a", "?", None, "."]),
        ("x {low, Low, 'low '}", ["low", "Low", "'low '"], ["low", "Low", "low "]),
        ("x {low high}", ["LOW", "high", "NA"], ["low", "high", None]),
        ("x {1, 2, many}", ["1", "2"], ["1", "2"]),
        ("x {1, 1.0}", ["1", "1.0"], ["1", "1.0"]),
        ("x {1.0, 2.0}", ["1", "2.0"], [1, 2]),
        ("x string", ["12", "NA", "2024-01-31"], ["12", "NA", "2024-01-31"]),
        ("x string", ["12", "13"], ["12", "13"]),
        ("x integer", ["0042", "?"], [42, None]),
        ("x real", ["19991231", "20000101"], [19991231, 20000101]),
        ("visit_date numeric", ["45322", "45323"], [45322, 45323]),
        ("x date HH:mm", ["10:30"], ["10:30"]),
    ],
)
def test_read_table_preserves_arff_types_and_values(read_arff, attribute, cells, expected):
    assert read_arff([attribute], cells) == [[value] for value in expected]


def test_read_table_keeps_declared_value_unknown_to_model(read_arff):
    assert read_arff(["x {NA, EU}"], ["NA"], features=[Feature("x", "category", ("EU",))]) == [["NA"]]


def test_read_table_applies_date_format_per_attribute(read_arff):
    cells_by_format = {
        "": "2024-02-01T10:00:00",
        "ddMMyyyy": "01022024",
        "MM/dd/yy": "02/01/24",
        "d/M/yyyy": "1/2/2024",
        "yyyy-dd-MM": "2024-01-02",
        "yyMMddHHmm": "2402011030",
        "yyyy-MM": "2024-02",
        "yyyy-DDD": "2024-032",
        '"EEE MMM dd HH:mm:ss zzz yyyy"': '"Thu Feb 01 10:30:00 CET 2024"',
        "\"yyyy-MM-dd'T'HH:mm\"": "2024-02-01T10:30",
    }
    attributes = [f"day{index} date {date_format}" for index, date_format in enumerate(cells_by_format)]
    rows = read_arff(attributes, [",".join(cells_by_format.values())])
    assert rows == [[pd.Timestamp("2024-02-01")] * len(attributes)]


@pytest.mark.parametrize(
    "row",
    [
        "3 'a b' 0",
        "3\t 'a b'  0 % 1 2",
        "3, 'a b' 0",
        "3,a b,0",
        "{0 3, 1 'a b'} % 2 99 {2}",
        "{0 3 1 'a b'}",
        "{0 3, 1 a b}",
    ],
)
def test_read_table_accepts_arff_separators_and_comments(read_arff, row):
    assert read_arff(["x real", "kind {c, 'a b'}", "y real"], [row]) == [[3, "a b", 0]]


@pytest.mark.parametrize(
    ("attribute", "row", "message"),
    [
        ("x {red, blue}", "rde", "row 4, column 'x': 'rde' is not among the values"),
        ("x date dd.MM.yyyy", "2024-01-31", "row 4, column 'x': .* is not a date in the format"),
        ("x real", "{0 1}, {2} % weighted", "row 4: the row has a weight"),
        ("x real", "{0 1, 5}", "row 4: expected an index and a value"),
        ("x string", "'open", "row 4: a quote or brace"),
    ],
)
def test_read_table_reports_declaration_violations(read_arff, attribute, row, message):
    with pytest.raises(ConjoinError, match=message):
        read_arff([attribute], [row])
