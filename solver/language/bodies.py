"""Rewrite rule bodies: atoms, comparisons and aggregates."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clingo.ast import ASTType

from .atoms import AtomRegistry
from .emitter import ASKED, PART, TEST, Body, Emitter, Scope, Site, format_external
from .printing import Term, TermPrinter, join_terms
from .source import Node, SourceLocation
from .terms import WEIGHT

# These are indexed by clingo's `Sign`, `ComparisonOperator` and `AggregateFunction`.
NEGATION_PREFIXES = ("", "not ", "not not ")
_COMPARISON_OPERATORS = (">", "<", "<=", ">=", "!=", "=")
_AGGREGATE_FUNCTIONS = ("#count", "#sum", "#sum+", "#min", "#max")

_UNSUPPORTED = {
    ASTType.External: ("#external", "Only models and comparisons are external. For a free atom write { a }."),
    ASTType.Minimize: ("optimisation (#minimize, #maximize, :~)", "A verdict covers every answer set, not the best."),
    ASTType.Heuristic: ("#heuristic", ""),
    ASTType.ProjectAtom: ("#project", ""),
    ASTType.ProjectSignature: ("#project", ""),
    ASTType.Edge: ("#edge", ""),
    ASTType.TheoryAtom: ("a theory atom", "Write the comparison itself, such as 2*age - chol < 10."),
}


class _SumElements(NamedTuple):
    """A #sum aggregate in a body, whose weights must be listed for the overflow check."""

    scope: Scope
    variables: frozenset[str]
    """The variables of its elements."""
    elements: list[tuple[str, str, list[str]]]
    """The weight, the tuple and the condition of each element."""


