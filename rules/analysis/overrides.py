"""Rewrite conditions and values so that they decode a feature's missing codes and recodings themselves.

A merged model reads each column once. Codes that only some of its sources have must therefore move from the feature
into the values of those sources.
"""

import operator
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ..builder import ValueBuilder
from ..conditions import (
    AllOf,
    Condition,
    Inequality,
    Linear,
    Member,
    Missing,
    Points,
    Ref,
    Same,
    Score,
    Slope,
    Threshold,
    build_disjunction,
)
from ..features import Feature, Label
from ..values import Clause, RuleSet, Sum, Tree, Value

type Overrides = Mapping[Label, Label | None]
"""Maps a recorded value of one feature to its decoded value, or to None for missing. Dates are days since 1970."""

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NO_CORRECTION = Clause((), (0.0, 0.0))


def build_equality(feature: Feature, value: Label) -> Condition:
    """Return the condition that `feature` is recorded as `value`."""
    if feature.categorical:
        return Member(feature.name, (value,))
    return AllOf((Threshold(feature.name, ">=", float(value)), Threshold(feature.name, "<=", float(value))))


class OverrideRewriter:
    """Applies `overrides`, by feature name, to conditions and values over `features`."""

    def __init__(self, features: Mapping[str, Feature], overrides: Mapping[str, Overrides]) -> None:
        self._features = features
        self._overrides = overrides
        self._builder = ValueBuilder()
        self._rewritten_conditions: dict[Condition, Condition] = {}

    def rewrite_values(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return `values` under the same names, each preceded by the auxiliary values that it needs."""
        self._builder = ValueBuilder(reserved_names=values)
        for name, value in values.items():
            self._builder.values[name] = self._rewrite_value(value)
        return self._builder.values

    def rewrite_condition(self, condition: Condition) -> Condition:
        """Return the equivalent of `condition` on recorded values.

        An inequality over an overridden number needs auxiliary values, which only `rewrite_values` returns.
        """
        if condition not in self._rewritten_conditions:
            self._rewritten_conditions[condition] = self._build_condition(condition)
        return self._rewritten_conditions[condition]

    def _rewrite_value(self, value: Value) -> Value:
        match value:
            case Tree():
                return replace(value, tests=self._rewrite_conditions(value.tests))
            case RuleSet():
                return replace(value, clauses=self._rewrite_clauses(value.clauses))
            case Linear():
                return self._rewrite_linear(value)
            case _:
                return value

    def _rewrite_clauses(self, clauses: tuple[Clause, ...]) -> tuple[Clause, ...]:
        return tuple(
            replace(
                clause,
                conditions=self._rewrite_conditions(clause.conditions),
                exceptions=self._rewrite_clauses(clause.exceptions),
            )
            for clause in clauses
        )

    def _rewrite_conditions(self, conditions: Iterable[Condition]) -> tuple[Condition, ...]:
        return tuple(map(self.rewrite_condition, conditions))

    def _build_condition(self, condition: Condition) -> Condition:
        match condition:
            case Threshold() | Member() | Missing() if condition.feature in self._overrides:
                return self._rewrite_feature_test(condition)
            case Same() if condition.feature in self._overrides or condition.other in self._overrides:
                return self.rewrite_condition(condition.expand())
            case Inequality():
                return self._rewrite_inequality(condition)
            case AllOf():
                return replace(condition, conditions=self._rewrite_conditions(condition.conditions))
            case _:
                return condition

    def _rewrite_feature_test(self, test: Threshold | Member | Missing) -> Condition:
        changed = [
            recorded
            for recorded, decoded in self._overrides[test.feature].items()
            if _evaluate_test(test, recorded) != _evaluate_test(test, decoded)
        ]
        if isinstance(test, Member):
            retained = [label for label in test.values if label not in changed]
            added = [label for label in changed if label not in test.values]
            return replace(test, values=(*retained, *added))
        feature = self._features[test.feature]
        excluded = [~build_equality(feature, value) for value in changed if _evaluate_test(test, value)]
        included = [build_equality(feature, value) for value in changed if not _evaluate_test(test, value)]
        narrowed = AllOf((test, *excluded)) if excluded else test
        return build_disjunction(narrowed, *included)

    def _rewrite_inequality(self, inequality: Inequality) -> Condition:
        form = inequality.form
        if any(isinstance(term, Slope) and term.feature in self._overrides for term in form.terms):
            score = self._builder.add_value("linear form", self._rewrite_linear(form))
            return Score(score, inequality.op, inequality.bound, inequality.blank)
        rewritten_terms = [self._rewrite_term(term) for term in form.terms]
        rewritten = replace(inequality, form=replace(form, terms=tuple(term for term, _ in rewritten_terms)))
        undefined = [clause.conditions[0] for _, corrections in rewritten_terms for clause in corrections]
        if not undefined:
            return rewritten
        if inequality.blank:
            return build_disjunction(rewritten, *undefined)
        return AllOf((rewritten, *(~condition for condition in undefined)))

    def _rewrite_linear(self, form: Linear) -> Linear | Sum:
        """Return a value that adds the terms of `form` in the same order, and so rounds the same."""
        leading_terms: list[Slope | Points] = []
        addends: list[Ref] = []
        for term, corrections in map(self._rewrite_term, form.terms):
            if not (corrections or addends):
                leading_terms.append(term)
                continue
            addend = self._builder.add_value(f"term of {term.feature}", Linear((term,)))
            if corrections:
                table = self._builder.add_value(f"codes of {term.feature}", RuleSet((*corrections, _NO_CORRECTION)))
                corrected = Sum((addend, table, Ref(table.value, 1)))
                addend = self._builder.add_value(f"decoded term of {term.feature}", corrected)
            addends.append(addend)
        leading = Linear(tuple(leading_terms), form.offset)
        if not addends:
            return leading
        return Sum((self._builder.add_value("leading terms", leading), *addends))

    def _rewrite_term(self, term: Slope | Points) -> tuple[Slope | Points, list[Clause]]:
        """Return the new term and its corrections. A correction cancels the term, then adds the decoded amount."""
        if term.feature not in self._overrides:
            return term, []
        feature = self._features[term.feature]
        corrections = []
        points = dict(term.points) if isinstance(term, Points) else {}
        for recorded, decoded in self._overrides[term.feature].items():
            amount = _evaluate_term(term, decoded)
            conditions = (build_equality(feature, recorded),)
            if amount is None:
                corrections.append(Clause(conditions, None))
            elif isinstance(term, Slope):
                corrections.append(Clause(conditions, (-term.weight * float(recorded), amount)))
            else:
                points[recorded] = amount
        if isinstance(term, Points):
            term = replace(term, points=tuple(points.items()))
        return term, corrections


def strip_corrections(values: Mapping[str, Value]) -> dict[str, Value]:
    """Return `values` with each corrected linear term replaced by the plain term, so that its weight can be read."""
    stripped = dict(values)
    for name, value in values.items():
        if not isinstance(value, Sum) or len(value.terms) != 3:
            continue
        addend, table, _ = value.terms
        term = values[addend.value]
        corrections = values[table.value]
        is_corrected = value == Sum((addend, table, Ref(table.value, 1))) and isinstance(term, Linear)
        if is_corrected and isinstance(corrections, RuleSet) and corrections.clauses[-1:] == (_NO_CORRECTION,):
            stripped[name] = term
    return stripped


def _evaluate_test(test: Threshold | Member | Missing, value: Label | None) -> bool:
    if isinstance(test, Missing):
        return (value is None) != test.negated
    if value is None:
        return test.blank
    if isinstance(test, Member):
        return (value in test.values) != test.negated
    return _COMPARISONS[test.op](float(value), test.bound)


def _evaluate_term(term: Slope | Points, value: Label | None) -> float | None:
    if value is None:
        return term.blank
    if isinstance(term, Slope):
        return term.weight * float(value)
    return dict(term.points).get(value, term.other)
