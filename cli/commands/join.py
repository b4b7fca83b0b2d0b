"""conjoin join"""

from typing import Annotated, Literal

from typer import Option

from ..options import Json, ModelOutput, ModelPaths, Timeout
from ..output import print_json, print_stdout, print_table
lazy from ...formats import load
lazy from ...rules.text.description import list_caveats
lazy from ...rules.text.formatting import ConditionFormatter, format_count
lazy from ...solver import join
lazy from ...solver.joins.join import count_class_combinations


def run_command(
    models: ModelPaths,
    output: ModelOutput,
    engine: Annotated[Literal["auto", "clingo", "descent"], Option(help="`auto` descends for large joins.")] = "auto",
    limit: Annotated[int, Option(min=0, help="How many tuples to print.")] = 50,
    timeout: Timeout = 60,
    json: Json = False,
) -> None:
    """Join models of different targets into one, whose rules are the combinations that a case can meet.

    Example: `conjoin join drug.json status.json -o both.json`
    """
    joined = join(*map(load, models), engine=engine, timeout=timeout)
    joined.save(output)
    rules = joined.rules()
    tuple_counts = count_class_combinations(joined)
    notes = [note for decision in joined.decisions for note in list_caveats(decision)]
    if joined.tuples and joined.tuples.undecided:
        undecided = format_count(len(joined.tuples.undecided), "tuple")
        notes.append(f"For {undecided} it is unknown whether any case meets it.")
    if json:
        summary = {
            "targets": joined.targets,
            "tuples": len(rules),
            "combinations": [{"labels": labels, "tuples": count} for labels, count in tuple_counts.items()],
            "rules": [rule.as_dict() for rule in rules[:limit]],
            "notes": notes,
        }
        print_json(summary)
        return
    formatter = ConditionFormatter(joined.features)
    targets = [decision.target for decision in joined.decisions]
    headers = [f"predicted {formatter.format_name(target)}" for target in targets]
    rule_rows = []
    for rule in rules[:limit]:
        predictions = map(formatter.format_value, targets, rule.predictions.values(), strict=True)
        rule_rows.append([formatter.format_conditions(rule.conditions) or "none", *predictions])
    print_table(["constraints", *headers], rule_rows)
    if len(rules) > limit:
        print_stdout(f"... and {len(rules) - limit:,} more; raise --limit to see them.")
    print_stdout()
    count_rows = []
    for labels, count in tuple_counts.items():
        count_rows.append([*map(formatter.format_value, targets, labels, strict=True), f"{count:,}"])
    print_table([*headers, "tuples"], count_rows[: max(limit, 50)])
    print_stdout("\n".join(["", *notes, f"{format_count(len(rules), 'tuple')}, saved in {output}."]))
