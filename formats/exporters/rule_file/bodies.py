"""Format conditions as rule bodies, with helper atoms for those that no single literal can express."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ....rules import (
    AllOf,
    Condition,
    Cut,
    Decision,
    Feature,
    Inequality,
    Member,
    Missing,
    Model,
    Ref,
    RuleSet,
    Same,
    Score,
    Sum,
    Threshold,
    Tree,
)
from ....rules.analysis.linear import expand_linear_scores
from ....rules.analysis.paths import list_alternatives, list_leaf_paths
from ....rules.conditions import NEGATED_OPERATORS
from ....rules.text.formatting import format_number
from ....solver.language.label_terms import format_term
from ....solver.language.vocabulary import to_predicate_name
from .declarations import ScoreRegistry, format_name, format_value_reference, make_unsupported_error

_NEGATED_OPERATORS: dict[str, str] = {**NEGATED_OPERATORS, "=": "!=", "!=": "="}


class RuleBodyFormatter:
    """Formats the conditions of `model`, and registers their linear forms in `scores`."""

    def __init__(self, model: Model, scores: ScoreRegistry) -> None:
        self._model = model
        self._scores = scores
        self._features = {feature.name: feature for feature in model.features}
        self._helper_atoms: dict[Condition, str] = {}
        self.definitions: list[str] = []
        """The rules for the helper atoms."""

    def format_rule(
        self, head: str, conditions: Iterable[Condition], before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> str:
        """Return a rule for `head` whose body is the literals `before`, then `conditions`, then those `after`."""
        body = list(before)
        for condition in conditions:
            body += self._format_literals(expand_linear_scores(self._model.values, condition))
        body += after
        return f"{head} :- {', '.join(body)}." if body else f"{head}."

    def _format_literals(self, condition: Condition) -> list[str]:
        """Return literals whose conjunction is `condition`."""
        match condition:
            case Threshold():
                return [self._format_threshold(condition)]
            case Inequality(form, op, bound, if_missing):
                return [
                    _format_comparison(f"score({self._scores.get_name(form)})", op, format_number(bound), if_missing)
                ]
            case Missing(name, negated):
                atom = f"missing({format_name(name)})"
                return [f"not {atom}" if negated else atom]
            case Member(name, labels, negated, if_missing) if len(labels) == 1 or (negated and labels):
                value = format_value_reference(name)
                op = "!=" if negated else "="
                return [_format_comparison(value, op, format_term(label), if_missing) for label in labels]
            case Same(first, second, _, negated, if_missing) if self._covers_common_categories(condition):
                op = "!=" if negated else "="
                return [
                    _format_comparison(format_value_reference(first), op, format_value_reference(second), if_missing)
                ]
            case Score(added, op, 0, False, Ref() as subtracted) if isinstance(self._model.values[added.value], Sum):
                elements = [*self._format_votes(added, 1), *self._format_votes(subtracted, -1)]
                return [f"#sum {{ {'; '.join(elements)} }} {op} 0"]
            case AllOf(conjuncts, False, None):
                return [literal for conjunct in conjuncts for literal in self._format_literals(conjunct)]
            case AllOf(negated=True) | Same(negated=True) | Member(negated=True):
                return [f"not {self._define_helper_atom(~condition)}"]
            case _:
                return [self._define_helper_atom(condition)]

    def _format_threshold(self, threshold: Threshold) -> str:
        feature = self._features[threshold.feature]
        if feature.kind == "date":
            round_to_day = math.floor if threshold.op in ("<=", ">") else math.ceil
            bound = format_term(str(feature.decode(round_to_day(threshold.bound))))
        else:
            bound = format_number(threshold.bound)
        return _format_comparison(format_value_reference(feature.name), threshold.op, bound, threshold.blank)

    def _covers_common_categories(self, equality: Same) -> bool:
        first_categories = set(self._features[equality.feature].categories)
        return set(equality.values) == first_categories.intersection(self._features[equality.other].categories)

    def _format_votes(self, total: Ref, weight: int) -> Iterator[str]:
        """Yield a #sum element with `weight` for each vote that `total` counts, as in a one-vs-one SVM."""
        vote_sum = self._model.values[total.value]
        if not isinstance(vote_sum, Sum) or vote_sum != Sum(vote_sum.terms):
            raise make_unsupported_error(self._model.decision)
        for term_index, term in enumerate(vote_sum.terms):
            tree = self._model.values[term.value]
            if not isinstance(tree, Tree) or any(not leaf or leaf[term.column] not in (0, 1) for leaf in tree.leaves):
                raise make_unsupported_error(self._model.decision)
            for path, leaf in zip(list_leaf_paths(tree), tree.leaves, strict=True):
                if leaf and leaf[term.column]:
                    yield f"{weight}, {term_index}: {self._define_helper_atom(AllOf(path))}"

    def _define_helper_atom(self, condition: Condition) -> str:
        """Return an atom that is equivalent to `condition`, and add its rules on first use."""
        if condition in self._helper_atoms:
            return self._helper_atoms[condition]
        subject = getattr(condition, "feature", None) or getattr(condition, "name", None) or "test"
        atom = f"{to_predicate_name(subject)}_{len(self._helper_atoms) + 1}"
        self._helper_atoms[condition] = atom
        rules = [self.format_rule(atom, body) for body in self._list_disjuncts(condition)]
        if isinstance(condition, Member) and len(condition.values) > 1:
            pool = "; ".join(map(format_term, condition.values))
            rules[: len(condition.values)] = [f"{atom} :- {format_value_reference(condition.feature)} = ({pool})."]
        self.definitions += rules or [f"{atom} :- #false."]
        return atom

    def _list_disjuncts(self, condition: Condition) -> list[tuple[Condition, ...]]:
        """Return conjunctions whose disjunction is `condition`."""
        disjuncts: list[tuple[Condition, ...]]
        match condition:
            case Member(name, labels, _, if_missing):
                disjuncts = [(Member(name, (label,)),) for label in labels]
                if if_missing:
                    disjuncts.append((Missing(name),))
                return disjuncts
            case Same(first, second, labels, _, if_missing):
                disjuncts = [(Member(first, (label,)), Member(second, (label,))) for label in labels]
                if if_missing:
                    disjuncts += [(Missing(first),), (Missing(second),)]
                return disjuncts
            case AllOf(conjuncts):
                return [conjuncts]
            case Score(of=ref, minus=None) if isinstance(self._model.values[ref.value], Tree | RuleSet):
                cut = Cut(ref, condition.bound, condition.op in (">=", "<"), int(condition.op in (">", ">=")))
                alternatives = list_alternatives(self._model.values, Decision(Feature("", "category", (0, 1)), cut))
                true_classes = (1, -1) if condition.blank else (1,)
                pairs = zip(alternatives.regions, alternatives.classes, strict=True)
                return [region for region, class_index in pairs if class_index in true_classes]
        raise make_unsupported_error(self._model.decision)


def _format_comparison(left: str, op: str, right: str, true_if_missing: bool) -> str:
    """Return `left op right`. It is false for a missing value, so `true_if_missing` negates the opposite comparison."""
    return f"not {left} {_NEGATED_OPERATORS[op]} {right}" if true_if_missing else f"{left} {op} {right}"
