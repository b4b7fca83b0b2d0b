"""The report sections that describe one model."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product

from ...rules import Feature, Label, Model
from ...rules.text.description import Scorecard, build_scorecard, format_headline, list_caveats
from ...rules.text.formatting import ConditionFormatter, format_count, format_list
from ...rules.text.points_table import PointsTable, build_points_table
from ...solver.coverage import describe_coverage
from ...solver.joins.join import count_class_combinations
from ..charts.bars import build_importance_bars, build_weight_bars
from ..charts.regions import build_region_map
from ..charts.synthetic_samples import MAX_FEATURES, SAMPLE_COUNT, SyntheticSamples
from ..charts.trees import DEFAULT_DEPTH, TreeNode, build_tree_chart
from ..disclosure_report import disclosure
from .blocks import Aside, Block, Caution, Cell, Code, Columns, Heading, Legend, Omission, Section, Table
from .effects import build_odds_ratio_sections
from .maps import build_map_block
from .rule_table import build_rules_section
from .sites import build_sites_section

_MAX_TABLE_ROWS = 300
_MAX_CHARTS = 6
_MAX_LISTED_NAMES = 12
_KIND_NAMES = {"real": "numbers", "integer": "whole numbers", "date": "dates"}


def build_introduction(model: Model) -> Iterator[Block]:
    """Yield the opening paragraphs on `model`."""
    is_join = len(model.decisions) > 1
    if is_join:
        yield f"This joins {len(model.decisions)} models, and gives a prediction from each."
    for decision in model.decisions:
        sentences = [format_headline(decision)]
        row_count = sum(sum(site.class_counts) for site in decision.sites)
        if row_count:
            sentences.append(f"It was learned from {format_count(row_count, 'row')}.")
        notes = list(decision.notes)
        # The first note of an integrated model names its sources.
        if notes and (decision.sources or len(notes) == 1):
            sentences.append(notes.pop(0))
        yield " ".join(sentences)
        yield from map(Aside, notes)
        yield from map(Caution, list_caveats(decision))
    if model.features:
        formatter = ConditionFormatter(model.features)
        names = _format_truncated_list([formatter.format_name(feature) for feature in model.features])
        text = f"Its features are {names}."
        has_points = not is_join and (build_scorecard(model) or build_points_table(model))
        rule_count = 0 if has_points else len(model.rules())
        yield f"It has {format_count(rule_count, 'rule')}. {text}" if rule_count else text
    if any(decision.imported for decision in model.decisions):
        yield from map(Aside, disclosure(model).risks)


def build_model_sections(model: Model, axes: Sequence[str] | None) -> Iterator[Section]:
    """Yield the sections on `model`. `axes` names the two features of its maps, or is None for the default."""
    synthetic = SyntheticSamples(model)
    is_join = len(model.decisions) > 1
    if is_join:
        if model.tuples:
            yield _build_combinations_section(model)
        yield build_rules_section(model)
    else:
        yield from _build_structure_sections(synthetic, include_rules=True)
    chart = build_region_map(synthetic, axes) if axes or synthetic.is_plausible else None
    if chart:
        yield Section("A map of the predictions", [build_map_block(chart, synthetic.formatter, axes)])
    elif not synthetic.is_plausible:
        text = "The model's file does not tell which values its numbers usually take, so they are not charted."
        yield Section("", [Omission(text)])
    for decision in model.decisions:
        subject = ""
        if is_join:
            subject = ConditionFormatter().format_name(decision.target)
            synthetic = SyntheticSamples(model.only(decision.target.name))
            for section in _build_structure_sections(synthetic, include_rules=False):
                yield section._replace(subject=subject)
        if decision.sources:
            yield build_sites_section(synthetic, axes)._replace(subject=subject)


def build_features_section(features: Sequence[Feature]) -> Section:
    """Return a table of `features` and their possible values."""
    formatter = ConditionFormatter(features)
    rows = []
    for feature in features[:_MAX_TABLE_ROWS]:
        display_name = formatter.format_name(feature)
        detail = "" if display_name == feature.name else f"column {feature.name}"
        domain = _describe_domain(formatter, feature)
        if feature.optional:
            domain += "; may be missing"
        rows.append([Cell(display_name, detail=detail), domain])
    table = Table(["feature", "values"], rows)
    return Section("The features", [table, *_describe_truncation(len(features), "feature")])


def _build_structure_sections(synthetic: SyntheticSamples, *, include_rules: bool) -> Iterator[Section]:
    """Yield the formula, scorecard, tree, importances and rules of `synthetic.model`, whichever apply."""
    model = synthetic.model
    formulas = model.decision.formulas
    if formulas:
        yield Section("The formula", [Code(formula) for formula in formulas])
    points_table = build_points_table(model)
    if points_table:
        yield _build_points_section(points_table)
        return
    scorecard = build_scorecard(model)
    if scorecard:
        yield from build_odds_ratio_sections(model)
        yield _build_scorecard_section(synthetic, scorecard)
        return
    root = build_tree_chart(model)
    if root:
        yield _build_tree_section(model, root)
    rules = model.rules()
    rules_predict = bool(rules) and bool(rules[0].predictions)
    if not rules_predict and synthetic.is_plausible:
        yield from _build_importance_sections(synthetic)
    if include_rules and (len(rules) or not formulas):
        yield build_rules_section(model)


def _build_tree_section(model: Model, root: TreeNode) -> Section:
    guidance = "Start from all cases, and follow the branch that a case meets."
    if root.counts:
        guidance += " A bar shows the classes of the training rows that got there."
    blocks: list[Block] = [Aside(guidance)]
    if root.is_truncated:
        blocks.append(Omission(f"The tree is drawn to its first {DEFAULT_DEPTH} levels."))
    if root.counts:
        names = [ConditionFormatter().format_value(model.decision.target, label) for label in model.classes]
        blocks.append(Legend([Cell(name, class_index) for class_index, name in enumerate(names)]))
    return Section("The tree", [*blocks, root])


def _build_importance_sections(synthetic: SyntheticSamples) -> Iterator[Section]:
    chart = build_importance_bars(synthetic)
    if not chart.bars:
        return
    guidance = (
        f"We made up {SAMPLE_COUNT} cases around the typical values, and let them swap their values of one feature at "
        "a time. This tells what the model relies on, and nothing about causes."
    )
    blocks: list[Block] = [Aside(guidance), chart]
    if len(synthetic.model.features) > MAX_FEATURES:
        blocks.append(Omission(f"Only the {MAX_FEATURES} most used features were tried."))
    yield Section("What it relies on", blocks)


def _build_points_section(table: PointsTable) -> Section:
    point_header, *point_rows = table.point_rows
    risk_header, *risk_rows = table.risk_rows
    points = Table(point_header, point_rows, numeric=True)
    risks = Table(risk_header, risk_rows, numeric=True)
    return Section("The risk score", [table.instruction, table.decision_rule, Columns([[points], [risks]])])


def _build_scorecard_section(synthetic: SyntheticSamples, scorecard: Scorecard) -> Section:
    charts = [chart for chart in build_weight_bars(synthetic) if chart.bars and synthetic.is_plausible]
    blocks: list[Block] = []
    if charts:
        guidance = (
            "Each bar shows how the points move when one feature changes from its typical value and the others stay. "
            "This tells what the model does, and nothing about causes."
        )
        blocks += [*charts[:_MAX_CHARTS], Aside(guidance), Heading("The scorecard")]
    blocks.append(scorecard.introduction)
    blocks.append(Table(["", *scorecard.headers], scorecard.rows[:_MAX_TABLE_ROWS], numeric=True))
    blocks += _describe_truncation(len(scorecard.rows), "line")
    if len(charts) > _MAX_CHARTS:
        blocks.append(Omission(f"Only the first {_MAX_CHARTS} classes have a chart of their points."))
    return Section("The points", blocks)


def _build_combinations_section(joined: Model) -> Section:
    """Return a table of the combinations of classes that `joined` can predict, with the last target as columns."""
    assert joined.tuples is not None
    formatter = ConditionFormatter()
    rule_counts = count_class_combinations(joined)
    undecided_count = len(joined.tuples.undecided)
    targets = [decision.target for decision in joined.decisions]
    *row_targets, column_target = targets

    def build_cell(labels: tuple[Label, ...]) -> Cell:
        if labels not in rule_counts:
            return Cell("never: proved", is_highlighted=True)
        status = "not ruled out" if undecided_count else "possible"
        return Cell(f"{status} ({format_count(rule_counts[labels], 'rule')})")

    rows = []
    for labels in islice(product(*(target.categories for target in row_targets)), _MAX_TABLE_ROWS):
        row_header = format_list(list(map(formatter.format_prediction, row_targets, labels, strict=True)))
        rows.append([row_header, *(build_cell((*labels, label)) for label in column_target.categories)])
    combination_count = math.prod(len(target.categories) for target in targets)
    impossible_count = combination_count - len(rule_counts)
    summary = f"{impossible_count:,} can never be predicted" if impossible_count > 0 else "none is ruled out"
    blocks: list[Block] = [f"Of the {combination_count:,} combinations of classes, {summary}."]
    if undecided_count:
        blocks.append(Caution(f"For {format_count(undecided_count, 'rule')} it is unknown whether any case meets it."))
    header = [formatter.format_prediction(column_target, label) for label in column_target.categories]
    blocks.append(Table(["", *header], rows))
    blocks += _describe_truncation(combination_count // len(column_target.categories), "line")
    blocks += map(Aside, describe_coverage(joined.features, ()))
    return Section("Which predictions can come together", blocks)


def _describe_domain(formatter: ConditionFormatter, feature: Feature) -> str:
    if feature.categorical:
        return _format_truncated_list([formatter.format_value(feature, label) for label in feature.categories], "or")
    parts = [_KIND_NAMES[feature.kind]]
    for preposition, bound in (("from", feature.low), ("up to", feature.high)):
        if bound is not None:
            parts.append(f"{preposition} {formatter.format_value(feature, feature.decode(bound))}")
    if len(parts) == 1 and feature.unit:
        parts.append(f"in {feature.unit}")
    return " ".join(parts)


def _format_truncated_list(names: list[str], conjunction: str = "and") -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    if omitted_count > 1:
        names = [*names[:_MAX_LISTED_NAMES], f"{omitted_count:,} more"]
    return format_list(names, conjunction)


def _describe_truncation(row_count: int, noun: str) -> Iterator[Omission]:
    if row_count > _MAX_TABLE_ROWS:
        yield Omission(f"Only the first {_MAX_TABLE_ROWS} of {format_count(row_count, noun)} are listed.")
