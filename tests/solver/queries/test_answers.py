import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from conjoin.formats import load
from conjoin.rules import (
    Clause,
    ConjoinError,
    Decision,
    Feature,
    Largest,
    Member,
    Model,
    OutOfBudget,
    RuleSet,
    Threshold,
)
from conjoin.rules.builder import make_column_refs
from conjoin.solver import join, query
from conjoin.solver.language.rule_model import read_rule_model
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.environment import ROOT
from tests.support.join_models import make_interval_model

EXAMPLES = ROOT / "examples"
HEALTH = {"health": MODELS["other_threshold"]}
ENDLESS = "n(0). n(X+1) :- n(X)."


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "golden" / "queries").glob("*.lp")), ids=lambda path: path.stem
)
def test_query_matches_golden_files(path):
    answers = query(path, HEALTH)
    assert {key: answer.verdict for key, answer in answers.items()} == json.loads(path.with_suffix(".json").read_text())
    witnesses = [(key, answer.example) for key, answer in answers.items() if answer.example]
    checked = query(path, HEALTH, data=[case for _, case in witnesses])
    assert all(checked[key].rows[index] for index, (key, _) in enumerate(witnesses))


def test_query_answers_the_published_example():
    both = join(load(EXAMPLES / "drug.lp"), load(EXAMPLES / "status.lp"))
    answers = query(EXAMPLES / "reclass.lp", {"both": both})
    harmed = answers["harmed"]
    assert both.predict(harmed.example).to_dict("records") == [{"drug": "Placebo", "status": "Dead"}]
    assert answers['reclass("Placebo", "Dead")'].verdict == "sometimes"
    assert answers['reclass("Dead","Dead")'].verdict == "never"
    assert sorted(map(str, harmed.regions())) == [
        "If c > 357 and h is 1, then harmed holds.",
        "If c > 472 and g is 0 and 120 < t < 231, then harmed holds.",
    ]


def test_why_shows_rules_and_compared_values():
    rules = "limit(chol, 240).\nhigh(F) :- limit(F, T), value(F) > T.\nalarm :- high(chol), not old.\nold :- age > 90."
    answers, case = query(rules, HEALTH), list_probe_samples(1)[0] | {"chol": 250.5, "age": 60}
    assert str(answers["alarm"].why(case)).splitlines() == [
        "alarm holds  (<rules>:3)",
        '    high("chol") holds  (<rules>:2)',
        '        limit("chol",240) holds as a fact  (<rules>:1)',
        "        value(F) > T is true: chol is 250.5  (<rules>:2)",
        "    old does not hold",
        "        this rule does not apply  (<rules>:4)",
        "            age > 90 is false: age is 60  (<rules>:4)",
    ]
    assert "value(F) > T is false: chol is missing" in str(answers["high(chol)"].why(case | {"chol": None}))


def test_a_derivation_through_recursion_is_not_circular():
    answers = query("a :- b.\nb :- a.\nb :- age > 3.", HEALTH)
    assert [line.split("  (")[0].strip() for line in str(answers["a"].why()).splitlines()][:2] == ["a holds", "b holds"]
    assert "age > 3 is true" in str(answers["a"].why())


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_query_compares_columns_that_no_model_has(container):
    cases = [
        case | {"truth": ("ill", "well", None)[index % 3], "id": index, "dead": index % 2 == 0}
        for index, case in enumerate(list_probe_samples(90))
    ]
    rules = """wrongly_cleared :- health("well"), truth = "ill", age > 40.
               wrong :- health(H), truth != H.  late :- id >= 80, dead = true.
               unlabelled :- missing(truth).  :- id = 82."""
    answers, frame = query(rules, HEALTH, data=container(cases)), pd.DataFrame(cases)
    predicted, is_allowed = HEALTH["health"].predict(frame), frame.id != 82
    expected = {
        "wrongly_cleared": (predicted == "well") & (frame.truth == "ill") & (frame.age > 40),
        "wrong": frame.truth.notna() & (frame.truth != predicted),
        "late": (frame.id >= 80) & frame.dead,
        "unlabelled": frame.truth.isna(),
    }
    assert all(mask.any() for mask in expected.values())
    assert {key: answer.rows.tolist() for key, answer in answers.items()} == {
        key: (mask & is_allowed).tolist() for key, mask in expected.items()
    }
    assert answers.excluded.sum() == 1


