"""The `explain` query: the rule that fired for a row, a sufficient reason, and the nearest counterfactual."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from threading import Event
from typing import Any

import numpy as np

from ...rules import Condition, Label, RuleSet, Tree, as_model
from ...rules.analysis.paths import list_alternatives
from ...rules.ir.instructions import Program, RuleListOp, TreeOp
from ...rules.runtime.rows import Rows
from ...rules.runtime.scorer import Scorer, count_available_cores
from ...rules.text.formatting import ConditionFormatter
from ...rules.text.notebook import render_notebook_html
from ...rules.text.rules import Rule, iter_rules
from ..constraints import Rules
from ..context import get_query_context
from ..coverage import list_remarks
from ..engines.goals import get_goal
from ..generalization.reasons import Reason, find_reason
from ..problem import Deadline, UnknownReason
from ..results import LazyResult
from .arguments import is_single_row, parse_class
from .counterfactual import Counterfactual, find_counterfactual
from .starting_points import (
    CounterfactualOptions,
    StartingPoint,
    build_allowed_region,
    build_metric,
    build_starting_points,
)

_POLL_SECONDS = 0.1


class _CancellableDeadline(Deadline):
    """A deadline that also passes when `cancelled` is set. Ctrl-C reaches only the main thread, which sets it."""

    def __init__(self, seconds: float | None, cancelled: Event) -> None:
        super().__init__(seconds)
        self._cancelled = cancelled

    @property
    def remaining(self) -> float:
        return 0.0 if self._cancelled.is_set() else super().remaining


class Explanation(LazyResult):
    """Why `case` is predicted `label`.

    Every case that meets the conditions of `reason` gets that prediction. If `minimal`, none of them can be dropped.
    """

    _transient_attributes = ("_start", "_options")

    def __init__(
        self,
        start: StartingPoint,
        reason: Reason,
        unknown_reason: UnknownReason | None,
        is_excluded: bool,
        options: CounterfactualOptions,
        timeout: float | None,
    ) -> None:
        (decision,) = start.context.decisions
        self.case = start.values
        self.label: Label | None = None if start.class_index is None else decision.classes[start.class_index]
        self.reason: Sequence[Condition] = reason.conditions
        self.minimal = reason.is_minimal
        self.unknown_reason = unknown_reason
        """Why it is unknown whether each condition is required."""
        self.excluded = is_excluded
        """Whether the `given` rules exclude this row. Its reason is then computed without them."""
        self._target = decision.target
        self._start = start
        self._options = options
        self._timeout = timeout

    @cached_property
    def counterfactual(self) -> Counterfactual:
        """The nearest case with another prediction. It is computed on first access, with its own timeout."""
        return find_counterfactual(self._start, self._options, Deadline(self._timeout))

    @property
    def rule(self) -> Rule | None:
        """The rule that fired, if the model is a tree or a rule set."""
        return self._fired_rules[0] if self._fired_rules else None

    @property
    def exceptions_applied(self) -> list[Rule]:
        """The exception that overrode `rule`, then the exception to that one, and so on."""
        return self._fired_rules[1:]

    @property
    def exceptions_not_applied(self) -> list[Rule]:
        """The exceptions that were tested, and whose conditions the row does not meet."""
        rejected_exceptions = []
        for rule, applied_exception in zip_longest(self._fired_rules, self.exceptions_applied):
            for exception in rule.exceptions:
                if exception is applied_exception:
                    break
                rejected_exceptions.append(exception)
        return rejected_exceptions

    @cached_property
    def remarks(self) -> list[str]:
        return list_remarks(self._start.context)

    def sentences(self) -> list[str]:
        """Return the explanation as text, without remarks."""
        formatter = self._formatter
        lines = [f"{formatter.format_prediction(self._target, self.label)}."]
        if self.rule is not None:
            lines.append(f"Rule: {replace(self.rule, exceptions=())}")
        for exception in self.exceptions_applied:
            lines.append(f"Exception that applies: {replace(exception, exceptions=(), otherwise=False)}")
        for exception in self.exceptions_not_applied:
            lines.append(f"Exception that does not apply: {formatter.format_conditions(exception.conditions)}.")
        if self.reason:
            lines.append(f"Reason: so is every case where {formatter.format_conditions(self.reason)}.")
        else:
            lines.append("Reason: so is every case.")
        if self.unknown_reason:
            lines.append(f"Some of these conditions may not be needed. {self.unknown_reason.description}")
        if self.excluded:
            lines.append("The given rules say that this row cannot exist, so its reason makes no use of them.")
        nearest_line, *alternative_lines = self.counterfactual.sentences()
        return [*lines, f"Least change: {nearest_line}", *alternative_lines]

    def as_dict(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "label": self.label,
            "text": self.sentences(),
            "reason": [self._formatter.format_condition(condition) for condition in self.reason],
            "minimal": self.minimal,
            "unknown_reason": self.unknown_reason,
            "excluded": self.excluded,
            "rule": None if self.rule is None else self.rule.as_dict(),
            "exceptions_applied": [exception.as_dict() for exception in self.exceptions_applied],
            "exceptions_not_applied": [exception.as_dict() for exception in self.exceptions_not_applied],
            "counterfactual": self.counterfactual.as_dict(),
        }

    def __str__(self) -> str:
        return "\n".join([*self.sentences(), *self.remarks])

    __repr__ = __str__
    _repr_html_ = render_notebook_html

    @cached_property
    def _formatter(self) -> ConditionFormatter:
        return ConditionFormatter(self._start.context.features)

    @cached_property
    def _fired_rules(self) -> list[Rule]:
        return _find_fired_rules(self._start)


def explain(
    model: object,
    row: Rows,
    *,
    widest: bool = False,
    given: Rules | None = None,
    timeout: float | None = 60,
    **options: Any,
) -> Any:
    """Return an `Explanation` for one `row`. For a table, return a list of them, computed on all cores.

    Args:
        model: A model, or an object that converts to one.
        row: One row, or a table.
        widest: On a large ensemble, spend longer on extending the reason's bounds.
        given: As in `find`.
        timeout: Seconds for each reason and for each counterfactual, or None for no limit.
        **options: Those of `counterfactual`, such as `freeze`.
    """
    starts = build_starting_points(as_model(model), row, given, Deadline(timeout))
    counterfactual_options = CounterfactualOptions(**options)
    if starts:
        # The counterfactual is computed lazily, but invalid options must raise here.
        build_metric(starts[0], counterfactual_options)
        build_allowed_region(starts[0], counterfactual_options)
        parse_class(starts[0].model.decision, counterfactual_options.to, parameter="to")
    if is_single_row(row):
        return _explain_row(starts[0], counterfactual_options, widest, Deadline(timeout))
    return _explain_in_parallel(starts, counterfactual_options, widest, timeout)


def _explain_row(start: StartingPoint, options: CounterfactualOptions, widest: bool, deadline: Deadline) -> Explanation:
    context = start.context
    is_excluded = not context.constraints.check_constraints(start.point[:, None], np.ones(1, bool))[0]
    if is_excluded:
        context = get_query_context(start.model, None, Deadline(None), context.features)
    class_condition = context.lowered.get_class_condition(start.class_index)
    opposite_goal = get_goal(context, ("not", start.class_index), lambda: ~class_condition)
    reason = find_reason(opposite_goal, start.point, deadline, widest)
    unknown_reason = None if reason.is_minimal else deadline.get_unknown_reason()
    return Explanation(start, reason, unknown_reason, is_excluded, options, deadline.seconds)


def _explain_in_parallel(
    starts: Sequence[StartingPoint], options: CounterfactualOptions, widest: bool, timeout: float | None
) -> list[Explanation]:
    cancelled = Event()

    def explain_eagerly(start: StartingPoint) -> Explanation:
        explanation = _explain_row(start, options, widest, _CancellableDeadline(timeout, cancelled))
        explanation.counterfactual = find_counterfactual(start, options, _CancellableDeadline(timeout, cancelled))
        return explanation

    explanations = []
    pool = ThreadPoolExecutor(count_available_cores())
    try:
        for future in [pool.submit(explain_eagerly, start) for start in starts]:
            # On some platforms, Ctrl-C cannot interrupt a wait without a timeout.
            while not wait([future], _POLL_SECONDS).done:
                pass
            explanations.append(future.result())
            logging.getLogger("conjoin.progress").info(f"{len(explanations):,} of {len(starts):,} rows")
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
    return explanations


def _find_fired_rules(start: StartingPoint) -> list[Rule]:
    """Return the rule that fires for `start` and the exceptions that apply. Empty unless for a tree or a rule set."""
    model = start.model
    source = list_alternatives(model.values, model.decision).source
    if not isinstance(source, Tree | RuleSet) or model.tuples:
        return []
    lowered = start.context.lowered
    instruction = lowered.lowering.get_instruction(model.decision.scores[0].value)
    assert isinstance(instruction, TreeOp | RuleListOp)
    # With row indices as its outputs, the instruction reports which leaf or clause fires.
    indexing_instruction = replace(instruction, table=np.arange(len(instruction.table), dtype=float)[:, None])
    dependencies = lowered.program.instructions[: lowered.program.instructions.index(instruction)]
    program = Program(start.context.features, (*dependencies, indexing_instruction), ())
    rule_index = int(Scorer(program, [instruction.output_slot]).score_encoded(start.point[:, None])[0, 0])
    if isinstance(source, Tree):
        return [model.rules()[rule_index]]
    return list(_iter_path_to_rule(model.rules()[: len(source.clauses)], rule_index))


def _iter_path_to_rule(rules: Sequence[Rule], rule_index: int) -> Iterator[Rule]:
    """Yield the ancestors of the rule at the preorder `rule_index` among `rules` and their exceptions, then itself."""
    for rule in rules:
        subtree_size = sum(1 for _ in iter_rules([rule]))
        if rule_index < subtree_size:
            yield rule
            if rule_index:
                yield from _iter_path_to_rule(rule.exceptions, rule_index - 1)
            return
        rule_index -= subtree_size
