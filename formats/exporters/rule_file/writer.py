"""Assemble a rule file from a model's declarations and rules."""

from collections.abc import Iterable, Iterator, Sequence

from ....rules import Clause, Condition, Cut, Member, Missing, Model, RuleSet, Threshold, Tree, as_model
from ....rules.analysis.domains import Box, simplify_conditions
from ....rules.analysis.linear import get_linear_form
from ....rules.analysis.paths import list_alternatives
from ....rules.analysis.risk_scores import RiskScore, parse_risk_score
from ....rules.text.description import format_headline, list_caveats
from ....rules.values import get_outputs
from ....solver.language.label_terms import format_term
from ....solver.language.vocabulary import to_predicate_name
from .bodies import RuleBodyFormatter
from .declarations import ScoreRegistry, format_feature_facts, format_metadata_facts, format_name


def to_rules(model: object) -> str:
    """Return `model`, which is a tree, a rule set, a risk score or a linear model, as the text of a rule file."""
    return _RuleFileWriter(as_model(model)).format_file()


class _RuleFileWriter:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._decision = model.decision
        self._features = {feature.name: feature for feature in model.features}
        self._predicate = to_predicate_name(self._decision.target.name)
        self._scores = ScoreRegistry(model)
        self._bodies = RuleBodyFormatter(model, self._scores)

    def format_file(self) -> str:
        decision = self._decision
        source, class_indices, regions = list_alternatives(self._model.values, decision)
        # Formatting the rules registers the scores and helper atoms that they use.
        if source:
            rules = list(self._format_table_rules(source, class_indices.tolist(), regions))
        elif risk_score := parse_risk_score(self._model):
            rules = list(self._format_risk_score(risk_score))
        else:
            rules = list(self._format_score_rules())
        description = "\n".join([format_headline(decision), *list_caveats(decision)])
        sections = [
            [f"% {line}" for line in description.splitlines()],
            list(map(format_feature_facts, self._model.features)),
            list(self._format_target_facts()),
            *self._scores.format_facts(),
            rules,
            self._bodies.definitions,
        ]
        return "\n\n".join("\n".join(section) for section in sections if section) + "\n"

    def _format_target_facts(self) -> Iterator[str]:
        target = self._decision.target
        yield f"target({format_name(target.name)})."
        yield f"class({'; '.join(map(format_term, self._decision.classes))})."
        if target.name not in self._features:
            yield from format_metadata_facts(target)
        for mimicry in self._decision.mimics:
            yield f"surrogate_of({format_term(mimicry.source)}, {float(mimicry.agreement)!r}, {mimicry.rows})."

    def _format_table_rules(
        self, source: Tree | RuleSet, class_indices: list[int], regions: Sequence[tuple[Condition, ...]]
    ) -> Iterator[str]:
        """Yield the rules for `source`, whose leaves or clauses have `class_indices` and `regions`."""
        probability_refs = self._decision.probabilities or ()
        if any(ref.value != self._decision.scores[0].value for ref in probability_refs):
            yield from self._scores.format_links(with_choice=False)
            probability_refs = ()
        heads = []
        for class_index, outputs in zip(class_indices, get_outputs(source), strict=True):
            probabilities = [outputs[ref.column] for ref in probability_refs] if outputs else []
            heads.append(None if class_index < 0 else self._format_head(class_index, probabilities))
        if isinstance(source, RuleSet):
            yield from self._format_clauses(source.clauses, iter(heads), None, [])
            return
        for head, region in zip(heads, regions, strict=True):
            if head:
                yield self._bodies.format_rule(head, self._merge_conditions(region))

    def _format_head(self, class_index: int, probabilities: Sequence[float] = ()) -> str:
        arguments = [format_term(self._decision.classes[class_index])]
        if len(probabilities) == 2 and abs(sum(probabilities) - 1) < 1e-15:
            arguments.append(repr(probabilities[class_index]))
        elif probabilities:
            arguments.append(repr(tuple(probabilities)))
        return f"{self._predicate}({', '.join(arguments)})"

    def _merge_conditions(self, path: Sequence[Condition]) -> list[Condition]:
        """Merge the single-feature tests in `path`. That is exact even for values outside the features' domains."""
        feature_tests = _select_feature_tests(path)
        other_conditions = [condition for condition in path if condition not in feature_tests]
        return [*simplify_conditions(self._features, feature_tests), *other_conditions]

    def _format_clauses(
        self,
        clauses: Sequence[Clause],
        heads: Iterator[str | None],
        parent_atom: str | None,
        parent_conditions: list[Condition],
    ) -> Iterator[str]:
        """Yield an atom's rule for each of `clauses`. Its exceptions and earlier overlapping clauses override it."""
        earlier_clauses: list[tuple[str, Clause]] = []
        for number, clause in enumerate(clauses, 1):
            atom = self._format_clause_atom(parent_atom, number)
            conditions = [*parent_conditions, *clause.conditions]
            overrides = [
                f"not {earlier_atom}"
                for earlier_atom, earlier_clause in earlier_clauses
                if self._is_satisfiable([*conditions, *earlier_clause.conditions])
            ]
            yield self._bodies.format_rule(atom, clause.conditions, [parent_atom] if parent_atom else [], overrides)
            if head := next(heads):
                exception_numbers = range(1, len(clause.exceptions) + 1)
                exceptions = [f"not {self._format_clause_atom(atom, child)}" for child in exception_numbers]
                yield self._bodies.format_rule(head, (), [atom, *exceptions])
            for line in self._format_clauses(clause.exceptions, heads, atom, conditions):
                yield f"    {line}"
            earlier_clauses.append((atom, clause))

    def _format_clause_atom(self, parent_atom: str | None, number: int) -> str:
        return f"{parent_atom}_unless_{number}" if parent_atom else f"{self._predicate}_rule_{number}"

    def _is_satisfiable(self, conditions: Iterable[Condition]) -> bool:
        """Return whether `conditions` may all hold, counting missing values, unseen categories and fractions."""
        domains = Box(self._features, _select_feature_tests(conditions)).domains
        return all(domain.allows_non_missing or domain.allows_missing for domain in domains.values())

    def _format_risk_score(self, score: RiskScore) -> Iterator[str]:
        """Yield a rule for the points of each item of `score`, their sum, and a rule for each total."""
        item_predicate = f"{self._predicate}_item"
        at_least = f"{self._predicate}_total_at_least"
        for number, item in enumerate(score.items, 1):
            yield self._bodies.format_rule(f"{item_predicate}({number}, {item.points})", [item.condition])
        totals = [outcome.total for outcome in score.outcomes]
        total = f"#sum {{ Points, Item : {item_predicate}(Item, Points) }}"
        yield f"{at_least}(N) :- N = 1..{totals[-1]}, {total} >= N."
        # This is redundant, but without it the proof that the rules are exclusive takes exponential time on loading.
        yield f"{at_least}(N - 1) :- {at_least}(N), N > 1."
        for index, outcome in enumerate(score.outcomes):
            bounds = [f"{at_least}({outcome.total})"] if index else []
            bounds += [f"not {at_least}({next_total})" for next_total in totals[index + 1 : index + 2]]
            yield self._bodies.format_rule(self._format_head(outcome.class_index, outcome.probabilities), (), bounds)

    def _format_score_rules(self) -> Iterator[str]:
        """Yield the links of a model that compares scores, and rules for its classes if the links cannot decide."""
        decision = self._decision
        choice = decision.choice
        has_custom_cut = isinstance(choice, Cut) and decision.threshold is None and (choice.bound or choice.inclusive)
        has_custom_choice = has_custom_cut or decision.class_weights is not None
        counts_votes = not decision.probabilities and get_linear_form(self._model.values, decision.scores[0]) is None
        links = [] if counts_votes else list(self._scores.format_links(with_choice=not has_custom_choice))
        yield from links
        if has_custom_choice or not links:
            for class_index in range(len(decision.classes)):
                conditions = decision.get_class_conditions(class_index)
                yield self._bodies.format_rule(self._format_head(class_index), conditions)


def _select_feature_tests(conditions: Iterable[Condition]) -> list[Condition]:
    return [condition for condition in conditions if isinstance(condition, Threshold | Member | Missing)]
