"""The demo: the main workflow on the bundled heart tables, narrated step by step."""

import shlex
import shutil
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd

from ..formats import read_table
from ..learners import LinearRulesClassifier, TreeRulesClassifier
from ..reports.coefficients import format_coefficient_rows
from ..reports.effects import build_coefficient_table
from ..reports.evaluation import Evaluation, evaluate
from ..reports.evaluation.results import align_columns
from ..reports.html import report
from ..rules import Model
from ..rules.text.formatting import ConditionFormatter, format_count, format_list
from ..solver import integrate, join, query
from ..solver.joins.join import count_class_combinations
from ..solver.queries.query import Answers
from .output import print_stderr, print_stdout

_DATA_DIRECTORY = Path(__file__).parent / "data"
_SHARED_COLUMNS = ["age", "sex", "cp", "thalach"]
_EXTRA_COLUMNS_BY_HOSPITAL = {
    "cleveland": ["chol", "oldpeak"],
    "budapest": ["trestbps", "chol"],
    "zurich": ["restecg", "oldpeak"],
}
_MAX_CONDITIONS = 8
_QUESTIONS = {
    "angina_without_disease": "Can a patient be predicted to have angina on exercise, but no heart disease?",
    "high_risk_missed": (
        "Take a man of 60 or more with no chest pain, an ST depression of 2 mm or more, a peak heart rate of at most "
        "130, and cholesterol of 200 or more. Can he be predicted free of heart disease?"
    ),
}
_VERDICT_TEXTS = {
    "never": "No. That is proved for all values within the dictionary's ranges, not just for the patients we have.",
    "sometimes": "Yes, for example with",
    "always": "Yes, every patient is. For example, one with",
    "unknown": "That was neither proved nor refuted.",
}


