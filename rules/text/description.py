"""A complete model as text: its headline, caveats, rules or scorecard, and footnotes."""

from collections.abc import Sequence
from textwrap import indent
from typing import NamedTuple

from ..analysis.linear import expand_linear_scores, get_linear_form
from ..analysis.paths import list_alternatives
from ..analysis.source_sums import assume_usual_case
from ..conditions import AllOf, Inequality, Linear, Ref
from ..model_data import ModelData
from ..outputs import Cut, Decision
from ..values import Function, Sum
from .formatting import ConditionFormatter, format_count, format_list, format_number
from .points_table import PointsTable, build_points_table
from .rules import (
    Rule,
    collect_definitions,
    collect_supporting_values,
    is_hidden_value,
    is_readable_by_class,
    iter_rules,
    list_rules,
)


class Scorecard(NamedTuple):
    """A linear model as a table of points."""

    introduction: str
    headers: list[str]
    forms: list[Linear]
    """One for each header."""
    rows: list[list[str]]
    """A term's description, followed by its points under each header."""


def describe_model(model: ModelData, limit: int | None = 50) -> str:
    """Return a description of `model`, followed by its first `limit` rules, or by all if `limit` is None."""
    formatter = ConditionFormatter(model.features)
    lines = []
    for decision in model.decisions:
        lines += [format_headline(decision), *list_caveats(decision), *decision.get_description_lines()]
    lines += [f"Features: {', '.join(map(formatter.format_name, model.features))}.", ""]
    points_table = build_points_table(model) if len(model.decisions) == 1 else None
    if points_table:
        return "\n".join(lines + _format_points_table(points_table))
    scorecard = build_scorecard(model) if len(model.decisions) == 1 else None
    lines += _format_scorecard(scorecard, limit) if scorecard else _format_rules(model, limit)
    return "\n".join(lines)


def format_footnotes(model: ModelData, rules: Sequence[Rule]) -> list[str]:
    """Return the definitions of the names in `rules`, and the formulas that turn the scores of `model` into classes."""
    formatter = ConditionFormatter(model.features)
    definitions: dict[str, AllOf] = {}
    for rule in iter_rules(rules):
        collect_definitions(rule.conditions, definitions)
    footnotes = [
        f"{name} means {formatter.format_conditions(definition.conditions) or 'always'}."
        for name, definition in definitions.items()
    ]
    if not model.tuples:
        for decision in model.decisions:
            footnotes += _format_formulas(model, decision)
    return footnotes


def format_headline(decision: Decision) -> str:
    """Return a sentence with the method, target and classes of `decision`."""
    formatter = ConditionFormatter()
    method = decision.method[:1].upper() + decision.method[1:]
    classes = format_list([formatter.format_value(decision.target, label) for label in decision.classes], "or")
    return f"{method} that predicts {formatter.format_name(decision.target)}: {classes}."


def list_caveats(decision: Decision) -> list[str]:
    """Return the sentences that must accompany any prediction of `decision`, and any proof about it."""
    caveats = []
    if decision.threshold is not None and isinstance(decision.choice, Cut):
        prediction = ConditionFormatter().format_prediction(decision.target, decision.classes[decision.choice.above])
        caveats.append(f"{prediction} from a probability of {format_number(decision.threshold)} up.")
    if decision.class_weights is not None:
        formatter = ConditionFormatter()
        weights = [
            f"{format_number(weight)} for {formatter.format_value(decision.target, label)}"
            for label, weight in zip(decision.classes, decision.class_weights, strict=True)
        ]
        caveats.append(f"It predicts the class with the largest probability times weight: {format_list(weights)}.")
    caveats += list_probability_caveats(decision)
    for mimicry in decision.mimics:
        caveats.append(
            f"This is a surrogate that only mimics {mimicry.source}: they agreed on {mimicry.agreement:.1%} of "
            f"{format_count(mimicry.rows, 'held-out row')}. What is proved about it need not hold for the original."
        )
    return caveats


def list_probability_caveats(decision: Decision) -> list[str]:
    """Return the sentences that must accompany any probability of `decision`."""
    if not decision.reweighted_by or decision.probabilities is None:
        return []
    return [
        f"Its probabilities are not risks, because the classes were reweighted by "
        f"{format_list(decision.reweighted_by)}. `conjoin recalibrate` corrects them on labelled rows."
    ]


def build_scorecard(model: ModelData) -> Scorecard | None:
    """Return a linear `model` as points to add up, which are easier to read than inequalities. None for any other."""
    scorecard = _build_exact_scorecard(model)
    if scorecard or not model.decision.sources:
        return scorecard
    usual_case = assume_usual_case(model.values)
    scorecard = _build_exact_scorecard(ModelData(model.features, usual_case.values, model.decisions))
    if scorecard is None:
        return None
    sentences = [scorecard.introduction]
    if usual_case.code_conditions:
        formatter = ConditionFormatter(model.features)
        codes = format_list(list(map(formatter.format_condition, usual_case.code_conditions)), "or")
        sentences.append(f"The points do not apply if {codes}, which only some sources treat as a code.")
    if usual_case.may_abstain:
        sentences.append(
            "The points do not apply if a source cannot score a missing value or an unseen category: "
            "the other sources then decide alone."
        )
        scorecard = scorecard._replace(rows=[row for row in scorecard.rows if "no result" not in row[1:]])
    return scorecard._replace(introduction=" ".join(sentences))


