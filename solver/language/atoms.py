"""Track the predicates that a rule file defines, uses and shows, so that a misspelled atom is an error."""

import re
from collections.abc import Iterable

from clingo import String
from clingo.ast import ASTType

from ...rules.common.errors import find_close_name, suggest_name
from .label_terms import label_to_symbol
from .lexer import DECIMAL_COMMA_HINT, QUOTED
from .printing import Term, TermPrinter, join_terms
from .source import Node, SourceLocation
from .terms import format_symbol, parse_symbol
from .vocabulary import find_category_index, make_unknown_label_error

type Signature = tuple[str, int]

EXPECT = ("expect", 2)


class AtomRegistry:
    """Formats atoms with `printer`, and records their predicates and strings."""

    def __init__(self, printer: TermPrinter) -> None:
        vocabulary = printer.vocabulary
        self._printer = printer
        self.defined: dict[Signature, SourceLocation | None] = {}
        self.used: dict[Signature, SourceLocation] = {}
        self.ground_heads: dict[Signature, list[str]] = {}
        """The arguments of each head that is already ground in the source."""
        self.has_show_statements = False
        self._shown: list[Signature] = []
        self._targets = {(name, 1): decision.target for name, decision in vocabulary.predictors.items()}
        self._used_strings: dict[str, SourceLocation] = {}
        self._flagged_variables: dict[str, tuple[SourceLocation, str]] = {}
        features = (*self._targets.values(), *vocabulary.features.values())
        labels = [label for feature in features for label in feature.categories]
        names = (*labels, *vocabulary.features, *vocabulary.columns)
        self.known_strings = {str(String(name)): name for name in names if isinstance(name, str)}
        """Each string that a true atom could contain, by its quoted form."""

    @property
    def shown(self) -> list[Signature]:
        """The predicates to answer: those of the #show statements, or else all that a rule defines."""
        if self.has_show_statements:
            return self._shown
        return [signature for signature, location in self.defined.items() if location and signature != EXPECT]

    def add_shown(self, signature: Signature, location: SourceLocation) -> None:
        """Record a #show statement for `signature`, whose name is empty for a bare `#show.`."""
        self.has_show_statements = True
        if signature[0]:
            self._shown.append(signature)
            self.used.setdefault(signature, location)

    def format_atom(self, node: Node, is_head: bool = False, is_pattern: bool = False) -> tuple[Term, bool]:
        """Return the atom `node` as a term, and whether it is a model's prediction."""
        is_negated = node.kind == ASTType.UnaryOperation
        calls = (node.argument if is_negated else node).alternatives
        name = f"-{calls[0].name}" if is_negated else calls[0].name
        argument_lists = []
        for call in calls:
            signature = (name, len(call.arguments))
            arguments = join_terms("%", self._format_arguments(signature, call.arguments, is_head, is_pattern))
            argument_lists.append(arguments)
            if is_head:
                self._record_definition(signature, call.location, arguments)
            elif signature not in self.used:
                self.used[signature] = call.location
        is_prediction = (name, len(calls[0].arguments)) in self._targets
        if len(calls) == 1 and not calls[0].arguments:
            return Term(name), is_prediction
        return self._printer.format_pool(argument_lists, f"{name}(%)"), is_prediction

    def record_strings(self, terms: Iterable[tuple[Term, Node]], is_definition: bool) -> None:
        """Record the strings in `terms` as defined, or else as used, for `check_atoms`."""
        for term, node in terms:
            if is_definition:
                for quoted in re.findall(QUOTED, term.text):
                    self.known_strings.setdefault(quoted, quoted[1:-1])
            elif term.text.startswith('"'):
                self._used_strings.setdefault(term.text, node.location)

    def flag_variable(self, variable: Node, hint: str) -> None:
        """Mark `variable` as a mistake if it occurs only once: `status(Dead)` and `Sex = "f"` are always true."""
        self._flagged_variables[variable.name] = (variable.location, hint)

    def check_flagged_variables(self, rule_text: str) -> None:
        """Raise ConjoinError if a flagged variable occurs only once in `rule_text`."""
        while self._flagged_variables:
            name, (location, hint) = self._flagged_variables.popitem()
            if re.findall(rf"{QUOTED}|\b({name})\b", rule_text).count(name) == 1:
                raise location.make_error(f"{name} is a variable, since it starts with a capital", hint)

    def check_atoms(self) -> None:
        """Raise ConjoinError for a predicate or a string that is used but never defined."""
        for (name, arity), location in self.defined.items():
            has_extra_argument = (name, arity) not in self.used and (name, arity - 1) in self.used
            if location and has_extra_argument and re.search(r"\d,\d", location.text):
                cause = f"{name} has {arity} arguments here, but is used with {arity - 1}"
                raise location.make_error(cause, DECIMAL_COMMA_HINT)
        known_signatures = {*self._targets, *self.defined}
        for (name, arity), location in self.used.items():
            if (name, arity) in known_signatures:
                continue
            candidates = [f"{known_name}/{known_arity}" for known_name, known_arity in sorted(known_signatures)]
            hint = suggest_name(f"{name}/{arity}", candidates)
            if name in self.known_strings.values() and find_close_name(f"{name}/{arity}", candidates) is None:
                hint = f"If {name} is a feature, compare it, as in {name} = 1. {hint}"
            raise location.make_error(f"unknown predicate {name}/{arity}", hint)
        for quoted, location in self._used_strings.items():
            if quoted not in self.known_strings:
                hint = suggest_name(quoted[1:-1], self.known_strings.values())
                raise location.make_error(f"unknown class, category or name {quoted}", hint)

    def _format_arguments(self, signature: Signature, nodes: list[Node], is_head: bool, is_pattern: bool) -> list[Term]:
        if signature == EXPECT and is_head:
            return [_format_expectation(nodes[0]), self._format_expected_atom(nodes[1])]
        if signature in self._targets:
            return [self._format_class(signature, nodes[0], is_pattern)]
        terms = [self._format_argument(node, is_pattern) for node in nodes]
        self.record_strings(zip(terms, nodes, strict=True), is_head)
        return terms

    def _format_argument(self, node: Node, is_pattern: bool) -> Term:
        return self._printer.format_pattern(node) if is_pattern else self._printer.format_term(node)

    def _record_definition(self, signature: Signature, location: SourceLocation, arguments: Term) -> None:
        if signature in self._targets or signature == ("missing", 1):
            name, _ = signature
            reason = "is built in" if name == "missing" else "is a model's prediction"
            raise location.make_error(f"{name}/1 {reason}, and no rule can derive it", "Rename your predicate.")
        self.defined[signature] = self.defined.get(signature) or location
        constants = self._printer.constants
        has_constant = constants and not constants.isdisjoint(re.findall(r"\w+", arguments.text))
        if not (arguments.variables or arguments.creates_values or has_constant):
            self.ground_heads.setdefault(signature, []).append(arguments.text)

    def _format_expected_atom(self, node: Node) -> Term:
        if name := self._printer.get_bare_name(node):
            self.used.setdefault((name, 0), node.location)
            return Term(name)
        if node.kind == ASTType.Pool:
            return self._printer.format_pool(list(map(self._format_expected_atom, node.arguments)))
        if node.kind != ASTType.Function or not node.name:
            raise node.location.make_error("an expectation must name an atom", "Write expect(never, harmed).")
        term, _ = self.format_atom(node)
        return term

    def _format_class(self, predictor: Signature, node: Node, is_pattern: bool) -> Term:
        """Format `node`, the argument of `predictor`. A constant is validated and gets its canonical spelling."""
        if node.kind == ASTType.Pool:
            alternatives = [self._format_class(predictor, child, is_pattern) for child in node.arguments]
            return self._printer.format_pool(alternatives)
        term = self._format_argument(node, is_pattern)
        target = self._targets[predictor]
        if node.kind == ASTType.Variable and len(node.name) > 1:
            for label in target.categories:
                if str(label).casefold() == node.name.casefold():
                    self.flag_variable(node, f"For the class write {format_symbol(label_to_symbol(label))}.")
        if term.variables or term.creates_values or node.bare_name in self._printer.constants:
            return term
        symbol = parse_symbol(term.text)
        if symbol is None:
            symbol = String(term.text)
        class_index = find_category_index(target, symbol)
        if class_index is None:
            raise make_unknown_label_error("class", target, symbol, node.location)
        return Term(str(label_to_symbol(target.categories[class_index])))


def _format_expectation(node: Node) -> Term:
    if node.token not in ("always", "never", "sometimes"):
        raise node.location.make_error(
            f"unknown expectation {node.location.text!r}",
            "Write expect(always, Atom), expect(never, Atom) or expect(sometimes, Atom).",
        )
    return Term(node.token)
