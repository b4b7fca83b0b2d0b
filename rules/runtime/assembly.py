"""Translating a program to the kernel's instructions and arrays."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common.arrays import FloatArray, Int64Array
from ..ir.decision_diagram import DecisionDiagram, build_decision_diagram
from ..ir.instructions import (
    CallOp,
    Instruction,
    LinearOp,
    Program,
    RuleListOp,
    ScaleTerm,
    SumOp,
    TreeOp,
    get_input_slots,
    get_output_slots,
)
from ..operations import OPERATIONS, OperationSpec
from . import kernel

_FIXED_ARITY_OPCODES = {"exp": kernel.EXP, "log": kernel.LOG, "logistic": kernel.LOGISTIC, "choose": kernel.CHOOSE}
_REDUCTION_OPCODES = {
    "min": kernel.MIN,
    "max": kernel.MAX,
    "product": kernel.PRODUCT,
    "quotient": kernel.QUOTIENT,
    "coalesce": kernel.COALESCE,
}


class AssemblyArrays(NamedTuple):
    """The kernel's arguments from `instructions` to `pool`."""

    instructions: Int64Array
    constants: FloatArray
    nodes: NDArray[Any]
    leaf_rows: NDArray[np.uint32]
    pool: FloatArray


class NumpyCall(NamedTuple):
    """An operation without an opcode. NumPy evaluates it before the instruction at `instruction_index`."""

    instruction_index: int
    operation: OperationSpec
    output_registers: slice
    argument_registers: list[int]


class Assembly(NamedTuple):
    """The kernel code that computes some slots of a program."""

    input_slots: list[int]
    """The features that are read. They occupy the first registers."""
    code_counts: list[int]
    """For each categorical input, the number of codes, including that of an unseen category."""
    output_registers: NDArray[np.int32]
    register_count: int
    arrays: AssemblyArrays
    trees: Int64Array
    diagrams: list[DecisionDiagram]
    """For each row of `trees`, its diagram, with registers instead of slots."""
    numpy_calls: list[NumpyCall]


def assemble_program(program: Program, slots: Sequence[int]) -> Assembly:
    """Return the kernel code that computes `slots` of `program`."""
    return _Assembler(program, slots).build_assembly()


def get_first_child(node: Any) -> Any:
    """Return the offset of the children of `node`. A packed tree has its root twice, then each node's two children."""
    return 2 + 2 * node


def _get_read_slots(instruction: Instruction) -> set[int]:
    if isinstance(instruction, TreeOp | RuleListOp):
        return set(np.flatnonzero(np.bincount(build_decision_diagram(instruction).slot)).tolist())
    return get_input_slots(instruction)


