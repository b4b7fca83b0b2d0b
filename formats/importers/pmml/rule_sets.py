"""RuleSetModel with the firstHit criterion."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ....rules import Clause, Largest, RuleSet
from ....rules.builder import make_column_refs
from ..core.builder import ClassifierOutputs, DeferredValue
from ..core.folding import Folding
from .context import Context
from .elements import get_enum_attribute, get_required_child
from .predicates import Predicate, build_conjunction, get_conjuncts


def read_rule_set(model: Element, context: Context) -> ClassifierOutputs:
    """Read the RuleSetModel `model` as an ordered rule list."""
    get_enum_attribute(model, "functionName", "classification")
    rule_set = get_required_child(model, "RuleSet")
    rules = list(_iter_simple_rules(rule_set, [], context))
    get_enum_attribute(get_required_child(rule_set, "RuleSelectionMethod"), "criterion", "firstHit")
    if "defaultScore" in rule_set.attrib:
        default_ballot = context.make_class_ballot(rule_set.attrib["defaultScore"])
    else:
        default_ballot = context.make_abstention_ballot()
    ballots = [context.make_class_ballot(rule.attrib["score"]) for rule, _ in rules]

    def build_rule_list(folding: Folding) -> RuleSet:
        clauses = []
        for (_, predicates), ballot in zip(rules, ballots, strict=True):
            condition = build_conjunction(predicate(folding).true for predicate in predicates)
            clauses.append(Clause(get_conjuncts(condition), ballot))
        if default_ballot is not None:
            clauses.append(Clause((), default_ballot))
        return RuleSet(tuple(clauses))

    value = DeferredValue(context.predicates.columns, build_rule_list)
    name = context.builder.add_value(f"rules{context.name_suffix}", value).value
    return ClassifierOutputs("rule list", Largest(make_column_refs(name, context.ballot_width)))


def _iter_simple_rules(
    parent: Element, parent_predicates: list[Predicate], context: Context
) -> Iterator[tuple[Element, list[Predicate]]]:
    """Yield each SimpleRule under `parent`, with its predicate after those of its ancestors."""
    for rule in parent:
        if not rule.tag.endswith("Rule"):
            continue
        predicates = [*parent_predicates, context.predicates.read_predicate(rule, context.scope)]
        if rule.tag == "SimpleRule":
            yield rule, predicates
        else:
            yield from _iter_simple_rules(rule, predicates, context)
