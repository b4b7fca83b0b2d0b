import json
import shlex


def test_demo_prints_commands_that_reproduce_it(conjoin, tmp_path, monkeypatch):
    output_directory = tmp_path / "a demo"
    run = conjoin("demo", "--folder", output_directory)
    assert run.status == 0 and "Zurich alone" in run.out and "That is proved" in run.out and "for example" in run.out
    made = {path.name: path.read_bytes() for path in output_directory.glob("*.json")}
    page = (output_directory / "report.html").read_text(encoding="utf-8")
    for name in made:
        (output_directory / name).unlink()
    go, *commands = (shlex.split(line) for line in run.out.splitlines() if line.split()[:1] in (["cd"], ["conjoin"]))
    monkeypatch.chdir(go[1])
    runs = [conjoin(*command[1:]) for command in commands]
    assert [each.status for each in runs] == [0] * 15
    assert {path.name: path.read_bytes() for path in output_directory.glob("*.json")} == made
    assert "sometimes" in runs[-2].out and "never" in runs[-2].out
    assert "chest pain is asymptomatic" in page and "high_risk_missed: never" in page


def test_demo_prints_json_and_rejects_a_non_empty_directory(conjoin, tmp_path):
    summary = json.loads(conjoin("demo", "--folder", tmp_path, "--json").out)
    assert summary["evaluation"]["rows"] == 240 and summary["answers"]["high_risk_missed"]["verdict"] == "never"
    run = conjoin("demo", "--folder", tmp_path)
    assert run.status == 2 and "not empty" in run.err
