import hashlib
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.ensemble import RandomForestClassifier

from conjoin.formats import from_estimator, load
from conjoin.learners import GeneticFusionClassifier, LinearRulesClassifier, TreeRulesClassifier, find_exceptions
from conjoin.reports import evaluate
from conjoin.reports.html import evidence, report
from conjoin.rules import ConjoinError
from conjoin.rules.text.description import build_scorecard, format_headline
from conjoin.rules.text.rules import iter_rules
from conjoin.solver import check, counterfactual, diff, explain, find, integrate, join, query
from tests.support.conformance_models import MODELS
from tests.support.random_models import generate_model
from tests.support.report_samples import (
    MARKUP,
    ParsedHtml,
    build_hierarchy,
    build_page,
    extract_text,
    find_sample_exceptions,
    learn_model,
    read_patients,
)


def test_report_opening_uses_display_names():
    text, model = extract_text(build_page("tree")), learn_model("tree")
    accuracy = evaluate(model, read_patients("budapest")).models[0].figures["accuracy"]
    assert f"{format_headline(model.decision)} It was learned from 303 rows." in text[:200]
    assert "on 294 rows, it has an AUC of" in text[:500]
    assert f"would be right for 63.9%, and it is right for {accuracy}" in text[:600]
    assert "chest pain is asymptomatic" in text
    assert not re.search(r"cp (is|=)", text)


@pytest.mark.parametrize("model", [*MODELS.values(), *map(generate_model, range(16))])
def test_report_contains_the_text_of_any_model(model):
    text = extract_text(report(model))
    scorecard = build_scorecard(model)
    rules = [rule.formatter.format_conditions(rule.conditions) for rule in iter_rules(model.rules())]
    assert all(
        part in text for part in ([scorecard.introduction, *map(" ".join, scorecard.rows)] if scorecard else rules)
    )
    assert not re.search(r"\bnan\b", report(model).html)


def test_report_uses_display_names_for_per_class_metrics():
    model, rows = learn_model("tree", target="slope"), read_patients()
    assert "sensitivity for flat" in str(evaluate(model, rows))
    assert "sensitivity for flat" in extract_text(report(model, rows))


def test_report_shows_rule_counts_and_intervals():
    rule = learn_model("tree").rules()[0]
    rows = sum(rule.counts)
    assert re.search(rf"{rows} {rule.counts[1] / rows:.1%} \(\d+\.\d to \d+\.\d\)", extract_text(build_page("tree")))


def test_report_shows_impossible_class_combinations(tmp_path):
    for target, bound in (("frail", 80), ("adult", 18)):
        rules = (
            f'feature(age, real). target({target}). {target}("yes") :- age > {bound}. {target}("no") :- age <= {bound}.'
        )
        (tmp_path / f"{target}.lp").write_text(rules)
    text = extract_text(report(join(load(tmp_path / "frail.lp"), load(tmp_path / "adult.lp"))))
    assert "Of the 4 combinations of classes, 1 can never be predicted." in text
    cells = re.search(r"(adult is predicted \w+) (adult is predicted \w+) .*?frail is predicted yes (never|poss)", text)
    assert (cells[1] == "adult is predicted no") == (cells[3] == "never")


def test_report_names_the_feature_with_opposite_site_effects():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["shared", "disputed"])
    models = {
        name: LinearRulesClassifier().fit(X, X.shared + sign * X.disputed > 0)
        for name, sign in (("north", 1), ("south", -1))
    }
    text = extract_text(report(integrate(models)))
    assert "disagree beyond chance on disputed (p < 0.001), allowing for 2 features" in text
    assert "the sites differ" in text


def test_report_shows_a_fusion_formula_and_omits_unscaled_charts():
    random = np.random.default_rng(0)
    y = random.random(200) < 0.4
    scores = pd.DataFrame({"docking": random.normal(-70 - 2 * y), "qsar": random.normal(2 * y)})
    fused = GeneticFusionClassifier(generations=1, population=20, random_state=0).fit(scores, y)
    text = extract_text(report(fused))
    assert " ".join(fused.fusion(None).text.split()) in text
    assert "What it relies on" not in text
    assert "so they are not charted" in text


def test_report_omits_small_concepts():
    sizes = [int(size) for size in re.findall(r": (\d+) cases?, cohesiveness", extract_text(build_page("concepts")))]
    assert sizes[0] == 120
    assert len(sizes) > 3
    assert min(sizes) >= 5
    assert all(
        concept.heading in extract_text(build_page("concepts"))
        for concept in build_hierarchy().list_protected_concepts(1, 5)
    )


def test_report_escapes_markup():
    parsed = ParsedHtml(build_page("markup").html)
    tags = [tag for tag, _ in parsed.tags]
    assert (tags.count("script"), tags.count("style"), tags.count("img")) == (1, 1, 0)
    assert not [name for _, attributes in parsed.tags for name in attributes if name.startswith("on")]
    assert parsed.text.count(MARKUP) == parsed.text.count("onerror") > 50


