"""Compile a program's instructions to named SQL expressions. NULL is a missing or undefined value."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import batched, chain

from ....rules.ir.instructions import (
    CallOp,
    Instruction,
    LinearOp,
    LookupTerm,
    Program,
    RuleListOp,
    ScaleTerm,
    SumOp,
    TreeOp,
    get_input_slots,
    get_output_slots,
    select_required_instructions,
)
from ....rules.operations import OPERATIONS, UnsupportedOperationError
from .case_expressions import CaseBuilder, join_conditions
from .dialects import Dialect
from .inputs import (
    MISSING_CODE,
    build_integer_check,
    build_switch,
    build_validity_conditions,
    encode_input,
    find_boolean_features,
)
from .layers import Layers
from .sums import MAX_TERMS_PER_EXPRESSION, SumCompiler
from .views import ViewCompiler, is_view


class InstructionCompiler:
    """Compiles the instructions of `program` that `slots` require. `columns` then has each slot's name in `layers`.

    Args:
        sources: The table's column for each feature, by name.
    """

    def __init__(self, program: Program, slots: Collection[int], sources: Mapping[str, str], dialect: Dialect) -> None:
        self.layers = Layers(dialect)
        self.columns: dict[int, str] = {}
        self._dialect = dialect
        self._validity_conditions: list[str] = []
        instructions = select_required_instructions(program.instructions, set(slots))
        self._sum_ops: list[SumOp] = []
        # A sum inlines its trees, so only a tree that something else reads needs a column.
        self._named_slots = set(slots)
        trees = {}
        for instruction in instructions:
            if isinstance(instruction, SumOp):
                self._sum_ops.append(instruction)
            else:
                self._named_slots.update(get_input_slots(instruction))
            if isinstance(instruction, TreeOp | RuleListOp):
                trees |= dict.fromkeys(get_output_slots(instruction), instruction)
        cases = CaseBuilder(program.features, self.columns, dialect)
        self._sums = SumCompiler(self._sum_ops, trees, cases, self.layers, dialect)
        self._add_features(program, instructions, sources)
        comparisons = self._find_sum_comparisons(instructions, slots)
        compared_sums = set(chain(*comparisons.values()))
        for instruction in instructions:
            if isinstance(instruction, CallOp) and instruction in comparisons:
                expression = self._sums.compile_comparison(*comparisons[instruction])
                self._add_columns([instruction.output_slot], [expression], "argmax")
            elif instruction not in compared_sums:
                self._compile_instruction(instruction)

    def build_validity_condition(self) -> str | None:
        """Return a condition for the rows on which `predict` raises no error, or None if it accepts all rows."""
        return join_conditions(self._validity_conditions, "AND") if self._validity_conditions else None

    def _add_features(self, program: Program, instructions: Sequence[Instruction], sources: Mapping[str, str]) -> None:
        """Add a column for each feature of `program` that `instructions` read."""
        dialect = self._dialect
        read_slots = self._named_slots.union(*(sum_op.slots for sum_op in self._sum_ops))
        feature_slots = sorted(slot for slot in read_slots if slot < len(program.features))
        views = ViewCompiler(program.features, sources, self.layers, dialect)
        boolean_slots = find_boolean_features(program.features, instructions) if dialect.as_flag else ()
        for slot in sorted(set(chain(*map(views.get_input_slots, feature_slots)))):
            feature = program.features[slot]
            source = sources[feature.name]
            column = self.layers.add_input(encode_input(feature, source, dialect, slot in boolean_slots), feature.name)
            self.columns[slot] = column
            self._validity_conditions += build_validity_conditions(feature, column, dialect)
            if feature.integer_codes and feature.categorical:
                is_integer = self.layers.add_input(build_integer_check(source, dialect), "is integer")
                self._validity_conditions.append(f"({column} <> {len(feature.categories)} OR {is_integer} = 1)")
        for slot in feature_slots:
            if is_view(program.features[slot]):
                self.columns[slot] = views.add_view(slot, self.columns)

    def _compile_instruction(self, instruction: Instruction) -> None:
        match instruction:
            case TreeOp() | RuleListOp():
                slots = [slot for slot in get_output_slots(instruction) if slot in self._named_slots]
                if slots:
                    table = instruction.table[:, [slot - instruction.output_slot for slot in slots]]
                    self._add_columns(slots, self._sums.compile_outputs(instruction, table), "rules")
            case LinearOp():
                terms = list(map(self._compile_term, instruction.terms))
                total = self._sums.add_sum_column(self._dialect.format_number(instruction.offset), terms)
                self._add_columns([instruction.output_slot], [self._dialect.without_nan.format(total)], "linear")
            case SumOp() if instruction.output_slot not in self.columns:
                group = [
                    sum_op
                    for sum_op in self._sum_ops
                    if sum_op is instruction or self._sums.have_same_trees(instruction, sum_op)
                ]
                self._add_columns([sum_op.output_slot for sum_op in group], self._sums.compile_sums(group), "total")
            case CallOp():
                self._add_columns(get_output_slots(instruction), self._compile_call(instruction), instruction.operation)

    def _find_sum_comparisons(
        self, instructions: Sequence[Instruction], slots: Collection[int]
    ) -> dict[CallOp, list[SumOp]]:
        """Return the operands of each argmax to which `compile_comparison` applies, if nothing else reads them."""
        reader_counts = Counter(chain(slots, *map(get_input_slots, instructions)))
        sum_ops = {sum_op.output_slot: sum_op for sum_op in self._sum_ops if reader_counts[sum_op.output_slot] == 1}
        comparisons = {}
        for instruction in instructions:
            if not isinstance(instruction, CallOp) or instruction.operation != "argmax":
                continue
            operands = [sum_ops[slot] for slot in instruction.slots if slot in sum_ops]
            if len(operands) == len(instruction.slots) == 2 and self._sums.can_compare(*operands):
                comparisons[instruction] = operands
        return comparisons

    def _add_columns(self, slots: Sequence[int], expressions: Sequence[str], name_hint: str) -> None:
        for slot, expression in zip(slots, expressions, strict=True):
            self.columns[slot] = self.layers.add_column(expression, name_hint)

    def _compile_term(self, term: ScaleTerm | LookupTerm) -> str:
        column = self.columns[term.slot]
        format_number = self._dialect.format_number
        if isinstance(term, ScaleTerm):
            factor = self._dialect.as_factor.format(column) if term.weight else column
            product = f"{format_number(term.weight)} * {factor}"
            if math.isnan(term.value_if_missing):
                return product
            return f"COALESCE({product}, {format_number(term.value_if_missing)})"
        results = list(map(format_number, (term.value_if_missing, *term.points)))
        default = results[-1]
        branches = [(code, result) for code, result in enumerate(results, MISSING_CODE) if result != default]
        return build_switch(column, branches, default)

    def _compile_call(self, call: CallOp) -> list[str]:
        """Return an expression for each output of `call`."""
        arguments = [self.columns[slot] for slot in call.slots]
        if call.operation != "softmax":
            return [self._compile_operation(call.operation, arguments)]
        maximum = self.layers.add_column(self._compile_operation("max", arguments), "max")
        powers = [self.layers.add_column(self._build_exp(f"({argument} - {maximum})"), "exp") for argument in arguments]
        total = self._sums.add_sum_column(powers[0], powers[1:])
        return [f"{power} / {total}" for power in powers]

    def _compile_operation(self, operation: str, arguments: Sequence[str]) -> str:
        """Return SQL for `operation`. Those that need no special handling have a template in `OPERATIONS`."""
        dialect = self._dialect
        match operation:
            case "logistic":
                return f"1 / (1 + {self._build_exp(f'-{arguments[0]}')})"
            case "exp":
                return self._build_exp(arguments[0])
            case "product":
                return dialect.without_nan.format(" * ".join(arguments))
            case "quotient":
                return dialect.without_nan.format(f"{arguments[0]} / NULLIF({arguments[1]}, 0)")
            case "coalesce":
                return _build_variadic_call("COALESCE", arguments)
            case "argmax":
                maximum = self.layers.add_column(self._compile_operation("max", arguments), "max")
                return build_switch(maximum, [(argument, index) for index, argument in enumerate(arguments)])
            case "min" | "max":
                is_defined = join_conditions([f"{argument} IS NOT NULL" for argument in arguments], "AND")
                function = dialect.max_function if operation == "max" else dialect.min_function
                return f"CASE WHEN {is_defined} THEN {_build_variadic_call(function, arguments)} END"
        template = OPERATIONS[operation].sql
        if template is None:
            raise UnsupportedOperationError.from_operation(operation, "The SQL exporter")
        return template.format(*arguments)

    def _build_exp(self, exponent: str) -> str:
        """Return EXP(`exponent`), clamped because PostgreSQL raises an error for a result out of range."""
        underflow = f"WHEN {exponent} < -708 THEN {self._dialect.format_number(0)}"
        overflow = f"WHEN {exponent} > 708 THEN {self._dialect.infinity}"
        return f"CASE {underflow} {overflow} ELSE EXP({exponent}) END"


def _build_variadic_call(function: str, arguments: Sequence[str]) -> str:
    """Return a call of the associative `function`, nested if there are too many `arguments` for one call."""
    if len(arguments) > MAX_TERMS_PER_EXPRESSION:
        groups = batched(arguments, MAX_TERMS_PER_EXPRESSION, strict=False)
        return _build_variadic_call(function, [_build_variadic_call(function, group) for group in groups])
    return arguments[0] if len(arguments) == 1 else f"{function}({', '.join(arguments)})"
