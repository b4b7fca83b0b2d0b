"""Headers that look like comments or data, and duplicate column names."""

import json

import pytest

from conjoin.formats import read_table
from conjoin.formats.tables import get_frame_dictionary
from conjoin.rules import ConjoinError, Feature

DUPLICATES = "note,dose,note\na,1,b\nc,7,d\n"


@pytest.fixture
def read_csv(tmp_path):
    def read_content(content, *arguments, **options):
        path = tmp_path / "table.csv"
        path.write_text(content)
        return read_table(path, *arguments, **options)

    return read_content


@pytest.mark.parametrize("preamble", ["", "# Exported on Monday\n", "Survey\n\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["# visits,weight", "2,71.5", "4,80"],
        ["# of rooms,city", "few,Bern", "many,Linz"],
        ["# grade,city", "low,Bern", "high,Bern", "low,Linz"],
        ["#,city", "7,Bern", "3,Linz"],
        ["country,2019,2021", "FR,1.5,2.5", "DE,3.5,1"],
        ["1990,2000,2010", "5,6,4", "7,8,9"],
        ["site,2024-01-31,2024-02-29", "a,5,6", "b,7,8"],
        ["sample,400,450,520", "a,0.1,0.5,0.3", "b,0.2,0.4,0.1"],
        ["arm,50", "a,1", "b,2", "a,2", "b,1"],
    ],
    ids=lambda lines: lines[0],
)
def test_read_table_detects_header_in_first_row(read_csv, preamble, lines):
    frame = read_csv(preamble + "\n".join(lines))
    assert list(frame) == lines[0].split(",")
    assert len(frame) == len(lines) - 1


@pytest.mark.parametrize("content", ["a,2019,5\nb,2020,6\nc,2021,7", "1,3,5\n2,3,4\n1,5,5", "a,90\nb,1\na,2"])
def test_read_table_keeps_first_data_row(read_csv, content):
    assert len(read_csv(content)) == 3


def test_read_table_skips_comment_as_wide_as_header(read_csv):
    assert list(read_csv("# Exported, unchecked\ncolor,shape\nred,round\nblue,flat")) == ["color", "shape"]


def test_read_table_rejects_malformed_row_among_hash_values(read_csv):
    with pytest.raises(ConjoinError, match="row 3: '#102,5,6' has 3 cells"):
        read_csv("order,count\n#101,4\n#102,5,6\n#103,7")


def test_read_table_accepts_duplicate_names_of_unused_columns(read_csv):
    assert list(read_csv(DUPLICATES, drop=["Note"])) == ["dose"]
    assert list(read_csv(DUPLICATES, features=[Feature("dose")])) == ["note (column 1)", "dose", "note (column 3)"]
    frame = read_csv(DUPLICATES, {"columns": {"note": {"type": "ignore"}}})
    assert [name for name in frame if not get_frame_dictionary(frame).get_column(name).ignored] == ["dose"]


def test_predict_keeps_both_duplicate_columns(conjoin, tmp_path):
    (tmp_path / "table.csv").write_text(DUPLICATES)
    (tmp_path / "model.lp").write_text("feature(dose, real). target(t). t(1) :- dose > 4. t(0) :- dose <= 4.")
    arguments = ["predict", tmp_path / "model.lp", tmp_path / "table.csv"]
    assert conjoin(*arguments).out.startswith("note,dose,note,prediction")
    assert list(json.loads(conjoin(*arguments, "--json").out)[0].values())[:3] == ["a", "1", "b"]
