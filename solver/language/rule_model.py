"""Read a rule file as a model: a guideline, a table from a paper, or a published risk equation."""

import os
from difflib import get_close_matches

from clingo import Symbol, SymbolType
from msgspec.structs import replace

from ...rules import Clause, ConjoinError, Decision, Feature, Label, Largest, Mimicry, Model, Ref, RuleSet, Value
from ...rules.analysis.dependencies import select_required_values
from ...rules.builder import make_column_refs
from ...rules.values import Outputs
from ..problem import Deadline, GroundRule
from .compiler import GroundProgram, collect_statements
from .constraints import check_constraints
from .declarations import ARITIES, Declarations, get_declaration_name
from .emitter import ORIGIN, Site
from .label_terms import symbol_to_label
from .lexer import DECIMAL_COMMA_HINT
from .links import LINK_VALUE_NAMES, apply_threshold, build_link_decision
from .rule_audit import TargetRule, audit_rules
from .source import Node, Source, SourceLocation
from .strata import evaluate_body
from .symbolic import NEVER, ConditionAlgebra, get_conjuncts
from .terms import evaluate_number, format_symbol
from .vocabulary import Vocabulary, find_category_index, make_unknown_label_error, to_predicate_name

_PROBABILITY_SUM_TOLERANCE = 0.011
"""Published probabilities are often rounded to two decimals."""


def is_model_source(source: Source) -> bool:
    """Return whether `source` declares a target."""
    return any(get_declaration_name(Node(source, statement)) == "target" for statement in source.statements)


def read_rule_model(rules: str | os.PathLike[str] | Source, timeout: float | None = 60) -> Model:
    """Return the model that `rules` declares. Grounding and validation stop after `timeout` seconds."""
    source = Source.from_rules(rules)
    declarations = Declarations(collect_statements(source))
    if len(declarations.facts["target"]) != 1:
        raise ConjoinError(
            f"{source.name}: a rule file that is a model declares one target, as in target(drug), and its features, as "
            "in feature(age, integer). To ask questions with this file, use query."
        )
    return _RuleModelBuilder(declarations, Deadline(timeout)).build_model()


