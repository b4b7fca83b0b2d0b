"""A model as readable rules, and their size."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, count
from operator import getitem
from typing import Any, NamedTuple

from ..analysis.dependencies import collect_refs, select_required_values
from ..analysis.domains import RegionMerger, simplify_conditions
from ..analysis.linear import expand_linear_scores
from ..analysis.paths import Alternatives, list_alternatives, list_leaf_paths
from ..common.lazy_sequence import LazySequence, concatenate_lazily
from ..conditions import AllOf, Condition, Inequality, Linear, Member, Ref
from ..features import Feature, Label
from ..model_data import ModelData, Tuples
from ..outputs import Decision
from ..values import Clause, Counts, Outputs, RuleSet, Sum, Tree, Value, flatten_clauses, get_outputs
from .formatting import (
    ConditionFormatter,
    choose_shorter_category_list,
    find_named_group,
    format_count,
    format_list,
    format_number,
)
from .risks import find_outcome


@dataclass(frozen=True, slots=True)
class Rule:
    """If `conditions` are true, the rule gives its predictions or, inside an ensemble, adds to scores."""

    conditions: tuple[Condition, ...]
    conclusion: str
    formatter: ConditionFormatter = field(compare=False)
    predictions: dict[str, Label | None] = field(default_factory=dict, hash=False)
    """A label for each target."""
    probabilities: tuple[float, ...] | None = None
    counts: Counts | None = None
    """The number of training rows of each class that the rule decides."""
    adds: tuple[tuple[str, float], ...] = ()
    """Pairs of a score's name and what is added to it."""
    exceptions: tuple[Rule, ...] = ()
    otherwise: bool = False
    """Whether it applies only where the rules before it don't."""
    undecided: bool = False
    """In a join: whether the satisfiability of the conditions is unknown."""

    @property
    def label(self) -> Label | None:
        """The first target's label."""
        return next(iter(self.predictions.values()), None)

    def as_dict(self) -> dict[str, Any]:
        """Return the rule as JSON-compatible data."""
        return {
            "text": str(self),
            "conditions": [self.formatter.format_condition(condition) for condition in self.conditions],
            "predictions": self.predictions,
            "probabilities": self.probabilities,
            "counts": self.counts,
            "exceptions": [exception.as_dict() for exception in self.exceptions],
        }

    def __str__(self) -> str:
        if self.conditions:
            keyword = "Otherwise, if" if self.otherwise else "If"
            opening = f"{keyword} {self.formatter.format_conditions(self.conditions)}, then"
        else:
            opening = "Otherwise," if self.otherwise else "In every case,"
        return "\n".join([f"{opening} {self.conclusion}", *self._iter_exception_lines("    ")]) + "."

    __repr__ = __str__

    def _iter_exception_lines(self, indent: str) -> Iterator[str]:
        for rule in self.exceptions:
            conditions = self.formatter.format_conditions(rule.conditions) or "always"
            yield f"{indent}unless {conditions}: then {rule.conclusion}"
            yield from rule._iter_exception_lines(indent + "    ")


class Size(NamedTuple):
    """How much there is to read. `values` counts a set once for each listed value, and other conditions once."""

    rules: int
    conditions: int
    values: int


type RuleFactory = Callable[[int, tuple[Condition, ...], Counts | None], Rule]
"""Builds a rule from the index of a leaf or clause, its conditions and its class counts."""


class _SumUse(NamedTuple):
    """A `column` of a value is added, times `weight`, to the sum `sum_name`."""

    sum_name: str
    column: int
    weight: float


def list_rules(model: ModelData) -> Sequence[Rule]:
    """Return the rules of the valid `model` as a lazy sequence."""
    lister = _RuleLister(model)
    if model.tuples:
        return lister.list_tuple_rules(model.tuples)
    return concatenate_lazily([lister.list_decision_rules(decision) for decision in model.decisions])


def collect_supporting_values(model: ModelData, decision: Decision) -> dict[str, Value]:
    """Return the values of `model` that a reader needs in addition to the rules of `decision`."""
    alternatives = list_alternatives(model.values, decision)
    source = alternatives.source
    if source is None:
        return {} if is_readable_by_class(alternatives) else select_required_values(model.values, decision.scores)
    if isinstance(source, Tree):
        conditions = list(source.arrays.other_conditions.values())
    else:
        conditions = [condition for clause in flatten_clauses(source.clauses) for condition in clause.conditions]
    refs = collect_refs(expand_linear_scores(model.values, condition) for condition in conditions)
    return select_required_values(model.values, refs)


def is_hidden_value(name: str) -> bool:
    """Return whether `name` has a leading underscore, which marks an intermediate value of `Decision.formulas`."""
    return name.rpartition(": ")[2].startswith("_")


