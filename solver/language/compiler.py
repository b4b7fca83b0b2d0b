"""Compile rule files to one ground program, which serves verdicts, rows, derivations, SQL and rule models."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from clingo import Symbol, SymbolType, parse_term

from ...rules import Condition, ConjoinError, Feature, OutOfBudget
from ...rules.analysis.paths import build_class_condition
from ..engines.asp.interrupts import defer_interrupts
from ..problem import Deadline, GroundRule, Logic, Problem
from .atoms import EXPECT, Signature
from .comparisons import ComparisonInterpreter
from .emitter import ASKED, SHOWN, TEST, VIOLATED, Site
from .expressions import collect_operand_inputs
from .grounder import GroundingResult, ground_in_process, ground_in_subprocess
from .label_terms import label_to_symbol
from .rewrite import Rewriter, Statements
from .source import Source, SourceLocation
from .strata import Strata
from .terms import PROBABILITY, VALUE, format_symbol, parse_symbol, restore_decimals
from .vocabulary import Vocabulary, find_category_index, make_unknown_label_error

type Rules = str | os.PathLike[str] | Source | Sequence[str | os.PathLike[str] | Source]


def collect_statements(rules: Rules) -> Statements:
    """Parse `rules`. Several files form one program, so that they can share definitions."""
    sources = map(Source.from_rules, rules if isinstance(rules, list | tuple) else [rules])  # pyright: ignore[reportArgumentType]
    return [(source, statement) for source in sources for statement in source.statements]


class GroundProgram:
    """The ground form of `statements`. If `is_traced`, it also lists each rule's instances, for derivations."""

    def __init__(
        self, statements: Statements, vocabulary: Vocabulary, deadline: Deadline, is_traced: bool = False
    ) -> None:
        self.statements = statements
        self.vocabulary = vocabulary
        self.name = ", ".join(dict.fromkeys(source.name for source, _ in statements))
        self.rewriter, result = self._ground_statements(deadline, is_traced)
        self._atoms = {(name, arity): atoms for name, arity, atoms in result.atoms}
        self.violations = {atom: self.get_site(symbol).location for symbol, atom in self.get_atoms((VIOLATED, 1))}
        """The location of each integrity constraint, by the atom for its body."""
        rules = [
            GroundRule(tuple(head), tuple(body), is_choice, weights and tuple(weights), lower_bound)
            for head, body, is_choice, weights, lower_bound in result.rules
        ]
        rule_atoms = (abs(literal) for rule in rules for literal in (*rule.head, *rule.body))
        self.false = max([*self.names, *rule_atoms], default=0) + 1
        """An atom that is never true. It stands for any atom that no rule can derive."""
        # This rule makes `false` known to the engines.
        placeholder_rule = GroundRule((self.false + 1,), (self.false,))
        constraints = [GroundRule((), (atom,)) for atom in self.violations]
        self.strata = Strata([*dict.fromkeys(rules), placeholder_rule, *constraints])

        used_atoms = {abs(literal) for rule in rules for literal in rule.body}
        used_atoms |= set(self.shown.values())
        used_atoms |= set(map(self.get_atom_by_key, self.expectations))
        self.tests: dict[int, tuple[Site, Symbol]] = {}
        """The site and the ground operands of each test, by atom."""
        for symbol, atom in self.get_atoms((TEST, 2)):
            site = self.get_site(symbol)
            if is_traced or atom in used_atoms or site.is_ground:
                self.tests[atom] = (site, symbol.arguments[1])
        self.predictions: dict[int, Condition] = {}
        for predicate, decision in vocabulary.predictors.items():
            for symbol, atom in self.get_atoms((predicate, 1)):
                if is_traced or atom in used_atoms:
                    class_index = find_category_index(decision.target, symbol.arguments[0]) or 0
                    self.predictions[atom] = build_class_condition(decision, class_index)
        self._check_classes()
        self._check_constraints()

    def get_atoms(self, signature: Signature) -> list[tuple[Symbol, int]]:
        """Return the symbol and the number of each atom of the predicate `signature`."""
        return [(parse_term(text), atom) for text, atom in self._atoms.get(signature, ())]

    @cached_property
    def names(self) -> dict[int, str]:
        """The text of each named atom."""
        return {atom: restore_decimals(text) for atoms in self._atoms.values() for text, atom in atoms}

    def get_user_name(self, atom: int) -> str | None:
        """Return the name of `atom`, or None if the grounder or the rewriter generated it."""
        name = self.names.get(atom)
        return None if name is None or name.startswith("__") else name

    def get_atom_by_name(self, name: str) -> int:
        """Return the atom called `name`, or `false` if no rule can derive it."""
        return self._atoms_by_name.get(name, self.false)

    def get_atom_by_key(self, key: str) -> int:
        """Return the atom for an answer's `key`, which may also be the term of a #show statement."""
        return self.shown.get(key) or self.get_atom_by_name(key)

    def get_site(self, symbol: Symbol) -> Site:
        """Return the site whose index is the first argument of the internal atom `symbol`."""
        return self.rewriter.output.sites[symbol.arguments[0].number]

    @cached_property
    def shown(self) -> dict[str, int]:
        """The atoms to answer, by key. They include ground heads that can never be true."""
        registry = self.rewriter.atoms
        shown: dict[str, int] = {}
        for name, arity in registry.shown:
            shown |= {restore_decimals(text): atom for text, atom in self._atoms.get((name, arity), ())}
            for arguments in registry.ground_heads.get((name, arity), ()) if arity else [""]:
                text = f"{name}({arguments})"
                if restore_decimals(text) not in shown and (symbol := parse_symbol(text)) is not None:
                    shown.setdefault(format_symbol(symbol), self.false)
        for symbol, atom in self.get_atoms((SHOWN, 1)):
            shown[format_symbol(symbol.arguments[0])] = atom
        return shown

    @cached_property
    def expectations(self) -> dict[str, list[str]]:
        """The expected verdicts of each atom, by key."""
        expectations: dict[str, list[str]] = {}
        for symbol, atom in self.get_atoms(EXPECT):
            if not self.strata.is_fact(atom):
                location = self.rewriter.atoms.defined[EXPECT]
                assert location is not None
                raise location.make_error(
                    "an expectation cannot depend on the case", "Put the conditions in the atom's rule."
                )
            verdict, expected_atom = symbol.arguments
            expectations.setdefault(format_symbol(expected_atom), []).append(verdict.name)
        return expectations

    @cached_property
    def columns(self) -> list[str]:
        """Those of `vocabulary.columns` that the rules test."""
        if not self.vocabulary.columns:
            return []
        symbols = []
        for site, operands in self.tests.values():
            if site.ops:
                symbols += [term.arguments[0] for term in collect_operand_inputs(operands) if term.name == VALUE]
            else:
                symbols.append(operands)
        names = dict.fromkeys(symbol.string for symbol in symbols if symbol.type == SymbolType.String)
        return [name for name in names if name in self.vocabulary.columns]

    @cached_property
    def model_atoms(self) -> set[int]:
        """The input atoms that depend on a model: predictions, and tests of probabilities."""
        atoms = set(self.predictions)
        for atom, (site, operands) in self.tests.items():
            # The text search avoids walking the terms of most tests.
            may_use_model = site.ops and PROBABILITY in self.names[atom]
            if may_use_model and any(term.name == PROBABILITY for term in collect_operand_inputs(operands)):
                atoms.add(atom)
        return atoms

    def build_problem(
        self, columns: Mapping[str, Feature], use_views: bool = False
    ) -> tuple[Problem, ComparisonInterpreter]:
        """Return the problem and the `ComparisonInterpreter`, which defines `columns` and `use_views`."""
        interpreter = ComparisonInterpreter(self.vocabulary, columns, use_views)
        inputs = {atom: interpreter.build_condition(site, operands) for atom, (site, operands) in self.tests.items()}
        logic = Logic(tuple(self.strata.rules), inputs | self.predictions)
        return Problem(tuple(interpreter.features.values()), interpreter.values, (), logic), interpreter

    @cached_property
    def _atoms_by_name(self) -> dict[str, int]:
        return {name: atom for atom, name in self.names.items()}

    def _ground_statements(self, deadline: Deadline, is_traced: bool) -> tuple[Rewriter, GroundingResult]:
        rewriter = Rewriter(self.vocabulary, self.statements, deadline, is_traced, use_guards=True)
        result = _ground_program(rewriter, deadline)
        if result.failure and result.failure[0] and rewriter.printer.has_guards:
            # A guard also fails for large values that do not overflow. The exact check decides.
            rewriter = Rewriter(self.vocabulary, self.statements, deadline, is_traced, use_guards=False)
            result = _ground_program(rewriter, deadline)
        if not result.failure:
            return rewriter, result
        line_number, message = result.failure
        if not line_number:
            raise OutOfBudget(
                f"{self.name}: the rules were still being grounded at {message}. Look for a rule that generates "
                "infinitely many terms, or a very large range."
            )
        location = next(location for _, location in rewriter.output.lines[line_number - 1 :] if location)
        raise _translate_grounder_error(message, location)

    def _check_classes(self) -> None:
        """Raise ConjoinError for an unknown class that reaches a model's predicate through a variable."""
        predictors = self.vocabulary.predictors
        classes = {label_to_symbol(label) for decision in predictors.values() for label in decision.classes}
        for symbol, _ in self.get_atoms((ASKED, 2)):
            prediction = symbol.arguments[1]
            if prediction.arguments[0] not in classes:
                target = predictors[prediction.name].target
                raise make_unknown_label_error("class", target, prediction.arguments[0], self.get_site(symbol).location)

    def _check_constraints(self) -> None:
        for atom, location in self.violations.items():
            if not self.model_atoms.isdisjoint(self.strata.collect_dependencies([atom])):
                body = location.text.removeprefix(":-").strip() if location.end else "..."
                raise location.make_error(
                    "a constraint cannot depend on a prediction: it would exclude the cases under test",
                    f"State it as an expectation:\n  bad :- {body}\n  expect(never, bad).",
                )


