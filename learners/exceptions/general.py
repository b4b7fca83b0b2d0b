"""A view of any model as general rules, to which exceptions can be added."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...rules import (
    AllOf,
    Clause,
    Condition,
    Cut,
    Function,
    Largest,
    Member,
    Missing,
    Model,
    Ref,
    RuleSet,
    Threshold,
    Tree,
    Value,
)
from ...rules.analysis.domains import Box
from ...rules.analysis.paths import list_alternatives, list_leaf_paths
from ...rules.builder import ValueBuilder, make_column_refs
from ...rules.common.arrays import BoolArray, FloatArray, IntArray
from ...rules.disclosure import MIN_PEOPLE, Groups, count_people, round_shares
from ...rules.ir.lowering import Lowering
from ...rules.runtime.scorer import Scorer
from ...rules.text.formatting import ConditionFormatter, format_count, format_list
from ...rules.text.rules import iter_rules
from ...rules.values import Outputs
from ..thresholds import round_probabilities
from .corrections import add_shifted_probabilities, build_class_conditions, shift_probabilities

_MAX_RULES = 50
"""A model with more rules has one general rule for each predicted class instead."""

type _ClauseBuilder = Callable[[int, Clause, Clause], list[Clause]]
"""Returns the clauses for an addition, given its index, the parent clause, and a clause with its probabilities."""


class GeneralRule(NamedTuple):
    """A set of the model's parts that predict the class `label`."""

    label: int
    parts: tuple[int, ...]
    """The indices of one rule or of all rules of one class or, for a model without rules, the class index."""
    premise: str


class AddedException(NamedTuple):
    """An exception to add to the rule `general`."""

    general: GeneralRule
    conditions: tuple[Condition, ...]
    label: int
    probabilities: Outputs
    mask: BoolArray
    """The searched rows that it decides."""
    shifts: Outputs | None = None
    """If set, these are added to the model's log probabilities, instead of predicting `label` with `probabilities`."""


