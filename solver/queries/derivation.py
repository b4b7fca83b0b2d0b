"""Explain why an atom is true or false for one sample, down to the values compared."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from clingo import Symbol

from ...rules import AllOf, Decision, Ref
from ...rules.analysis.domains import simplify_conditions
from ...rules.analysis.paths import list_alternatives
from ...rules.common.arrays import FloatArray
from ...rules.ir.lowering import Lowering
from ...rules.runtime.predicates import PredicateEvaluator
from ...rules.runtime.rows import Rows, as_table, encode_rows, match_column_keys
from ...rules.runtime.scorer import Scorer
from ...rules.text.formatting import ConditionFormatter, format_number
from ...rules.text.notebook import render_notebook_html
from ..language.answer_sets import AnswerSets
from ..language.compiler import GroundProgram
from ..language.emitter import INSTANCE, PART, TEST
from ..language.expressions import collect_operand_inputs
from ..language.source import SourceLocation
from ..language.terms import VALUE, format_symbol, is_call
from ..language.vocabulary import find_category_index
from ..problem import Deadline, Problem
from .row_evaluation import ProgramEvaluator

_MAX_SEARCHED_REGIONS = 5_000
_MAX_DEPTH = 100


@dataclass(frozen=True)
class Derivation:
    """A statement about one case, with the `steps` that justify it."""

    text: str
    holds: bool
    place: str | None = None
    """The file and line."""
    steps: tuple[Derivation, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return "\n".join(self._format_lines(""))

    __repr__ = __str__
    _repr_html_ = render_notebook_html

    def _format_lines(self, indent: str) -> Iterator[str]:
        suffix = f"  ({self.place})" if self.place else ""
        yield f"{indent}{self.text}{suffix}"
        for step in self.steps:
            yield from step._format_lines(indent + "    ")


class _Literal(NamedTuple):
    negation_count: int
    atom: Symbol


class _RuleInstance(NamedTuple):
    location: SourceLocation
    kind: str
    """As in `Emitter.emit_instances`."""
    body: list[_Literal]


class DerivationBuilder:
    """Builds derivations from the traced `program` and its `problem`."""

    def __init__(self, program: GroundProgram, problem: Problem) -> None:
        self.program = program
        self.problem = problem
        self.instances: dict[str, list[_RuleInstance]] = defaultdict(list)
        """The ground rules for each atom, by name."""
        self._program_evaluator = ProgramEvaluator(problem, program.strata)
        for symbol, _ in program.get_atoms((INSTANCE, 4)):
            _, kind, head, body = symbol.arguments
            literals = [_Literal(pair.arguments[0].number, pair.arguments[1]) for pair in body.arguments]
            location = program.get_site(symbol).location
            self.instances[format_symbol(head)].append(_RuleInstance(location, kind.name, literals))

    def derive_atom(self, key: str, sample: Rows, deadline: Deadline) -> Derivation:
        """Return why the atom `key` is true or false for the single row `sample`."""
        program = self.program
        inputs = self._program_evaluator.inputs
        point = encode_rows(self.problem.features, sample)
        input_masks = self._program_evaluator.evaluator.evaluate_points(point)
        pattern = {atom: bool(mask[0]) for atom, mask in zip(inputs, input_masks, strict=True)}
        atom = program.get_atom_by_key(key)
        solver = self._program_evaluator.answer_sets
        true_atoms = solver.find_answer_set(pattern | {atom: True}, deadline)
        if true_atoms is None:
            true_atoms = solver.find_answer_set(pattern, deadline)
        if true_atoms is not None:
            explainer = _AnswerSetExplainer(self, point, sample, true_atoms)
            return explainer.explain_atom(program.names.get(atom, key), 0, display_name=key)
        unconstrained_rules = [rule for rule in program.strata.rules if rule.head]
        true_atoms = AnswerSets(unconstrained_rules, inputs).find_answer_set(pattern, deadline) or set()
        explainer = _AnswerSetExplainer(self, point, sample, true_atoms)
        steps = [
            replace(explainer.explain_atom(program.names[violation], 0), text="this constraint excludes the case")
            for violation in program.violations
            if violation in true_atoms
        ]
        return Derivation(f"{key} does not hold, since the rules allow no such case", False, None, tuple(steps))


class _AnswerSetExplainer:
    """Explains the answer set `true_atoms` of `sample`, whose encoding is `point`."""

    def __init__(self, builder: DerivationBuilder, point: FloatArray, sample: Rows, true_atoms: set[int]) -> None:
        features = builder.problem.features
        self._program = builder.program
        self._problem = builder.problem
        self._instances = builder.instances
        self._point = point
        self._true_atoms = true_atoms
        self._formatter = ConditionFormatter(features)
        self._explained_names: set[str] = set()
        self._feature_values = {}
        table = as_table(sample)
        for feature, key, (code,) in zip(features, match_column_keys(features, table), point.tolist(), strict=True):
            is_unseen = feature.categorical and code == len(feature.categories)
            value = next(iter(table.get_column(key))) if is_unseen else feature.decode(code)
            self._feature_values[feature.name] = value
        self._supports = self._find_supports()

    def explain_atom(self, name: str, depth: int, display_name: str | None = None) -> Derivation:
        """Return the derivation of the atom `name`, which is nested `depth` levels deep."""
        is_true = self._is_true(name)
        instances = self._instances.get(name, [])
        text = f"{display_name or name} {'holds' if is_true else 'does not hold'}"
        if is_true and name in self._supports:
            support = self._supports[name]
            instances = [support]
            if support.kind == "chosen":
                text += " by choice"
            elif not support.body:
                text += " as a fact"
        has_steps = any(instance.body for instance in instances)
        if has_steps and name in self._explained_names:
            return Derivation(f"{text}, as above", is_true)
        if has_steps and depth > _MAX_DEPTH:
            return Derivation(f"{text} ...", is_true)
        self._explained_names.add(name)
        if not instances:
            return Derivation(text if is_true else f"{text}: no rule can derive it", is_true)
        if is_true:
            steps = tuple(self._explain_literal(literal, depth) for literal in instances[0].body)
            return Derivation(text, True, str(instances[0].location), steps)
        return Derivation(text, False, None, tuple(self._explain_failure(instance, depth) for instance in instances))

    def _explain_failure(self, instance: _RuleInstance, depth: int) -> Derivation:
        steps = [self._explain_literal(literal, depth) for literal in instance.body if not self._is_satisfied(literal)]
        text = "this rule does not apply" if steps else "it was not chosen"
        return Derivation(text, False, str(instance.location), tuple(steps))

    def _is_true(self, name: str) -> bool:
        return self._program.get_atom_by_name(name) in self._true_atoms

    def _is_satisfied(self, literal: _Literal) -> bool:
        return self._is_true(format_symbol(literal.atom)) != (literal.negation_count == 1)

    def _is_fact(self, atom: Symbol) -> bool:
        instances = self._instances.get(format_symbol(atom), ())
        return any(not instance.body and instance.kind == "derived" for instance in instances)

    def _find_supports(self) -> dict[str, _RuleInstance]:
        """Return a well-founded supporting rule for each true atom, so that no derivation is circular."""
        pending = []
        for name, instances in self._instances.items():
            if self._is_true(name):
                pending += [(name, instance) for instance in instances if all(map(self._is_satisfied, instance.body))]
        derivable_names = {name for name, _ in pending if not name.startswith(PART)}
        supports: dict[str, _RuleInstance] = {}

        def is_supported(literal: _Literal) -> bool:
            name = format_symbol(literal.atom)
            return literal.negation_count > 0 or name in supports or name not in derivable_names

        while ready := [(name, instance) for name, instance in pending if all(map(is_supported, instance.body))]:
            for name, instance in ready:
                supports.setdefault(name, instance)
            pending = [(name, instance) for name, instance in pending if name not in supports]
        return supports

    def _explain_literal(self, literal: _Literal, depth: int) -> Derivation:
        atom = literal.atom
        name = format_symbol(atom)
        is_satisfied = self._is_satisfied(literal)
        predictors = self._program.vocabulary.predictors
        if len(atom.arguments) == 1 and atom.name in predictors:
            state = "holds" if self._is_true(name) else "does not hold"
            return Derivation(f"{name} {state}: {self._describe_prediction(predictors[atom.name])}", is_satisfied)
        if not (is_call(atom, TEST) or is_call(atom, PART)):
            return replace(self.explain_atom(name, depth + 1), holds=is_satisfied)
        site = self._program.get_site(atom)
        text = f"{site.location.text.strip()} is {'true' if is_satisfied else 'false'}"
        if is_call(atom, TEST):
            operands = atom.arguments[1]
            values = self._describe_inputs(operands) if site.ops else self._describe_feature(operands.string)
            return Derivation(f"{text}: {values}", is_satisfied, str(site.location))
        element_literals = [literal for element in self._instances.get(name, ()) for literal in element.body]
        steps = [self._explain_literal(child, depth + 1) for child in element_literals if not self._is_fact(child.atom)]
        return Derivation(text, is_satisfied, str(site.location), tuple(steps))

    def _describe_feature(self, name: str) -> str:
        value = self._formatter.format_value(name, self._feature_values[name])
        return f"{self._formatter.format_name(name)} is {value}"

    def _describe_inputs(self, operands: Symbol) -> str:
        """Return the value of each feature and probability in the `operands` of a comparison."""
        descriptions = []
        for term in collect_operand_inputs(operands):
            if is_call(term, VALUE):
                descriptions.append(self._describe_feature(term.arguments[0].string))
                continue
            decision = self._program.vocabulary.predictors[format_symbol(term.arguments[0]).strip('"')]
            class_index = find_category_index(decision.target, term.arguments[1]) or 0
            label = self._formatter.format_value(decision.target, decision.classes[class_index])
            probability = self._evaluate_ref((decision.probabilities or ())[class_index])
            descriptions.append(f"the probability of {label} is {format_number(probability, 6)}")
        return ", ".join(dict.fromkeys(descriptions))

    def _evaluate_ref(self, ref: Ref) -> float:
        lowering = Lowering(self._problem.features, self._problem.values)
        slot = lowering.get_slot(ref)
        return float(Scorer(lowering.build_program(), [slot]).score_encoded(self._point)[0, 0])

    def _describe_prediction(self, decision: Decision) -> str:
        """Return the prediction of `decision` for the sample, with the rule that fired if there is one."""
        alternatives = list_alternatives(self._problem.values, decision)
        if len(alternatives.regions) > _MAX_SEARCHED_REGIONS:
            alternatives = list_alternatives(self._problem.values, decision, by_class=True)
        lowering = Lowering(self._problem.features, self._problem.values)
        predicates = [lowering.lower_condition(AllOf(region)) for region in alternatives.regions]
        masks = PredicateEvaluator(lowering.build_program(), predicates).evaluate_points(self._point)
        region_index = next((index for index, mask in enumerate(masks) if mask[0]), None)
        if region_index is None:
            return self._formatter.format_prediction(decision.target, None)
        class_index = alternatives.classes[region_index]
        label = None if class_index < 0 else decision.classes[class_index]
        text = self._formatter.format_prediction(decision.target, label)
        if not alternatives.source:
            return text
        reason = simplify_conditions(self._formatter.features, alternatives.regions[region_index])
        return f"{text}, since {self._formatter.format_conditions(reason)}" if reason else text
