"""Adding the sources' scores as model values, without the sources that abstain."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from ...rules import Clause, Feature, Function, Linear, Points, Ref, RuleSet, Score, Source, Sum, Tree, Value
from ...rules.analysis.linear import add_linear_forms, get_linear_form
from ...rules.analysis.source_sums import ALWAYS_EXCEEDED_BOUND
from ...rules.builder import ValueBuilder
from ...rules.operations import OPERATIONS
from ...rules.values import Outputs, get_outputs
from .scores import AffineScores

type Term = tuple[float, Ref]
type Causes = set[Hashable]
"""What may leave a value undefined. A cause that is certain to do so is equal wherever it occurs."""

_ZERO_NAME = "nothing"


class ScoreSumBuilder(ValueBuilder):
    """Adds sums of the scores of `sources` to `values`. The linear parts of each sum are folded into one form."""

    def __init__(self, features: Sequence[Feature], values: dict[str, Value], sources: Sequence[Source]) -> None:
        super().__init__(values)
        self._features = {feature.name: feature for feature in features}
        self._sources = sources

    def add_totals(
        self, names: Sequence[str], source_scores: Sequence[AffineScores], extra_forms: Sequence[Linear] = ()
    ) -> tuple[tuple[Ref, ...], Ref | None]:
        """Add, under each of `names`, the sum of that score of every source and of that form in `extra_forms`.

        A source that abstains adds 0, and the sums are undefined where all do.

        Returns:
            The sums and, if any source may abstain, the total weight of those that do not.
        """
        causes = [self._collect_score_causes(scores) for scores in source_scores]
        # Where every source is undefined for one cause, a plain sum is undefined too.
        shared_causes = set.intersection(*causes)
        may_abstain = [bool(source_causes - shared_causes) for source_causes in causes]
        terms: list[list[Term]] = [[] for _ in names]
        offsets = np.zeros(len(names))
        for source, scores, is_optional in zip(self._sources, source_scores, may_abstain, strict=True):
            if isinstance(scores.inputs, Tree | RuleSet):
                table = self.add_value(source.name, _replace_outputs(scores.inputs, scores))
                for column, sum_terms in enumerate(terms):
                    sum_terms.append((1.0, Ref(table.value, column)))
                continue
            for column, sum_terms in enumerate(terms):
                parts = list(zip(scores.matrix[column].tolist(), scores.inputs, strict=True))
                offset = float(scores.offset[column])
                if is_optional:
                    part = self.add_sum(f"{source.name}'s part of {names[column]}", parts, offset)
                    sum_terms.append((1.0, self._add_zero_if_undefined(part)))
                else:
                    sum_terms += [(weight, ref) for weight, ref in parts if weight or shared_causes]
                    offsets[column] += offset

        answering_weight = self._add_answering_weight(may_abstain) if any(may_abstain) else None
        if answering_weight and all(may_abstain):
            has_answer = Clause((Score(answering_weight, ">", 0.0),), (0.0,))
            guard = self.add_value("some source answers", RuleSet((has_answer,)))
            terms = [[*sum_terms, (1.0, guard)] for sum_terms in terms]
        totals = []
        for column, name in enumerate(names):
            extra_form = extra_forms[column] if extra_forms else None
            totals.append(self.add_sum(name, terms[column], float(offsets[column]), extra_form))
        return tuple(totals), answering_weight

    def add_sum(self, name: str, terms: Sequence[Term], offset: float = 0.0, extra_form: Linear | None = None) -> Ref:
        """Add the weighted sum of `terms`, plus `offset` and `extra_form`, under `name`."""
        forms = [] if extra_form is None else [(1.0, extra_form)]
        other_terms: list[Term] = []
        for weight, ref in terms:
            form = get_linear_form(self.values, ref)
            if form is None:
                other_terms.append((weight, ref))
            else:
                forms.append((weight, form))
        linear_part = add_linear_forms(forms, offset)
        if not other_terms:
            return self.add_value(name, linear_part)
        sum_offset = linear_part.offset
        if linear_part.terms:
            other_terms.append((1.0, self.add_value(f"linear part of {name}", linear_part)))
            sum_offset = 0.0
        weights, refs = zip(*other_terms, strict=True)
        return self.add_value(name, Sum(refs, None if set(weights) == {1.0} else weights, sum_offset))

    def _add_zero_if_undefined(self, ref: Ref) -> Ref:
        if _ZERO_NAME not in self.values:
            self.add_value(_ZERO_NAME, Sum(()))
        return self.add_value(f"{ref.value}, or 0", Function("coalesce", (ref, Ref(_ZERO_NAME))))

    def _add_answering_weight(self, may_abstain: list[bool]) -> Ref:
        """Add the total weight of the sources that do not abstain on a row."""
        terms = []
        constant_weight = 0.0
        for source, is_optional in zip(self._sources, may_abstain, strict=True):
            if not is_optional:
                constant_weight += source.weight
                continue
            are_defined = tuple(Score(score, ">=", ALWAYS_EXCEEDED_BOUND) for score in source.decision.scores)
            indicator = RuleSet((Clause(are_defined, (1.0,)), Clause((), (0.0,))))
            terms.append((source.weight, self.add_value(f"{source.name} answers", indicator)))
        return self.add_sum("weight of the sources that answer", terms, constant_weight)

    def _collect_score_causes(self, scores: AffineScores) -> Causes:
        if isinstance(scores.inputs, Tree | RuleSet):
            return _collect_table_causes(scores.inputs)
        cache: dict[str, Causes] = {}
        return set().union(*(self._collect_causes(ref.value, cache) for ref in scores.inputs))

    def _collect_causes(self, name: str, cache: dict[str, Causes]) -> Causes:
        """Return what may leave the value `name` undefined."""
        if name not in cache:
            match value := self.values[name]:
                case Linear():
                    cache[name] = set(self._iter_linear_causes(value))
                case Tree() | RuleSet():
                    cache[name] = _collect_table_causes(value)
                case Sum(terms):
                    cache[name] = set().union(*(self._collect_causes(ref.value, cache) for ref in terms))
                case Function(_, arguments):
                    argument_causes = [self._collect_causes(ref.value, cache) for ref in arguments]
                    cache[name] = _combine_argument_causes(value, argument_causes)
        return cache[name]

    def _iter_linear_causes(self, form: Linear) -> Iterator[Hashable]:
        for term in form.terms:
            feature = self._features[term.feature]
            if term.blank is None and not feature.rejects_blank:
                yield term.feature
            if isinstance(term, Points) and term.other is None:
                listed = frozenset(label for label, _ in term.points)
                if not (feature.rejects_unseen and listed >= set(feature.categories)):
                    yield term.feature, listed


def _combine_argument_causes(function: Function, argument_causes: list[Causes]) -> Causes:
    operation = OPERATIONS[function.operation]
    if operation.is_partial:
        return {object()}
    if operation.undefined_if == "any":
        return set().union(*argument_causes)
    quantifier = all if operation.undefined_if == "all" else any
    return {object()} if quantifier(argument_causes) else set()


def _collect_table_causes(table: Tree | RuleSet) -> Causes:
    lacks_default = isinstance(table, RuleSet) and all(clause.conditions for clause in table.clauses)
    return {object()} if lacks_default or None in get_outputs(table) else set()


def _replace_outputs(table: Tree | RuleSet, scores: AffineScores) -> Tree | RuleSet:
    """Return the rules of `table` with `scores` as their outputs, and with 0 where they abstain."""
    outputs = map(tuple, np.nan_to_num(scores.matrix.T + scores.offset).tolist())
    if isinstance(table, Tree):
        return replace(table, leaves=tuple(outputs), counts=None)
    clauses = _replace_clause_outputs(table.clauses, outputs)
    if all(clause.conditions for clause in clauses):
        clauses += (Clause((), (0.0,) * len(scores.offset)),)
    return RuleSet(clauses)


def _replace_clause_outputs(clauses: tuple[Clause, ...], outputs: Iterator[Outputs]) -> tuple[Clause, ...]:
    return tuple(
        Clause(clause.conditions, next(outputs), _replace_clause_outputs(clause.exceptions, outputs))
        for clause in clauses
    )