class BodyRewriter:
    """Rewrites bodies with `printer` and `atoms`, and declares their external atoms in `output`."""

    def __init__(self, output: Emitter, printer: TermPrinter, atoms: AtomRegistry) -> None:
        self._output = output
        self._printer = printer
        self._atoms = atoms
        self._pending_sums: list[_SumElements] = []
        self._test_cache: dict[str, tuple[str, int]] = {}
        """The literal and site index of each ground test, by source text. A tree's rules repeat their tests."""

    def rewrite_body(self, nodes: Iterable[Node], scope: Scope) -> Body:
        """Rewrite the literals `nodes` in `scope`. Binders go first, since each test is declared over its binders."""
        body = Body([], scope, [], [], [])
        first_check_index = len(self._printer.overflow_checks)
        first_sum_index = len(self._pending_sums)
        scope, remaining = self._add_positive_atoms(nodes, scope, body)
        while binder := self._pop_assignment(remaining, scope, body):
            body.literals.append(binder.text)
            scope = scope.with_binder(binder)
        for node in remaining:
            body.literals.append(self._format_literal(node, scope, body))
        body.literals.extend(self._printer.overflow_checks[first_check_index:])
        del self._printer.overflow_checks[first_check_index:]
        while len(self._pending_sums) > first_sum_index:
            self._emit_weights(self._pending_sums.pop(), scope)
        return body._replace(scope=scope)

    def format_tuple(self, nodes: Sequence[Node], function: int) -> str:
        """Format `nodes`, the tuple of an element of an aggregate with `function`."""
        terms = [self._printer.format_term(node).text for node in nodes]
        if terms and _AGGREGATE_FUNCTIONS[function] != "#count":
            terms[0] = self._format_weight(nodes[0])
        return ",".join(terms)

    def format_aggregate(self, aggregate: Node, elements: str, scope: Scope) -> str:
        """Return the text of `aggregate`, with its function and bounds around the formatted `elements`."""

        def format_bound(guard: Node) -> str:
            if self._printer.format_term(guard.term).variables <= scope.bound:
                return self._format_weight(guard.term)
            return self._printer.format_pattern(guard.term, name_anonymous=False).text

        function = "" if aggregate.kind == ASTType.Aggregate else _AGGREGATE_FUNCTIONS[aggregate.function]
        text = f"{function} {{ {elements} }}"
        if left := aggregate.left_guard:
            text = f"{format_bound(left)} {_get_operator(left)} {text}"
        if right := aggregate.right_guard:
            text = f"{text} {_get_operator(right)} {format_bound(right)}"
        return text

    def _add_positive_atoms(self, nodes: Iterable[Node], scope: Scope, body: Body) -> tuple[Scope, list[Node]]:
        """Add the positive atoms among `nodes` to `body`. Return the extended `scope` and the other nodes."""
        remaining = []
        predictions = []
        for node in nodes:
            if self._get_cached_test(node) or not _is_positive_atom(node):
                remaining.append(node)
                continue
            term, is_prediction = self._atoms.format_atom(node.atom.symbol, is_pattern=True)
            body.literals.append(term.text)
            body.steps.append(f"(0,{term.text})")
            if is_prediction:
                predictions.append((term, node.location))
            else:
                scope = scope.with_binder(term)
        for term, location in predictions:
            if term.variables <= scope.bound:
                atom = f"{ASKED}({self._output.add_site(Site(location))},{term.text})"
                self._output.emit_external(atom, scope.binders if term.variables else ())
        for term, _ in predictions:
            scope = scope.with_binder(term)
        return scope, remaining

    def _pop_assignment(self, nodes: list[Node], scope: Scope, body: Body) -> Term | None:
        """Remove the first of `nodes` that assigns a variable in `scope`, and return it as a clingo literal."""
        for index, node in enumerate(nodes):
            if self._get_cached_test(node) or node.kind != ASTType.Literal or node.sign:
                continue
            assignment = None
            if node.atom.kind == ASTType.Comparison:
                assignment = self._format_term_assignment(node.atom, scope)
            elif node.atom.kind in (ASTType.BodyAggregate, ASTType.Aggregate):
                assignment = self._format_aggregate_assignment(node, scope, body)
            if assignment:
                del nodes[index]
                return assignment
        return None

    def _format_term_assignment(self, comparison: Node, scope: Scope) -> Term | None:
        if len(comparison.guards) > 1 or _get_operator(comparison.guards[0]) != "=":
            return None
        nodes = (comparison.term, comparison.guards[0].term)
        operands = [self._printer.format_operand(node) for node in nodes]
        bound_flags = [operand.variables <= scope.bound for operand in operands]
        if sum(bound_flags) != 1 or any(operand.depends_on_features for operand in operands):
            return None
        for node, other in (nodes, nodes[::-1]):
            if node.kind != ASTType.Variable:
                continue
            similar_feature = self._printer.vocabulary.find_similar_feature(node.name)
            if other.token or similar_feature:
                self._atoms.flag_variable(node, f'For a feature write value("{similar_feature or node.name}").')
        terms = [
            self._printer.format_term(node) if is_bound else self._printer.format_pattern(node, name_anonymous=False)
            for node, is_bound in zip(nodes, bound_flags, strict=True)
        ]
        self._atoms.record_strings(zip(terms, nodes, strict=True), is_definition=True)
        return join_terms("%", terms, "=")

    def _format_aggregate_assignment(self, literal: Node, scope: Scope, body: Body) -> Term | None:
        assigned: frozenset[str] = frozenset()
        for guard in (literal.atom.left_guard, literal.atom.right_guard):
            if guard and _get_operator(guard) == "=":
                assigned |= self._printer.format_term(guard.term).variables - scope.bound
        if not assigned:
            return None
        self._printer.size.is_unbounded = True
        return Term(self._format_compound(literal, scope, body, assigned), assigned)

    def _emit_weights(self, aggregate: _SumElements, body_scope: Scope) -> None:
        """List the weights of each ground instance of `aggregate`, which occurs in a body with `body_scope`."""
        global_variables = aggregate.variables & body_scope.bound
        # The earlier scope lacks the aggregate's assignment, which would repeat the list for each possible sum.
        scope = aggregate.scope if global_variables <= aggregate.scope.bound else body_scope
        instance = ",".join([str(len(self._output.lines)), *sorted(global_variables)])
        for weight, terms, condition in aggregate.elements:
            atom = f"{WEIGHT}({self._printer.line},({instance}),{weight},({terms}))"
            self._output.emit_external(atom, (*scope.binders, *condition))

    def _get_cached_test(self, node: Node) -> tuple[str, int] | None:
        if node.kind == ASTType.Literal and node.location.end:
            return self._test_cache.get(node.location.text)
        return None

    def _format_literal(self, node: Node, scope: Scope, body: Body) -> str:
        if cached_test := self._get_cached_test(node):
            text, site_index = cached_test
            body.tests.append(site_index)
            return text
        if node.kind == ASTType.ConditionalLiteral:
            return self._format_compound(node, scope, body)
        atom = node.atom
        prefix = NEGATION_PREFIXES[node.sign]
        match atom.kind:
            case ASTType.BooleanConstant:
                return prefix + ("#true" if atom.value else "#false")
            case ASTType.Comparison:
                return self._format_comparison(node, scope, body)
            case ASTType.SymbolicAtom if arguments := _get_missing_arguments(atom):
                term = self._printer.format_pool(list(map(self._printer.format_term, arguments)), "%")
                return self._add_test(node, Site(node.location, (), (arguments[0].location,)), term, scope, body)
            case ASTType.SymbolicAtom:
                term, _ = self._atoms.format_atom(atom.symbol)
                if "_" in term.variables:
                    self._add_part(prefix + term.text, node, scope, body, scope.bound & term.variables)
                else:
                    body.steps.append(f"({node.sign},{term.text})")
                return prefix + term.text
        check_supported(atom)
        return self._format_compound(node, scope, body)

    def _format_comparison(self, literal: Node, scope: Scope, body: Body) -> str:
        guards = literal.atom.guards
        nodes = [literal.atom.term, *(guard.term for guard in guards)]
        ops = tuple(map(_get_operator, guards))
        operands = [self._printer.format_operand(node) for node in nodes]
        arguments = join_terms("%", operands)
        if arguments.depends_on_features:
            site = Site(literal.location, ops, tuple(node.location for node in nodes))
            return self._add_test(literal, site, arguments, scope, body)
        self._check_variables_bound(arguments, scope, literal.location)
        calls = [node for node in nodes if node.kind == ASTType.Function]
        if calls and not arguments.variables:
            raise calls[0].location.make_error(
                "this cannot be compared", "Features may be added, and multiplied or divided by constants."
            )
        self._atoms.record_strings(zip(operands, nodes, strict=True), is_definition=False)
        expected = 0 if literal.sign == 1 else 1
        text = f'@compare_terms({self._output.next_line_number},"{" ".join(ops)}",{arguments.text}) = {expected}'
        body.filters.append(text)
        return text

    def _add_test(self, literal: Node, site: Site, arguments: Term, scope: Scope, body: Body) -> str:
        """Declare an external atom for the test `literal`, add it to `body`, and return the new literal."""
        self._check_variables_bound(arguments, scope, site.location)
        site_index = self._output.add_site(site._replace(is_ground=not arguments.variables))
        tuple_comma = "," if site.ops else ""
        atom = f"{TEST}({site_index},({arguments.text}{tuple_comma}))"
        self._output.emit_external(atom, scope.binders if arguments.variables else ())
        body.steps.append(f"({literal.sign},{atom})")
        body.tests.append(site_index)
        text = NEGATION_PREFIXES[literal.sign] + atom
        if site.location.end and not (arguments.variables or self._output.is_traced or ";" in atom):
            self._test_cache[site.location.text] = (text, site_index)
        return text

    def _check_variables_bound(self, term: Term, scope: Scope, location: SourceLocation) -> None:
        name = min(term.variables - scope.bound, default=None)
        if name is None:
            return
        if similar_feature := self._printer.vocabulary.find_similar_feature(name):
            raise location.make_error(
                f"{name} is a variable, since it starts with a capital",
                f'For the feature write value("{similar_feature}").',
            )
        if term.depends_on_features:
            raise location.make_error(
                f"the variable {name} cannot take a feature's value",
                f'Text needs quotes, as in "{name}". A variable gets its values from facts, as in limit({name}).',
            )
        raise location.make_error(f"the variable {name} is unbound", f"Add an atom that binds it, or {name} = 1..10.")

    def _format_compound(self, node: Node, scope: Scope, body: Body, assigned: frozenset[str] = frozenset()) -> str:
        """Format `node`, a conditional literal or an aggregate that binds the variables `assigned`."""
        size = self._printer.size
        outer_variables = size.variables
        size.variables = set()
        is_conditional = node.kind == ASTType.ConditionalLiteral
        element_texts = []
        conditions = []
        sum_elements: list[tuple[str, str, list[str]]] = []
        for element in [node] if is_conditional else node.atom.elements:
            condition = self.rewrite_body(element.condition, scope)
            if element.kind == ASTType.ConditionalLiteral:
                literal_body = self.rewrite_body([element.literal], condition.scope)
                element_head = literal_body.literals[0]
                # The literal may bind variables only inside braces.
                element_scope = condition.scope if is_conditional else literal_body.scope
                condition = condition._replace(scope=element_scope, steps=condition.steps + literal_body.steps)
            else:
                element_head = self.format_tuple(element.terms, node.atom.function)
                if element.terms and _AGGREGATE_FUNCTIONS[node.atom.function] in ("#sum", "#sum+"):
                    weight = self._printer.format_term(element.terms[0]).text
                    sum_elements.append((weight, element_head, condition.literals))
            element_texts.append(f"{element_head}:{','.join(condition.literals) or '#true'}")
            conditions.append(condition)
        if sum_elements:
            self._pending_sums.append(_SumElements(scope, frozenset(size.variables), sum_elements))
        text = ";".join(element_texts)
        if not is_conditional:
            text = NEGATION_PREFIXES[node.sign] + self.format_aggregate(node.atom, text, scope)
        global_variables = size.variables & (scope.bound | assigned)
        size.variables |= outer_variables
        if assigned:
            scope = scope.with_binder(Term(text, assigned))
        part = self._add_part(text, node, scope, body, global_variables)
        for condition in conditions:
            element_scope = condition.scope.with_binder(Term(f"__due({part})"))
            self._output.emit_instances(part, condition._replace(scope=element_scope), "counted")
        return text

    def _add_part(self, literal: str, node: Node, scope: Scope, body: Body, variables: Iterable[str]) -> str:
        """Return an atom over `variables` that is true where `literal` is, and add it to the steps of `body`."""
        arguments = "".join(f"{name}," for name in sorted(variables))
        part = f"{PART}({self._output.add_site(Site(node.location))},({arguments}))"
        if self._output.is_traced:
            declaration = format_external(f"__due({part})", scope.binders)
            self._output.emit_line(f"{declaration} [true] {part} :- __due({part}); {literal}.")
        body.steps.append(f"(0,{part})")
        return part

    def _format_weight(self, node: Node) -> str:
        """Format `node`, an aggregate's weight or bound, with a check that it is not a decimal."""
        if self._printer.format_operand(node).depends_on_features:
            raise node.location.make_error(
                "an aggregate cannot use a feature's value",
                "Add features up in a comparison, or count tests with #count.",
            )
        text = self._printer.format_term(node).text
        if text.isdecimal() and len(text) < 4:
            return text
        return f"@check_weight({self._output.next_line_number},{text})"


def check_supported(node: Node) -> None:
    """Raise ConjoinError if `node` is a clingo construct that rule files do not support."""
    if node.kind in _UNSUPPORTED:
        name, hint = _UNSUPPORTED[node.kind]
        raise node.location.make_error(f"{name} is not allowed in a rule file", hint)


def _get_operator(guard: Node) -> str:
    return _COMPARISON_OPERATORS[guard.comparison]


def _is_positive_atom(node: Node) -> bool:
    is_positive = node.kind == ASTType.Literal and not node.sign and node.atom.kind == ASTType.SymbolicAtom
    return is_positive and not _get_missing_arguments(node.atom)


def _get_missing_arguments(atom: Node) -> list[Node]:
    """Return the argument of `missing(F)`, or several for a pool. The list is empty for any other `atom`."""
    calls = atom.symbol.alternatives
    if all(call.kind == ASTType.Function and call.name == "missing" and len(call.arguments) == 1 for call in calls):
        return [call.arguments[0] for call in calls]
    return []
