"""The page for the answers to a rule file."""

from typing import Any, NamedTuple

from ...rules.common.arrays import BoolArray
from ...rules.disclosure import MIN_PEOPLE, Groups, compute_count_bounds, count_people
from ...rules.text.formatting import format_count
from ...solver.queries.query import Answers
from ..answers import NO_ATOM, Record, format_regions, format_verdict, select_examples
from ..evaluation.results import format_count_range
from ..people import resolve_people
from .blocks import (
    SYNTHETIC_SAMPLES_NOTE,
    Block,
    Heading,
    Omission,
    ResultPage,
    Section,
    Verdict,
    VerdictStyle,
    build_sample_table,
    to_sentence,
)

_MAX_ATOMS = 300
_VERDICTS: dict[str, tuple[VerdictStyle, str]] = {
    "always": ("proved", "It is proved to hold for every case."),
    "never": ("proved", "It is proved to hold for no case."),
    "sometimes": ("found", "It holds for some cases, and fails for others."),
    "unknown": ("unknown", "It was neither proved nor refuted."),
}


class _TableCounts(NamedTuple):
    """The publishable text of how much of a table satisfies each atom, and how much the constraints exclude."""

    by_atom: dict[str, str]
    excluded: str | None


def build_query_page(answers: Answers, record: Record, groups: Any) -> ResultPage:
    """Return the page for `answers`, whose `as_dict` is `record`. `groups` gives the people of the queried table."""
    table_counts = _count_table(answers, groups)
    # Failed expectations come first, so that truncation never drops them.
    items = sorted(record["answers"].items(), key=lambda item: item[1]["as_expected"] is not False)
    verdicts: list[Block] = []
    examples: list[Block] = []
    for atom, answer in items[:_MAX_ATOMS]:
        verdicts.append(_build_verdict(atom, answer, table_counts.by_atom.get(atom)))
        if samples := select_examples(answer):
            examples += [Heading(atom), build_sample_table(answers.wording, samples)]
    if len(items) > _MAX_ATOMS:
        verdicts.append(Omission(f"Only {_MAX_ATOMS} of {format_count(len(items), 'answer')} are shown."))
    if "rows" in record and answers.data is None:
        verdicts.append(Omission("Counts from the table are not shown, since its people could not be counted."))
    sections = [Section("The cases", [SYNTHETIC_SAMPLES_NOTE, *examples])] if examples else []
    remarks = list(record["coverage"])
    if table_counts.excluded:
        remarks.insert(0, f"The constraints exclude {table_counts.excluded}.")
    return ResultPage("When does each of these statements hold?", verdicts or [NO_ATOM], sections, remarks)


def _build_verdict(atom: str, answer: Record, table_count: str | None) -> Verdict:
    style, explanation = _VERDICTS[answer["verdict"]]
    if answer["as_expected"] is False:
        style = "broken"
    details = [explanation]
    # Row numbers are omitted, since each would describe one person.
    if table_count:
        details.append(f"In the table: {table_count}.")
    if answer["unknown_reason"]:
        details.append(to_sentence(answer["unknown_reason"].description))
    details += [to_sentence(line.strip()) for line in format_regions(answer)]
    return Verdict(style, f"{atom}: {format_verdict(answer)}", details)


def _count_table(answers: Answers, groups: Any) -> _TableCounts:
    if answers.data is None:
        return _TableCounts({}, None)
    person_codes = resolve_people(answers.data, answers.wording.features.values(), groups).codes
    by_atom = {atom: format_protected_count(answer.rows, person_codes) for atom, answer in answers.items()}
    excluded = format_protected_count(answers.excluded, person_codes) if answers.excluded.any() else None
    return _TableCounts(by_atom, excluded)


def format_protected_count(mask: BoolArray, groups: Groups) -> str:
    """Return the range of the number of rows in `mask` or, with `groups`, of the people who have such a row.

    None and all are exact, since they are statements about the whole table.
    """
    count = count_people(groups, mask)
    total = len(mask) if groups is None else int(groups.max()) + 1
    if count in (0, total) and total >= MIN_PEOPLE:
        count_text = format_count_range(count, count)
    else:
        count_text = format_count_range(*compute_count_bounds(count, total))
    if groups is None:
        return f"{count_text} of {format_count(total, 'row')}"
    return f"one or more rows of {count_text} of the {total:,} people"
