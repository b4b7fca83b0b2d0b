"""Formatting of the output of `Answers.as_dict` as text."""

from collections.abc import Iterator
from typing import Any

from ..rules.features import FeatureValue
from ..rules.text.formatting import ConditionFormatter, format_count

type Record = dict[str, Any]

NO_ATOM = "The rules show no atom."
_EXPECTATION_TEXTS = {True: "as expected", False: "NOT AS EXPECTED", None: "so it is unknown whether it is as expected"}


def format_answers(record: Record, formatter: ConditionFormatter) -> str:
    """Return the answers in `record` with exact row counts, for the user's own terminal."""
    lines = []
    for atom, answer in record["answers"].items():
        details = [f"{title}: {formatter.format_sample(sample)}" for title, sample in select_examples(answer).items()]
        if answer["unknown_reason"]:
            details.append(answer["unknown_reason"].description)
        if "rows" in answer:
            details.append(_format_matching_rows(answer, record["rows"]))
        details += format_regions(answer)
        lines.append(f"{atom}: {format_verdict(answer)}")
        lines += [f"    {detail}" for detail in details]
    if not lines:
        lines.append(NO_ATOM)
    lines.append("")
    if record.get("excluded"):
        lines.append(f"The constraints exclude {format_count(record['excluded'], 'row')}.")
    return "\n".join([*lines, *record["coverage"]])


def format_verdict(answer: Record) -> str:
    """Return the verdict of `answer`, and whether it meets the rule file's expectations, if any."""
    if not answer["expected"]:
        return str(answer["verdict"])
    return f"{answer['verdict']}, {_EXPECTATION_TEXTS[answer['as_expected']]} ({' and '.join(answer['expected'])})"


def select_examples(answer: Record) -> dict[str, dict[str, FeatureValue]]:
    """Return the witnesses of `answer` by title, unless the verdict alone is conclusive."""
    if answer["verdict"] not in ("sometimes", "unknown") and answer["as_expected"] is not False:
        return {}
    witnesses = {"holds for": answer["example"], "fails for": answer["counterexample"]}
    return {title: sample for title, sample in witnesses.items() if sample}


def format_regions(answer: Record) -> Iterator[str]:
    """Yield a line for each region of `answer`, and one if the list may be incomplete."""
    for index, region in enumerate(answer.get("regions", ())):
        yield f"or where {region}" if index else f"   where {region}"
    if answer.get("more_regions"):
        yield "and in more regions; see --skip and --limit"
    if reason := answer.get("regions_unknown_reason"):
        yield f"There may be more regions. {reason.description}"


def _format_matching_rows(answer: Record, row_count: int) -> str:
    text = f"in the table: {answer['rows']:,} of {format_count(row_count, 'row')}"
    row_numbers = [str(number) for number in answer["first_rows"]]
    if answer["rows"] > len(row_numbers):
        row_numbers.append("...")
    return f"{text} ({', '.join(row_numbers)})" if row_numbers else text