class GeneralRules:
    """The general rules of `model`: its own rules if it is a small tree or rule set, else its predicted classes."""

    def __init__(self, model: Model) -> None:
        decision = model.decision
        class_count = len(decision.classes)
        alternatives = list_alternatives(model.values, decision)
        self._model = model
        self._value_name = decision.scores[0].value
        is_argmax = decision.choice == Largest(make_column_refs(self._value_name, class_count))
        has_single_value = is_argmax and decision.probabilities in (None, decision.scores)
        self._source = alternatives.source if has_single_value and len(alternatives.classes) <= _MAX_RULES else None
        part_labels = alternatives.classes.tolist() if self._source else list(range(class_count))

        self.rules: list[GeneralRule] = []
        if self._source:
            premises = _format_premises(model)
            for part, label in enumerate(part_labels):
                if label >= 0:
                    self.rules.append(GeneralRule(label, (part,), premises[part]))
        for label in range(class_count):
            parts = tuple(part for part, part_label in enumerate(part_labels) if part_label == label)
            if len(parts) > 1 or not self._source:
                self.rules.append(GeneralRule(label, parts, f"the model predicts {self._format_class(label)}"))
        self.all_parts = tuple(part for part, label in enumerate(part_labels) if label >= 0)

    @property
    def has_rules(self) -> bool:
        """Whether exceptions are added to the model's own rules, and not to a wrapper around it."""
        return self._source is not None

    def assign_parts(self, matrix: FloatArray) -> IntArray:
        """Return the part of the model that decides each encoded row of `matrix`, or -1."""
        model = self._model
        scorer = model.class_scorer
        if self._source:
            clauses = _map_clauses(self._list_clauses(), lambda part, clause: replace(clause, outputs=(float(part),)))
            lowering = Lowering(model.features, model.values | {self._value_name: RuleSet(clauses)})
            slot = lowering.get_slot(Ref(self._value_name))
            scorer = Scorer(lowering.build_program(), [slot])
        return np.nan_to_num(scorer.score_encoded(matrix)[0], nan=-1).astype(np.intp)

    def with_exceptions(
        self, additions: Sequence[AddedException], parts: IntArray, labels: IntArray, groups: Groups, costs: FloatArray
    ) -> Model:
        """Return the model with `additions`, in order. `parts`, `labels` and `groups` describe the searched rows.

        Where probabilities are shifted, a wrapper predicts the class with the largest probability times its `costs`.
        """
        model = self._model
        class_count = len(model.classes)
        features = {feature.name: feature for feature in model.features}

        withheld = _find_withheld_counts(additions, np.where(labels < class_count, parts, -1), groups)
        probabilities = [addition.probabilities for addition in additions]
        for index in {index for index, _ in withheld}:
            # Exact probabilities would disclose an exception's total counts, and so the withheld ones.
            probabilities[index] = round_probabilities(round_shares(np.array(probabilities[index])))

        def add_exceptions(part: int, clause: Clause, build_clauses: _ClauseBuilder) -> Clause:
            exceptions = list(clause.exceptions)
            for index, addition in enumerate(additions):
                if part not in addition.general.parts:
                    continue
                mask = addition.mask & (parts == part)
                if mask.any() or Box(features, (*clause.conditions, *addition.conditions)).is_possible:
                    counts = np.bincount(labels[mask], minlength=class_count)[:class_count].tolist()
                    stored_counts = tuple(counts) if sum(counts) and (index, part) not in withheld else None
                    exception = Clause(addition.conditions, probabilities[index], (), stored_counts)
                    exceptions += build_clauses(index, clause, exception)
            return replace(clause, exceptions=tuple(exceptions))

        if not self._source:
            return self._wrap_model(additions, add_exceptions, costs)

        def build_nested_clauses(index: int, parent: Clause, exception: Clause) -> list[Clause]:
            shifts = additions[index].shifts
            if shifts is None:
                return [exception]
            shifted = shift_probabilities(np.array(parent.outputs)[:, None], shifts)
            return [replace(exception, outputs=round_probabilities(shifted[:, 0]))]

        # Overlapping rules may now disagree, so they need an order. Only a tree's rules are known to be disjoint.
        is_tree = isinstance(self._source, Tree)
        clauses = _map_clauses(self._list_clauses(), partial(add_exceptions, build_clauses=build_nested_clauses))
        rules = RuleSet(clauses, ordered=not is_tree)
        decision = replace(model.decision, method="set of rules with exceptions") if is_tree else model.decision
        return Model(model.features, model.values | {self._value_name: rules}, (decision,))

    def _wrap_model(
        self,
        additions: Sequence[AddedException],
        add_exceptions: Callable[[int, Clause, _ClauseBuilder], Clause],
        costs: FloatArray,
    ) -> Model:
        """Return the model wrapped in one rule for each predicted class, with `add_exceptions` applied to each."""
        decision = self._model.decision
        class_count = len(decision.classes)
        builder = ValueBuilder(dict(self._model.values))
        class_names = [self._format_class(label) for label in range(class_count)]
        class_conditions = {}
        for index, addition in enumerate(additions):
            if addition.shifts is not None:
                factors = costs * np.exp(addition.shifts)
                class_conditions[index] = build_class_conditions(builder, decision, factors, class_names)

        def build_class_clauses(index: int, parent: Clause, exception: Clause) -> list[Clause]:
            addition = additions[index]
            if addition.shifts is None:
                return [replace(exception, outputs=_encode_one_hot(addition.label, class_count))]
            parent_shift = addition.shifts[int(np.argmax(parent.outputs or ()))]
            clauses = []
            for label, condition in enumerate(class_conditions[index]):
                if addition.shifts[label] > parent_shift:
                    clauses.append(Clause((*addition.conditions, condition), _encode_one_hot(label, class_count)))
            # The rest of the subgroup keeps its class, and later exceptions must not apply to it.
            return [*clauses, Clause(addition.conditions, parent.outputs)]

        def build_probability_clauses(index: int, _: Clause, exception: Clause) -> list[Clause]:
            return [exception if additions[index].shifts is None else Clause(exception.conditions, None)]

        def build_shift_clauses(index: int, _: Clause, exception: Clause) -> list[Clause]:
            return [Clause(exception.conditions, additions[index].shifts)]

        def add_wrapper(name: str, build_clauses: _ClauseBuilder, one_hot: bool = False) -> Ref:
            clauses = []
            for label in range(class_count):
                outputs = _encode_one_hot(label, class_count) if one_hot else None
                clause = Clause((self._build_prediction_condition(label),), outputs)
                clauses.append(add_exceptions(label, clause, build_clauses))
            return builder.add_value(name, RuleSet(tuple(clauses), ordered=False))

        wrapper = add_wrapper("with exceptions", build_class_clauses, one_hot=True)
        scores = make_column_refs(wrapper.value, class_count)
        if isinstance(decision.choice, Cut):
            choice = Cut(scores[decision.choice.above], 0.5, above=decision.choice.above)
        else:
            choice = Largest(scores)
        probabilities = decision.probabilities
        if probabilities:
            alternatives = []
            if len(class_conditions) < len(additions):
                overrides = add_wrapper("exceptions", build_probability_clauses)
                alternatives.append(make_column_refs(overrides.value, class_count))
            if class_conditions:
                shifts = add_wrapper("log-odds corrections", build_shift_clauses)
                alternatives.append(add_shifted_probabilities(builder, probabilities, shifts))
            refs = []
            for label, arguments in enumerate(zip(*alternatives, probabilities, strict=True)):
                value = Function("coalesce", arguments)
                refs.append(builder.add_value(f"probability of {self._format_class(label)}", value))
            probabilities = tuple(refs)
        # As in a repair in place, a model that already decides by a rule set keeps its description.
        is_rule_set = isinstance(self._model.values[self._value_name], RuleSet)
        method = decision.method if is_rule_set else f"{decision.method} with exceptions"
        notes = (*decision.notes, *(self._describe_shifts(additions[index]) for index in class_conditions))
        decision = replace(decision, choice=choice, probabilities=probabilities, method=method, sources=(), notes=notes)
        return Model(self._model.features, builder.values, (decision,))

    def _describe_shifts(self, addition: AddedException) -> str:
        """Return a sentence with the odds factors of `addition`, which the printed rules do not show."""
        factors = []
        for label, shift in enumerate(addition.shifts or ()):
            if shift:
                factors.append(f"of {self._format_class(label)} are multiplied by {math.exp(shift):.3g}")
        conditions = ConditionFormatter(self._model.features).format_conditions(addition.conditions)
        return f"Where {conditions}, and no earlier exception applies, the odds {format_list(factors or ['stay'])}."

    def _build_prediction_condition(self, label: int) -> AllOf:
        """Return a condition that holds where the model predicts `label`, named differently after each repair."""
        repair_count = sum(map(_is_repair_wrapper, self._model.values.values()))
        subject = f"the model after {format_count(repair_count, 'repair')}" if repair_count else "the original model"
        conditions = self._model.decision.get_class_conditions(label)
        return AllOf(conditions, name=f"{subject} predicts {self._format_class(label)}")

    def _list_clauses(self) -> tuple[Clause, ...]:
        """Return the clauses of the model's rule set, or one clause for each leaf of its tree."""
        source = self._source
        if not isinstance(source, Tree):
            return source.clauses if source else ()
        features = {feature.name: feature for feature in self._model.features}
        leaf_counts = source.counts or (None,) * len(source.leaves)
        clauses = []
        for path, outputs, counts in zip(list_leaf_paths(source), source.leaves, leaf_counts, strict=True):
            # A box drops other conditions that only matter outside a proof's domain, where predictions must not change.
            mergeable = [condition for condition in path if isinstance(condition, Threshold | Member | Missing)]
            others = [condition for condition in path if condition not in mergeable]
            clauses.append(Clause((*Box(features, mergeable).to_conditions(), *others), outputs, (), counts))
        return tuple(clauses)

    def _format_class(self, label: int) -> str:
        return ConditionFormatter().format_value(self._model.decision.target, self._model.classes[label])


