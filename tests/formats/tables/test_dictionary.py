import pandas as pd
import pytest

from conjoin.formats import read_dictionary, read_table
from conjoin.formats.tables import get_frame_dictionary, write_table
from conjoin.rules import ConjoinError, Feature
from conjoin.rules.runtime.rows import encode_rows
from tests.support.environment import ROOT

GOLDEN = ROOT / "tests" / "golden" / "dictionary.toml"
TABLE = "Cholesterol,pain,seen,p,chart,age\n0,2,01/02/2024,AG,7,-9\nNot done,MILD,02/02/2024,GK,8,50\n240,-9,,KA,9,60\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path / "t.csv"


def test_read_table_applies_dictionary(table):
    frame = read_table(table, GOLDEN)
    assert list(frame) == ["chol", "pain", "seen", "p1", "p2", "chart", "age"]
    assert frame["chol"].isna().tolist() == [True, True, False]
    assert frame["age"].isna().tolist() == [True, False, False]
    assert frame["pain"].dtype == pd.CategoricalDtype(["none", "mild", "severe"], ordered=True)
    assert frame["pain"].tolist()[:2] == ["severe", "mild"]
    assert frame["seen"][0] == pd.Timestamp("2024-02-01")
    assert get_frame_dictionary(frame).columns == read_dictionary(GOLDEN).columns


def test_read_table_with_dictionary_is_idempotent(table, tmp_path):
    frame = read_table(table, GOLDEN)
    for name in ("again.csv", "again.tsv.gz", "again.parquet"):
        write_table(frame, tmp_path / name)
        pd.testing.assert_frame_equal(read_table(tmp_path / name, GOLDEN), frame)


def test_annotate_feature_applies_declarations():
    dictionary = read_dictionary(GOLDEN)
    assert dictionary.annotate_feature(Feature("chol", optional=True)) == Feature(
        "chol", "integer", (), True, 50, 700, display="serum cholesterol", unit="mg/dl", aliases=("cholesterol",),
        missing_codes=(0, "not done", -9),
    )  # fmt: skip
    pain = dictionary.annotate_feature(Feature("pain", "category", ("mild", "none")))
    assert (pain.kind, pain.categories) == ("ordered", ("none", "mild", "severe"))
    assert (pain.value_names, pain.groups) == ((("none", "no pain"),), (("any", ("mild", "severe")),))
    assert encode_rows([pain], [{"pain": 2}, {"pain": "severe"}]).tolist() == [[2, 2]]
    assert dictionary.annotate_feature(Feature("p7", "category", ("A",))).groups == (("small", ("A", "G")),)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("240", "900", "row 4, column 'chol': 900 is outside the dictionary's range, 50 to 700"),
        ("240", "240.5", "row 4, column 'chol': 240.5 is not a whole number"),
        ("MILD", "mlid", "row 3, column 'pain': 'mlid' is not one of the column's categories. Did you mean 'mild'"),
        ("01/02/2024", "01/02/2014", "2014-02-01 is outside the dictionary's range, 2020-01-01 to 2030-01-01"),
    ],
)
def test_read_table_reports_cell_violating_dictionary(table, old, new, message):
    table.write_text(TABLE.replace(old, new))
    with pytest.raises(ConjoinError, match=message):
        read_table(table, GOLDEN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version 2.*Upgrade"),
        ("[columns.a", "not TOML"),
        ("[column.a]", "unknown key 'column'. Did you mean 'columns'"),
        ("[columns.a]\nunits = 'g'", r"\[columns.a\] has the unknown key 'units'. Did you mean 'unit'"),
        ("[columns.a]\ntype = 'float'", r"\[columns.a\]: .*'float'.*real, integer"),
        ("[columns.a]\ntype = 'ordered'", "gives no order"),
        ("[columns.a]\nrange = [5, 1]", "ends before it starts"),
        ("[columns.a]\nrecode = {1 = 0, 2 = 1}", "recodes 2 as 1, which is itself recoded.*such as words"),
        ("[columns.a]\nmissing = [0]\nrecode = {1 = 0}", "recodes 1 as 0"),
        ("[columns.a]\ncategories = ['x']\ngroups = {g = ['y']}", "uses 'y', which is not in its categories"),
        ("[columns.a]\naliases = ['c']\n[columns.b]\naliases = ['C']", "'C' names both 'a' and 'b'"),
    ],
)
def test_read_dictionary_reports_invalid_entries(tmp_path, text, message):
    (tmp_path / "d.toml").write_text(text)
    with pytest.raises(ConjoinError, match=f"d.toml: .*{message}"):
        read_dictionary(tmp_path / "d.toml")


def test_read_dictionary_accepts_windows_encoding(tmp_path):
    for encoding in ("utf-8-sig", "cp1252", "utf-16"):
        (tmp_path / "d.toml").write_bytes('[columns.dose]\r\nunit = "µg"\r\n'.encode(encoding))
        assert read_dictionary(tmp_path / "d.toml").get_column("DOSE").unit == "µg"


def test_read_dictionary_ignores_case_of_type():
    assert read_dictionary({"columns": {"age": {"type": " Integer"}}}).get_column("age").type == "integer"


def test_get_canonical_name_ignores_separators_but_prefers_exact_alias():
    columns = {"blood_pressure": {}, "year": {"aliases": ["año"]}, "site": {"aliases": ["ano"]}}
    dictionary = read_dictionary({"columns": columns})
    canonical_names = list(map(dictionary.get_canonical_name, ["BloodPressure", "año", "ano"]))
    assert canonical_names == ["blood_pressure", "year", "site"]