def test_query_evaluates_a_large_program_in_batches(monkeypatch):
    rows, rules = pd.DataFrame(list_probe_samples() * 7), 'hit :- health("ill"), chol < 240. :- age > 90.'
    whole = query(rules, HEALTH, data=rows)
    monkeypatch.setattr("conjoin.solver.queries.row_evaluation._MAX_MASK_BYTES", 1)
    parts = query(rules, HEALTH, data=rows)
    assert whole["hit"].rows.any()
    assert (parts["hit"].rows.tolist(), parts.excluded.tolist()) == (
        whole["hit"].rows.tolist(),
        whole.excluded.tolist(),
    )


def test_a_float32_column_is_compared_by_its_exact_value():
    rows = pd.DataFrame({"x": np.array([0.1], np.float32)})
    assert query("over :- x > 0.1.", data=rows)["over"].rows.tolist() == [True]


def test_query_accepts_names_that_are_not_identifiers():
    names = ("Blood Pressure", 'say "hi"', "Größe", "not", "#count", "a\\b", "x). evil(1")
    features = (*(Feature(name) for name in names), Feature("Kind", "category", names))
    clause = Clause((*(Threshold(name, ">", 1.0) for name in names), Member("Kind", names[1:])), (0.0, 1.0))
    rules = RuleSet((clause, Clause((), (1.0, 0.0))))
    model = Model(
        features, {"r": rules}, (Decision(Feature("Y y", "category", names[-2:]), Largest(make_column_refs("r", 2))),)
    )
    quoted = [json.dumps(name, ensure_ascii=False) for name in names]
    text = f"""f({";".join(quoted)}). hit :- my_model({quoted[-1]}).
               low(F) :- f(F), value(F) < 0, hit.  is(F) :- f(F), value("Kind") = F, hit."""
    answers = query(text, {"My-Model": model})
    assert [answers[f"low({name})"].verdict for name in quoted] == ["never"] * 7
    assert [answers[f"is({name})"].verdict for name in quoted] == ["never"] + ["sometimes"] * 6


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_query_reads_windows_encodings(tmp_path, encoding):
    path = tmp_path / "rules.lp"
    path.write_bytes('% Größe\r\n\r\nhit :- value("Größe") >\xa01.5.\r\n'.encode(encoding))
    assert query(path, data=pd.DataFrame({"Größe": [1.0, 2.0]}))["hit"].rows.tolist() == [False, True]


def test_verdicts_state_what_they_cover():
    text = " ".join(query("a :- chol > 1. :- age < 18.", HEALTH).coverage)
    for part in (
        "constraints allow",
        "age from 0 up to 120",
        "do not catch missing values in chol",
        "probability of 0.2",
    ):
        assert part in text


def test_huge_answers_are_paged():
    models = {"a": make_interval_model("a", "x", 400), "b": make_interval_model("b", "z", 400)}
    answer = query("both :- a(1), b(1).", models)["both"]
    page = answer.regions()[18:21]
    assert len(set(map(str, page))) == 3
    assert [models[name].predict(answer.example)[0] for name in "ab"] == [1, 1]


def test_query_timeout_gives_unknown():
    assert query('a :- health("ill").', HEALTH, timeout=0)["a"].verdict == "unknown"


def list_grounder_processes():
    listing = subprocess.run(["ps", "-ww", "-eo", "pid,ppid,args"], capture_output=True, text=True, check=True).stdout
    return {int(line.split()[0]): int(line.split()[1]) for line in listing.splitlines() if "language.grounder" in line}


def test_endless_grounding_stops_at_the_timeout():
    with pytest.raises(OutOfBudget, match="still being grounded at the timeout"):
        query(ENDLESS, timeout=0.5)
    assert os.getpid() not in list_grounder_processes().values()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_grounding_stops_at_the_memory_limit(monkeypatch):
    monkeypatch.setattr("conjoin.solver.language.grounder.MEMORY_LIMIT", 100 * 2**20)
    with pytest.raises(OutOfBudget, match="memory limit"):
        query("n(1..2000000000).")


