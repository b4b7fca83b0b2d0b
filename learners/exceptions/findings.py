"""The results of `find_exceptions`, and their text form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any, Literal, overload

from scipy.special import betaincinv

from ...rules import Condition, Label, Model
from ...rules.text.formatting import format_count
from ...rules.text.notebook import render_notebook_html


def format_rate(rate: float) -> str:
    """Return `rate` as a percentage with one decimal, or two if it is under 1%."""
    return f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


@dataclass(frozen=True)
class CountedRule:
    """A rule with its counts on a set of rows."""

    text: str
    label: Label
    rows: int
    """The number of covered rows."""
    right: int
    counts: dict[Label, int]
    """The covered rows of each of the model's classes."""
    all_rows: int
    design_effect: float = 1.0
    """The ratio of `rows` to the effective sample size, which exceeds 1 if a person has several rows."""
    predicted: float | None = None
    """The model's mean probability of `label` on the covered rows, if it predicts rates. Compare with `confidence`."""

    @property
    def wrong(self) -> int:
        return self.rows - self.right

    @property
    def support(self) -> float:
        """The proportion of all rows that the rule covers."""
        return self.rows / self.all_rows

    @property
    def confidence(self) -> float:
        """The proportion of the covered rows that are classified correctly, or NaN if there are none."""
        return self.right / self.rows if self.rows else float("nan")

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval for the confidence, at the effective sample size."""
        right = self.right / self.design_effect
        wrong = self.wrong / self.design_effect
        low = betaincinv(right, wrong + 1, 0.025) if right else 0.0
        high = betaincinv(right + 1, wrong, 0.975) if wrong else 1.0
        return float(low), float(high)

    def __str__(self) -> str:
        return self.text

    def format_counts(self) -> str:
        """Return the counts, support and confidence as a phrase."""
        if not self.rows:
            return "covers no rows"
        low, high = self.interval
        return (
            f"covers {format_count(self.rows, 'row')}, {self.right:,} right and {self.wrong:,} wrong; support "
            f"{self.support:.1%}, confidence {self.confidence:.1%} (95% interval {low:.1%} to {high:.1%})"
        )

    def format_rates(self) -> str:
        """Return the observed and the predicted rate of `label` as a phrase."""
        if not self.rows or self.predicted is None:
            return "covers no rows"
        low, high = map(format_rate, self.interval)
        return (
            f"covers {format_count(self.rows, 'row')} ({self.support:.1%}): observed {format_rate(self.confidence)} "
            f"(95% interval {low} to {high}), predicted {format_rate(self.predicted)}"
        )

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible data."""
        names = ("text", "label", "rows", "right", "wrong", "support", "confidence", "interval", "predicted")
        counts = [{"class": label, "rows": rows} for label, rows in self.counts.items()]
        return {name: getattr(self, name) for name in names} | {"counts": counts}


