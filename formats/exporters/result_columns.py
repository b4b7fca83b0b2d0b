"""The columns that scoring adds to a table, for both `conjoin predict` and SQL."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...rules import Clause, ConjoinError, Decision, Label, Model, RuleSet, Tree
from ...rules.analysis.paths import list_alternatives
from ...rules.ir.instructions import Program, RuleListOp, TreeOp, get_output_slots


class ResultColumn(NamedTuple):
    name: str
    slot: int
    labels: Sequence[Label] | None = None
    """If present, the slot contains an index into these. Otherwise it contains the result itself."""


def build_result_columns(
    model: Model, probabilities: bool, rule: bool, prefix: str = ""
) -> tuple[Program, list[ResultColumn]]:
    """Return a program for `model` and its columns: predictions, then optionally `probabilities` and the `rule` number.

    Each name starts with `prefix`. If the model has several targets, it also contains the target's name.
    """
    program = model.program
    prediction_columns = []
    probability_columns = []
    rule_columns = []
    for decision, slots in zip(model.decisions, program.decision_slots, strict=True):
        suffix = f"_{decision.target.name}" if len(model.decisions) > 1 else ""
        prediction_columns.append(ResultColumn(f"{prefix}prediction{suffix}", slots.choice, decision.classes))
        if probabilities and slots.probabilities:
            for label, slot in zip(decision.classes, slots.probabilities, strict=True):
                probability_columns.append(ResultColumn(f"{prefix}probability{suffix}_{label}", slot))
        if rule and (rule_numbers := _list_rule_numbers(model, decision)):
            program = _append_row_index(program, slots.choice)
            rule_columns.append(
                ResultColumn(f"{prefix}rule{suffix}", program.instructions[-1].output_slot, rule_numbers)
            )
    if rule and not rule_columns:
        raise ConjoinError(
            "This model adds up scores, so no one rule fires. "
            "Omit the rule option; `conjoin explain` gives the reason for a prediction."
        )
    return program, [*prediction_columns, *probability_columns, *rule_columns]


def unify_label_types(labels: Sequence[Label]) -> Sequence[Label]:
    """Return `labels`, converted to text if one column could not store their types."""
    types = {type(label) for label in labels}
    return labels if len(types) < 2 or types == {int, float} else list(map(str, labels))


def _list_rule_numbers(model: Model, decision: Decision) -> Sequence[Label] | None:
    """Return the numbers that `conjoin show` prints for `decision`. The first exception to rule 2 is "2.1"."""
    match source := list_alternatives(model.values, decision).source:
        case Tree():
            return range(1, len(source.leaves) + 1)
        case RuleSet() if any(clause.exceptions for clause in source.clauses):
            return list(_iter_nested_numbers(source.clauses))
        case RuleSet():
            return range(1, len(source.clauses) + 1)
    return None


def _iter_nested_numbers(clauses: Sequence[Clause], prefix: str = "") -> Iterator[str]:
    for number, clause in enumerate(clauses, 1):
        yield f"{prefix}{number}"
        yield from _iter_nested_numbers(clause.exceptions, f"{prefix}{number}.")


def _append_row_index(program: Program, slot: int) -> Program:
    """Return `program` with a final instruction that outputs the index of the leaf or rule that wrote `slot`."""
    source = next(instruction for instruction in program.instructions if instruction.output_slot == slot)
    assert isinstance(source, TreeOp | RuleListOp)
    row_indices = np.arange(len(source.table), dtype=np.float64)[:, None]
    free_slot = get_output_slots(program.instructions[-1]).stop
    index_instruction = replace(source, output_slot=free_slot, table=row_indices)
    return replace(program, instructions=(*program.instructions, index_instruction))