class _Assembler:
    def __init__(self, program: Program, slots: Sequence[int]) -> None:
        self._output_slots = list(slots)
        self._trees_by_slot = {
            slot: instruction
            for instruction in program.instructions
            if isinstance(instruction, TreeOp | RuleListOp)
            for slot in get_output_slots(instruction)
        }
        self._required_instructions, required_slots = self._select_instructions(program.instructions)
        feature_count = len(program.features)
        self._input_slots = sorted(slot for slot in required_slots if slot < feature_count)
        self._code_counts = [len(program.features[slot].categories) + 1 for slot in self._input_slots]
        slot_count = get_output_slots(program.instructions[-1]).stop if program.instructions else feature_count
        self._register_count = len(self._input_slots)
        self._registers_by_slot = np.zeros(slot_count, np.int32)
        self._registers_by_slot[self._input_slots] = range(self._register_count)
        self._instructions: list[tuple[int, ...]] = []
        self._constants: list[tuple[float, float]] = []
        self._numpy_calls: list[NumpyCall] = []
        self._trees: list[tuple[int, ...]] = []
        self._diagrams: list[DecisionDiagram] = []
        self._nodes = [np.empty(0, kernel.NODE)]
        self._leaf_rows = [np.empty(0, np.uint32)]
        self._node_count = 0
        self._pool = [np.empty(0)]
        self._pool_size = 0
        self._set_offsets: dict[tuple[int, frozenset[int]], int] = {}

    def build_assembly(self) -> Assembly:
        for group in self._group_instructions():
            self._emit_group(group)
        arrays = AssemblyArrays(
            instructions=np.array(self._instructions, np.int64).reshape(-1, 6),
            constants=np.array(self._constants, np.float64).reshape(-1, 2),
            nodes=np.concatenate(self._nodes),
            leaf_rows=np.concatenate(self._leaf_rows),
            pool=np.concatenate(self._pool),
        )
        return Assembly(
            input_slots=self._input_slots,
            code_counts=self._code_counts,
            output_registers=self._registers_by_slot[self._output_slots],
            register_count=self._register_count,
            arrays=arrays,
            trees=np.array(self._trees, np.int64).reshape(-1, 6),
            diagrams=self._diagrams,
            numpy_calls=self._numpy_calls,
        )

    def _select_instructions(self, instructions: Sequence[Instruction]) -> tuple[list[Instruction], set[int]]:
        """Return the required `instructions` and slots. A sum inlines its trees, so they need no registers."""
        required_slots = set(self._output_slots)
        selected: list[Instruction] = []
        inlined_trees: set[Instruction] = set()
        for instruction in reversed(instructions):
            if isinstance(instruction, SumOp) and instruction.output_slot in required_slots:
                for slot in instruction.slots:
                    if slot in self._trees_by_slot:
                        inlined_trees.add(self._trees_by_slot[slot])
                    else:
                        required_slots.add(slot)
                selected.append(instruction)
            elif not required_slots.isdisjoint(get_output_slots(instruction)):
                required_slots |= _get_read_slots(instruction)
                selected.append(instruction)
            elif instruction in inlined_trees:
                required_slots |= _get_read_slots(instruction)
        return selected[::-1], required_slots

    def _group_instructions(self) -> list[list[Instruction]]:
        """Group the sums over columns of the same trees, which share one traversal. Other groups have one member."""
        groups: dict[object, list[Instruction]] = defaultdict(list)
        for instruction in self._required_instructions:
            if isinstance(instruction, SumOp) and all(slot in self._trees_by_slot for slot in instruction.slots):
                trees = tuple(self._trees_by_slot[slot] for slot in instruction.slots)
                groups[instruction.float32, trees].append(instruction)
            else:
                groups[instruction].append(instruction)
        return list(groups.values())

    def _emit_group(self, group: list[Instruction]) -> None:
        slots = list(chain.from_iterable(map(get_output_slots, group)))
        output = self._allocate_registers(len(slots))
        self._registers_by_slot[slots] = range(output, output + len(slots))
        instruction = group[0]
        match instruction:
            case TreeOp() | RuleListOp():
                for column in range(len(slots)):
                    self._emit(kernel.FILL, output + column)
                self._emit_tree(instruction, instruction.table, output, kernel.FLOAT64)
            case LinearOp():
                self._emit_linear(instruction, output)
            case SumOp():
                self._emit_sums([member for member in group if isinstance(member, SumOp)], output)
            case CallOp():
                self._emit_call(
                    instruction.operation, output, self._registers_by_slot[list(instruction.slots)].tolist()
                )

    def _emit_linear(self, linear: LinearOp, output: int) -> None:
        self._emit(kernel.FILL, output, constant=linear.offset)
        for term in linear.terms:
            source = self._registers_by_slot[term.slot]
            if isinstance(term, ScaleTerm):
                self._emit(kernel.SCALE, output, source, constant=term.weight, if_missing=term.value_if_missing)
            else:
                offset = self._add_to_pool(term.points)
                self._emit(kernel.LOOKUP, output, source, offset, if_missing=term.value_if_missing)

    def _emit_sums(self, sums: list[SumOp], output: int) -> None:
        dtype = np.float32 if sums[0].float32 else np.float64
        precision = kernel.FLOAT32 if sums[0].float32 else kernel.FLOAT64
        for column, total in enumerate(sums):
            self._emit(kernel.FILL, output + column, constant=float(dtype(total.offset)))
        for term_index, slot in enumerate(sums[0].slots):
            weights = [total.weights[term_index] for total in sums]
            tree = self._trees_by_slot.get(slot)
            if tree:
                table = tree.table[:, [total.slots[term_index] - tree.output_slot for total in sums]]
                self._emit_tree(tree, (table * weights).astype(dtype), output, precision)
            else:
                self._emit(kernel.ADD, output, self._registers_by_slot[slot], precision=precision, constant=weights[0])
        for column, total in enumerate(sums):
            if total.divisor != 1:
                self._emit(kernel.DIVIDE, output + column, precision=precision, constant=total.divisor)

    def _emit_call(self, operation: str, output: int, arguments: list[int]) -> None:
        if operation in _FIXED_ARITY_OPCODES:
            self._emit(_FIXED_ARITY_OPCODES[operation], output, *arguments)
        elif operation in _REDUCTION_OPCODES:
            self._emit_copy(output, arguments[0])
            for argument in arguments[1:]:
                self._emit(_REDUCTION_OPCODES[operation], output, output, argument)
        elif operation == "softmax":
            self._emit_softmax(output, arguments)
        elif operation == "argmax":
            self._emit_argmax(output, arguments)
        else:
            spec = OPERATIONS[operation]
            outputs = slice(output, output + spec.count_columns(len(arguments)))
            self._numpy_calls.append(NumpyCall(len(self._instructions), spec, outputs, arguments))

    def _emit_copy(self, output: int, source: int) -> None:
        self._emit(kernel.COALESCE, output, source, source)

    def _emit_softmax(self, first_output: int, arguments: list[int]) -> None:
        maximum = self._allocate_registers()
        total = self._allocate_registers()
        self._emit_call("max", maximum, arguments)
        self._emit(kernel.FILL, total)
        for output, argument in enumerate(arguments, first_output):
            self._emit_copy(output, argument)
            self._emit(kernel.ADD, output, maximum, constant=-1.0)
            self._emit(kernel.EXP, output, output)
            self._emit(kernel.ADD, total, output, constant=1.0)
        for output in range(first_output, first_output + len(arguments)):
            self._emit(kernel.QUOTIENT, output, output, total)

    def _emit_argmax(self, output: int, arguments: list[int]) -> None:
        maximum = self._allocate_registers()
        self._emit_call("max", maximum, arguments)
        self._emit(kernel.FILL, output, constant=np.nan)
        for index in reversed(range(len(arguments))):  # The first maximum is written last, so it wins a tie.
            self._emit(kernel.SET_IF_EQUAL, output, arguments[index], maximum, constant=index)

    def _emit_tree(self, tree: TreeOp | RuleListOp, table: NDArray[np.floating], output: int, precision: int) -> None:
        """Add the rows of `table` that `tree` selects to `output`. Consecutive trees share one instruction."""
        diagram = build_decision_diagram(tree)
        diagram = diagram._replace(slot=self._registers_by_slot[diagram.slot])
        tree_index = len(self._diagrams)
        column_count = table.shape[1]
        previous = self._instructions[-1]
        first_tree = previous[2]
        if previous == (kernel.TREES, output, first_tree, tree_index, column_count, precision):
            self._instructions[-1] = (kernel.TREES, output, first_tree, tree_index + 1, column_count, precision)
        else:
            self._emit(kernel.TREES, output, tree_index, tree_index + 1, column_count, precision=precision)
        self._trees.append((self._node_count, self._add_to_pool(table), bool(diagram.sets), 0, 0, 0))
        self._diagrams.append(diagram)
        self._pack_nodes(diagram)

    def _pack_nodes(self, diagram: DecisionDiagram) -> None:
        """Append `diagram` in the layout of `kernel.NODE`, with one packed node for each edge."""
        bounds = diagram.bound.copy()
        registers = diagram.slot.astype(np.uint32)
        if diagram.sets:
            set_nodes = np.fromiter(diagram.sets, np.intp)
            set_tests = zip(diagram.slot[set_nodes].tolist(), diagram.sets.values(), strict=True)
            bounds[set_nodes] = np.fromiter(map(self._get_set_offset, set_tests), float)
            registers[set_nodes] |= kernel.CATEGORY_FLAG
        children = np.column_stack([diagram.yes, diagram.no]).ravel()
        edge_targets = np.concatenate([[diagram.root] * 2, children], dtype=np.int32)
        inner_edges = np.flatnonzero(edge_targets >= 0)
        splits = edge_targets[inner_edges]
        nodes = np.zeros(len(edge_targets), kernel.NODE)
        nodes["bound"] = np.nan
        nodes["next"] = self._node_count + np.arange(len(nodes))
        nodes["bound"][inner_edges] = bounds[splits]
        nodes["register"][inner_edges] = registers[splits]
        nodes["next"][inner_edges] = self._node_count + get_first_child(splits) + ~diagram.result_if_missing[splits]
        self._nodes.append(nodes)
        self._leaf_rows.append((~edge_targets).astype(np.uint32))
        self._node_count += len(nodes)

    def _get_set_offset(self, set_test: tuple[int, frozenset[int]]) -> int:
        """Return the pool offset of the table for `set_test`, a register and codes. It has -inf for those codes."""
        offset = self._set_offsets.get(set_test)
        if offset is None:
            register, codes = set_test
            sides = np.full(self._code_counts[register], np.inf)
            sides[list(codes)] = -np.inf
            offset = self._set_offsets[set_test] = self._add_to_pool(sides)
        return offset

    def _add_to_pool(self, numbers: ArrayLike) -> int:
        """Append `numbers` to the constant pool, and return their offset."""
        offset = self._pool_size
        self._pool.append(np.asarray(numbers, np.float64).ravel())
        self._pool_size += len(self._pool[-1])
        return offset

    def _allocate_registers(self, count: int = 1) -> int:
        """Return the first of `count` new consecutive registers."""
        first_register = self._register_count
        self._register_count += count
        return first_register

    def _emit(
        self, *fields: int, precision: int = kernel.FLOAT64, constant: float = 0.0, if_missing: float = 0.0
    ) -> None:
        """Append an instruction. `fields` are its opcode, output register and up to three operands."""
        padding = (0,) * (5 - len(fields))
        self._instructions.append((*fields, *padding, precision))
        self._constants.append((constant, if_missing))