def is_readable_by_class(alternatives: Alternatives) -> bool:
    """Return whether `alternatives` can be printed as rules: they are leaves, clauses or linear inequalities."""
    if alternatives.source is not None:
        return True
    return all(isinstance(condition, Inequality) for condition in alternatives.regions[0])


def iter_rules(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Yield `rules` and their exceptions in pre-order."""
    for rule in rules:
        yield rule
        yield from iter_rules(rule.exceptions)


def collect_definitions(conditions: Iterable[Condition], definitions: dict[str, AllOf]) -> None:
    """Add to `definitions` each named condition within `conditions` that tests only features."""
    for condition in conditions:
        if isinstance(condition, AllOf) and condition.name not in definitions:
            collect_definitions(condition.conditions, definitions)
            if condition.name and not collect_refs(condition.conditions):
                definitions[condition.name] = condition


def measure_size(model: ModelData, rules: Sequence[Rule]) -> Size:
    """Return the size of `model`, whose rules are `rules`. A named condition's definition is counted once."""
    features = {feature.name: feature for feature in model.features}
    definitions: dict[str, AllOf] = {}
    value_counts: Counter[int] = Counter()
    for rule in iter_rules(rules):
        collect_definitions(rule.conditions, definitions)
        value_counts.update(_iter_value_counts(features, rule.conditions))
    for definition in definitions.values():
        value_counts.update(_iter_value_counts(features, definition.conditions))
    if not model.tuples:
        for decision in model.decisions:
            supporting_values = collect_supporting_values(model, decision).values()
            value_counts[1] += sum(isinstance(value, Linear) for value in supporting_values)
    return Size(len(rules), value_counts.total(), sum(value_counts.elements()))


def _iter_value_counts(features: dict[str, Feature], conditions: Iterable[Condition]) -> Iterator[int]:
    """Yield the number of values in each printed condition of `conditions`."""
    for condition in conditions:
        if isinstance(condition, AllOf) and not condition.name:
            yield from _iter_value_counts(features, condition.conditions)
        elif isinstance(condition, Member) and not find_named_group(features[condition.feature], condition):
            labels, _ = choose_shorter_category_list(features[condition.feature], condition)
            yield max(1, len(labels))
        else:
            yield 1


class _RuleLister:
    def __init__(self, model: ModelData) -> None:
        self._model = model
        self._formatter = ConditionFormatter(model.features)

    def list_tuple_rules(self, tuples: Tuples) -> Sequence[Rule]:
        """Return one rule for each of the `tuples` of a join."""
        decisions = self._model.decisions
        alternatives = [list_alternatives(self._model.values, decision) for decision in decisions]
        region_lists = [entry.regions for entry in alternatives]
        class_arrays = [entry.classes for entry in alternatives]
        index_matrix = tuples.get_index_matrix(len(decisions))
        undecided = set(tuples.undecided)
        merge_regions = RegionMerger(self._formatter.features, region_lists)

        @cache
        def build_conclusion(class_indices: tuple[int, ...]) -> tuple[str, dict[str, Label | None]]:
            phrases = []
            predictions = {}
            for decision, class_index in zip(decisions, class_indices, strict=True):
                label = _get_label(decision, class_index)
                phrases.append(self._formatter.format_prediction(decision.target, label))
                predictions[decision.target.name] = label
            return format_list(phrases), predictions

        def build_rule(tuple_index: int) -> Rule:
            indices = index_matrix[tuple_index].tolist()
            conditions = tuples.simplified.get(tuple_index)
            if conditions is None:
                conditions = merge_regions(indices)
            if conditions is None:
                regions = [options[index] for options, index in zip(region_lists, indices, strict=True)]
                conditions = self._simplify_region(chain.from_iterable(regions))
            conclusion, predictions = build_conclusion(tuple(map(getitem, class_arrays, indices, strict=True)))
            is_undecided = tuple_index in undecided
            if is_undecided:
                conclusion += " (it is unknown whether any case meets this)"
            return Rule(conditions, conclusion, self._formatter, dict(predictions), undecided=is_undecided)

        return LazySequence(len(index_matrix), build_rule)

    def list_decision_rules(self, decision: Decision) -> Sequence[Rule]:
        """Return the rules that predict a class of `decision`, followed by those of its supporting values."""
        supporting_values = collect_supporting_values(self._model, decision)
        uses = _collect_sum_uses(supporting_values)
        value_rules = [self._list_value_rules(name, value, uses[name]) for name, value in supporting_values.items()]
        return concatenate_lazily([self._list_class_rules(decision), *value_rules])

    def _list_class_rules(self, decision: Decision) -> Sequence[Rule]:
        alternatives = list_alternatives(self._model.values, decision)
        outputs = get_outputs(alternatives.source) if alternatives.source else ()
        probability_refs = decision.probabilities or ()
        source_names = {ref.value for ref in probability_refs}
        outputs_are_probabilities = bool(outputs) and source_names == {decision.scores[0].value}
        outcome = find_outcome(decision)

        def build_rule(row: int, conditions: tuple[Condition, ...], counts: Counts | None) -> Rule:
            class_index = alternatives.classes[row]
            label = _get_label(decision, class_index)
            row_outputs = outputs[row] if outputs_are_probabilities else None
            probabilities = tuple(row_outputs[ref.column] for ref in probability_refs) if row_outputs else None
            conclusion = self._formatter.format_prediction(decision.target, label)
            if label is not None and counts and len(counts) == len(decision.classes) and sum(counts):
                rows = format_count(sum(counts), "row")
                if outcome and probabilities:
                    name = self._formatter.format_value(decision.target, decision.classes[outcome.class_index])
                    observed = f"{counts[outcome.class_index]:,} of {rows} were {name}"
                    conclusion += f", with a risk of {outcome.format_comparison(probabilities)} ({observed})"
                else:
                    verb = "agrees" if decision.mimics else "right"
                    conclusion += f" ({verb} for {counts[class_index]:,} of {rows})"
            elif probabilities and probabilities[class_index] < 1:
                conclusion += f" (probability {format_number(probabilities[class_index], 3)})"
            return Rule(conditions, conclusion, self._formatter, {decision.target.name: label}, probabilities, counts)

        if alternatives.source:
            return self._list_table_rules(alternatives.source, build_rule)
        if is_readable_by_class(alternatives):
            return [build_rule(row, region, None) for row, region in enumerate(alternatives.regions)]
        return []

    def _list_value_rules(self, name: str, value: Value, uses: list[_SumUse]) -> Sequence[Rule]:
        if isinstance(value, Linear) and not is_hidden_value(name):
            return [Rule((), f"{name} is {self._formatter.format_linear(value)}", self._formatter)]
        if not isinstance(value, Tree | RuleSet):
            return []
        outputs = get_outputs(value)

        def build_rule(row: int, conditions: tuple[Condition, ...], counts: Counts | None) -> Rule:
            row_outputs = outputs[row]
            adds = tuple((use.sum_name, use.weight * row_outputs[use.column]) for use in uses) if row_outputs else ()
            conclusion = self._format_outputs(name, row_outputs, adds)
            return Rule(conditions, conclusion, self._formatter, counts=counts, adds=adds)

        return self._list_table_rules(value, build_rule)

    def _list_table_rules(self, value: Tree | RuleSet, build_rule: RuleFactory) -> Sequence[Rule]:
        if isinstance(value, RuleSet):
            return self._list_clause_rules(value.clauses, value.ordered, count(), build_rule)
        paths = list_leaf_paths(value)

        def build_leaf_rule(leaf: int) -> Rule:
            counts = value.counts[leaf] if value.counts else None
            return build_rule(leaf, self._simplify_region(paths[leaf]), counts)

        return LazySequence(len(paths), build_leaf_rule)

    def _list_clause_rules(
        self, clauses: tuple[Clause, ...], ordered: bool, row_counter: Iterator[int], build_rule: RuleFactory
    ) -> tuple[Rule, ...]:
        rules = []
        for index, clause in enumerate(clauses):
            conditions = tuple(expand_linear_scores(self._model.values, condition) for condition in clause.conditions)
            rule = build_rule(next(row_counter), conditions, clause.counts)
            exceptions = self._list_clause_rules(clause.exceptions, True, row_counter, build_rule)
            otherwise = index > 0 and (ordered or not clause.conditions)
            rules.append(replace(rule, exceptions=exceptions, otherwise=otherwise))
        return tuple(rules)

    def _simplify_region(self, conditions: Iterable[Condition]) -> tuple[Condition, ...]:
        expanded = (expand_linear_scores(self._model.values, condition) for condition in conditions)
        return simplify_conditions(self._formatter.features, expanded)

    def _format_outputs(self, name: str, outputs: Outputs | None, adds: tuple[tuple[str, float], ...]) -> str:
        if outputs is None:
            return f"{name} is undefined"
        if adds:
            visible_adds = [(sum_name, amount) for sum_name, amount in adds if amount] or adds[:1]
            phrases = [f"{format_number(amount, 4)} to {sum_name}" for sum_name, amount in visible_adds]
            return f"{name} adds {format_list(phrases)}"
        phrases = [
            f"{self._formatter.format_ref(Ref(name, column))} is {format_number(output, 4)}"
            for column, output in enumerate(outputs)
        ]
        return format_list(phrases)


def _get_label(decision: Decision, class_index: Any) -> Label | None:
    return None if class_index < 0 else decision.classes[class_index]


def _collect_sum_uses(values: dict[str, Value]) -> dict[str, list[_SumUse]]:
    uses = defaultdict(list)
    for name, value in values.items():
        if isinstance(value, Sum):
            for term, weight in value.get_weighted_terms():
                uses[term.value].append(_SumUse(name, term.column, weight / value.divisor))
    return uses