class _RuleModelBuilder:
    def __init__(self, declarations: Declarations, deadline: Deadline) -> None:
        self._facts = declarations.facts
        self._deadline = deadline
        (target_fact,) = self._facts["target"]
        self._target_location = target_fact.location
        target_name = target_fact.get_name(0)
        self._features, target = declarations.build_features(Feature(target_name, "category"))
        self._predicate = to_predicate_name(target_name)
        scores = declarations.build_scores()
        self._score_keys = {name: f"score {name}" if name in LINK_VALUE_NAMES else name for name in scores}
        score_values = {self._score_keys[name]: form for name, form in scores.items()}
        vocabulary = Vocabulary(self._features, score_values, scores=self._score_keys, target=self._predicate)
        self._program = GroundProgram(declarations.other_statements, vocabulary, deadline)
        self._check_unused_predicates()
        if not self._program.strata.is_stratified:
            raise self._target_location.make_error(
                "a rule file that is a model can have no choices and no recursion through negation"
            )
        self._problem, interpreter = self._program.build_problem({})
        self._values: dict[str, Value] = interpreter.values
        self._heads = {
            atom: symbol for arity in (1, 2) for symbol, atom in self._program.get_atoms((self._predicate, arity))
        }
        self._target_rules = self._collect_target_rules()
        self._target = replace(target, categories=self._collect_classes())

    def build_model(self) -> Model:
        check_constraints(self._program, self._problem, self._deadline)
        decision = self._build_decision()
        mimics = [
            Mimicry(fact.get_name(0), fact.get_number(1), int(fact.get_number(2)))
            for fact in self._facts["surrogate_of"]
        ]
        decision = replace(decision, mimics=tuple(mimics))
        values = select_required_values(self._values, [*decision.scores, *(decision.probabilities or ())])
        model = Model(tuple(self._features.values()), values, (decision,))
        try:
            _ = model.program  # Lowering validates the model.
        except ConjoinError as error:
            raise ConjoinError(f"{self._program.name}: {error}") from None
        return model

    def _build_decision(self) -> Decision:
        if self._facts["link"]:
            decision = build_link_decision(self._target, self._facts["link"], self._score_keys, self._values)
            for fact in self._facts["threshold"]:
                decision = apply_threshold(decision, fact, has_rules=bool(self._target_rules))
            return self._build_rule_decision(decision.probabilities) if self._target_rules else decision
        if self._target_rules:
            return self._build_rule_decision(None)
        raise self._target_location.make_error(
            f"no rule predicts {self._target.name}", f'Write one, as in {self._predicate}("yes") :- age > 60.'
        )

    def _check_unused_predicates(self) -> None:
        """Raise ConjoinError for a misspelled declaration or conclusion, which would be silently ignored."""
        registry = self._program.rewriter.atoms
        arities = ARITIES | {self._predicate: (1, 2)}
        for (name, arity), location in registry.defined.items():
            is_target = name == self._predicate and arity in (1, 2)
            if not location or is_target or (name, arity) in registry.used:
                continue
            if name in arities and arity in arities[name]:
                raise location.make_error("a declaration must be a fact", "Write it without conditions.")
            if name in arities:
                expected_counts = " or ".join(map(str, arities[name]))
                hint = DECIMAL_COMMA_HINT if arity > arities[name][0] else ""
                raise location.make_error(f"{name} takes {expected_counts} arguments", hint)
            if arity and (close_names := get_close_matches(name, arities, 1, 0.8)):
                raise location.make_error(f"nothing uses {name}/{arity}", f"Did you mean {close_names[0]!r}?")

    def _collect_target_rules(self) -> list[TargetRule]:
        """Return the rules of the target in source order."""
        program = self._program
        origins = {atom: program.get_site(symbol) for symbol, atom in program.get_atoms((ORIGIN, 1))}
        target_rules = []
        for head in self._heads:
            for rule in program.strata.rules_by_head[head]:
                origin = next(origins[literal] for literal in rule.body if literal in origins)
                target_rules.append(TargetRule(origin.location, self._sort_body(rule, origin)))
        return sorted(target_rules, key=lambda target_rule: target_rule.location.sort_key)

    def _sort_body(self, rule: GroundRule, origin: Site) -> GroundRule:
        """Return `rule` with its positive atoms first, then its tests in the order of `origin`, then negated atoms."""
        sites = self._program.rewriter.output.sites
        rank_by_site = {id(sites[site_index]): rank for rank, site_index in enumerate(origin.tests)}

        def get_rank(literal: int) -> int:
            site, _ = self._program.tests.get(abs(literal), (None, None))
            return rank_by_site.get(id(site), -1 if literal > 0 else len(rank_by_site))

        return rule._replace(body=tuple(sorted(rule.body, key=get_rank)))

    def _collect_classes(self) -> tuple[Label, ...]:
        labels = [fact.get_label(0) for fact in self._facts["class"]]
        if not labels:
            labels = [_get_class_label(self._heads[target_rule.head]) for target_rule in self._target_rules]
            labels += [fact.get_label(2) for fact in self._facts["link"]]
        return tuple(dict.fromkeys(labels))

    def _build_rule_decision(self, link_probabilities: tuple[Ref, ...] | None) -> Decision:
        """Return the decision of the target's rules. It has `link_probabilities` unless the rules state their own."""
        program = self._program
        class_count = len(self._target.categories)
        outputs = {
            rule.head[0]: self._parse_outputs(self._heads[rule.head[0]], location)
            for location, rule in self._target_rules
        }
        # If each predicted class is also the most probable one, the probabilities alone decide.
        is_argmax = all(
            row.index(max(row[class_count:]), class_count) - class_count == row.index(1.0) for row in outputs.values()
        )
        first_column = class_count if is_argmax else 0

        algebra = ConditionAlgebra(self._features, self._values, program.get_user_name)
        body_atoms = {abs(literal) for _, rule in self._target_rules for literal in rule.body}
        atom_values, is_allowed = program.strata.evaluate(self._problem.logic.inputs, body_atoms, algebra)
        clauses = []
        for target_rule in self._target_rules:
            body = algebra.build_conjunction([is_allowed, evaluate_body(target_rule.rule, atom_values, algebra)])
            if body != NEVER:
                clauses.append(Clause(get_conjuncts(body), outputs[target_rule.head][first_column:]))
        if not clauses:
            clauses.append(Clause((NEVER,), outputs[self._target_rules[0].head][first_column:]))

        name = f"rules for {self._target.name}"
        self._values[name] = RuleSet(tuple(clauses), ordered=False)
        refs = make_column_refs(name, 2 * class_count - first_column)
        states_probabilities = any(len(head.arguments) == 2 for head in self._heads.values())
        probabilities = refs[-class_count:] if states_probabilities else link_probabilities
        notes = audit_rules(program, self._problem, self._target_rules, outputs, self._deadline)
        return Decision(self._target, Largest(refs[:class_count]), probabilities, method="rule file", notes=notes)

    def _parse_outputs(self, head: Symbol, location: SourceLocation) -> Outputs:
        """Return the one-hot class of `head`, followed by the probability of each class."""
        target = self._target
        class_count = len(target.categories)
        class_index = target.codes.get(_get_class_label(head))
        if class_index is None:
            class_index = find_category_index(target, head.arguments[0])
        if class_index is None:
            raise make_unknown_label_error("class", target, head.arguments[0], location)
        one_hot = tuple(float(index == class_index) for index in range(class_count))
        if len(head.arguments) == 1:
            return one_hot + one_hot
        argument = head.arguments[1]
        if argument.type == SymbolType.Function and not argument.name:
            probabilities = tuple(map(_parse_probability, argument.arguments))
        else:
            probability = _parse_probability(argument)
            probabilities = tuple(
                probability if is_predicted else (1 - probability) / (class_count - 1) for is_predicted in one_hot
            )
        if (
            len(probabilities) != class_count
            or min(probabilities) < 0
            or abs(sum(probabilities) - 1) > _PROBABILITY_SUM_TOLERANCE
        ):
            raise location.make_error(
                f"invalid probabilities in {format_symbol(head)}",
                f"Expected the class's probability, from 0 to 1, or a tuple of {class_count} that add up to 1.",
            )
        return one_hot + probabilities


def _get_class_label(head: Symbol) -> Label:
    label = symbol_to_label(head.arguments[0])
    return format_symbol(head.arguments[0]) if label is None else label


def _parse_probability(term: Symbol) -> float:
    """Return the value of `term`, or the invalid probability -1 if it is not a number."""
    number = evaluate_number(term)
    return -1.0 if number is None else float(number)
