"""A model's rules as a table."""

from collections.abc import Iterator, Mapping

from ...rules import AllOf, Condition, Inequality, Model
from ...rules.analysis.paths import list_alternatives
from ...rules.text.description import format_footnotes
from ...rules.text.formatting import ConditionFormatter, format_count, format_number
from ...rules.text.risks import Outcome, find_outcome, format_risk
from ...rules.text.rules import Rule
from ..evaluation import Estimate
from ..evaluation.estimates import estimate_proportion
from .blocks import Aside, Block, Cell, Code, Omission, RuleRow, RuleTable, Section

_MAX_RULES = 1000
_MAX_ENSEMBLE_RULES = 100
_MAX_FOOTNOTES = 50
_MAX_CHARACTERS = 400_000


def build_rules_section(model: Model) -> Section:
    """Return a table of as many rules of `model` as the limits allow, with guidance and footnotes."""
    rules = model.rules()
    rules_predict = bool(rules) and bool(rules[0].predictions)
    outcome = _find_rule_outcome(model, rules[0]) if rules else None
    builder = _RuleRowBuilder(model, outcome)
    shown_rules = []
    row_groups = []
    character_count = 0
    for rule in rules[: _MAX_RULES if rules_predict else _MAX_ENSEMBLE_RULES]:
        if character_count > _MAX_CHARACTERS:
            break
        rows = list(builder.iter_rows(rule, 0))
        shown_rules.append(rule)
        row_groups.append(rows)
        character_count += sum(len(row.conditions) for row in rows)

    blocks: list[Block] = [Aside(" ".join(_iter_guidance(shown_rules, rules_predict)))]
    proportion_header = "right for"
    if outcome:
        formatter = ConditionFormatter()
        target = model.decision.target
        outcome_name = formatter.format_value(target, target.categories[outcome.class_index])
        proportion_header = f"were {outcome_name}"
        blocks.append(
            f"The risk is the probability that {formatter.format_name(target)} is {outcome_name}. Overall, it is "
            f"{format_risk(outcome.overall_rate)}."
        )
    if len(shown_rules) < len(rules):
        text = f"Only the first {len(shown_rules):,} of the {format_count(len(rules), 'rule')} are listed."
        blocks.append(Omission(f"{text} The command 'conjoin show --all' prints them all."))
    outcome_header = "then"
    if len(model.decisions) == 1 and all(rule.predictions for rule in shown_rules):
        outcome_header = f"predicted {ConditionFormatter().format_name(model.decision.target)}"
    if row_groups:
        blocks.append(RuleTable(outcome_header, row_groups, proportion_header))
    footnotes = format_footnotes(model, shown_rules)
    if footnotes:
        blocks.append(Code("\n".join(footnotes[:_MAX_FOOTNOTES])))
    if len(footnotes) > _MAX_FOOTNOTES:
        definitions = format_count(len(footnotes) - _MAX_FOOTNOTES, "more definition")
        blocks.append(Omission(f"Not listed: {definitions} of names and scores."))
    return Section("The rules", blocks)


def _find_rule_outcome(model: Model, first_rule: Rule) -> Outcome | None:
    """Return the outcome whose risks the rules of `model` give, or None if `first_rule` has no risk and counts."""
    if len(model.decisions) == 1 and first_rule.probabilities and first_rule.counts:
        return find_outcome(model.decision)
    return None


def _iter_guidance(rules: list[Rule], rules_predict: bool) -> Iterator[str]:
    """Yield sentences on how to read `rules`. Unless `rules_predict`, they only contribute to scores."""
    if not rules_predict:
        yield "No single rule decides. Each that a case meets goes into a score, and the scores give the prediction."
    elif any(rule.otherwise for rule in rules if rule.predictions):
        yield "Go through the rules by number. The first that a case meets decides."
    else:
        yield "Each rule can be read alone."
    if rules_predict and not all(rule.predictions for rule in rules):
        yield "The last ones predict nothing: they define terms that the others use."
    if any(rule.exceptions for rule in rules):
        yield "An exception overrules the rule above it."
    if rules_predict and any(rule.counts for rule in rules):
        yield "The figures are from the training rows, so new cases may do worse. In brackets are 95% intervals."


class _RuleRowBuilder:
    """Builds the table rows for the rules of `model`, with the risks of `outcome` if it is not None."""

    def __init__(self, model: Model, outcome: Outcome | None) -> None:
        self._outcome = outcome
        self._targets = [decision.target for decision in model.decisions]
        self._named_conditions = _name_scorecard_conditions(model) if model.tuples else {}

    def iter_rows(self, rule: Rule, level: int) -> Iterator[RuleRow]:
        """Yield the row of `rule` at nesting `level`, and then those of its exceptions."""
        conditions = [self._named_conditions.get(condition, condition) for condition in rule.conditions]
        text = rule.formatter.format_conditions(conditions)
        outcomes, proportion = self._build_outcomes(rule)
        row_count = round(proportion.weight) if proportion else None
        keyword = _get_keyword(rule, level, has_conditions=bool(text))
        yield RuleRow(keyword, text, outcomes, row_count, proportion, level)
        for exception in rule.exceptions:
            yield from self.iter_rows(exception, level + 1)

    def _build_outcomes(self, rule: Rule) -> tuple[list[Cell], Estimate | None]:
        """Return the cells with the predictions of `rule`, and its training rate of the outcome or of its class."""
        if len(self._targets) > 1 and not rule.undecided:
            cells = []
            for target, label in zip(self._targets, rule.predictions.values(), strict=True):
                colour_index = -1 if label is None else target.codes[label]
                cells.append(Cell(rule.formatter.format_prediction(target, label), colour_index))
            return cells, None
        if len(rule.predictions) != 1:
            return [Cell(rule.conclusion)], None
        if rule.label is None:
            return [Cell("none", -1)], None
        (target,) = self._targets
        class_index = target.codes[rule.label]
        cells = [Cell(rule.formatter.format_value(target, rule.label), class_index)]
        if self._outcome and rule.probabilities:
            class_index = self._outcome.class_index
            cells.append(Cell(f"risk {self._outcome.format_comparison(rule.probabilities)}"))
        if rule.counts and len(rule.counts) == len(target.categories) and sum(rule.counts):
            return cells, estimate_proportion(rule.counts[class_index], sum(rule.counts))
        if not self._outcome and rule.probabilities and rule.probabilities[class_index] < 1:
            cells.append(Cell(f"probability {format_number(rule.probabilities[class_index], 3)}"))
        return cells, None


def _get_keyword(rule: Rule, level: int, *, has_conditions: bool) -> str:
    if level:
        return "unless" if has_conditions else "unless always"
    if rule.otherwise:
        return "otherwise, if" if has_conditions else "otherwise"
    return "if" if has_conditions else "in every case"


def _name_scorecard_conditions(joined: Model) -> Mapping[Condition, Condition]:
    """Map each linear model's inequality in `joined` to a short named condition, since its scorecard is on the page."""
    formatter = ConditionFormatter()
    named_conditions: dict[Condition, Condition] = {}
    for decision in joined.decisions:
        alternatives = list_alternatives(joined.values, decision)
        if alternatives.source:
            continue
        target_name = formatter.format_name(decision.target)
        for label, region in zip(decision.classes, alternatives.regions, strict=True):
            if len(region) == 1 and isinstance(region[0], Inequality):
                text = f"the points for {target_name} give {formatter.format_value(decision.target, label)}"
                named_conditions[region[0]] = AllOf(region, name=text)
    return named_conditions
