"""The results of fusion for one class."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from ...rules import Label
from ..ranking import Curve
from .formatting import format_formula, format_formula_inline
from .formulas import Formula, collect_inputs, count_nodes, is_linear

_MAX_PRINTED_FRONT_POINTS = 8


class Method(Enum):
    """A way to combine classifiers."""

    EVOLVED = auto()
    BEST_SINGLE = auto()
    VOTE = auto()
    SUM = auto()
    PRODUCT = auto()
    STACKING = auto()
    MRROC = auto()


_METHOD_NAMES = {
    Method.EVOLVED: "evolved formula",
    Method.BEST_SINGLE: "best single",
    Method.VOTE: "vote",
    Method.SUM: "sum",
    Method.PRODUCT: "product",
    Method.STACKING: "logistic stacking",
    Method.MRROC: "MRROC",
}


@dataclass(frozen=True)
class ValidationResult:
    """The performance of one method on held-out rows."""

    kind: Method
    auc: float
    interval: tuple[float, float]
    margin: float = field(repr=False)
    """Half the width of the 95% interval for its paired difference from the evolved formula."""
    formula: Formula | None = field(repr=False)
    """Fitted on all rows. The MRROC has none, since it randomizes between classifiers and gives no ranking."""
    curve: Curve = field(repr=False)
    prevalence: float = field(repr=False)

    @property
    def method(self) -> str:
        """The display name of `kind`."""
        return _METHOD_NAMES[self.kind]

    @property
    def size(self) -> int | None:
        return None if self.formula is None else count_nodes(self.formula)

    @property
    def complexity(self) -> tuple[bool, int]:
        """A sort key under which any weighted sum is simpler than a nonlinear formula, and then the smaller one."""
        return self.formula is None or not is_linear(self.formula), self.size or 0

    def enrichment(self, share: float = 0.01) -> float:
        """Return the rate of positives in the top `share` of the ranking, relative to their rate in all rows."""
        predicted_rates = self.prevalence * self.curve.tpr + (1 - self.prevalence) * self.curve.fpr
        return float(np.interp(share, predicted_rates, self.curve.tpr)) / share


@dataclass(frozen=True)
class FrontPoint:
    """A formula on the Pareto front, with the held-out AUC of the folds' formulas of at most its size."""

    size: int
    auc: float
    formula: Formula = field(repr=False)
    names: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return format_formula_inline(self.formula, self.names)


@dataclass(frozen=True)
class Fusion:
    """The chosen formula for one class, and the held-out results of all methods."""

    label: Label
    """The class that is ranked against the rest."""
    display: str = field(repr=False)
    """The data dictionary's name for `label`."""
    names: tuple[str, ...] = field(repr=False)
    chosen: ValidationResult
    standings: tuple[ValidationResult, ...] = field(repr=False)
    """The result of the evolved formula, followed by those of the baselines."""
    front: tuple[FrontPoint, ...] = field(repr=False)
    """In ascending order of both size and AUC."""
    hulls: tuple[Curve, ...] = field(repr=False)
    """The ROC convex hull of each classifier."""
    max_fpr: float = field(repr=False)
    generations: int

    @property
    def formula(self) -> Formula:
        assert self.chosen.formula is not None
        return self.chosen.formula

    @property
    def mrroc(self) -> ValidationResult:
        """The result of the maximum realizable ROC."""
        return next(result for result in self.standings if result.kind is Method.MRROC)

    @property
    def columns(self) -> list[int]:
        """The indices of the classifiers that the formula uses."""
        return sorted({score.column for score in collect_inputs(self.formula)})

    @property
    def used(self) -> list[str]:
        """The names of the classifiers that the formula uses."""
        return [self.names[column] for column in self.columns]

    @property
    def measure(self) -> str:
        return "AUC" if self.max_fpr == 1 else f"partial AUC up to {self.max_fpr:g}"

    @property
    def verdict(self) -> str:
        """A sentence that compares the evolved formula with the best or the chosen baseline."""
        evolved, *baselines = self.standings
        is_evolved = self.chosen.kind is Method.EVOLVED
        baseline = max(baselines, key=lambda result: result.auc) if is_evolved else self.chosen
        comparison = f"'{baseline.method}' (held-out {self.measure} {evolved.auc:.4f} against {baseline.auc:.4f})"
        if not is_evolved and evolved.auc > baseline.auc:
            return f"Evolution did not beat the baseline {comparison} by a standard error, so that simpler one is used."
        if not is_evolved:
            return f"Evolution did not beat the baseline {comparison}, so that baseline is used."
        subject = "The evolved formula"
        if is_linear(self.formula):
            subject = "No evolved term improved the fit enough, so the formula is a weighted sum. It"
        is_within_margin = abs(evolved.auc - baseline.auc) < baseline.margin
        if baseline.auc >= evolved.auc:
            reason = "a lead so small may be chance" if is_within_margin else "it is shorter or gives a ranking"
            return f"{subject} did not beat the baseline {comparison}, but is used, since {reason}."
        caveat = ", though a lead so small may be chance" if is_within_margin else ""
        return f"{subject} beat the best baseline, {comparison}{caveat}."

    @property
    def text(self) -> str:
        """The chosen formula, with the classifiers' names and their scaling."""
        return format_formula(f"log-odds of {self.display}", self.formula, self.names)

    def as_dict(self) -> dict[str, Any]:
        """Return the results as JSON-compatible data."""
        held_out = [
            {"method": result.method, "auc": result.auc, "interval": result.interval, "enrichment": result.enrichment()}
            for result in self.standings
        ]
        return {
            "class": self.label,
            "method": self.chosen.method,
            "verdict": self.verdict,
            "formula": self.text,
            "classifiers": self.used,
            "measure": self.measure,
            "held_out": held_out,
            "front": [{"size": point.size, "auc": point.auc, "formula": str(point)} for point in self.front],
            "generations": self.generations,
        }

    def __str__(self) -> str:
        width = max(len(self.measure), 6)
        lines = [f"{'on held-out rows':<18} {self.measure:>{width}}  95% interval      enrichment at 1%  size"]
        for result in self.standings:
            low, high = result.interval
            marker = "  <- used" if result is self.chosen else ""
            line = (
                f"{result.method:<18} {result.auc:>{width}.4f}  {low:.4f} to {high:.4f}  "
                f"{result.enrichment():>16.1f}  {result.size or '':>4}{marker}"
            )
            lines.append(line.rstrip())
        indices = np.unique(np.linspace(0, len(self.front) - 1, _MAX_PRINTED_FRONT_POINTS).round().astype(int))
        front = ", ".join(f"{self.front[index].size}: {self.front[index].auc:.4f}" for index in indices)
        return "\n\n".join([self.text, "\n".join(lines), f"{self.verdict}\nBy size of formula: {front}."])
