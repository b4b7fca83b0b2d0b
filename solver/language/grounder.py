"""Ground a rewritten program. Grounding cannot be interrupted, so a program that may be large runs in a subprocess."""

import json
import math
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple

import clingo

from .terms import (
    ARITHMETIC,
    DECIMAL,
    INTEGER_LIMIT,
    WEIGHT,
    UndefinedTermError,
    compare_terms,
    format_symbol,
    is_call,
    restore_decimals,
)

MEMORY_LIMIT = 2 * 2**30
MAX_RULES = 1_000_000
_WEIGHT_OVERFLOW = f"an aggregate's weights must add up to less than {INTEGER_LIMIT:,}"
_OUT_OF_MEMORY_STATUS = 3

type Failure = tuple[int, str]
"""A line number of the rewritten program and a message. Line 0 means that a resource limit was reached."""


class GroundingResult(NamedTuple):
    rules: list[Any]
    """The fields of each `GroundRule`."""
    atoms: list[tuple[str, int, list[tuple[str, int]]]]
    """For each predicate: its name and arity, and the text and number of each of its atoms."""
    failure: Failure | None = None


class _StopGrounding(Exception):
    """Aborts grounding after a failure has been recorded."""


class _Recorder:
    """Clingo's observer and logger, and the external functions that the rewritten program calls."""

    def __init__(self) -> None:
        self.rules: list[Any] = []
        self.failures: list[Failure] = []
        self._max_weight_and_line = (0, 1)

    def rule(self, choice: bool, head: Sequence[int], body: Sequence[int]) -> None:
        if len(self.rules) >= MAX_RULES:
            self.failures.append((0, f"the limit of {MAX_RULES:,} ground rules"))
        if self.failures:
            raise _StopGrounding
        self.rules.append((head, body, choice, None, 0))

    def weight_rule(self, choice: bool, head: Sequence[int], lower_bound: int, body: Sequence[tuple[int, int]]) -> None:
        weights = [weight for _, weight in body]
        if sum(map(abs, weights)) >= INTEGER_LIMIT:
            _, line = self._max_weight_and_line
            self.failures.append((line, _WEIGHT_OVERFLOW))
        self.rules.append((head, [literal for literal, _ in body], choice, weights, lower_bound))

    def external(self, atom: int, value: clingo.TruthValue) -> None:
        if value == clingo.TruthValue.True_:
            self.rule(False, [atom], [])

    def log_message(self, code: clingo.MessageCode, message: str) -> None:
        if code in (clingo.MessageCode.RuntimeError, clingo.MessageCode.OperationUndefined):
            line = message.split(":")[1]
            self.failures.append((int(line) if line.isdecimal() else 1, restore_decimals(message)))

    def compare_terms(self, line: clingo.Symbol, ops: clingo.Symbol, *terms: clingo.Symbol) -> Any:
        """Return 1 if `terms` satisfy the chain of comparison operators `ops`, otherwise 0."""
        try:
            pairs = zip(ops.string.split(), pairwise(terms), strict=True)
            return clingo.Number(all(compare_terms(left, op, right) for op, (left, right) in pairs))
        except UndefinedTermError as error:
            self.failures.append((line.number, str(error)))
            return []

    def apply_operator(
        self, line: clingo.Symbol, operator: clingo.Symbol, left: clingo.Symbol, right: clingo.Symbol
    ) -> Any:
        """Apply an integer `operator` as clingo does, but record a failure where clingo would wrap around."""
        try:
            return clingo.Number(_apply_integer_operator(operator.string, left, right))
        except UndefinedTermError as error:
            self.failures.append((line.number, str(error)))
            return []

    def check_weight(self, line: clingo.Symbol, term: clingo.Symbol) -> clingo.Symbol:
        """Return `term`, an aggregate's weight or bound, and record a failure if it is a decimal."""
        if is_call(term, DECIMAL):
            self.failures.append((line.number, f"an aggregate cannot use the decimal {format_symbol(term)}"))
        elif term.type == clingo.SymbolType.Number:
            self._max_weight_and_line = max(self._max_weight_and_line, (abs(term.number), line.number))
        return term


def _apply_integer_operator(operator: str, left: clingo.Symbol, right: clingo.Symbol) -> int:
    try:
        first = left.number
        second = right.number
    except RuntimeError:
        raise UndefinedTermError("operation undefined") from None
    if operator == "-":
        result = first - second
    elif operator != "**":
        result = ARITHMETIC[operator](first, second)
    elif second >= 0:
        result = INTEGER_LIMIT if abs(first) > 1 and second > 31 else first**second
    elif first:
        result = 0
    else:
        raise UndefinedTermError("operation undefined")
    if abs(result) >= INTEGER_LIMIT:
        raise UndefinedTermError(f"{first} {operator} {second} overflows clingo's 32-bit integers")
    return result


