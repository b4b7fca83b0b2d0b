"""`query`: a rule file's answers about models, over all possible cases and over a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import clingo
import numpy as np

from ...rules import ConjoinError, Feature, OutOfBudget
from ...rules.common.arrays import BoolArray
from ...rules.common.errors import suggest_name
from ...rules.features import FeatureValue
from ...rules.runtime.missing_markers import reject_missing_markers
from ...rules.runtime.precision import apply_float32_bounds, find_float32_groups
from ...rules.runtime.rows import Rows, as_table
from ...rules.text.formatting import ConditionFormatter, format_count
from ...rules.text.notebook import render_notebook_html
from ..coverage import describe_coverage
from ..engines.asp.session import Session
from ..generalization.regions import Regions
from ..language.compiler import GroundProgram, Rules, collect_statements
from ..language.constraints import check_constraints, extract_constraints
from ..language.terms import format_symbol, is_call, parse_symbol
from ..language.vocabulary import Models, Vocabulary, make_unknown_label_error
from ..problem import Deadline, Problem, Undecided, UnknownReason, Verdict
from ..results import LazyResult
from ..witnesses.simplification import decode_point
from .derivation import Derivation, DerivationBuilder
from .prover import Prover
from .row_evaluation import ProgramEvaluator, add_unseen_categories, infer_column_features, merge_column_types
from .tally import ScanResult, Tally

_LISTED_ROW_COUNT = 20


class Frequency(StrEnum):
    ALWAYS = "always"
    SOMETIMES = "sometimes"
    NEVER = "never"
    UNKNOWN = "unknown"


def query(rules: Rules, models: Models = None, data: Rows = None, timeout: float | None = 60) -> Answers:
    """Answer a rule file. The result maps each shown atom, such as "harmed", to its `Answer`.

    Args:
        rules: The rules as text, a Path, or a list of those, which share their definitions.
        models: The name of each model's predicate, and the model.
        data: A table. Each answer then has `.rows`, and its verdict is computed on first access.
        timeout: The time limit in seconds. Verdicts that are undecided by then are "unknown".
    """
    table = None if data is None else as_table(data)
    columns = [key for key in table.keys if isinstance(key, str)] if table else []
    answers = Answers(rules, models, columns, timeout)
    if table is None:
        answers.solve_atoms()
    else:
        answers.table = answers.scan(table)
        answers.data = data
        answers.check_categories()
    return answers


def _apply_precision(problem: Problem, float32_groups: frozenset[int]) -> Problem:
    if not float32_groups:
        return problem
    return replace(problem, values=apply_float32_bounds(problem.features, problem.values, float32_groups))


class Answers(LazyResult, Mapping[str, "Answer"]):
    """The answers of `query`, for a table with `columns`. To stream it, `scan` each batch, then `check_categories`."""

    _transient_attributes = (
        "_ground",
        "_atoms",
        "_evaluator_cache",
        "_derivation_builders",
        "_problem",
        "_prover",
        "data",
    )
    data: Rows = None
    """The rows passed to `query`, from which an evidence page counts people. They are not pickled."""
    _evaluator_cache: tuple[Mapping[str, Feature], frozenset[int], ProgramEvaluator] | None = None

    def __init__(self, rules: Rules, models: Models, columns: Sequence[str], timeout: float | None) -> None:
        deadline = Deadline(timeout)
        self._timeout = timeout
        self._vocabulary = Vocabulary.from_models(models, columns)
        self._ground = GroundProgram(collect_statements(rules), self._vocabulary, deadline)
        self._remaining_timeout = deadline.remaining
        self._sources = list(dict.fromkeys(source for source, _ in self._ground.statements))
        self._expectations = self._ground.expectations
        self._is_solved = False
        self._answers = {key: Answer(self, key) for key in self._atoms}
        self._columns: dict[str, Feature] = {}
        self._compared_by_value: list[Feature] = []
        self.table: ScanResult | None = None

    def __getitem__(self, key: str) -> Answer:
        if key not in self._answers:
            key = self._normalize_key(key)
        return self._answers[key] if key in self._answers else Answer(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._answers)

    def __len__(self) -> int:
        return len(self._answers)

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.values()), "", *self.coverage])

    _repr_html_ = render_notebook_html

    @cached_property
    def coverage(self) -> list[str]:
        """Sentences on which cases the verdicts cover."""
        ground = self._ground
        problem = self._problem
        tests = (problem.logic.inputs[atom] for atom in ground.tests)
        constraints = extract_constraints(ground, problem) if ground.strata.constraints else None
        sentences = describe_coverage(problem.features, self._vocabulary.predictors.values(), tests, constraints)
        if not ground.strata.is_stratified:
            sentences.append("A case may have several answer sets here, and the verdicts cover them all.")
        return sentences

    @property
    def program(self) -> str:
        """The rules as clingo grounds them."""
        return self._ground.rewriter.text

    @cached_property
    def wording(self) -> ConditionFormatter:
        return ConditionFormatter(self._problem.features)

    @property
    def excluded(self) -> BoolArray:
        """With `data`: the rows that the constraints exclude."""
        return self._scan_result.excluded

    def scan(self, rows: Rows) -> ScanResult:
        """Return which of `rows` satisfy each atom, and record the types of their columns."""
        table = as_table(rows)
        columns = infer_column_features(table, self._ground.columns)
        self._columns = {name: merge_column_types(self._columns.get(name), column) for name, column in columns.items()}
        float32_groups = self._find_float32_groups(table)
        evaluator = self._get_evaluator(columns, float32_groups)
        if extended := add_unseen_categories(self._compared_by_value, table):
            evaluator = self._get_evaluator({**columns, **extended}, float32_groups)
        masks, allowed = evaluator.evaluate_rows(table, list(self._atoms.values()), Deadline(self._timeout))
        return ScanResult({key: masks[atom] for key, atom in self._atoms.items()}, ~allowed)

    def check_categories(self) -> None:
        """Raise ConjoinError if the rules compare a column with a category that none of the scanned rows has."""
        if self._columns:
            _, interpreter = self._ground.build_problem(self._columns)
            for (name, label), location in interpreter.absent_categories.items():
                if self._columns[name].categories:
                    raise make_unknown_label_error("category", self._columns[name], label, location)
        _ = self._prover  # Creating it validates the constraints.

    def solve_atoms(self) -> Prover:
        """Compute the verdicts that are not yet known, and return the prover that has them."""
        self._prover.solve_atoms(self._atoms.values(), Deadline(self._remaining_timeout))
        self._is_solved = True
        return self._prover

    def as_dict(self, tally: Tally | None = None, page: slice | None = None) -> dict[str, Any]:
        """Return the answers as plain data.

        Args:
            tally: The row counts of a table that was scanned in batches. By default, those of `data`.
            page: The indices of the regions to include for each atom. By default, none.
        """
        if tally is None and self.table is not None:
            tally = Tally(_LISTED_ROW_COUNT)
            tally.add_part(self.table)
        fields: dict[str, Any] = {"answers": {atom: answer.as_dict(tally, page) for atom, answer in self.items()}}
        if tally is not None:
            fields["rows"] = tally.rows
            fields["excluded"] = tally.excluded
        fields["coverage"] = self.coverage
        return fields

    def _evaluate_lazy_attributes(self) -> None:
        # Pickling must not start the proofs, which a query over a table may never need.
        if self._is_solved:
            super()._evaluate_lazy_attributes()

    @cached_property
    def _ground(self) -> GroundProgram:
        """The ground program, rebuilt after unpickling."""
        return GroundProgram(collect_statements(self._sources), self._vocabulary, Deadline(self._timeout))

    @cached_property
    def _atoms(self) -> dict[str, int]:
        return self._ground.shown | {key: self._ground.get_atom_by_key(key) for key in self._expectations}

    @cached_property
    def _derivation_builders(self) -> dict[tuple[frozenset[int], tuple[Feature, ...]], DerivationBuilder]:
        return {}

    def _find_float32_groups(self, rows: Rows) -> frozenset[int]:
        features = list(self._vocabulary.features.values())
        reject_missing_markers(features, rows)
        return find_float32_groups(features, rows)

    def _get_evaluator(
        self, columns: Mapping[str, Feature], float32_groups: frozenset[int] = frozenset()
    ) -> ProgramEvaluator:
        """Return the evaluator for a table with `columns` and `float32_groups`. The last one is cached."""
        if self._evaluator_cache is None or self._evaluator_cache[:2] != (columns, float32_groups):
            problem, interpreter = self._ground.build_problem(columns)
            problem = _apply_precision(problem, float32_groups)
            names = interpreter.compared_by_value
            self._compared_by_value = [feature for name, feature in self._vocabulary.features.items() if name in names]
            self._evaluator_cache = columns, float32_groups, ProgramEvaluator(problem, self._ground.strata)
        return self._evaluator_cache[2]

    @cached_property
    def _problem(self) -> Problem:
        return self._get_evaluator(self._columns).problem

    @cached_property
    def _prover(self) -> Prover:
        try:
            check_constraints(self._ground, self._problem, Deadline(self._timeout))
        except OutOfBudget:
            if not self._ground.strata.is_stratified:
                raise
        return Prover(self._ground, self._get_evaluator(self._columns), self._timeout)

    @property
    def _scan_result(self) -> ScanResult:
        if self.table is None:
            raise ConjoinError("Row masks require a table. Pass data= to query.")
        return self.table

    def _get_derivation_builder(self, case: Rows) -> DerivationBuilder:
        groups = self._find_float32_groups(case)
        self._get_evaluator(self._columns, groups)
        extended = add_unseen_categories(self._compared_by_value, as_table(case))
        key = groups, tuple(extended.values())
        if key not in self._derivation_builders:
            traced = GroundProgram(self._ground.statements, self._vocabulary, Deadline(self._timeout), is_traced=True)
            problem, _ = traced.build_problem(self._columns | extended)
            self._derivation_builders[key] = DerivationBuilder(traced, _apply_precision(problem, groups))
        return self._derivation_builders[key]

    def _normalize_key(self, key: str) -> str:
        """Return `key` as clingo prints it. Any atom of a shown predicate over known strings has an answer."""
        registry = self._ground.rewriter.atoms
        atom = parse_symbol(key) if isinstance(key, str) else None
        if atom is not None and atom.type == clingo.SymbolType.Function:
            terms = list(map(self._quote_feature_name, atom.arguments))
            key = format_symbol(clingo.Function(atom.name, terms, atom.positive))
            signature = (atom.name if atom.positive else f"-{atom.name}", len(terms))
            strings = [str(term) for term in terms if term.type == clingo.SymbolType.String]
            is_shown = signature in registry.shown and all(string in registry.known_strings for string in strings)
            if key in self._answers or is_shown:
                return key
        raise UnknownAtom(f"The rules show no atom {key}. {suggest_name(key, self._answers)}")

    def _quote_feature_name(self, term: clingo.Symbol) -> clingo.Symbol:
        text = str(term)
        return clingo.String(text) if is_call(term, text) and self._vocabulary.has_name(text) else term


class UnknownAtom(ConjoinError, KeyError):
    __str__ = ConjoinError.__str__


class Answer(LazyResult):
    """The verdict, examples and rows of one `atom` of `answers`."""

    _transient_attributes = ("_goal",)

    def __init__(self, answers: Answers, atom: str) -> None:
        self.atom = atom
        self._answers = answers

    @property
    def verdict(self) -> Frequency:
        can_hold, can_fail = self._outcomes
        if can_hold == Verdict.NONE:
            return Frequency.NEVER
        if can_fail == Verdict.NONE:
            return Frequency.ALWAYS
        return Frequency.SOMETIMES if can_hold == can_fail == Verdict.FOUND else Frequency.UNKNOWN

    @cached_property
    def unknown_reason(self) -> UnknownReason | None:
        """Why the verdict is unknown, or None if it is known."""
        if self.verdict != Frequency.UNKNOWN:
            return None
        prover = self._answers.solve_atoms()
        reasons = {prover.get_unknown_reason(self._goal), prover.get_unknown_reason(-self._goal)}
        return UnknownReason.TIMEOUT if UnknownReason.TIMEOUT in reasons else UnknownReason.PRECISION

    @cached_property
    def example(self) -> dict[str, FeatureValue] | None:
        """A case for which the atom holds."""
        return self._get_example(self._goal)

    @cached_property
    def counterexample(self) -> dict[str, FeatureValue] | None:
        """A case for which it does not."""
        return self._get_example(-self._goal)

    @property
    def rows(self) -> BoolArray:
        """With `data`: for each row, whether the atom holds."""
        masks, excluded = self._answers._scan_result
        return masks[self.atom] if self.atom in masks else np.zeros_like(excluded)

    @property
    def expected(self) -> list[str]:
        return self._answers._expectations.get(self.atom, [])

    @property
    def as_expected(self) -> bool | None:
        """Whether the file's expectations of this atom are met. None if that is unknown."""
        can_hold, can_fail = self._outcomes
        requirements = {
            "always": (can_fail, Verdict.NONE),
            "never": (can_hold, Verdict.NONE),
            "sometimes": (can_hold, Verdict.FOUND),
        }
        pairs = [requirements[expectation] for expectation in self.expected]
        if any(actual not in (expected, Verdict.UNKNOWN) for actual, expected in pairs):
            return False
        return None if any(actual == Verdict.UNKNOWN for actual, _ in pairs) else True

    def regions(self) -> Regions:
        """Return the regions where the atom holds, as a lazy sequence of rules."""
        return Regions(self._create_region_search, f"{self.atom} holds", self._answers._timeout)

    def why(self, case: Rows = None) -> Derivation:
        """Return why the atom holds for the row `case`, or why not. It defaults to the example or counterexample."""
        if case is None:
            case = self.counterexample if self.example is None else self.example
        if case is None:
            prover = self._answers.solve_atoms()
            reason = prover.get_unknown_reason(self._goal) or prover.get_unknown_reason(-self._goal)
            question = f"No case was found for which to derive {self.atom}. Pass one."
            raise Undecided(question, reason or UnknownReason.TIMEOUT)
        table = as_table(case)
        if table.row_count != 1:
            raise ConjoinError(f"A derivation is for one case, but case has {table.row_count} rows. Select one row.")
        return self._answers._get_derivation_builder(table).derive_atom(
            self.atom, table, Deadline(self._answers._timeout)
        )

    def as_dict(self, tally: Tally | None = None, page: slice | None = None) -> dict[str, Any]:
        """Return the answer as plain data, with its row counts from `tally` and its regions at the indices `page`."""
        names = "verdict", "example", "counterexample", "expected", "unknown_reason"
        fields = {name: getattr(self, name) for name in names}
        fields["as_expected"] = self.as_expected if self.expected else None
        if tally is not None:
            fields["rows"] = tally.counts[self.atom]
            fields["first_rows"] = tally.first_rows[self.atom]
        if page is not None:
            fields |= self._serialize_regions(page)
        return fields

    def __bool__(self) -> bool:
        raise TypeError('An answer is not true or false. Compare its .verdict, as in answer.verdict == "never".')

    def __repr__(self) -> str:
        lines = [f"{self.atom}: {self.verdict}"]
        if self._answers.table:
            lines[0] += f"; it holds for {int(self.rows.sum()):,} of {format_count(len(self.rows), 'row')}"
        for label, case in (("holds for", self.example), ("fails for", self.counterexample)):
            if case:
                lines.append(f"    {label}: {self._answers.wording.format_sample(case)}")
        return "\n".join(lines)

    _repr_html_ = render_notebook_html

    def _evaluate_lazy_attributes(self) -> None:
        if self._answers._is_solved:
            super()._evaluate_lazy_attributes()

    def _create_region_search(self) -> tuple[Session, int]:
        prover = self._answers._prover
        goal = prover.get_brave_literal(self._goal)
        return prover.session, goal

    def _serialize_regions(self, page: slice) -> dict[str, Any]:
        texts: list[str] = []
        try:
            regions = self.regions()
            # One region at a time, so that a timeout keeps those already found.
            for index in range(page.start, page.stop):
                for region in regions[index : index + 1]:
                    texts.append(region.formatter.format_conditions(region.conditions) or "always")
            return {"regions": texts, "more_regions": bool(regions[page.stop : page.stop + 1])}
        except OutOfBudget as error:
            reason = error.reason if isinstance(error, Undecided) else UnknownReason.TIMEOUT
            return {"regions_unknown_reason": reason, "regions": texts, "more_regions": None}

    @cached_property
    def _goal(self) -> int:
        return self._answers._atoms.get(self.atom, self._answers._ground.false)

    @cached_property
    def _outcomes(self) -> tuple[Verdict, Verdict]:
        prover = self._answers.solve_atoms()
        return prover.get_verdict(self._goal), prover.get_verdict(-self._goal)

    def _get_example(self, goal: int) -> dict[str, FeatureValue] | None:
        point = self._answers.solve_atoms().get_example(goal)
        return None if point is None else decode_point(self._answers._problem.features, point)
