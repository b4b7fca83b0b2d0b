"""Format a rule file's terms for the grounder, and bound the size of the ground program."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from clingo import String
from clingo.ast import ASTType

from .lexer import QUOTED
from .overflow import BINARY_OPERATORS, find_operand_limit, format_guard
from .source import Node
from .terms import OPERATION, PROBABILITY, SCORE, VALUE, format_decimal
from .vocabulary import Vocabulary

_OVERFLOWING_OPERATORS = ("+", "-", "*", "**")
_UNARY_OPERATIONS = ("minus", "~", "abs")
_UNARY_TEMPLATES = ("-(%)", "~(%)", "|%|")
_MAX_SMALL_PROGRAM_SIZE = 20_000


class Term(NamedTuple):
    text: str
    variables: frozenset[str] = frozenset()
    depends_on_features: bool = False
    """Whether it contains a feature's value, a probability or a score."""
    creates_values: bool = False
    """Whether grounding may give it a value that does not occur in the source."""


def join_terms(template: str, terms: Iterable[Term], separator: str = ",") -> Term:
    """Return `template` with `terms`, joined by `separator`, in place of its percent sign."""
    terms = list(terms)
    prefix, suffix = template.split("%")
    return Term(
        prefix + separator.join(term.text for term in terms) + suffix,
        frozenset().union(*(term.variables for term in terms)),
        any(term.depends_on_features for term in terms),
        any(term.creates_values for term in terms),
    )


class GroundSizeBound:
    """Bounds the ground program's size, if variables range only over the source's constants and `class_count` more."""

    def __init__(self, class_count: int) -> None:
        self.is_unbounded = False
        self.constants: set[str] = set()
        self.variables: set[str] = set()
        """The variables of the current statement."""
        self.expansion_count = 1
        """The number of statements that the pools of the current statement expand to."""
        self._class_count = class_count
        self._statements: list[tuple[int, int]] = []

    def finish_statement(self) -> None:
        self._statements.append((self.expansion_count, len(self.variables)))
        self.expansion_count = 1
        self.variables = set()

    @property
    def is_small(self) -> bool:
        """Whether grounding is certain to be quick, and so needs no subprocess."""
        domain_size = self._class_count + len(self.constants)
        size = sum(
            expansion_count * domain_size ** min(variable_count, 20)
            for expansion_count, variable_count in self._statements
        )
        return not self.is_unbounded and size <= _MAX_SMALL_PROGRAM_SIZE + len(self._statements)


