"""Convert a ground comparison to a condition on the sample."""

import datetime
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from clingo import Symbol, SymbolType
from msgspec.structs import replace

from ...rules import (
    AllOf,
    Condition,
    Feature,
    Inequality,
    Linear,
    Member,
    Missing,
    Points,
    Ref,
    Same,
    Score,
    Slope,
    Sum,
    Threshold,
    Value,
)
from ...rules.analysis.overrides import OverrideRewriter
from ...rules.common.errors import suggest_name
from ...rules.common.floats import choose_shortest_bound, find_last_float
from ...rules.conditions import ComparisonOperator, build_disjunction
from ...rules.features import EPOCH
from .category_views import NumericView, UnseenMatchView
from .emitter import Site
from .expressions import LinearExpression, collect_inputs, combine_expressions, describe_operand, sum_weights
from .source import SourceLocation
from .terms import (
    COMPARISONS,
    OPERATION,
    PROBABILITY,
    SCORE,
    VALUE,
    UndefinedTermError,
    apply_operation,
    evaluate_number,
    format_symbol,
    is_call,
)
from .vocabulary import Vocabulary, find_category_index, make_unknown_label_error

_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}


class _Operand(NamedTuple):
    term: Symbol
    location: SourceLocation


class ComparisonInterpreter:
    """Builds conditions over `vocabulary`, and adds the features and values that they need.

    Args:
        columns: A feature for each of the table's columns that no model has.
        use_views: Compare unseen categories through the features of `category_views.py`.
    """

    def __init__(self, vocabulary: Vocabulary, columns: Mapping[str, Feature], use_views: bool) -> None:
        self.features = vocabulary.features | dict(columns)
        self.values: dict[str, Value] = dict(vocabulary.values)
        self.absent_categories: dict[tuple[str, Symbol], SourceLocation] = {}
        """The categories that the rules name but one of `columns` lacks. An equality with one is false."""
        self.compared_by_value: set[str] = set()
        """The categorical features whose tests would tell one unseen category from another."""
        self._vocabulary = vocabulary
        self._columns = columns
        self._use_views = use_views
        overrides = {
            name: dict(feature.partial_recode) for name, feature in self.features.items() if feature.partial_recode
        }
        self._rewriter = OverrideRewriter(self.features, overrides) if overrides else None

    def build_condition(self, site: Site, operands: Symbol) -> Condition:
        """Return the test at `site` on `operands`. It decodes the categories that only some models treat as codes."""
        condition = self._build_undecoded_condition(site, operands)
        return self._rewriter.rewrite_condition(condition) if self._rewriter else condition

    def _build_undecoded_condition(self, site: Site, operands: Symbol) -> Condition:
        if not site.ops:
            return Missing(self._resolve_feature(operands, site.operands[0]).name)
        pairs = pairwise(map(_Operand, operands.arguments, site.operands, strict=True))
        try:
            conditions = [
                self._compare_operands(left, op, right) for op, (left, right) in zip(site.ops, pairs, strict=True)
            ]
        except UndefinedTermError as error:
            raise site.location.make_error(str(error)) from None
        if PROBABILITY in str(operands):
            first, *others = map(describe_operand, operands.arguments)
            name = first + "".join(f" {op} {operand}" for op, operand in zip(site.ops, others, strict=True))
            return AllOf(tuple(conditions), name=name)
        return conditions[0] if len(conditions) == 1 else AllOf(tuple(conditions))

    def _resolve_feature(self, symbol: Symbol, location: SourceLocation) -> Feature:
        name = symbol.string if symbol.type == SymbolType.String else str(symbol)
        if name not in self.features:
            raise self._vocabulary.make_unknown_feature_error(name, location)
        return self._get_decoded_feature(name)

    def _get_decoded_feature(self, name: str) -> Feature:
        """Return the feature `name` without the categories that `build_condition` decodes afterwards."""
        feature = self.features[name]
        if codes := dict(feature.partial_recode):
            return replace(feature, categories=tuple(label for label in feature.categories if label not in codes))
        return feature

    def _find_categorical_feature(self, operand: _Operand) -> Feature | None:
        if not is_call(operand.term, VALUE):
            return None
        feature = self._resolve_feature(operand.term.arguments[0], operand.location)
        return feature if feature.categorical else None

    def _compare_operands(self, left: _Operand, op: str, right: _Operand) -> Condition:
        left_feature = self._find_categorical_feature(left)
        right_feature = self._find_categorical_feature(right)
        is_equality = op in ("=", "!=")
        if left_feature and right_feature and is_equality:
            condition = self._build_equality(left_feature.name, right_feature.name, op == "!=", left.location)
            return self._include_unseen_matches(condition) if self._use_views else condition
        if right_feature and not left_feature and not collect_inputs(left.term):
            return self._compare_operands(right, _MIRRORED_OPERATORS[op], left)
        if left_feature and not collect_inputs(right.term) and (is_equality or not _has_numeric_labels(left_feature)):
            return self._compare_with_label(left_feature, op, right)
        expressions = self._parse_expression(*left), self._parse_expression(*right)
        if expressions[0].date_weight != expressions[1].date_weight:
            raise left.location.make_error(
                "a date is compared with a number", 'Write a date in quotes, as "2024-01-31".'
            )
        if op == "=":
            return AllOf((self._build_inequality(*expressions, ">="), self._build_inequality(*expressions, "<=")))
        if op == "!=":
            return build_disjunction(*(self._build_inequality(*expressions, strict_op) for strict_op in ("<", ">")))
        return self._build_inequality(*expressions, op)  # pyright: ignore[reportArgumentType]

    def _build_equality(self, first: str, second: str, negated: bool, location: SourceLocation) -> Same:
        self.compared_by_value |= {first, second}
        common = tuple(label for label in self.features[first].categories if label in self.features[second].codes)
        if not common and first not in self._columns and second not in self._columns:
            raise location.make_error(f"{first} and {second} have no category in common")
        return Same(first, second, common, negated)

    def _include_unseen_matches(self, equality: Same) -> Condition:
        """Extend `equality` to values that one of its features does not list."""
        sources = (equality.feature, equality.other)
        name = f"_cj_unseen_match {sources!r}"
        self.features[name] = UnseenMatchView(name, sources=sources)
        if equality.negated:
            return AllOf((equality, Threshold(name, "<=", 0.5)))
        return build_disjunction(equality, Threshold(name, ">", 0.5))

    def _compare_with_label(self, feature: Feature, op: str, label: _Operand) -> Condition:
        is_equality = op in ("=", "!=")
        if not is_equality and feature.kind != "ordered":
            raise label.location.make_error(
                f"the categories of {feature.name} have no order", "Use = or !=, or declare their order."
            )
        label_index = find_category_index(feature, label.term)
        if label_index is None:
            if feature.name not in self._columns or not is_equality:
                raise make_unknown_label_error("category", feature, label.term, label.location)
            self.absent_categories[feature.name, label.term] = label.location
            return Member(feature.name, (), negated=op == "!=")
        if op == "!=":
            return Member(feature.name, (feature.categories[label_index],), negated=True)
        compare = COMPARISONS[op]
        categories = [category for index, category in enumerate(feature.categories) if compare(index, label_index)]
        return Member(feature.name, tuple(categories))

    def _build_inequality(self, left: LinearExpression, right: LinearExpression, op: ComparisonOperator) -> Condition:
        weights = sum_weights([(1.0, left), (-1.0, right)])
        if left.variable_count + right.variable_count == 1:
            return self._build_threshold(*weights.popitem(), left, op, right)
        terms = tuple(self._build_term(name, weight) for name, weight in weights.items() if isinstance(name, str))
        ref_weights = {ref: weight for ref, weight in weights.items() if isinstance(ref, Ref)}
        bound = apply_operation("+", right.constant, -left.constant)
        if not ref_weights:
            return Inequality(Linear(terms), op, bound)
        name = f"comparison {len(self.values)}"
        if terms:
            linear_name = f"features in {name}"
            self.values[linear_name] = Linear(terms)
            ref_weights[Ref(linear_name)] = 1.0
        self.values[name] = Sum(tuple(ref_weights), tuple(ref_weights.values()))
        return Score(Ref(name), op, bound)

    def _build_threshold(
        self,
        variable: str | Ref,
        weight: float,
        left: LinearExpression,
        op: ComparisonOperator,
        right: LinearExpression,
    ) -> Condition:
        """Return the test on `variable` that agrees exactly with `left op right` in floating point."""

        def is_satisfied(value: float) -> bool:
            return COMPARISONS[op](left.evaluate(value), right.evaluate(value))

        if isinstance(variable, str) and (feature := self._get_decoded_feature(variable)).categorical:
            self.compared_by_value.add(variable)
            return Member(variable, tuple(label for label in feature.categories if is_satisfied(float(label))))
        make_test = Threshold if isinstance(variable, str) else Score
        if left.evaluate is float:  # The variable stands alone.
            return make_test(variable, op, right.constant)  # pyright: ignore[reportArgumentType]
        is_upper_bound = (op in ("<", "<=")) == (weight > 0)
        last_value = find_last_float(lambda value: is_satisfied(value) == is_upper_bound)
        bound, is_strict = choose_shortest_bound(min(max(last_value, -1e308), 1e308))
        below_op, above_op = ("<", ">=") if is_strict else ("<=", ">")
        return make_test(variable, below_op if is_upper_bound else above_op, bound)  # pyright: ignore[reportArgumentType]

    def _build_term(self, name: str, weight: float) -> Slope | Points:
        feature = self._get_decoded_feature(name)
        if not feature.categorical:
            return Slope(name, weight)
        self.compared_by_value.add(name)
        return Points(name, tuple((label, weight * float(label)) for label in feature.categories), other=None)

    def _parse_expression(self, term: Symbol, location: SourceLocation) -> LinearExpression:
        if is_call(term, OPERATION):
            operation, *arguments = term.arguments
            operands = [self._parse_expression(argument, location) for argument in arguments]
            return combine_expressions(operation.string, operands, location)
        if is_call(term, VALUE):
            return self._parse_feature_value(self._resolve_feature(term.arguments[0], location), location)
        if is_call(term, PROBABILITY) or is_call(term, SCORE):
            return LinearExpression.from_variable(self._resolve_ref(term, location))
        number = evaluate_number(term)
        if number is not None:
            return LinearExpression.from_constant(number)
        try:
            date = datetime.date.fromisoformat(format_symbol(term).strip('"'))
        except ValueError:
            raise location.make_error(
                f"{format_symbol(term)} is compared with a number or a date",
                'Write a number without quotes, and a date as "2024-01-31".',
            ) from None
        return LinearExpression.from_constant((date - EPOCH).days, is_date=True)

    def _parse_feature_value(self, feature: Feature, location: SourceLocation) -> LinearExpression:
        if feature.categorical and not _has_numeric_labels(feature):
            raise location.make_error(
                f"{feature.name} is a category, not a number", f'Compare it with text, as in {feature.name} = "...".'
            )
        if self._use_views and feature.kind == "category" and not feature.restricts_categories:
            name = f"_cj_number {feature.name}"
            self.features[name] = NumericView(name, optional=True, source=feature.name)
            return LinearExpression.from_variable(name)
        return LinearExpression.from_variable(feature.name, is_date=feature.kind == "date")

    def _resolve_ref(self, term: Symbol, location: SourceLocation) -> Ref:
        """Return the value that `term`, a score or a probability, refers to."""
        name = format_symbol(term.arguments[0]).strip('"')
        if is_call(term, SCORE):
            scores = self._vocabulary.scores or {}
            if name not in scores:
                raise location.make_error(f"unknown score {name!r}", suggest_name(name, scores))
            return Ref(scores[name])
        decision = self._vocabulary.predictors.get(name)
        if decision is None:
            raise location.make_error(f"unknown model {name!r}", suggest_name(name, self._vocabulary.predictors))
        if decision.probabilities is None:
            raise location.make_error(f"the model {name} has no probabilities", f"Test its class, as in {name}(...).")
        class_index = find_category_index(decision.target, term.arguments[1])
        if class_index is None:
            raise make_unknown_label_error("class", decision.target, term.arguments[1], location)
        return decision.probabilities[class_index]


def _has_numeric_labels(feature: Feature) -> bool:
    return not any(isinstance(label, str) for label in feature.categories)
