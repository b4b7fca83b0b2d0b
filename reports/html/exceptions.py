"""The page for the result of `find_exceptions`.

All counts are ranges, since the rules overlap and the difference of two exact counts may be one person.
"""

import math

from ...learners.exceptions.findings import CountedRule, Finding, Findings
from ...rules.disclosure import compute_count_bounds
from ...rules.text.formatting import format_count
from ..evaluation.estimates import estimate_proportion
from ..evaluation.results import format_count_range
from .blocks import Aside, Block, ResultPage, Section, Table, Verdict, to_sentence


def build_exceptions_page(findings: Findings) -> ResultPage:
    """Return a summary of `findings`, with a section for each exception."""

    def format_error_count(count: int) -> str:
        return format_count_range(*compute_count_bounds(count, findings.rows, findings.rows_per_person))

    row_source = "held-out rows" if findings.held_out else "rows searched"
    summary = (
        f"The model is wrong on {format_error_count(findings.errors_before)} of the {findings.rows:,} {row_source}"
    )
    if findings:
        exceptions = format_count(len(findings), "exception")
        summary += f", and on {format_error_count(findings.errors_after)} with {exceptions}."
    else:
        summary += ". No exception was found."
    notes = list(findings.public_notes)
    if findings and not findings.held_out:
        notes.insert(0, "Exceptions do better on the rows searched than on new ones. Hold some out for fair figures.")
    sections = [
        Section(f"Exception {number}", _build_finding_blocks(finding, findings.rows_per_person, row_source))
        for number, finding in enumerate(findings, 1)
    ]
    return ResultPage("Where does the model fail?", [Verdict("found", summary, notes)], sections)


def _build_finding_blocks(finding: Finding, rows_per_person: float, row_source: str) -> list[Block]:
    rules = {"general rule": finding.general, "exception": finding.exception, "reference rule": finding.reference}
    header = ["", "rows", "right", "wrong", "support", "confidence"]
    if finding.kind == "rate":
        header = ["", "rows", "with the outcome", "without", "support", "observed"]
    rows = [[name, *_format_rule_statistics(rule, rows_per_person)] for name, rule in rules.items()]
    if finding.predicted is not None:
        header.append("predicted")
        for row, rule in zip(rows, rules.values(), strict=True):
            row.append(_format_predicted_rate(rule, rows_per_person))
    max_p_value = 10.0 ** math.ceil(math.log10(max(finding.p_value, 1e-300)))
    return [
        Verdict("found", finding.general.text, [to_sentence(finding.exception.text)]),
        Table(header, rows, numeric=True),
        Aside(
            f"The figures are from the {row_source}, and are ranges so that no person can be singled out. The "
            "reference rule is the exception's conditions alone, on all rows. "
            f"{finding.format_recurrence()}; p is at most {max_p_value:g}, allowing for the search."
        ),
    ]


def _format_predicted_rate(rule: CountedRule, rows_per_person: float) -> str:
    """Return the mean predicted probability of `rule` in whole percent, unless it covers too few people."""
    min_rows, _ = compute_count_bounds(rule.rows, rule.all_rows, rows_per_person)
    if rule.predicted is None or not min_rows:
        return "withheld"
    return "under 1%" if rule.predicted < 0.01 else f"{rule.predicted:.0%}"


def _format_rule_statistics(rule: CountedRule, rows_per_person: float) -> list[str]:
    """Return the rows, right, wrong, support and confidence of `rule`, all derived from two count ranges."""
    min_right, max_right = compute_count_bounds(rule.right, rule.all_rows, rows_per_person)
    min_wrong, max_wrong = compute_count_bounds(rule.wrong, rule.all_rows, rows_per_person)
    min_rows = min_right + min_wrong
    max_rows = min(max_right + max_wrong, rule.all_rows)
    counts = [
        format_count_range(min_rows, max_rows),
        format_count_range(min_right, max_right),
        format_count_range(min_wrong, max_wrong),
    ]
    support = f"{min_rows / rule.all_rows:.1%} to {max_rows / rule.all_rows:.1%}"
    if not min_rows:
        return [*counts, support, "withheld"]
    # The rows of one person are assumed to be identical, which makes the interval conservative.
    lowest = estimate_proportion(min_right, min_right + max_wrong, rows_per_person)
    highest = estimate_proportion(max_right, max_right + min_wrong, rows_per_person)
    interval = f"{100 * lowest.low:.0f} to {100 * highest.high:.0f}"
    return [*counts, support, f"{lowest.value:.0%} to {highest.value:.0%} ({interval})"]
