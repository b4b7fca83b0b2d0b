"""Build the decision of a rule model from its `link` and `threshold` declarations."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from ...rules import Cut, Decision, Feature, Function, Label, Largest, Ref, Sum, Value
from ...rules.builder import add_link
from ...rules.common.errors import suggest_name
from .declarations import Fact

LINKS = ("logistic", "cloglog", "softmax", "none")
LINK_VALUE_NAMES = ("probability", "hazard", "survival")
"""Names of values that links add, which a score must not use."""


def build_link_decision(
    target: Feature, facts: list[Fact], score_keys: Mapping[str, str], values: dict[str, Value]
) -> Decision:
    """Return the decision for `target` that the link `facts` declare, and add its values to `values`.

    Args:
        score_keys: Maps each score's name to its key in `values`.
    """
    classes = target.categories
    link = facts[0].get_name(0)
    scores: dict[int, Ref] = {}
    for fact in facts:
        _check_known(fact, "link", fact.get_name(0), [link] if link in LINKS else LINKS)
        _check_known(fact, "score", fact.get_name(1), score_keys)
        _check_known(fact, "class", fact.get_label(2), classes)
        scores[classes.index(fact.get_label(2))] = Ref(score_keys[fact.get_name(1)])
    if len(scores) == len(classes) > 1 and link in ("softmax", "none"):
        margins = tuple(scores[index] for index in range(len(classes)))
        probabilities = add_link(values, margins) if link == "softmax" else None
        return Decision(target, Largest(margins), probabilities, method="risk equation")
    if len(facts) != 1 or len(classes) != 2 or link == "softmax":
        raise facts[0].location.make_error(
            "the links do not match the classes",
            'List the classes, as in class("no"; "yes"). Two classes take one logistic or cloglog link; softmax takes '
            "one link for each class.",
        )
    ((positive_index, margin),) = scores.items()
    choice = Cut(margin, above=positive_index)
    if link == "none":
        return Decision(target, choice, None, method="risk equation")
    probabilities = add_link(values, [margin]) if link == "logistic" else _add_cloglog_link(values, margin)
    if positive_index == 0:
        probabilities = probabilities[::-1]
    if link == "cloglog":
        choice = Cut(probabilities[positive_index], 0.5, above=positive_index)
    return Decision(target, choice, probabilities, method="risk equation")


def apply_threshold(decision: Decision, fact: Fact, has_rules: bool) -> Decision:
    """Return `decision` with the threshold that `fact` declares. That is an error if the target `has_rules`."""
    classes = decision.target.categories
    probabilities = decision.probabilities
    if (
        has_rules
        or not probabilities
        or len(classes) != 2
        or fact.get_label(0) not in classes
        or not 0 <= fact.get_number(1) <= 1
    ):
        raise fact.location.make_error(
            "this threshold cannot be applied",
            "It requires one of two classes and a probability, in a file with a link and no rules for the target.",
        )
    class_index = classes.index(fact.get_label(0))
    threshold = fact.get_number(1)
    return replace(decision, choice=Cut(probabilities[class_index], threshold, True, class_index), threshold=threshold)


def _check_known(fact: Fact, kind: str, name: Label, known_names: Collection[Label]) -> None:
    if name not in known_names:
        raise fact.location.make_error(f"unknown {kind} {name!r}", suggest_name(name, known_names))


def _add_cloglog_link(values: dict[str, Value], margin: Ref) -> tuple[Ref, Ref]:
    """Add the risk 1 - exp(-exp(`margin`)) of a survival model to `values`. Return the survival and the risk."""
    values["hazard"] = Function("exp", (margin,))
    values["minus hazard"] = Sum((Ref("hazard"),), (-1.0,))
    values["survival"] = Function("exp", (Ref("minus hazard"),))
    values["risk of the event"] = Sum((Ref("survival"),), (-1.0,), 1.0)
    return Ref("survival"), Ref("risk of the event")