def _is_repair_wrapper(value: Value) -> bool:
    """Return whether `value` has the structure of the deciding rule set that `_wrap_model` adds."""
    if not isinstance(value, RuleSet) or value.ordered:
        return False
    for label, clause in enumerate(value.clauses):
        has_one_named_condition = len(clause.conditions) == 1 and isinstance(clause.conditions[0], AllOf)
        if not has_one_named_condition or clause.outputs != _encode_one_hot(label, len(value.clauses)):
            return False
    return True


def _find_withheld_counts(additions: Sequence[AddedException], parts: IntArray, groups: Groups) -> set[tuple[int, int]]:
    """Return the pairs of an index in `additions` and a part whose counts would isolate too few people.

    The searched rows may be those that the part's own counts come from, so the remainder must be large enough too.
    """
    withheld = set()
    remainder = np.ones(len(parts), np.bool_)
    for index, addition in enumerate(additions):
        for part in addition.general.parts:
            in_part = parts == part
            mask = addition.mask & in_part
            sizes = (count_people(groups, mask), count_people(groups, remainder & in_part & ~mask))
            if any(0 < size < MIN_PEOPLE for size in sizes) and sizes[0]:
                withheld.add((index, part))
            else:
                remainder &= ~mask
    return withheld


def _encode_one_hot(label: int, class_count: int) -> Outputs:
    return tuple(float(index == label) for index in range(class_count))


def _format_premises(model: Model) -> list[str]:
    """Return a phrase for when each rule and exception of `model` decides, in reading order."""
    premises = []
    for number, general_rule in enumerate(model.rules()[:_MAX_RULES], 1):
        for rule in iter_rules([general_rule]):
            conditions = rule.formatter.format_conditions(rule.conditions)
            phrases = ["no earlier rule applies"] if rule.otherwise else []
            if conditions:
                phrases.append(conditions)
            if rule is not general_rule:
                premises.append(f"rule {number} gives way to its exception for {conditions or 'all cases'}")
            elif phrases:
                qualifier = ", less its exceptions" if rule.exceptions else ""
                premises.append(f"{' and '.join(phrases)} (rule {number}{qualifier})")
            elif rule.exceptions:
                premises.append(f"none of rule {number}'s exceptions applies")
            else:
                premises.append("any case is given")
    return premises


def _map_clauses(clauses: tuple[Clause, ...], transform: Callable[[int, Clause], Clause]) -> tuple[Clause, ...]:
    """Return `clauses` with `transform(index, clause)` applied at every depth, where `index` is in reading order."""
    indices = count()

    def map_clause(clause: Clause) -> Clause:
        index = next(indices)
        exceptions = tuple(map(map_clause, clause.exceptions))
        return transform(index, replace(clause, exceptions=exceptions))

    return tuple(map(map_clause, clauses))