class Demo:
    """Each step writes its files to `directory`, and records the equivalent command. `quiet` omits the narration."""

    def __init__(self, directory: Path, *, quiet: bool = False) -> None:
        self._directory = directory
        self._is_quiet = quiet
        self._dictionary = directory / "heart.toml"
        self._commands = [f"cd {shlex.quote(str(directory.resolve()))}"]

    def run_steps(self) -> dict[str, Any]:
        """Run all steps, and return the summary that --json prints."""
        self._write_tables()
        sites = self._learn_site_models()
        heart = self._integrate_models(sites)
        self._show_odds_ratios(heart)
        evaluation = self._compare_models(sites, heart)
        self._validate_across_sites(sites)
        both = self._join_models(heart)
        answers = self._answer_questions(both)
        self._write_report(both, answers)
        self._print_paragraph("To repeat this by hand:")
        self._print_text("\n".join(f"   {command}" for command in self._commands))
        self._print_paragraph(
            "The patients are from the UCI Heart Disease data of Andras Janosi, William Steinbrunn, Matthias "
            "Pfisterer and Robert Detrano. This is an example, not medical advice."
        )
        verdicts = {atom: {"verdict": answers[atom].verdict, "example": answers[atom].example} for atom in _QUESTIONS}
        return {
            "folder": str(self._directory),
            "evaluation": evaluation,
            "answers": verdicts,
            "commands": self._commands,
        }

    def _write_tables(self) -> None:
        for name in ("heart.toml", "questions.lp", "CREDIT.md"):
            shutil.copyfile(_DATA_DIRECTORY / name, self._directory / name)
        training_tables = []
        held_out_tables = []
        for name, extra_columns in _EXTRA_COLUMNS_BY_HOSPITAL.items():
            rows = pd.read_csv(_DATA_DIRECTORY / f"{name}.csv", dtype=str)
            rows.to_csv(self._directory / f"{name}_all.csv", index=False)
            held_out_tables.append(rows[2::3])
            training_tables.append(rows.drop(rows.index[2::3])[[*_SHARED_COLUMNS, *extra_columns, "disease"]])
            training_tables[-1].to_csv(self._directory / f"{name}.csv", index=False)
        pd.concat(training_tables).to_csv(self._directory / "pooled.csv", index=False)
        pd.concat(held_out_tables).to_csv(self._directory / "held_out.csv", index=False)
        angina_rows = pd.read_csv(_DATA_DIRECTORY / "long_beach.csv", dtype=str)[[*_SHARED_COLUMNS, "oldpeak", "exang"]]
        angina_rows.query("exang.notna()").to_csv(self._directory / "long_beach.csv", index=False)

    def _learn_site_models(self) -> dict[str, Model]:
        models = {name: self._learn_model(name, "disease", "logistic") for name in _EXTRA_COLUMNS_BY_HOSPITAL}
        formatter = ConditionFormatter(feature for model in models.values() for feature in model.features)
        shared_names = format_list(list(map(formatter.format_name, _SHARED_COLUMNS)))
        self._print_paragraph(
            "1. Three hospitals want to predict heart disease, but may not share their patients. Each learns a model "
            f"alone. All have {shared_names}; their other measurements differ."
        )
        rows = []
        for name, model in models.items():
            healthy, ill = model.decision.sites[0].class_counts
            extra_names = format_list(list(map(formatter.format_name, _EXTRA_COLUMNS_BY_HOSPITAL[name])))
            rows.append((name.title(), str(healthy + ill), str(ill), extra_names))
        self._print_table(("hospital", "patients", "ill", "also has"), rows)
        return models

    def _integrate_models(self, sites: dict[str, Model]) -> Model:
        heart = integrate(sites)
        heart.save(self._directory / "heart.json")
        self._commands.append(f"conjoin integrate {' '.join(f'{name}.json' for name in sites)} -o heart.json")
        self._print_paragraph(
            "2. Each sends only its model's file, which holds no single patient. We integrate the three into one "
            f"model, which uses all {len(heart.features)} measurements."
        )
        return heart

    def _show_odds_ratios(self, heart: Model) -> None:
        table = build_coefficient_table(heart)
        self._commands.append("conjoin coefficients heart.json")
        self._print_paragraph("It has odds ratios. I² is the part of the hospitals' differences that is not chance.", 3)
        header, rows = format_coefficient_rows(table)
        indices = [header.index(name) for name in ("term", "odds ratio (95% CI)", "sites", "I²")]
        self._print_table(
            tuple(header[index] for index in indices), [[row[index] for index in indices] for row in rows]
        )
        if disagreement := table.describe_disagreement():
            self._print_paragraph(disagreement, 3)

    def _compare_models(self, sites: dict[str, Model], heart: Model) -> Evaluation:
        models = {f"{name.title()} alone": model for name, model in sites.items()}
        models |= {"all patients pooled": self._learn_model("pooled", "disease", "logistic"), "integrated": heart}
        result = evaluate(models, self._read_held_out_rows(heart))
        files = " ".join(f"{name}.json" for name in (*sites, "pooled", "heart"))
        self._commands.append(f"conjoin evaluate {files} held_out.csv")
        self._print_paragraph(
            f"3. Is it any good? We held out every third patient, {result.rows} in all. For comparison, one model "
            "was learned from the pooled patients, as the hospitals could not. In brackets are 95% intervals."
        )
        rows = [(model.name, str(model.figures["accuracy"]), str(model.figures["auc"])) for model in result.models]
        rows.append(("majority-class baseline", str(result.models[0].figures["baseline_accuracy"]), "0.500"))
        self._print_table(("model", "accuracy", "AUC"), rows)
        difference = result.differences[-1].figures["accuracy"]
        verdict = "within chance" if difference.low <= 0 <= difference.high else "more than chance would give"
        points = f"{100 * difference.value:+.1f} points"
        self._print_paragraph(f"The integrated model's accuracy differs from pooling by {points}: {verdict}.", 3)
        return result

    def _validate_across_sites(self, sites: dict[str, Model]) -> None:
        files = " ".join(f"{name}.json" for name in sites)
        self._commands.append(f"conjoin integrate {files} -o heart.json --leave-one-out validation")
        self._print_paragraph(
            "Would it work at a new hospital? Each tests the model of the other two on all its patients.", 3
        )
        rows = []
        for name in sites:
            model = integrate({other: site for other, site in sites.items() if other != name})
            features = [*model.features, model.decision.target]
            patients = read_table(self._directory / f"{name}_all.csv", features=features)
            figures = evaluate(model, patients).models[0].figures
            rows.append((name.title(), str(figures["accuracy"]), str(figures["auc"])))
            self._commands.append(f"conjoin evaluate validation/without_{name}.json {name}_all.csv")
        self._print_table(("left out", "accuracy", "AUC"), rows)

    def _join_models(self, heart: Model) -> Model:
        angina = self._learn_model("long_beach", "exang", "tree")
        print_stderr("Solving the join with clingo.")
        both = join(heart, angina)
        both.save(self._directory / "both.json")
        self._commands.append("conjoin join heart.json long_beach.json -o both.json")
        self._print_paragraph("4. A study in Long Beach predicted something else, with a decision tree:")
        for rule in angina.rules():
            self._print_text(textwrap.fill(str(rule), 100, initial_indent="   - ", subsequent_indent="     "))
        rule_count = format_count(len(both.rules()), "rule")
        self._print_paragraph(
            f"We join the two models, again without patients. The result has {rule_count}, "
            "one for each way that the two predictions can come together.",
            3,
        )
        formatter = ConditionFormatter()
        targets = [decision.target for decision in both.decisions]
        rows = [
            (*map(formatter.format_value, targets, labels, strict=True), str(count))
            for labels, count in count_class_combinations(both).items()
        ]
        self._print_table((*(f"predicted {formatter.format_name(target)}" for target in targets), "rules"), rows)
        return both

    def _answer_questions(self, both: Model) -> Answers:
        print_stderr("Answering the rule file.")
        answers = query(self._directory / "questions.lp", {"both": both})
        self._commands.append("conjoin query questions.lp both.json")
        self._print_paragraph("5. A rule file asks the joined model questions. Each gets an example or a proof.")
        for atom, question in _QUESTIONS.items():
            example = answers[atom].example
            self._print_paragraph(question, 3)
            text = _VERDICT_TEXTS[answers[atom].verdict]
            if example:
                text += f" {ConditionFormatter(both.features).format_sample(example)}."
            self._print_text(textwrap.fill(text, 100, initial_indent=" " * 5, subsequent_indent=" " * 5))
        return answers

    def _write_report(self, both: Model, answers: Answers) -> None:
        command = "conjoin report both.json --data held_out.csv --query questions.lp"
        files = [self._directory / name for name in ("both.json", "held_out.csv", "questions.lp")]
        rows = self._read_held_out_rows(both)
        page = report(both, rows, results=[answers], rules=files[-1:], files=files, command=command)
        page.save(self._directory / "report.html")
        self._commands.append(f"{command} -o report.html")
        self._print_paragraph(
            "6. A report tells a cardiologist all this in one file, with no patient in it. Open it in a browser:"
        )
        self._print_text(f"   {(self._directory / 'report.html').resolve()}")

    def _read_held_out_rows(self, model: Model) -> pd.DataFrame:
        targets = [decision.target for decision in model.decisions]
        return read_table(self._directory / "held_out.csv", features=[*model.features, *targets])

    def _learn_model(self, name: str, target: str, method: str) -> Model:
        rows = read_table(self._directory / f"{name}.csv", self._dictionary, target=target)
        learner = TreeRulesClassifier(max_conditions=_MAX_CONDITIONS) if method == "tree" else LinearRulesClassifier()
        model = learner.fit(rows.drop(columns=target), rows[target]).model_
        model.save(self._directory / f"{name}.json")
        limit = f" --max-conditions {_MAX_CONDITIONS}" if method == "tree" else ""
        options = f"--target {target} --method {method}{limit} --dictionary heart.toml"
        self._commands.append(f"conjoin learn {name}.csv {options} -o {name}.json")
        return model

    def _print_text(self, text: str) -> None:
        if not self._is_quiet:
            print_stdout(text)

    def _print_paragraph(self, text: str, indent: int = 0) -> None:
        continuation_indent = " " * (3 if text[0].isdigit() else indent)
        paragraph = textwrap.fill(text, 100, initial_indent=" " * indent, subsequent_indent=continuation_indent)
        self._print_text(f"\n{paragraph}")

    def _print_table(self, header: tuple[str, ...], rows: list[Any]) -> None:
        self._print_text("\n".join(["", *(f"   {line}" for line in align_columns([header, *rows]))]))
