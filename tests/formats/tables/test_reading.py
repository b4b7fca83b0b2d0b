"""A file as people really save it gives the clean file's frame, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import random
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest

from conjoin.formats import read_table
from conjoin.formats.tables import get_frame_dictionary, get_reader_notes, read_batches
from conjoin.rules import ConjoinError, Feature

CLEAN = """age,weight,city,code,seen,pain
63,1070.5,Zürich,008,2024-01-31,None
41,-82.25,São Paulo,012,2023-12-05,mild
,,Bern,008,2024-02-14,
35,64.125,Bern,120,,mild
"""
ROWS = list(csv.reader(io.StringIO(CLEAN)))


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, *arguments, **options)

    return read


def format_column_csv(*cells, name="x"):
    return "\n".join([f"{name};other", *(f"{cell};a" for cell in cells)])


def build_workbook(**sheets):
    main, relations = "http://schemas.openxmlformats.org/spreadsheetml/2006/main", "http://schemas.openxmlformats.org"
    office = f"{relations}/officeDocument/2006/relationships"

    def format_cell(value):
        if isinstance(value, datetime.date):
            return f'<c s="1"><v>{(value - datetime.date(1899, 12, 30)).days}</v></c>'
        if value is ZeroDivisionError:
            return '<c t="e"><v>#DIV/0!</v></c>'
        if isinstance(value, tuple):
            return f'<c r="{value[0]}"><v>1</v></c>'
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>' if value else "<c/>"
        return f"<c><v>{value}</v></c>"

    def format_relationships(*links):
        return f'<Relationships xmlns="{relations}/package/2006/relationships">{"".join(links)}</Relationships>'

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as book:
        names = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="{name}"/>' for i, name in enumerate(sheets, 1))
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns="{main}" xmlns:r="{office}"><sheets>{names}</sheets></workbook>'
        )
        book.writestr(
            "_rels/.rels",
            format_relationships(f'<Relationship Id="a" Type="{office}/officeDocument" Target="xl/workbook.xml"/>'),
        )
        links = (
            f'<Relationship Id="{name}" Type="{office}/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
        )
        book.writestr("xl/_rels/workbook.xml.rels", format_relationships(*links))
        book.writestr(
            "xl/styles.xml", '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>'
        )
        for name, rows in sheets.items():
            body = "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in rows)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>")
    return content.getvalue()


TYPED_ROWS = [ROWS[0]] + [
    [age and int(age), weight and float(weight), city, code, seen and datetime.date.fromisoformat(seen), pain]
    for age, weight, city, code, seen, pain in ROWS[1:]
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1070", "1.070"),
    "thousands spaces": EUROPEAN.replace("1070", "1\u00a0070"),
    "thousands commas": CLEAN.replace("1070.5", '"1,070.5"'),
    "accounting": CLEAN.replace("-82.25", "($82.25)"),
    "late minus": CLEAN.replace("-82.25", "82.25-"),
    "padded numbers": CLEAN.replace("63,", " 63 ,").replace("120,,", "120,NaT,"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + EUROPEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "title": "Heart study, 2024\n\n" + CLEAN,
    "padded title": "Heart study,,,,,\nExported:,2024-05-01,,,,\n,,,,,\n" + CLEAN,
    "group names": "body,,place,,visit,\n" + CLEAN,
    "comments": "# a, b, c, d, e, f\n" + CLEAN,
    "empty rows": CLEAN.replace("\n41", "\n\n,,,,,\n   \n41") + "\n , ,,,,\n",
    "header again": CLEAN.replace("\n41", "\n" + CLEAN.split("\n")[0] + "\n41"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": "\n".join(", ".join(f'"{cell}"' for cell in row) for row in ROWS),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in data": CLEAN.replace("\n", ",\n").replace("pain,", "pain"),
    "other missing-value strings": CLEAN.replace("\n,,", "\n?,NA,")
    .replace("14,", "14,N/A")
    .replace("120,,", "120,#N/A,"),
    "other case": CLEAN.replace("Bern,120", "BERN,120"),
    "whole floats": CLEAN.replace("63,", "63.0,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": build_workbook(notes=[["About"]], data=[["Heart study"], [], *TYPED_ROWS[:2], [], *TYPED_ROWS[2:]]),
    "xlsx of text": build_workbook(data=ROWS),
    "arff": "% about\n@RELATION r\n@attribute age numeric\n@attribute 'weight' REAL\n@attribute city string\n"
    "@attribute code {008, 012, 120}\n@attribute seen date yyyy-MM-dd\n@attribute pain{None,'mild'}\n@data\n"
    + "\n".join(", ".join(f"'{cell}'" if " " in cell else cell or "?" for cell in row) + " % c" for row in ROWS[1:]),
}


def test_read_table_infers_dtypes_of_clean_file(read):
    frame = read(CLEAN)
    assert list(map(str, frame.dtypes)) == ["Int64", "float64", "category", "category", "datetime64[s]", "category"]
    assert frame.iloc[0].tolist() == [63, 1070.5, "Zürich", "008", pd.Timestamp("2024-01-31"), "None"]
    assert frame.isna().sum().tolist() == [1, 1, 0, 0, 1, 1]


@pytest.mark.parametrize("name", VARIANTS)
def test_read_table_variants_match_clean_frame(read, name):
    pd.testing.assert_frame_equal(read(VARIANTS[name]), read(CLEAN))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_read_table_reads_standard_input(read, monkeypatch, compress, kind):
    clean = read(CLEAN)
    content = CLEAN.encode() if kind == "csv" else clean.to_parquet()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(compress(content))))
    pd.testing.assert_frame_equal(read_table("-"), clean)


def test_read_table_preserves_parquet_category_order_and_floats(read):
    grade = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    frame = read(
        pd.DataFrame({"grade": grade, "x": np.float32([0.1, 2]), "ok": [True, False]}, index=[7, 5]).to_parquet()
    )
    assert frame["grade"].dtype == grade.dtype
    assert frame.to_dict("list") == {
        "grade": ["high", "low"],
        "x": [float(np.float32(0.1)), 2],
        "ok": ["True", "False"],
    }


def test_read_table_reads_sparse_arff(read):
    frame = read("@relation r\n@attribute a real\n@attribute b {u,'v, w'}\n@data\n{1 'v, w'}\n{0 2}\n")
    assert frame.to_dict("list") == {"a": [0, 2], "b": ["v, w", "u"]}


def test_read_table_selects_sheet(read):
    book = build_workbook(first=[["a", "b"], [1, 2]], second=[["a", "b"], [3, 4]])
    assert "such as 'second', say --sheet" in get_reader_notes(read(book))[0]
    assert read(book, {"file": {"sheet": "Second"}})["a"].tolist() == [3]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31", "2024/1/31", "31.01.2024", "31. 1. 2024", "1/31/2024", "31/01/24", "20240131", "31-Jan-24",
        "31JAN2024", "January 31st, 2024", "Wed, 31 Jan 2024", "2024-01-31T23:59:59+05:00", "1/31/2024 1:05 PM",
        "1/31/2024 1:05:00 p.m.", "2024-01-31 10:00:00 CET", "Wed Jan 31 10:00:00 UTC 2024", "20240131T101500",
        "31 janv. 2024", "31 de enero de 2024", "2024年1月31日", "31JAN2024:10:00:00", "2024-01-31 23:59:59.5Z",
    ],
)  # fmt: skip
def test_read_table_parses_date_formats(read, spelling):
    assert read(format_column_csv(spelling, spelling))["x"].tolist() == [pd.Timestamp("2024-01-31")] * 2


def test_read_table_infers_date_order_from_unambiguous_cell(read):
    assert read(format_column_csv("01/02/2024", "13/02/2024"))["x"][0] == pd.Timestamp("2024-02-01")
    assert read(format_column_csv("01/02/2024", "02/13/2024"))["x"][0] == pd.Timestamp("2024-01-02")
    assert read(format_column_csv("01/02/65"), {"file": {"dates": "mdy"}})["x"][0] == pd.Timestamp("1965-01-02")


@pytest.mark.parametrize(
    "cells",
    [
        ["10-14", "0-4", "5-9"], ["AA", "Aa", "aa"], ["+", "-", "null"], ["2", "4", "more"] * 9,
        ["12345678901234567", "12345678901234568"],
    ],
)  # fmt: skip
def test_read_table_preserves_category_text(read, cells):
    assert read(format_column_csv(*cells))["x"].tolist() == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_column_csv(1, 2, "high", 4), "row 4, column 'x': 'high' is not a number.*--categorical 'x'"),
        ("Title\n\n" + format_column_csv(*range(40), *["<5"] * 9), "row 44, column 'x': '<5' is not a number"),
        (
            format_column_csv("01/02/2024", "03/04/2024"),
            "row 2, column 'x': '01/02/2024' is ambiguous.*--dates dmy or --dates mdy",
        ),
        (format_column_csv("13/02/2024", "02/13/2024"), "row 3, column 'x': '02/13/2024' is not in the order dmy"),
        (format_column_csv("2024-01-31", "2024-02-30", "2024-03-01"), "row 3, column 'x': '2024-02-30' is not a date"),
        (format_column_csv(1, 2, "TRUE"), "row 4, column 'x': 'TRUE' is not a number"),
        (format_column_csv("2024-01-31", "2024-02-01", 19_753), "row 4, column 'x': '19753' is not a date"),
        (build_workbook(data=[["x", "y"], [1, 2], [3, 4], [ZeroDivisionError, 6]]), "row 4, column 'x': '#DIV/0!'"),
        (
            format_column_csv("1.234", "999"),
            "'1.234' is ambiguous: it is 1.234 with --decimal . and 1234 with --decimal ,",
        ),
        (",a,b\n0,high,1\n1,2,0\n2,3,0\n3,4,1\n", "row 2, column 'a': 'high' is not a number"),
        ('x,y\n"1,234",a\n', "'1,234' is ambiguous"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: '3,4,5' has 3 cells, and the header has 2"),
        ("a,b\n1,5,2\n3,5,4\n7,5,4\n", "row 2: '1,5,2' has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 3: a quote"),
        ('a,b\n1,x\n"2,y\n3,z\n', "row 3: a quote"),
        ("a,b,a\n1,2,3\n", "two columns are named 'a'"),
        (format_column_csv(*"abcdef", "Total"), "row 8: 'Total' starts a row of totals"),
        ("", "the table is empty"),
        ("a,b\n\n", "a header but no rows"),
        ("a," * 30_000, "the limit is 20,000"),
        ("a,b\n1," + "x" * 9_000_000, "a row has over 4,000,000 bytes"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 5_000_000), "unpacks to over 500 times its size"),
        ("a," * 999 + "b\n" * 2 + "\n" * 30_000, "lines after row . are empty"),
        (build_workbook(data=[["x", "y"], [("CA1048576",)]]), "a sheet spans over 30,000,000 cells"),
        ("@relation r\n" + "@attribute a real\n" * 9_000 + "@data\n" + "{}\n" * 60_000, "over 500,000,000 cells"),
        (gzip.compress(CLEAN.encode())[:-20], "corrupt or truncated"),
        (b"PAR1\x15 nothing more", "corrupt or truncated"),
        (build_workbook(data=ROWS)[:200], "cannot be read as a spreadsheet"),
        (bytes(range(128)), "not a table"),
        ("@relation r\n@attribute a real\n@data\n1,2\n", "row 4: it has 2 cells for 1 attributes"),
        ("@relation r\n@attribute a relational\n@data\n", "row 2: .* is not an @attribute"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",  # packed bytes hold the time of packing
)
def test_read_table_reports_invalid_or_ambiguous_content(read, content, message):
    with pytest.raises(ConjoinError, match=f"t.csv.*{message}"):
        read(content)


def test_read_table_parses_serial_dates(read):
    days = [pd.Timestamp("2024-01-31"), pd.Timestamp("1950-01-01")]
    frame = read(format_column_csv("45322,75", 18264, name="Visit date"))
    assert frame["Visit date"].tolist() == days
    assert "45322,75 is 2024-01-31" in get_reader_notes(frame)[0]
    assert read(format_column_csv(45322, 18264), features=[Feature("x", "date")])["x"].tolist() == days
    assert read(format_column_csv(45322, 18264, name="update"))["update"].tolist() == [45322, 18264]


def test_read_table_uses_declared_arff_date_order(read):
    assert read('@relation r\n@attribute a date "MM/dd/yyyy HH:mm"\n@data\n"01/02/2024 10:00"\n')["a"][0].month == 1


def test_read_table_accepts_long_cell(read):
    assert len(read(f'a,b\n1,"{"x" * 200_000}"\n2,y\n')["b"][0]) == 200_000


@pytest.mark.parametrize("unusual_text", ["P7", "NA", "", "p8", " P8", "P8.", "é", "007", "1.0"])
def test_read_table_key_fast_path_matches_general_path(read, monkeypatch, unusual_text):
    content = format_column_csv(*(f"P{i}" for i in range(600, 0, -1)), unusual_text, 1)
    expected = read(content)
    monkeypatch.setattr("conjoin.formats.tables.columns._MIN_ROWS_FOR_KEY_PATH", 10)
    monkeypatch.setattr("conjoin.formats.tables.planning._MIN_CELLS_FOR_THREADS", 10)
    pd.testing.assert_frame_equal(read(content), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_read_batches_resolves_ambiguity_from_later_batches(tmp_path, monkeypatch, encoding, end):
    monkeypatch.setattr("conjoin.formats.tables.text.BLOCK_BYTES", 200)
    rows = [["01/02/2024", "1.234", "Bern"] for _ in range(60)]
    rows[1][2] = "Zürich"  # The first block determines the encoding.
    rows[25][1], rows[40][0], rows[50][2] = "2,5", "13/02/2024", "Zürich"
    text = "\ufeff" * (encoding == "utf-16-be") + end.join(map(";".join, [["day", "x", "city"], *rows]))
    (path := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    features = [Feature("day", "date"), Feature("x"), Feature("city", "category", ("Bern", "Zürich"))]
    frame = pd.concat(batch.frame for batch in read_batches(path, features))
    assert frame.index.tolist() == list(range(2, 62))
    assert frame.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1234, "Bern"]
    assert frame["city"].iloc[50] == "Zürich"
    path.write_bytes(text.replace("13/02", "12/02").encode(encoding))
    with pytest.raises(ConjoinError, match="row 2, column 'day': '01/02/2024' is ambiguous"):
        list(read_batches(path, features))


def test_read_table_reports_missing_file(tmp_path):
    with pytest.raises(ConjoinError, match="no.csv: cannot be read .No such file"):
        read_table(tmp_path / "no.csv")


def test_read_table_decodes_supported_encodings(read):
    assert read("x\nŁódź\n".encode("cp1250"), {"file": {"encoding": "cp1250"}})["x"][0] == "Łódź"
    assert read("x\nŁódź\n".encode("cp1250"), encoding="cp1250")["x"][0] == "Łódź"
    for text in ("≥µg", "µgΩ", "日本"):
        assert read(f"x\n{text}")["x"][0] == text
    with pytest.raises(ConjoinError, match="t.csv: cannot be decoded.*--encoding"):
        read("x\ncrème\n".encode("mac_roman"))
    for text in ("é", "Größe", "µg/l ±", "Ñandú €"):
        for encoding in ("utf-8", "cp1252"):
            assert read(f"x,y\n{text},1\n".encode(encoding))["x"][0] == text
    with pytest.raises(ConjoinError, match="no encoding 'latin-99'"):
        read(CLEAN, {"file": {"encoding": "latin-99"}})


def test_read_table_requires_utf8_after_ascii_first_block(read, monkeypatch):
    monkeypatch.setattr("conjoin.formats.tables.text.BLOCK_BYTES", 200)
    content = format_column_csv(*["Bern"] * 100, "Zürich")
    assert read(content)["x"].iloc[-1] == "Zürich"
    assert read(content.encode("cp1252"), encoding="cp1252")["x"].iloc[-1] == "Zürich"
    with pytest.raises(ConjoinError, match="--encoding"):
        read(content.encode("cp1252"))


def test_read_table_applies_target_categorical_and_drop(read):
    frame = read(
        "Age, ILL ,Grade,Notes\n60,1.0,3,5\n70,,2,6\n80,0,3,n.d.\n", target="ill", categorical=["grade"], drop=["notes"]
    )
    assert list(frame) == ["Age", "ill", "grade"]
    assert [frame[name].cat.categories.tolist() for name in ("ill", "grade")] == [[0, 1], [2, 3]]
    with pytest.raises(ConjoinError, match="the column 'sx' is absent. Did you mean 'sex'"):
        read("age,sex\n1,f\n", target="sx")
    with pytest.raises(ConjoinError, match="row 5, column 'x': 'maybe' is not a number"):
        read(format_column_csv(0, 1, 1, "maybe"), target="x")
    assert read(format_column_csv(0, 1, 1, "maybe"), target="x", categorical=["x"])["x"].tolist() == [
        "0",
        "1",
        "1",
        "maybe",
    ]


def test_read_table_reads_files_without_header(read):
    assert read("63.0,?,1\n41,2,0\n").columns.tolist() == ["column1", "column2", "column3"]
    assert len(read("e,x,s\np,x,y\ne,b,s\n")) == 3
    assert len(read("e,x,s\nc,a,y\ne,b,s\n", columns=list("abc"))) == 3
    assert read("0,1,2,y\n5,6,7,a\n").columns.tolist() == ["0", "1", "2", "y"]
    assert read('"a","b"\n"1",5,6\n"2",7,8\n')["b"].tolist() == [6, 8]
    assert read("x\n1,5\n2,5\n")["x"].tolist() == [1.5, 2.5]
    for content in ("1,2\n3,4\n", "a,b\n1,2\n3,4\n", "old,names\n1,2\n3,4\n"):
        assert read(content, columns=["a", "b"]).to_dict("list") == {"a": [1, 3], "b": [2, 4]}
    with pytest.raises(ConjoinError, match="no header, so name its 2 columns"):
        read("1,2\n3,4\n", target="y")
    with pytest.raises(ConjoinError, match="it has 2 columns, but 3 names"):
        read("1,2\n3,4\n", columns=list("abc"))


def test_read_table_splits_sequence_columns(read):
    frame = read("AKF,-1\nCNA,1\n", columns=["p", "cleaved"], split=["p"])
    assert frame.to_dict("list") == {"p1": ["A", "C"], "p2": ["K", "N"], "p3": ["F", "A"], "cleaved": [-1, 1]}
    model = [Feature("p2", "category", ("K", "N"))]
    assert read("p,n\nakf,1\n", features=model)["p2"].tolist() == ["K"]
    with pytest.raises(ConjoinError, match="row 3, column 'p': 'AK' has 2 positions, not 3"):
        read("p,y\nAKF,1\nAK,1\nCNA,0\n", split=["p"])
    with pytest.raises(ConjoinError, match="the column 'q' is absent"):
        read("p,y\nAKF,1\n", split=["q"])


def test_read_table_marks_identifier_columns(read):
    rng = random.Random(0)
    names = ["PatientID", "site_id", "counter", "label", "subject", "income", "acid"]
    rows = [[i // 2, i % 3, i + 5, f"t{i}", rng.randrange(10**6), rng.randrange(10**6), i * i] for i in range(80)]
    frame = read("\n".join(",".join(map(str, row)) for row in [names, *rows]))
    dictionary = get_frame_dictionary(frame.iloc[5:].drop(columns="acid"))
    assert [name for name in names if dictionary.get_column(name).ignored] == [
        "PatientID",
        "counter",
        "label",
        "subject",
    ]
    assert not get_frame_dictionary(frame, {"columns": {"counter": {"type": "integer"}}}).get_column("counter").ignored


MODEL = (
    Feature("Blood pressure", aliases=("bp",), missing_codes=(0,)),
    Feature("region", "category", ("NA", "EU")),
    Feature("grade", "category", (1, 2, 8)),
    Feature("smokes", "category", (False, True)),
)


def test_read_table_uses_spellings_of_features(read):
    frame = read("notes, BP ,REGION,grade,Smokes\n1,120,NA,1.0,TRUE\n2,0, eu ,008,false\nx,NA,?,3,\n", features=MODEL)
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "notes": ["1", "2", "x"],
        "Blood pressure": [120, None, None],
        "region": ["NA", "EU", None],
        "grade": [1, 8, 3],
        "smokes": [True, False, None],
    }
    with pytest.raises(ConjoinError, match="columns 1 and 2 are both named 'region'"):
        read("Region,REGION\na,b\n", features=MODEL[1:2])
    with pytest.raises(ConjoinError, match="row 2, column 'grade': 'two' is not a number"):
        read("grade\ntwo\n", features=MODEL[2:3])


def test_read_table_keeps_missing_code_that_features_do_not_share(read):
    assert read("x\n0\n5\n", features=[Feature("x", missing_codes=(0,)), Feature("x")])["x"].tolist() == [0, 5]


def test_read_batches_matches_csv_module(tmp_path, monkeypatch):
    monkeypatch.setattr("conjoin.formats.tables.text.BLOCK_BYTES", 200)
    rng, path = random.Random(0), tmp_path / "t.csv"
    for _ in range(25):
        words = ["a", "", '"', ",", "\n", "\r\n", "é", " b", "\n\n"]
        rows = [[str(i), *("".join(rng.choices(words, k=rng.randrange(4))) for _ in "ab")] for i in range(60)]
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\r\n").writerows([["n", "a", "b"], *rows])
        batches = list(read_batches(path, [Feature("n")]))
        assert len(batches) > 2
        assert [list(row.values()) for batch in batches for row in batch.cells.to_pylist()] == rows
        assert [row for batch in batches for row in batch.frame.index] == list(range(2, 62))


def test_read_batches_keeps_kind_and_spelling_of_first_batch(tmp_path, monkeypatch):
    monkeypatch.setattr("conjoin.formats.tables.text.BLOCK_BYTES", 200)
    path = tmp_path / "t.csv"
    path.write_text("City,CODE,Dose,Ill,junk\n" + "BERN,x,,YES,01/02/03\n" * 30 + "bern,7,2.5,no,\n" * 30)
    options = {
        "also": {"city", "code", "dose", "ill", "Bern", "old"},
        "like": [Feature("ill", "category", ("yes", "no"))],
    }
    frames = [batch.frame for batch in read_batches(path, [], **options)]
    assert frames[0].iloc[0].dropna().to_dict() == {"city": "Bern", "code": "x", "ill": "yes"}
    assert frames[-1].iloc[-1].to_dict() == {"city": "Bern", "code": "7", "dose": 2.5, "ill": "no"}
    path.write_text("dose,b\n" + "1,a\n" * 100 + "low,a\n" * 100)
    with pytest.raises(ConjoinError, match="row 102, column 'dose': 'low' is not a number"):
        list(read_batches(path, [], also={"dose"}))


def test_read_table_returns_frame_or_conjoin_error_for_corrupt_file(read):
    rng, outcomes = random.Random(0), set()
    samples = [text.encode() if isinstance(text, str) else text for text in VARIANTS.values()] + [
        read(CLEAN).to_parquet()
    ]
    for _ in range(150):
        content = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(content))
            content[start : start + rng.randrange(6)] = rng.choices(b"\"',;\n\r{}%0-.e\xff\0", k=rng.randrange(3))
        try:
            outcomes.add(type(read(bytes(content))))
        except ConjoinError:
            outcomes.add(ConjoinError)
    assert outcomes == {pd.DataFrame, ConjoinError}


def test_read_table_reads_unmodified_public_files(shared_data):
    clean = read_table(shared_data / "heart" / "cleveland.csv")
    original = read_table(shared_data / "heart" / "original" / "processed.cleveland.data", columns=list(clean))
    pd.testing.assert_frame_equal(original.iloc[:, :-1], clean.iloc[:, :-1])
    arff, expected = (
        read_table(shared_data / name) for name in ("arff/breast-cancer.arff", "breast_cancer_ljubljana.csv")
    )
    assert arff.astype(object).fillna("").to_numpy().tolist() == expected.astype(object).fillna("").to_numpy().tolist()
    assert read_table(shared_data / "arff" / "labor.arff").shape == (57, 17)