class TermPrinter:
    """Formats terms over `vocabulary`.

    Args:
        constants: The names that #const defines.
        use_guards: Detect integer overflow with the guards of `overflow.py` where possible, instead of callbacks.
    """

    def __init__(self, vocabulary: Vocabulary, constants: set[str], use_guards: bool) -> None:
        self.vocabulary = vocabulary
        self.constants = constants
        self.size = GroundSizeBound(sum(len(decision.classes) for decision in vocabulary.predictors.values()))
        self.line = 1
        """The current statement's first line in the rewritten program."""
        self.overflow_checks: list[str] = []
        """Literals that the caller must add to the body whose patterns were just formatted."""
        self.has_guards = False
        self._use_guards = use_guards
        self._is_inside_guard = False
        self._accessors = {("value", 1): VALUE, ("probability", 2): PROBABILITY}
        if vocabulary.scores is not None:
            self._accessors["score", 1] = SCORE
        self._anonymous_count = 0

    def get_bare_name(self, node: Node) -> str | None:
        """Return the text of `node` if it is an identifier that no #const defines."""
        return None if node.bare_name in self.constants else node.bare_name

    def format_term(self, node: Node) -> Term:
        """Format `node` outside a comparison, where a feature's bare name stands for its quoted name."""
        return self._format_node(node, name_anonymous=False, is_pattern=False)

    def format_pattern(self, node: Node, name_anonymous: bool = True) -> Term:
        """Format a `node` that may bind variables. Clingo must solve its arithmetic, which is checked afterwards."""
        return self._format_node(node, name_anonymous, is_pattern=True)

    def format_operand(self, node: Node) -> Term:
        """Format `node` as a side of a comparison: arithmetic is deferred, and a bare name is a feature's value."""
        if name := self.get_bare_name(node):
            if self.vocabulary.has_name(name):
                return Term(f'{VALUE}("{name}")', depends_on_features=True)
            if name not in ("true", "false"):
                raise self.vocabulary.make_unknown_feature_error(name, node.location)
        match node.kind:
            case ASTType.UnaryOperation:
                return _format_operation(_UNARY_OPERATIONS[node.operator_type], self.format_operand(node.argument))
            case ASTType.BinaryOperation if _is_sum(node):
                return self._format_sum(node)
            case ASTType.BinaryOperation:
                operands = self.format_operand(node.left), self.format_operand(node.right)
                return _format_operation(BINARY_OPERATORS[node.operator_type], *operands)
            case ASTType.Pool:
                return self.format_pool(list(map(self.format_operand, node.arguments)))
            case ASTType.Function if accessor := self._accessors.get((node.name, len(node.arguments))):
                call = join_terms(f"{accessor}(%)", map(self.format_term, node.arguments))
                return call._replace(depends_on_features=True)
        return self.format_term(node)

    def format_pool(self, alternatives: list[Term], template: str = "(%)") -> Term:
        """Return the pool of `alternatives` inside `template`."""
        self.size.expansion_count *= len(alternatives)
        return join_terms(template, alternatives, ";")

    def _format_node(self, node: Node, name_anonymous: bool, is_pattern: bool) -> Term:
        if node.token:
            return self._format_constant(node)

        def format_children(*children: Node) -> list[Term]:
            return [self._format_node(child, name_anonymous, is_pattern) for child in children]

        match node.kind:
            case ASTType.Variable:
                self._anonymous_count += 1
                name = f"_Any{self._anonymous_count}" if node.name == "_" and name_anonymous else node.name
                self.size.variables.add(name)
                return Term(name, frozenset({name}))
            case ASTType.Pool:
                return self.format_pool(format_children(*node.arguments))
            case ASTType.Interval:
                return self._mark_unbounded(join_terms("(%)", format_children(node.left, node.right), ".."))
            case ASTType.BinaryOperation:
                # Even for constants, since clingo's division can crash the process.
                return self._mark_unbounded(self._format_arithmetic(node, name_anonymous, is_pattern))
            case ASTType.UnaryOperation:
                term = join_terms(_UNARY_TEMPLATES[node.operator_type], format_children(node.argument))
            case _ if (node.name, len(node.arguments)) in self._accessors:
                raise node.location.make_error(
                    f"{node.name}(...) can only be compared",
                    "Write a test such as value(F) > 100, and derive an atom from it.",
                )
            case _:
                closing = ",)" if not node.name and len(node.arguments) == 1 else ")"
                term = join_terms(f"{node.name}(%{closing}", format_children(*node.arguments))
        self.size.constants.add(term.text)
        return self._mark_unbounded(term) if term.variables else term

    def _format_arithmetic(self, node: Node, name_anonymous: bool, is_pattern: bool) -> Term:
        """Format the binary operation `node` so that an overflow makes grounding fail."""
        is_inside_guard = self._is_inside_guard
        limit = None
        if self._use_guards and not is_inside_guard:
            limit = find_operand_limit(node, self.constants)
        self._is_inside_guard = is_inside_guard or limit is not None
        operands = [self._format_node(child, name_anonymous, is_pattern) for child in (node.left, node.right)]
        self._is_inside_guard = is_inside_guard
        operator = BINARY_OPERATORS[node.operator_type]
        unchecked = join_terms("(%)", operands, operator)
        # Clingo projects `_` away, so no check can refer to it.
        if is_inside_guard or "_" in unchecked.variables:
            return unchecked
        if limit is not None:
            checked = self._add_guards(unchecked, limit)
        elif operator in _OVERFLOWING_OPERATORS:
            checked = join_terms(f'@apply_operator({self.line},"{operator}",%)', operands)
        else:
            return unchecked
        if not (is_pattern and unchecked.variables):
            return checked
        self.overflow_checks.append(f"{checked.text} < #sup")
        return unchecked

    def _add_guards(self, expression: Term, limit: int) -> Term:
        """Return `expression`, made undefined where one of its variables or constants reaches `limit`."""
        identifiers = re.findall(r"[\w']+", re.sub(QUOTED, "", expression.text))
        operands = sorted(expression.variables | self.constants.intersection(identifiers))
        if not operands:
            return expression
        self.has_guards = True
        guards = "+".join(format_guard(operand, limit) for operand in operands)
        return expression._replace(text=f"({expression.text}+{guards})")

    def _format_sum(self, node: Node) -> Term:
        """Format a chain of additions and subtractions as one operation, so that a long sum is not deeply nested."""
        terms = []
        depth = node.depth
        while _is_sum(node):
            node.depth = depth
            term = self.format_operand(node.right)
            is_added = BINARY_OPERATORS[node.operator_type] == "+"
            terms.append(term if is_added else _format_operation("minus", term))
            node = node.left
        return _format_operation("+", self.format_operand(node), *reversed(terms))

    def _format_constant(self, node: Node) -> Term:
        number = node.number
        if isinstance(number, float):
            text = format_decimal(number)
        elif number is not None:
            text = str(number)
        elif self.get_bare_name(node) and self.vocabulary.has_name(node.token):
            text = f'"{node.token}"'
        else:
            text = node.token
        self.size.constants.add(text)
        return Term(text)

    def _mark_unbounded(self, term: Term) -> Term:
        self.size.is_unbounded = True
        return term._replace(creates_values=True)


def _is_sum(node: Node) -> bool:
    return node.kind == ASTType.BinaryOperation and BINARY_OPERATORS[node.operator_type] in ("+", "-")


def _format_operation(name: str, *operands: Term) -> Term:
    return join_terms(f"{OPERATION}({String(name)},%)", operands)
