"""Formulas as text, in which `[name]` is that classifier's normalized score."""

from collections.abc import Sequence

from .formulas import Call, Formula, WeightedSum, as_sum, build_weighted_sum, collect_inputs, iter_nodes
from .genes import MAX_MAGNITUDE
from .inputs import Input

_RANGE_TEXT = f"kept between -{MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}"


def format_formula(subject: str, formula: Formula, names: Sequence[str]) -> str:
    """Return `subject = formula` with one term per line, then the scaling of each classifier in `names` it uses."""
    inputs = sorted(collect_inputs(formula), key=lambda score: score.column)
    if not inputs:
        return f"{subject} = {format_formula_inline(formula, names)}"
    lines = [f"{subject} ="]
    lines += [f"  {term}" for term in _format_signed_terms(as_sum(formula), names)]
    lines.append(f"where each scaled score is {_RANGE_TEXT}, and is 0 if missing:")
    lines += [f"  [{names[score.column]}] = {_format_scaling(score, names[score.column])}" for score in inputs]
    transformed = [score for score in inputs if score.epsilon is not None]
    if any(score.upper for score in transformed):
        lines.append("  logit(p, e) is log((p + e) / (1 - p + e))")
    if any(not score.upper for score in transformed):
        lines.append("  slog(x, e) is log(1 + |x| / e), with the sign of x")
    if any(isinstance(node, Call) and node.operation == "quotient" for node in iter_nodes(formula)):
        lines.append("  ratio(a, b) is a / max(b, 1)")
    return "\n".join(lines)


def format_formula_inline(formula: Formula, names: Sequence[str]) -> str:
    """Return `formula` as one line, with the classifier `names` for its inputs."""
    match formula:
        case Input(column):
            return f"[{names[column]}]"
        case WeightedSum():
            text = " ".join(_format_signed_terms(formula, names))
            return text[2:] if text[0] == "+" else f"-{text[2:]}"
        case Call("product", factors):
            texts = []
            for factor in factors:
                text = format_formula_inline(factor, names)
                texts.append(f"({text})" if isinstance(factor, WeightedSum) else text)
            return " * ".join(texts)
        case Call("choose", (condition, if_true, if_false)):
            left = build_weighted_sum(as_sum(condition).terms)
            right = build_weighted_sum([], -as_sum(condition).offset)
            texts = [format_formula_inline(part, names) for part in (left, right, if_true, if_false)]
            return "(if {} > {} then {} else {})".format(*texts)
        case Call(operation, arguments):
            function_name = "ratio" if operation == "quotient" else operation
            texts = [format_formula_inline(argument, names) for argument in arguments]
            return f"{function_name}({', '.join(texts)})"


def _format_signed_terms(total: WeightedSum, names: Sequence[str]) -> list[str]:
    """Return each term of `total`, and its nonzero offset, with a leading sign."""
    texts = []
    for weight, term in total.terms:
        sign = "-" if weight < 0 else "+"
        coefficient = sign if abs(weight) == 1 else f"{_format_signed(weight)} *"
        texts.append(f"{coefficient} {format_formula_inline(term, names)}")
    if total.offset or not texts:
        texts.append(_format_signed(total.offset))
    return texts


def _format_scaling(score: Input, name: str) -> str:
    """Return the expression that normalizes the classifier `name` to `score`."""
    text = name if name.isidentifier() else repr(name)
    if score.epsilon is not None:
        function_name = "logit" if score.upper else "slog"
        text = f"{function_name}({text}, {_format_number(score.epsilon)})"
    if score.center:
        text = f"({text} {_format_signed(-score.center)})"
    if abs(score.scale) != 1:
        text = f"{text} / {_format_number(abs(score.scale))}"
    return f"-{text}" if score.scale < 0 else text


def _format_signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {_format_number(abs(number))}"


def _format_number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
