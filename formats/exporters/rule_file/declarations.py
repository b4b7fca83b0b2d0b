"""Format the declarations of a rule file: features, scores and links."""

from collections.abc import Iterator

from ....rules import ConjoinError, Cut, Decision, Feature, Function, Linear, Model, Ref, Slope, Sum
from ....rules.analysis.linear import get_linear_form
from ....solver.language.declarations import FLAGS, LIST_FIELDS, PAIR_FIELDS, TEXT_FIELDS, can_be_declared
from ....solver.language.label_terms import IDENTIFIER_PATTERN, format_term


def format_name(name: str) -> str:
    """Return `name` as a term, quoted only if it is not an identifier."""
    return name if _is_identifier(name) else format_term(name)


def format_value_reference(name: str) -> str:
    """Return the operand for the value of the feature `name`."""
    return name if _is_identifier(name) else f"value({format_term(name)})"


def make_unsupported_error(decision: Decision) -> ConjoinError:
    return ConjoinError(
        f"A rule file can hold a tree, a rule set or a linear model, but not this {decision.method}. Export it to SQL "
        "or ASP instead."
    )


def format_feature_facts(feature: Feature) -> str:
    """Return all declarations of `feature`, on one line."""
    arguments = [format_name(feature.name), feature.kind]
    if feature.categorical:
        arguments[1] += f"({'; '.join(map(format_term, feature.categories or ('',)))})"
    elif feature.low is not None or feature.high is not None:
        arguments += [_format_bound(feature, feature.low), _format_bound(feature, feature.high)]
    facts = [f"feature({', '.join(arguments)}).", *format_metadata_facts(feature)]
    if can_be_declared(feature) and not feature.declared:
        facts.append(f"inferred_type({format_name(feature.name)}).")
    return "  ".join(facts)


def format_metadata_facts(feature: Feature) -> Iterator[str]:
    """Yield the declarations for the flags and the data dictionary fields of `feature`."""
    name = format_name(feature.name)
    for predicate, field in FLAGS.items():
        if getattr(feature, field):
            yield f"{predicate}({name})."
    for predicate, field in TEXT_FIELDS.items():
        if text := getattr(feature, field):
            yield f"{predicate}({name}, {format_term(text)})."
    for predicate, field in LIST_FIELDS.items():
        for item in getattr(feature, field):
            yield f"{predicate}({name}, {format_term(item)})."
    for predicate, field in PAIR_FIELDS.items():
        for key, value in getattr(feature, field):
            yield f"{predicate}({name}, {format_term(key)}, {format_term(value)})."
    for band in feature.bands:
        low, high = ("unbounded" if bound is None else repr(bound) for bound in (band.low, band.high))
        yield f"feature_band({name}, {format_term(band.label)}, {low}, {high})."


class ScoreRegistry:
    """Names each linear form that the links and rules of `model` use."""

    def __init__(self, model: Model) -> None:
        self._values = model.values
        self._decision = model.decision
        self._names: dict[Linear, str] = {}

    def get_name(self, form: Linear | None) -> str:
        """Return the name of `form`, registering it on first use. None, for a nonlinear score, is an error."""
        if form is None:
            raise make_unsupported_error(self._decision)
        return self._names.setdefault(form, f"score_{len(self._names) + 1}")

    def format_facts(self) -> list[list[str]]:
        """Return the declarations of each registered score."""
        return [list(_format_score_facts(name, form)) for form, name in self._names.items()]

    def format_links(self, with_choice: bool) -> Iterator[str]:
        """Yield the link declarations. Without `with_choice`, they define only probabilities, and rules the class."""
        decision = self._decision
        link, margins = self._find_link()
        if with_choice and decision.threshold is not None and isinstance(decision.choice, Cut):
            yield f"threshold({format_term(decision.classes[decision.choice.above])}, {decision.threshold!r})."
        elif with_choice and decision.scores not in (tuple(margins.values()), decision.probabilities):
            raise make_unsupported_error(decision)
        if with_choice or decision.probabilities:
            for class_index, margin in margins.items():
                score_name = self.get_name(get_linear_form(self._values, margin))
                yield f"link({link}, {score_name}, {format_term(decision.classes[class_index])})."

    def _find_link(self) -> tuple[str, dict[int, Ref]]:
        """Return the name of the link, and its input for each class index that has one."""
        decision = self._decision
        if not decision.probabilities:
            first_index = decision.choice.above if isinstance(decision.choice, Cut) else 0
            return "none", dict(enumerate(decision.scores, first_index))
        match [self._values[ref.value] for ref in decision.probabilities]:
            case [Function("softmax", margins) as first, *others] if all(other == first for other in others):
                return "softmax", {index: margins[ref.column] for index, ref in enumerate(decision.probabilities)}
            case [Sum(), Function("logistic", margins)]:
                return "logistic", {1: margins[0]}
            case [Function("logistic", margins), Sum()]:
                return "logistic", {0: margins[0]}
        raise make_unsupported_error(decision)


def _is_identifier(name: str) -> bool:
    return bool(IDENTIFIER_PATTERN.fullmatch(name)) and name not in ("not", "true", "false", "default")


def _format_bound(feature: Feature, bound: float | None) -> str:
    if bound is None:
        return "unbounded"
    value = feature.decode(bound)
    return str(value) if isinstance(value, int | float) else format_term(str(value))


def _format_score_facts(name: str, form: Linear) -> Iterator[str]:
    yield f"intercept({name}, {form.offset!r})."
    for term in form.terms:
        key = f"{name}, {format_name(term.feature)}"
        if isinstance(term, Slope):
            yield f"weight({key}, {term.weight!r})."
        else:
            for label, points in term.points:
                yield f"points({key}, {format_term(label)}, {points!r})."
            if term.other != 0 or not term.points:
                yield f"other_points({key}, {'undefined' if term.other is None else repr(term.other)})."
        if term.blank is not None:
            yield f"blank_points({key}, {term.blank!r})."