def _ground_program(rewriter: Rewriter, deadline: Deadline) -> GroundingResult:
    if not rewriter.printer.size.is_small:
        return ground_in_subprocess(rewriter.text, deadline.remaining)
    with defer_interrupts():
        return ground_in_process(rewriter.text)


def _translate_grounder_error(message: str, location: SourceLocation) -> ConjoinError:
    """Convert the grounder's `message` to an error at `location` in the rule file."""
    cause = re.sub(r"^<block>:[\d:-]+: \w+: ", "", message).split("\n")[0].rstrip(":")
    if unsafe_variables := re.findall(r"note: '([A-Z_]\w*)' is unsafe", message):
        name = unsafe_variables[0]
        hint = f"Add an atom that binds it, without 'not', or {name} = 1..10. Text needs quotes."
        return location.make_error(f"the variable {name} is unbound", hint)
    if cause == "unsafe variables in":
        return location.make_error("the variable _ is unbound", "Use _ only in a rule's conditions.")
    integer_hint = "Outside comparisons, arithmetic is on integers only: no decimals, text, features or division by 0."
    if cause in ("operation undefined", "tuple ignored", "interval undefined"):
        return location.make_error("this arithmetic is undefined", integer_hint)
    if "decimal" in cause:
        return location.make_error(cause, integer_hint)
    if "overflows" in cause or "must add up" in cause:
        hint = "Count in larger units, such as thousands. Arithmetic inside a comparison has no such limit."
        return location.make_error(cause, hint)
    return location.make_error(cause)