def _build_exact_scorecard(model: ModelData) -> Scorecard | None:
    """Return the scorecard of `model` if its scores are linear for every sample."""
    decision = model.decision
    choice = decision.choice
    formatter = ConditionFormatter(model.features)
    labels = [formatter.format_value(decision.target, label) for label in decision.classes]
    if isinstance(choice, Cut):
        condition = expand_linear_scores(model.values, decision.get_class_conditions(choice.above)[0])
        if not isinstance(condition, Inequality):
            return None
        forms = [condition.form]
        headers = ["points"]
        prediction = formatter.format_prediction(decision.target, decision.classes[choice.above])
        comparison = f"If the total {condition.op} {format_number(condition.bound)}"
        introduction = f"Add up the points. {comparison}, {prediction}; otherwise {labels[1 - choice.above]}."
    else:
        forms = list(filter(None, (get_linear_form(model.values, score) for score in choice.scores)))
        if len(forms) < len(labels):
            return None
        headers = labels
        introduction = "Add up the points for each class. The one with the largest total is predicted."
    return Scorecard(introduction, headers, forms, _build_scorecard_rows(formatter, forms))


def _build_scorecard_rows(formatter: ConditionFormatter, forms: list[Linear]) -> list[list[str]]:
    columns = [{"to start with": form.offset} | dict(formatter.format_terms(form)) for form in forms]
    rows = []
    for description in dict.fromkeys(description for column in columns for description in column):
        if all(column.get(description) == 0 for column in columns):
            continue
        points = [column.get(description, 0.0) for column in columns]
        rows.append([description, *("no result" if number is None else format_number(number, 8) for number in points)])
    return rows


def _format_points_table(table: PointsTable) -> list[str]:
    point_lines = _align_columns(table.point_rows)
    risk_lines = _align_columns(table.risk_rows)
    return [table.instruction, table.decision_rule, "", *point_lines, "", *risk_lines]


def _align_columns(rows: list[list[str]]) -> list[str]:
    """Return a line for each of `rows`, with the first column aligned left and the others right."""
    description_width, *number_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for description, *numbers in rows:
        aligned_numbers = map(str.rjust, numbers, number_widths, strict=True)
        lines.append("  ".join([description.ljust(description_width), *aligned_numbers]))
    return lines


def _format_scorecard(scorecard: Scorecard, limit: int | None) -> list[str]:
    visible_rows = scorecard.rows[:limit]
    lines = [scorecard.introduction, "", *_align_columns([["", *scorecard.headers], *visible_rows])]
    if len(visible_rows) < len(scorecard.rows):
        lines.append(f"... and {format_count(len(scorecard.rows) - len(visible_rows), 'more line')}.")
    return lines


def _format_rules(model: ModelData, limit: int | None) -> list[str]:
    rules = list_rules(model)
    visible_rules = rules[:limit]
    number_width = len(str(len(visible_rules)))
    lines = []
    for number, rule in enumerate(visible_rules, 1):
        text = indent(str(rule), " " * (number_width + 2)).lstrip()
        lines.append(f"{number:>{number_width}}. {text}")
    if len(visible_rules) < len(rules):
        lines.append(f"... and {format_count(len(rules) - len(visible_rules), 'more rule')}.")
    footnotes = format_footnotes(model, visible_rules)
    if footnotes:
        lines += ["", *footnotes[:limit]]
    if limit and len(footnotes) > limit:
        lines.append("...")
    return lines


def _format_formulas(model: ModelData, decision: Decision) -> list[str]:
    formatter = ConditionFormatter(model.features)
    values = collect_supporting_values(model, decision)
    if any(map(is_hidden_value, values)):
        return []
    formulas = [
        f"{formatter.format_ref(Ref(name))} = {formatter.format_formula(value)}"
        for name, value in values.items()
        if isinstance(value, Sum | Function)
    ]
    if is_readable_by_class(list_alternatives(model.values, decision)):
        return formulas
    choice = decision.choice
    if isinstance(choice, Cut):
        prediction = formatter.format_prediction(decision.target, decision.classes[choice.above])
        conditions = formatter.format_conditions(decision.get_class_conditions(choice.above))
        return [f"{prediction} if {conditions}.", *formulas]
    scores = "; ".join(
        f"{formatter.format_ref(score)} for {formatter.format_value(decision.target, label)}"
        for label, score in zip(decision.classes, choice.scores, strict=True)
    )
    return [f"The class with the largest score is predicted: {scores}.", *formulas]
