"""Pages for solver results: a verdict with its witnesses."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...learners.exceptions.findings import Findings
from ...rules import ConjoinError
from ...rules.text.formatting import ConditionFormatter, format_count, format_list
from ...solver.queries.check import Violation
from ...solver.queries.counterfactual import Counterfactual
from ...solver.queries.derivation import Derivation
from ...solver.queries.diff import Difference
from ...solver.queries.explain import Explanation
from ...solver.queries.find import Finding
from ...solver.queries.query import Answers
from ..answers import Record
from ..effects import EffectTable
from .blocks import (
    SYNTHETIC_SAMPLES_NOTE,
    Block,
    Caution,
    Heading,
    Omission,
    Outline,
    OutlineItem,
    ResultPage,
    Section,
    Table,
    Verdict,
    VerdictStyle,
    build_sample_table,
)
from .effects import build_effects_page
from .exceptions import build_exceptions_page
from .queries import build_query_page

_MAX_EXPLAINED_ROWS = 100
_CONTAINS_ROWS_CAUTION = Caution("This page holds the values of the rows that it explains. Guard it as the data.")


def build_result_page(
    result: Any, first_row: int | None = None, record: Record | None = None, groups: Any = None
) -> ResultPage:
    """Return the page content for `result`. `first_row`, `record` and `groups` are as in `evidence`."""
    match result:
        case Answers():
            return build_query_page(result, record or result.as_dict(), groups)
        case EffectTable():
            return build_effects_page(result)
        case Derivation():
            return _build_derivation_page(result)
        case Findings():
            return build_exceptions_page(result)
        case Violation():
            return _build_check_page(result)
        case Counterfactual():
            return _build_counterfactual_page(result, first_row)
        case Finding():
            return _build_search_page(result)
        case Explanation():
            return _build_explanation_page([result], first_row)
        case [Explanation(), *_]:
            return _build_explanation_page(result, first_row or 1)
        case []:
            return ResultPage("Why do these rows get their predictions?", ["The table has no rows."])
    raise ConjoinError(
        "result must be the result of query, find, diff, check, counterfactual, explain or find_exceptions, got "
        f"{type(result).__name__}."
    )


def _build_verdict(finding: Finding, style_if_found: VerdictStyle) -> Verdict:
    """Return the verdict block of `finding`, without the example, which the page shows as a table."""
    styles: dict[str, VerdictStyle] = {"found": style_if_found, "none": "proved", "unknown": "unknown"}
    headline, *details = (line.strip() for line in finding.sentences(include_example=False))
    return Verdict(styles[finding.verdict], headline, details)


def _build_search_page(finding: Finding) -> ResultPage:
    if isinstance(finding, Difference):
        question = "Do the two models ever disagree?"
        blocks: list[Block] = [_build_verdict(finding, "broken")]
    else:
        question = "Can a case get this prediction?"
        blocks = [_build_verdict(finding, "found")]
    if finding.example:
        blocks.append(build_sample_table(ConditionFormatter(finding.features), {"example": finding.example}))
        blocks.append(SYNTHETIC_SAMPLES_NOTE)
    return ResultPage(question, blocks, remarks=finding.remarks)


def _build_check_page(violation: Violation) -> ResultPage:
    formatter = ConditionFormatter(violation.features)
    verdicts = []
    counterexamples: list[Block] = []
    feature_names = []
    for claim in violation.claims:
        verdicts.append(_build_verdict(claim, "broken"))
        feature_names.append(formatter.format_name(claim.feature))
        if claim.example and claim.other:
            samples = {"first case": claim.example, "second case": claim.other}
            counterexamples.append(Heading(f"Two cases that differ only in {feature_names[-1]}"))
            counterexamples.append(build_sample_table(formatter, samples))
    sections = [Section("The counterexamples", [SYNTHETIC_SAMPLES_NOTE, *counterexamples])] if counterexamples else []
    question = f"Does the model treat {format_list(list(dict.fromkeys(feature_names)))} as claimed?"
    return ResultPage(question, verdicts, sections, violation.remarks)


def _build_change_table(original: dict[str, Any], counterfactual: Counterfactual) -> Table:
    """Return a table of the sample `original`, `counterfactual` and its alternatives."""
    candidates = (counterfactual, *counterfactual.alternatives)
    changed_samples = [candidate.example for candidate in candidates if candidate.example and candidate.changes]
    samples = {"as recorded": original}
    for number, sample in enumerate(changed_samples, 1):
        samples[f"change {number}" if len(changed_samples) > 1 else "after the change"] = sample
    return build_sample_table(ConditionFormatter(counterfactual.features), samples)


def _format_row_reference(row_number: int | None) -> str:
    return f"row {row_number:,}" if row_number else "this case"


def _build_counterfactual_page(counterfactual: Counterfactual, row_number: int | None) -> ResultPage:
    blocks: list[Block] = [_build_verdict(counterfactual, "found")]
    if counterfactual.example:
        original_values = {name: old_value for name, (old_value, _) in counterfactual.changes.items()}
        blocks.append(_build_change_table(counterfactual.example | original_values, counterfactual))
    blocks.append(_CONTAINS_ROWS_CAUTION)
    question = f"What is the least change that would alter the prediction for {_format_row_reference(row_number)}?"
    return ResultPage(question, blocks, remarks=counterfactual.remarks)


def _build_explanation_page(explanations: Sequence[Explanation], first_row: int | None) -> ResultPage:
    sections = []
    remarks = []
    for row_number, explanation in enumerate(explanations[:_MAX_EXPLAINED_ROWS], first_row or 1):
        headline, *details = explanation.sentences()
        table = _build_change_table(explanation.case, explanation.counterfactual)
        sections.append(Section(f"Row {row_number:,}", [Verdict("found", headline, details), table]))
        remarks += explanation.remarks
    remarks = list(dict.fromkeys(remarks))
    if len(explanations) == 1:
        question = f"Why does {_format_row_reference(first_row)} get its prediction?"
        return ResultPage(question, [*sections[0].blocks, _CONTAINS_ROWS_CAUTION], remarks=remarks)
    opening: list[Block] = [_CONTAINS_ROWS_CAUTION]
    if len(explanations) > _MAX_EXPLAINED_ROWS:
        rows = format_count(len(explanations), "row")
        opening.append(Omission(f"Only the first {_MAX_EXPLAINED_ROWS} of {rows} are shown."))
    return ResultPage("Why do these rows get their predictions?", opening, sections, remarks)


def _build_derivation_page(derivation: Derivation) -> ResultPage:
    question = f"Why does this statement {'hold' if derivation.holds else 'not hold'}?"
    outline = Outline(list(_iter_outline_items(derivation, 0)))
    return ResultPage(question, [Verdict("found", derivation.text), outline, _CONTAINS_ROWS_CAUTION])


def _iter_outline_items(derivation: Derivation, level: int) -> Iterator[OutlineItem]:
    """Yield the steps of `derivation` at `level`, each followed by its own steps."""
    for step in derivation.steps:
        yield OutlineItem(level, step.text, [Path(step.place).name] if step.place else [])
        yield from _iter_outline_items(step, level + 1)
