"""conjoin report, and --html."""

import hashlib
from pathlib import Path

import pytest

from tests.support.heart import HEART
from tests.support.report_samples import QUESTIONS, ParsedHtml, build_hierarchy, learn_model

TABLE = HEART / "budapest.csv"


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learn_model("tree").save("disease.json")
    learn_model("linear").save("linear.json")
    Path("ask.lp").write_text(QUESTIONS)
    Path("given.lp").write_text(":- age < 30.")


def read_page_text():
    return ParsedHtml(Path("page.html").read_text(encoding="utf-8")).text


def hash_file(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_report_lists_files_without_directories(conjoin, tmp_path):
    run = conjoin("report", tmp_path / "disease.json", "--data", TABLE, "--query", "ask.lp", "-o", "page.html")
    assert run == (0, "", "Wrote page.html.\n")
    assert "conjoin report disease.json --data budapest.csv --query ask.lp" in read_page_text()
    assert f"budapest.csv {hash_file(TABLE)}" in read_page_text()
    assert "old: never" in read_page_text()
    assert str(tmp_path) not in read_page_text()
    assert str(HEART) not in read_page_text()


def test_report_compares_models_and_shows_a_hierarchy(conjoin):
    build_hierarchy().save("groups.json")
    options = "--axis", "age", "--axis", "oldpeak", "--title", "For the board", "--data", TABLE
    assert conjoin("report", "disease.json", "linear.json", "groups.json", *options, "-o", "page.html").status == 0
    assert all(
        part in read_page_text() for part in ("For the board", "linear minus disease", "The concepts", "age (years)")
    )


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (("query", "ask.lp", "disease=linear.json"), 0, "young_and_ill: sometimes"),
        (("query", "ask.lp", "disease.json", "--why", "young_and_ill"), 0, "Why does this statement hold?"),
        (("check", "linear.json", "--increasing", "thalach", "--given", "given.lp"), 1, ":- age < 30."),
        (("find", "linear.json", "1"), 0, "Found a case where heart disease is predicted present"),
        (("diff", "disease.json", "linear.json", "--data", TABLE), 1, "They disagree on"),
        (("explain", "disease.json", TABLE, "--row", "3"), 0, "Why does row 3 get its prediction?"),
        (("counterfactual", "disease.json", TABLE, "--row", "3"), 0, "for row 3?"),
        (("exceptions", "disease.json", TABLE), 0, "The model is wrong on"),
    ],
)
def test_html_option_writes_an_evidence_page(conjoin, arguments, status, said):
    assert conjoin(*arguments, "--html", "page.html").status == status
    assert said in read_page_text()
    inputs = [name for word in arguments if Path(name := str(word).rpartition("=")[2]).is_file()]
    assert all(f"{Path(name).name} {hash_file(name)}" in read_page_text() for name in inputs)
    assert "clingo 5." in read_page_text()


@pytest.mark.parametrize("output", ["disease.json", "nowhere/page.html"])
def test_page_path_is_validated_before_writing(conjoin, output):
    before = hash_file("disease.json")
    assert conjoin("report", "disease.json", "-o", output).status == 2
    assert conjoin("check", "disease.json", "--ignores", "sex", "--html", output).status == 2
    assert hash_file("disease.json") == before


def test_html_option_rejects_an_overwritten_input(conjoin):
    Path("rows.csv").write_bytes(TABLE.read_bytes())
    run = conjoin("query", "ask.lp", "disease.json", "--data", "rows.csv", "-o", "rows.csv", "--html", "page.html")
    assert run.status == 2
    assert "both an input and the output" in run.err
    assert not Path("page.html").exists()


def test_query_and_diff_pages_count_people_without_row_numbers(conjoin, tmp_path):
    rows = [f"{patient},{90 if patient == 0 else 40}" for patient in range(30) for _ in range(12)]
    (tmp_path / "visits.csv").write_text("\n".join(["patient,age", *rows]))
    (tmp_path / "old.lp").write_text("old :- age > 80.")
    for name, bound in (("a", 80), ("b", 95)):
        rules = f"feature(age, real). target(t). t(1) :- age > {bound}. t(0) :- age <= {bound}."
        (tmp_path / f"{name}.lp").write_text(rules)
    options = ("--data", tmp_path / "visits.csv", "--html", tmp_path / "page.html")
    for arguments, terminal_text in (
        (("query", tmp_path / "old.lp"), "12 of 360 rows (1, 2, 3"),
        (("diff", tmp_path / "a.lp", tmp_path / "b.lp"), "12 of 360 rows: 1, 2, 3"),
    ):
        assert terminal_text in conjoin(*arguments, *options).out
        html = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert "one or more rows of 0 to 4 of the 30 people" in html
        assert "360 rows" not in html
