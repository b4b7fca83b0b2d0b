"""--group, default grouping and --disclosure on the command line."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.environment import ROOT

LEARN = ("learn", "visits.csv", "--target", "died", "--method", "tree", "-o", "model.json")


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    person = np.arange(80).repeat(6)
    died = random.integers(2, size=80)[person]
    frame = pd.DataFrame({"patient": [f"QX-{code:03}" for code in person], "ward": person % 8, "died": died})
    frame["marker"] = (2 * died + random.normal(size=len(died))).round(2)
    frame.to_csv("visits.csv", index=False)
    return frame


@pytest.mark.parametrize(("options", "expected"), [((), 80), (("--drop", "patient"), 80), (("--group", "ward"), 8)])
def test_learn_cv_groups_rows_by_person(conjoin, options, expected):
    evaluation = json.loads(conjoin(*LEARN, "--cv", 4, "--json", *options).out)["evaluation"]
    assert evaluation["people"] == expected
    assert evaluation["protected"]
    assert "QX-" not in Path("model.json").read_text()


@pytest.mark.parametrize("method", ["logistic", "concepts"])
def test_learn_does_not_group_by_a_declared_category(conjoin, method):
    assert conjoin(*LEARN, "--categorical", "patient", "--method", method).status == 0
    assert "QX-001" in Path("model.json").read_text()


def test_evaluate_report_and_exceptions_accept_a_group(conjoin):
    conjoin(*LEARN)
    by_default = conjoin("evaluate", "model.json", "visits.csv").out
    assert "480 rows of 80 people" in by_default
    assert "on its training rows" in by_default
    assert "of 8 people" in conjoin("evaluate", "model.json", "visits.csv", "--group", "ward").out
    conjoin("report", "model.json", "--data", "visits.csv", "--group", "ward", "-o", "report.html")
    assert "of 8 people" in Path("report.html").read_text(encoding="utf-8")
    assert "'ward' count as one person" in conjoin("exceptions", "model.json", "visits.csv", "--group", "ward").out
    assert "Did you mean 'ward'" in conjoin("evaluate", "model.json", "visits.csv", "--group", "wrad").err


def test_evaluate_prints_exact_text_and_protected_json(conjoin, visits):
    conjoin(*LEARN)
    visits[:18].to_csv("three.csv", index=False)
    assert "Brier score" in conjoin("evaluate", "model.json", "three.csv").out
    for site in ("three", "visits"):
        Path(f"{site}.json").write_text(conjoin("evaluate", "model.json", f"{site}.csv", "--json").out)
    assert json.loads(Path("three.json").read_text())["models"][0]["figures"] == {}
    listing = conjoin("evaluate", "model.json", "three.csv", "--disclosure").out
    assert "Brier score: withheld" in listing
    assert conjoin("show", "three.json", "--disclosure").out == listing
    assert "1 site of 2, with 18 rows, withheld" in conjoin("evaluate", "--combine", "three.json", "visits.json").out
    assert "repeats" in conjoin("evaluate", "--combine", "three.json", "three.json").err
    assert "Do not send it" in conjoin("show", ROOT / "tests" / "golden" / "evaluation-1.json", "--disclosure").out


def test_query_html_omits_row_numbers(conjoin, visits):
    conjoin(*LEARN)
    Path("extreme.lp").write_text(f"extreme :- marker >= {visits.marker.max()}.\n#show extreme/0.\n")
    run = conjoin("query", "extreme.lp", "model.json", "--data", "visits.csv", "--html", "page.html")
    assert f"1 of 480 rows ({visits.marker.argmax() + 1})" in run.out
    assert re.search(
        r"In the table: one or more rows of 0 to 4 of the 80 people\.", Path("page.html").read_text(encoding="utf-8")
    )
