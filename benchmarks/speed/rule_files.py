"""Jobs that run rule files over all inputs, over a table, and as models."""

import operator
from functools import partial
from typing import Any

import clingo
import numpy as np
import pandas as pd

from conjoin.formats import load, to_rules
from conjoin.rules import Model
from conjoin.solver import query

from .context import NUMERIC_COLUMNS, BenchmarkContext
from .jobs import Workload, register_job, time_scaled
from .peers.z3_trees import compute_z3_verdicts

QUERIES = {
    "examples": "pair(I, S) :- income(I), sex(S).",
    "a proof": 'hit :- income(">50K"), sex("Female"), age < 21, capital_gain < 100, capital_loss < 100, '
    "education_num < 6.",
}
TABLE_RULES = """
limit(age, 60; hours_per_week, 50; capital_gain, 5000).
high(F) :- limit(F, T), value(F) > T.
flagged :- income(">50K"), sex("Female"), #count { F : high(F) } >= 2.
quiet :- income("<=50K"), not high(age).
#show flagged/0. #show quiet/0.
"""
GROUNDED_ROW_COUNT = 2_000


@register_job("all cases: {}", (100, 1_000, 10_000), "leaves", variants=QUERIES)
def prepare_symbolic_query(context: BenchmarkContext, leaf_count: int, variant: str) -> Workload:
    """The two trees of the join. One question asks for every pair of classes, and Conjoin makes and checks an
    example of each. The other asks about a narrow box. The peer is z3, given each tree as nested if-then-else
    through its Python interface; building that is timed."""
    models = context.fit_tree_pair(leaf_count)
    rules = QUERIES[variant]

    def compute_verdicts() -> list[str]:
        answers = query(rules, models).values()
        assert all(answer.example or answer.verdict == "never" for answer in answers)
        return [answer.verdict for answer in answers]

    return Workload(
        call=compute_verdicts,
        peer_calls=[partial(compute_z3_verdicts, models, variant)],
        answers_agree=operator.eq,
        command=_build_query_command(context, rules, models),
    )


@register_job("a table: by hand", (10_000, 1_000_000, 10_000_000), "rows")
def prepare_table_query(context: BenchmarkContext, row_count: int) -> Workload:
    """A stratified file with a count, over the trees of 1,000 leaves. One peer calls both models' `predict` and makes
    the same test in pandas. The other grounds the file once a row; it is timed on 2,000 rows and scaled."""
    models = context.fit_tree_pair(1_000)
    table = _sample_rows(context, row_count)

    def compute_pandas_masks() -> list[Any]:
        income, sex = (model.predict(table) for model in models)
        high_count = (table.age > 60).astype("int8") + (table.hours_per_week > 50) + (table.capital_gain > 5000)
        is_flagged = (high_count >= 2) & (income == ">50K") & (sex == "Female")
        is_quiet = ~(table.age > 60) & (income == "<=50K")
        return [is_flagged, is_quiet]

    table_path = context.write_file("rows.parquet", table)
    return Workload(
        call=partial(_compute_masks, models, table),
        peer_calls=[compute_pandas_masks],
        answers_agree=np.array_equal,
        command=[*_build_query_command(context, TABLE_RULES, models), "--data", table_path],
    )


@register_job("a table: grounding each row", (1_000_000,), "rows")
def prepare_row_grounding(context: BenchmarkContext, row_count: int) -> Workload:
    models = context.fit_tree_pair(1_000)
    table = _sample_rows(context, row_count)
    rules = TABLE_RULES.replace("value(F) > T", "cell(F, V), V > T")
    sample = table[:GROUNDED_ROW_COUNT]
    predictions = [model.predict(sample) for model in models]
    programs = []
    for record, income, sex in zip(sample.to_dict("records"), *predictions, strict=True):
        facts = "".join(f"cell({name},{int(value)})." for name, value in record.items())
        programs.append(f'{rules}{facts}income("{income}"). sex("{sex}").')

    def solve_programs() -> None:
        for program in programs:
            control = clingo.Control()
            control.add(program)
            control.ground()
            control.solve()

    return Workload(
        call=partial(_compute_masks, models, table),
        peer_calls=[partial(time_scaled, solve_programs, row_count / len(programs))],
        is_peer_self_timed=True,
    )


@register_job("open a rule model", (10, 100, 1_000), "rules")
def prepare_rule_model_load(context: BenchmarkContext, rule_count: int) -> Workload:
    """A tree exported as a rule file. Loading proves that no two classes apply to one case. The command is `show`."""
    income_model = context.fit_tree_pair(rule_count)[0]
    path = context.write_file("tree.lp", to_rules(income_model))
    return Workload(lambda: bool(load(path)), command=["show", path])


def _sample_rows(context: BenchmarkContext, row_count: int) -> pd.DataFrame:
    table = context.load_table()[NUMERIC_COLUMNS].astype(float)
    return table.sample(row_count, replace=True, random_state=0)


def _compute_masks(models: list[Model], table: pd.DataFrame) -> list[Any]:
    """Return, for each shown atom of TABLE_RULES over `models`, the mask of the rows of `table` where it is true."""
    return [answer.rows for answer in query(TABLE_RULES, models, data=table).values()]


def _build_query_command(context: BenchmarkContext, rules: str, models: list[Model]) -> list[Any]:
    return ["query", context.write_file("q.lp", rules), *context.write_models(models)]