@dataclass(frozen=True, repr=False)
class Finding:
    """An exception with its statistics. It unpacks as the pair (general rule, reference rule)."""

    general: CountedRule
    exception: CountedRule
    """The reference rule within the general rule. The rows of earlier findings are excluded."""
    reference: CountedRule
    """The exception's conditions alone, on all rows."""
    conditions: tuple[Condition, ...]
    p_value: float
    """Adjusted for the search, and for repeated rows of one person."""
    recurrence: int
    """The number of the `folds` in which the search finds a similar exception, or a rate is still significant."""
    folds: int
    held_out: bool
    """Whether the statistics come from rows that were not searched."""
    kind: Literal["class", "rate"] = "class"
    """Whether another class is the majority, or the rate of `exception.label` differs from its predicted one."""

    @property
    def observed(self) -> float:
        """The rate of `exception.label` in the exception's rows."""
        return self.exception.confidence

    @property
    def predicted(self) -> float | None:
        """The model's mean probability of `exception.label` in the exception's rows, if it predicts rates."""
        return self.exception.predicted

    @property
    def interval(self) -> tuple[float, float]:
        return self.exception.interval

    def __iter__(self) -> Iterator[CountedRule]:
        return iter((self.general, self.reference))

    def __str__(self) -> str:
        p_value = "p < 1e-300" if self.p_value < 1e-300 else f"p = {self.p_value:.2g}"
        lines = [
            self.general.text.removesuffix("."),
            f"    {self.exception.text}.",
            f"On the {'held-out rows' if self.held_out else 'rows searched'}:",
        ]
        format_rule = CountedRule.format_rates if self.kind == "rate" else CountedRule.format_counts
        lines.append(f"  the general rule {format_rule(self.general)}")
        lines.append(f"  the exception {format_rule(self.exception)}")
        if self.kind == "class" or self.reference.rows != self.exception.rows:
            lines.append(f"  the reference rule alone {format_rule(self.reference)}")
        if self.kind == "class" and self.predicted is not None:
            rates = f"observed {format_rate(self.observed)}, predicted {format_rate(self.predicted)}"
            lines.append(f"  the exception's class in its rows: {rates}")
        lines.append(f"{self.format_recurrence()}; {p_value}, allowing for the search.")
        return "\n".join(lines)

    def format_recurrence(self) -> str:
        """Return `recurrence` as a phrase."""
        opening = "Significant" if self.kind == "rate" else "Found"
        return f"{opening} again in {self.recurrence} of {self.folds} folds"

    __repr__ = __str__
    _repr_html_ = render_notebook_html

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible data."""
        rules = {name: getattr(self, name).as_dict() for name in ("general", "exception", "reference")}
        names = ("kind", "observed", "predicted", "p_value", "recurrence", "folds", "held_out")
        return rules | {name: getattr(self, name) for name in names}


@dataclass(frozen=True, repr=False)
class Findings(Sequence[Finding]):
    """The findings, in the order in which their exceptions are evaluated."""

    findings: tuple[Finding, ...]
    model: Model
    """The model with the exceptions added."""
    held_out: bool
    rows: int
    errors_before: int
    errors_after: int
    notes: tuple[str, ...] = ()
    rows_per_person: float = 1.0
    """The mean size of a group, among the rows that the statistics come from."""
    public_notes: tuple[str, ...] = ()
    """`notes` without exact row counts, for a page that is sent to others."""
    log_loss_before: float | None = None
    """The mean log loss in nats, if the model predicts rates."""
    log_loss_after: float | None = None
    miscalibrated: bool = False
    """Whether the probabilities are wrong overall, outside the findings. A note then says how."""

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | Sequence[Finding]:
        return self.findings[index]

    def __len__(self) -> int:
        return len(self.findings)

    def __str__(self) -> str:
        if self.held_out:
            rows = format_count(self.rows, "held-out row")
        else:
            rows = f"the {format_count(self.rows, 'row')} searched"
        opening = f"The model is wrong on {self.errors_before:,} of {rows}"
        if self.findings:
            exceptions = "this exception" if len(self) == 1 else f"these {len(self)} exceptions"
            lines = [f"{opening}, and on {self.errors_after:,} with {exceptions}."]
        else:
            lines = [f"{opening}. No exception was found."]
        if any(finding.kind == "rate" for finding in self):
            lines.append(f"Its log loss is {self.log_loss_before:.4f}, and {self.log_loss_after:.4f} after the repair.")
        if self.findings and not self.held_out:
            lines.append("Exceptions do better on the rows searched than on new ones. Hold some out for fair figures.")
        lines += self.notes
        for number, finding in enumerate(self, 1):
            prefix = f"{number}. "
            body = indent(str(finding), " " * len(prefix)).lstrip()
            lines += ["", prefix + body]
        return "\n".join(lines)

    __repr__ = __str__
    _repr_html_ = render_notebook_html

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible data."""
        names = ("held_out", "rows", "errors_before", "errors_after", "log_loss_before", "log_loss_after")
        summary = {name: getattr(self, name) for name in (*names, "miscalibrated", "notes")}
        return summary | {"findings": [finding.as_dict() for finding in self]}