def _find_weight_overflows(control: clingo.Control) -> list[Failure]:
    """Return a failure for each sum that may overflow. Clingo adds facts itself, so no weight rule shows those."""
    totals: Counter[tuple[clingo.Symbol, clingo.Symbol]] = Counter()
    for atom in control.symbolic_atoms.by_signature(WEIGHT, 4):
        line, instance, weight, _ = atom.symbol.arguments
        if weight.type == clingo.SymbolType.Number:
            totals[line, instance] += abs(weight.number)
    return [(line.number, _WEIGHT_OVERFLOW) for (line, _), total in totals.items() if total >= INTEGER_LIMIT]


def ground_in_process(program: str) -> GroundingResult:
    """Ground `program` in this process, without a timeout."""
    recorder = _Recorder()
    control = clingo.Control(logger=recorder.log_message, message_limit=1000)
    control.register_observer(recorder, replace=True)  # pyright: ignore[reportArgumentType]
    try:
        control.add(program)
        control.ground(context=recorder)
        recorder.failures += _find_weight_overflows(control)
    except (RuntimeError, _StopGrounding) as error:
        recorder.failures.append((1, str(error)))
    if recorder.failures:
        return GroundingResult([], [], recorder.failures[0])
    predicates = []
    for name, arity, is_positive in control.symbolic_atoms.signatures:
        if name == WEIGHT:
            continue
        symbolic_atoms = control.symbolic_atoms.by_signature(name, arity, is_positive)
        all_atoms = [(atom.symbol, atom.literal, atom.is_fact) for atom in symbolic_atoms]
        recorder.rules += [([number], [], False, None, 0) for _, number, is_fact in all_atoms if number and is_fact]
        atoms = [(str(symbol), number) for symbol, number, _ in sorted(all_atoms) if number]
        predicates.append((name if is_positive else f"-{name}", arity, atoms))
    return GroundingResult(recorder.rules, predicates)


def ground_in_subprocess(program: str, timeout: float) -> GroundingResult:
    """Ground `program` in a subprocess, which is killed after `timeout` seconds."""
    # Imported here because the subprocess loads this module without its parent packages.
    from ...rules.common.termination import register_termination_cleanup

    timeout = min(timeout, 1e6)
    # Import by directory, since a notebook may have found Conjoin through an import hook that a new process lacks.
    script = (
        "import sys; sys.path.insert(0, sys.argv[1]); from language.grounder import run_worker; "
        f"run_worker({math.ceil(timeout) + 1}, {MEMORY_LIMIT})"
    )
    command = [sys.executable, "-P", "-c", script, str(Path(__file__).parents[1])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment) as child:
        try:
            with register_termination_cleanup(child.kill):
                stdout, stderr = child.communicate(program.encode(), timeout)
        except subprocess.TimeoutExpired:
            return GroundingResult([], [], (0, "the timeout"))
        finally:
            # Also after Ctrl-C, where `subprocess.run` would leave a zombie.
            child.kill()
            child.wait()
    if child.returncode == 1:
        raise RuntimeError(f"The grounder could not run:\n{stderr.decode(errors='replace')}")
    if child.returncode == -signal.SIGFPE:
        return GroundingResult([], [], (_find_first_division(program), "operation undefined"))
    if child.returncode:
        return GroundingResult([], [], (0, f"the memory limit of {MEMORY_LIMIT >> 30} GB"))
    return GroundingResult(*json.loads(stdout))


def _find_first_division(program: str) -> int:
    """Return the number of the first line of `program` with a division that is not part of an overflow guard."""
    for line_number, line in enumerate(program.split("\n"), 1):
        if re.search(r"/|\\", re.sub(r"0/\(\d+/\(", "", line)):
            return line_number
    return 1


def run_worker(timeout: int, max_bytes: int) -> None:
    """Ground the program on stdin and write JSON to stdout. The subprocess can import only this directory."""
    if sys.platform == "linux":
        import resource  # Not available on Windows.

        _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        soft_limit = max_bytes if hard_limit < 0 else min(max_bytes, hard_limit)
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))
    if sys.platform != "win32":
        # Ends this process even if the parent is killed.
        signal.alarm(timeout)
    try:
        result = ground_in_process(sys.stdin.buffer.read().decode())
        if result.failure and any(marker in result.failure[1] for marker in ("bad_alloc", "MemoryError")):
            raise MemoryError
        sys.stdout.write(json.dumps(result))
    except MemoryError:
        os._exit(_OUT_OF_MEMORY_STATUS)