def test_pages_contain_only_the_explained_row():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"income": random.integers(10**8, 10**9, 200), "debt": random.integers(10**8, 10**9, 200)})
    rows["repaid"] = rows.income > rows.debt
    model = TreeRulesClassifier().fit(rows[["income", "debt"]][:100], rows.repaid[:100])
    rows = rows[100:].assign(name=[f"Patient{number}" for number in range(100)])

    def find_disclosed_rows(document):
        return [
            row
            for row, cells in enumerate(rows.astype(str).to_numpy())
            if any(cells[index] in document.html for index in (0, 1, 3))
        ]

    assert (
        find_disclosed_rows(report(model, rows, results=[query("rich :- income > 5, m(_).", {"m": model}, rows)])) == []
    )
    assert find_disclosed_rows(evidence(explain(model, rows.iloc[7]))) == [7]


def test_report_truncates_a_large_forest_and_lists_omissions():
    rows = read_patients().dropna()
    X = rows.drop(columns="disease").astype(float)
    model = from_estimator(RandomForestClassifier(500, random_state=0).fit(X, rows["disease"].astype(int)))
    document = report(model)
    assert len(document.html.encode()) < 5_000_000
    left_out = extract_text(document).rpartition("What this page leaves out")[2]
    assert f"Only the first 100 of the {len(model.rules()):,} rules are listed." in left_out


def test_evidence_contains_each_findings_text_and_witness():
    tree, linear, row = learn_model("tree"), learn_model("linear"), read_patients().iloc[2]
    findings = [find(tree, 1), find(tree, 1, {"age": (200, 300)}), diff(tree, linear), diff(tree, tree)]
    for finding in (*findings, check(linear, ["thalach", "oldpeak"]), counterfactual(tree, row), explain(tree, row)):
        text = extract_text(evidence(finding))
        assert all(line in text for line in (*finding.sentences(), *finding.remarks) if not line.startswith(" "))
        case = getattr(finding, "example", None) or getattr(finding, "case", None)
        assert not case or f"{case['thalach']} bpm" in text


def test_evidence_styles_an_unknown_verdict_as_unknown():
    document = evidence(check(learn_model("tree"), ["age"], timeout=0))
    assert [
        attributes["class"]
        for _, attributes in ParsedHtml(document.html).tags
        if "verdict" in attributes.get("class", "")
    ] == ["verdict unknown"]


def test_evidence_shows_exception_counts_as_ranges():
    (finding,) = find_sample_exceptions()
    assert finding.general.text in extract_text(build_page("exceptions"))
    assert "exception 50 to 58 50 to 54 0 to 4 12.5% to 14.5% 93% to 100%" in extract_text(build_page("exceptions"))


def test_report_hash_matches_the_model_file(tmp_path):
    learn_model("tree").save(tmp_path / "tree.json")
    assert hashlib.sha256((tmp_path / "tree.json").read_bytes()).hexdigest() in build_page("tree").html


def test_report_skips_a_target_absent_from_data():
    both = join(learn_model("linear"), learn_model("tree", target="exang"))
    text = extract_text(report(both, read_patients("budapest").drop(columns="exang")))
    assert "The table has no column 'exang', so those predictions are not evaluated." in text
    assert "Tested for heart disease on 294 rows" in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: report([]), "models must contain at least one model"),
        (lambda: report("heart.json"), "open a file with load"),
        (lambda: report(learn_model("tree"), read_patients().drop(columns="disease")), "no column 'disease'"),
        (lambda: report(learn_model("tree"), axes=["age"]), "two different features"),
        (lambda: report(learn_model("tree"), axes=["age", "sx"]), "Did you mean 'sex'"),
        (lambda: report(learn_model("tree"), files=["nowhere.csv"]), "nowhere.csv: cannot be read"),
        (lambda: evidence(learn_model("tree")), "result must be the result of .*, got Model"),
    ],
)
def test_report_and_evidence_reject_bad_input(call, message):
    with pytest.raises(ConjoinError, match=message):
        call()


def test_model_repr_html_escapes_text():
    model = learn_model("linear")
    decision = replace(model.decision, notes=(MARKUP,))
    parsed = ParsedHtml(replace(model, decisions=(decision,))._repr_html_())
    assert {tag for tag, _ in parsed.tags} == {"div", "p", "pre"}
    assert MARKUP in parsed.text
    assert "if chest pain is asymptomatic" in parsed.text


def test_exceptions_evidence_omits_exact_counts_from_notes():
    rows = read_patients("budapest")
    labels = rows["disease"].astype(float).mask(np.arange(len(rows)) < 2)
    findings = find_exceptions(learn_model("tree"), rows.drop(columns="disease"), labels)
    assert "Left out 2 rows with no label." in str(findings)
    text = extract_text(evidence(findings))
    assert "Left out some rows with no label." in text
    assert "Left out 2 rows" not in text


def test_query_evidence_counts_people_instead_of_their_rows():
    ages = np.repeat([90, *[40] * 29], 12)
    visits = pd.DataFrame({"patient": np.arange(30).repeat(12), "age": ages})
    answers = query("old :- age > 80.", data=visits)
    assert "In the table: one or more rows of 0 to 4 of the 30 people." in extract_text(evidence(answers))
    ungrouped = query("old :- age > 80.", data=visits[["age"]])
    assert "In the table: 10 to 14 of 360 rows." in extract_text(evidence(ungrouped))
    assert "0 to 4 of the 30 people" in extract_text(evidence(ungrouped, groups=visits.patient))
    unpickled_text = extract_text(evidence(pickle.loads(pickle.dumps(answers))))
    assert "In the table" not in unpickled_text
    assert "its people could not be counted" in unpickled_text
