"""Rewrite a rule file to a plain clingo program, in which predictions and tests on the sample are external atoms."""

from collections.abc import Iterable, Sequence

from clingo.ast import AST, ASTType

from ..problem import Deadline
from .atoms import AtomRegistry, Signature
from .bodies import NEGATION_PREFIXES, BodyRewriter, check_supported
from .emitter import ORIGIN, SHOWN, VIOLATED, Body, Emitter, Scope, Site
from .label_terms import label_to_symbol
from .printing import TermPrinter
from .source import Node, Source
from .vocabulary import Vocabulary

type Statements = Sequence[tuple[Source, AST]]

_STATEMENTS_PER_DEADLINE_CHECK = 1000


class Rewriter:
    """Rewrites `statements` on construction. `is_traced` is as in `Emitter`, and `use_guards` as in `TermPrinter`."""

    def __init__(
        self, vocabulary: Vocabulary, statements: Statements, deadline: Deadline, is_traced: bool, use_guards: bool
    ) -> None:
        constants = {str(tree.name) for _, tree in statements if tree.ast_type == ASTType.Definition}
        self._vocabulary = vocabulary
        self.output = Emitter(is_traced)
        self.printer = TermPrinter(vocabulary, constants, use_guards)
        self.atoms = AtomRegistry(self.printer)
        self._bodies = BodyRewriter(self.output, self.printer, self.atoms)
        for predicate, decision in vocabulary.predictors.items():
            for label in decision.classes:
                self.output.lines.append((f"#external {predicate}({label_to_symbol(label)}).", None))
        for count, statement in enumerate(statements, 1):
            node = Node(*statement)
            self.output.location = node.location
            self.printer.line = self.output.next_line_number
            self._rewrite_statement(node)
            last_line, _ = self.output.lines[-1]
            self.atoms.check_flagged_variables(last_line)
            self.printer.size.finish_statement()
            if count % _STATEMENTS_PER_DEADLINE_CHECK == 0:
                deadline.check()
        self.atoms.check_atoms()

    @property
    def text(self) -> str:
        """The rewritten program."""
        return "\n".join(line for line, _ in self.output.lines)

    def _rewrite_statement(self, node: Node) -> None:
        match node.kind:
            case ASTType.Rule:
                body = self._bodies.rewrite_body(node.body, Scope())
                check_supported(node.head)
                if node.head.kind == ASTType.Literal:
                    self._rewrite_normal_rule(node.head, body)
                else:
                    self._rewrite_choice_rule(node, body)
            case ASTType.Definition:
                self.output.emit_line(f"#const {node.name} = {self.printer.format_term(node.value).text}.")
                # Constants that are defined in terms of each other can double in size at each step.
                self.printer.size.is_unbounded |= node.value.kind in (ASTType.Function, ASTType.Pool)
            case ASTType.ShowSignature:
                self.atoms.add_shown(_get_signature(node), node.location)
            case ASTType.ShowTerm:
                self.atoms.has_show_statements = True
                atom = f"{SHOWN}({self.printer.format_term(node.term).text})"
                self._emit_rule(atom, [atom], self._bodies.rewrite_body(node.body, Scope()))
            case ASTType.Defined:
                self.atoms.defined.setdefault(_get_signature(node))
            case ASTType.Program if node.name != "base" or node.parameters:
                raise node.location.make_error(
                    "#program is not allowed in a rule file", "A rule file is grounded in a single step."
                )
            case _:
                check_supported(node)

    def _rewrite_normal_rule(self, head: Node, body: Body) -> None:
        location = self.output.location
        if head.atom.kind == ASTType.BooleanConstant and not head.atom.value and not head.sign:
            atom = f"{VIOLATED}({self.output.add_site(Site(location))})"
            self._emit_rule(atom, [atom], body)
            return
        atom = self._format_head_literal(head)
        if self._is_target(atom):
            # Grounding discards source locations, so a marker atom carries that of each rule of a model.
            marker = f"{ORIGIN}({self.output.add_site(Site(location, tests=tuple(body.tests)))})"
            body.literals.append(marker)
            self.output.emit_line(f"#external {marker}. [true]")
        self._emit_rule(atom, [] if head.sign else [atom], body)

    def _rewrite_choice_rule(self, rule: Node, body: Body) -> None:
        """Rewrite a `rule` whose head is a choice, an aggregate or a disjunction."""
        head = rule.head
        is_aggregate = head.kind == ASTType.HeadAggregate
        elements = []
        for element in head.elements:
            conditional = element.condition if is_aggregate else element
            atom = self._format_head_literal(conditional.literal)
            condition = self._bodies.rewrite_body(conditional.condition, body.scope)
            self._check_choice(rule, conditional.literal, atom)
            weights = f"{self._bodies.format_tuple(element.terms, head.function)}:" if is_aggregate else ""
            elements.append(f"{weights}{atom}:{','.join(condition.literals) or '#true'}")
            if not conditional.literal.sign:
                combined = Body([], condition.scope, body.filters + condition.filters, body.steps + condition.steps, [])
                self.output.emit_instances(atom, combined, "chosen")
        head_text = ";".join(elements)
        if head.kind != ASTType.Disjunction:
            head_text = self._bodies.format_aggregate(head, head_text, body.scope)
        self._emit_rule(head_text, [], body)

    def _check_choice(self, rule: Node, literal: Node, atom: str) -> None:
        # Clingo would read `a : x > 3.` as the requirement that x > 3 for every sample.
        is_lone_conditional = rule.head.kind == ASTType.Disjunction and len(rule.head.elements) == 1 and not rule.body
        if is_lone_conditional and not self.printer.format_term(literal.atom.symbol).variables:
            raise rule.location.make_error("this rule has ':' after its conclusion", "Write ':-' for \"if\".")
        if self._is_target(atom):
            raise rule.location.make_error(
                "a rule file that is a model can have no choices", "Write one conclusion in each rule, then ':-'."
            )

    def _is_target(self, atom: str) -> bool:
        return atom.partition("(")[0] == self._vocabulary.target

    def _emit_rule(self, head: str, derived_atoms: Iterable[str], body: Body) -> None:
        self.output.emit_line(f"{head} :- {'; '.join(body.literals)}." if body.literals else f"{head}.")
        for atom in derived_atoms:
            self.output.emit_instances(atom, body, "derived")

    def _format_head_literal(self, literal: Node) -> str:
        if literal.atom.kind != ASTType.SymbolicAtom:
            raise literal.location.make_error(
                "a comparison cannot be a rule's conclusion",
                "To require it, write a constraint such as :- not age >= 18.",
            )
        term, _ = self.atoms.format_atom(literal.atom.symbol, is_head=True)
        return NEGATION_PREFIXES[literal.sign] + term.text


def _get_signature(statement: Node) -> Signature:
    name = statement.name if statement.positive else f"-{statement.name}"
    return name, statement.arity