def test_ctrl_c_stops_an_unguarded_script_and_its_grounder(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"from conjoin.solver import query\nprint(len(query('n(1..3).')), flush=True)\nquery({ENDLESS!r})"
    )
    process = subprocess.Popen(
        [sys.executable, script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stdout.readline() == "3\n"
    while not (children := {pid for pid, parent in list_grounder_processes().items() if parent == process.pid}):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate()[1]
    assert children.isdisjoint(list_grounder_processes())


def test_ctrl_c_inside_the_solver_is_raised_and_does_not_end_the_process():
    script = """
import signal, clingo
from conjoin.solver import query
signal.signal(signal.SIGINT, signal.default_int_handler)
report = clingo.control._SolveEventHandler.on_statistics
clingo.control._SolveEventHandler.on_statistics = lambda *given: (signal.raise_signal(signal.SIGINT), report(*given))
try:
    query("{ a }.")
except KeyboardInterrupt:
    print("stopped")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "stopped\n"


class TestCommand:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        HEALTH["health"].save("model.json")

    def test_expectations_set_the_exit_status(self, conjoin):
        Path("shared.lp").write_text("child :- age < 18.")
        Path("fine.lp").write_text("both :- child, age > 60. expect(never, both). expect(sometimes, child).")
        Path("broken.lp").write_text('ill_child :- child, health("ill"). expect(never, ill_child). #show.')
        assert conjoin("query", "fine.lp", "shared.lp", "model.json").status == 0
        run = conjoin("query", "broken.lp", "shared.lp", "health=model.json")
        assert run.status == 1
        assert run.out.startswith("ill_child: sometimes, NOT AS EXPECTED (never)\n    holds for: age = ")
        assert conjoin("query", "broken.lp", "shared.lp", "health=model.json", "--timeout", 0).status == 3
        assert conjoin("query", "broken.lp", "health=model.json").status == 2

    def test_an_empty_file_does_not_pass(self, conjoin):
        Path("empty.lp").write_text("")
        run = conjoin("query", "empty.lp", "model.json")
        assert (run.status, "nothing was asked" in run.err) == (2, True)

    def test_endless_grounding_is_exit_3(self, conjoin):
        Path("endless.lp").write_text(ENDLESS)
        assert conjoin("query", "endless.lp", "--timeout", 0.3).status == 3

    def test_rows_counts_and_why(self, conjoin):
        frame = pd.DataFrame(list_probe_samples(50)).replace("unseen", "mild").assign(truth=["ill", "well"] * 25)
        frame.to_csv("rows.csv", index=False)
        Path("q.lp").write_text('missed :- model("well"), truth = "ill". :- age > 90.')
        expected = (HEALTH["health"].predict(frame) == "well") & (frame.truth == "ill") & (frame.age <= 90)
        result = json.loads(conjoin("query", "q.lp", "model.json", "--data", "rows.csv", "--json", "-o", "out.csv").out)
        assert (result["answers"]["missed"]["rows"], result["excluded"]) == (expected.sum(), (frame.age > 90).sum())
        assert pd.read_csv("out.csv").missed.tolist() == expected.tolist()
        why = conjoin(
            "query", "q.lp", "model.json", "--data", "rows.csv", "--why", "missed", "--row", expected.argmax() + 1
        )
        assert why.out.startswith("missed holds  (q.lp:1)")

    def test_the_rewritten_program(self, conjoin):
        Path("q.lp").write_text("old :- age > 60.5.")
        assert (
            'old :- __test(0,(__value("age"),__decimal("60.5"),)).'
            in conjoin("query", "q.lp", "model.json", "--rewritten").out
        )


def test_a_region_names_the_probability_that_it_tests():
    scores = "".join(f"weight(s{index}, x, {index}). link(softmax, s{index}, {index})." for index in range(3))
    model = read_rule_model(f"feature(x, real). target(grade). {scores}")
    answers = query("cut(0.9). sure :- cut(P), probability(grade, 2) >= P.", model)
    assert str(answers["sure"].regions()) == "If the probability that grade is 2 >= 0.9, then sure holds."


def test_a_colon_in_place_of_if_is_refused_and_a_disjunction_over_variables_is_not():
    model = read_rule_model("feature(x, real). target(t). t(1) :- x > 3. t(0) :- x <= 3.")
    with pytest.raises(ConjoinError, match="Write ':-'"):
        query("high : x > 3.", model)
    assert query("pick(N) : N = 1..2.", model)["pick(1)"].verdict == "sometimes"
