"""TreeModel."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from ....rules import Condition, Largest, Ref, Tree
from ....rules.builder import make_column_refs
from ....rules.values import Outputs
from ..core.builder import ClassifierOutputs, DeferredValue
from ..core.folding import Folding
from .context import Context, is_classifier, uses_float32
from .elements import get_enum_attribute, get_number_attribute, get_required_child
from .predicates import ALWAYS, NEVER, Predicate, TernaryCondition, build_conjunction, build_disjunction
from .ties import attach_class_order

_COMPLEMENTARY_OPERATORS = ({"lessOrEqual", "greaterThan"}, {"lessThan", "greaterOrEqual"}, {"equal", "notEqual"})


@dataclass(frozen=True)
class _Node:
    element: Element
    predicate: Predicate
    children: list[_Node]


type Branch = tuple[Condition, _Node | Outputs | None]
"""A condition, and the node or leaf that a row reaches if that is the first condition which it satisfies."""


def read_tree(model: Element, context: Context) -> ClassifierOutputs | Ref:
    """Read the TreeModel `model`. A regression tree gives its predicted number."""
    missing_strategy = get_enum_attribute(
        model, "missingValueStrategy", "none", "lastPrediction", "nullPrediction", "defaultChild"
    )
    no_child_strategy = get_enum_attribute(model, "noTrueChildStrategy", "returnNullPrediction", "returnLastPrediction")
    returns_last = no_child_strategy == "returnLastPrediction"
    root = _read_node(get_required_child(model, "Node"), context)
    nodes = list(model.iter("Node"))

    def add_tree(node_outputs: dict[Element, Outputs]) -> str:
        if uses_float32(model):
            node_outputs = {node: tuple(np.array(row, np.float32).tolist()) for node, row in node_outputs.items()}
        converter = _TreeConverter(node_outputs, missing_strategy, returns_last, context.make_abstention_ballot())
        value = DeferredValue(context.predicates.columns, partial(converter.build_tree, root))
        return context.builder.add_value(f"tree{context.name_suffix}", value).value

    if not is_classifier(model):
        scores = {node: (get_number_attribute(node, "score"),) for node in nodes if "score" in node.attrib}
        return Ref(add_tree(scores))
    probabilities = {}
    ballots = {}
    for node in nodes:
        if distribution := _read_probabilities(node, context):
            probabilities[node] = distribution
        if distribution or "score" in node.attrib:
            ballots[node] = context.make_class_ballot(_get_predicted_class(node))
    may_stop_at_split = returns_last or missing_strategy == "lastPrediction"
    final_nodes = [node for node in ballots if may_stop_at_split or node.find("Node") is None]
    if context.is_voter or not all(node in probabilities for node in final_nodes):
        return ClassifierOutputs("decision tree", Largest(make_column_refs(add_tree(ballots), context.ballot_width)))

    class_count = len(context.classes)
    if all(_find_argmax(probabilities[node]) == _find_argmax(ballots[node]) for node in final_nodes):
        columns = make_column_refs(add_tree({node: probabilities[node] for node in final_nodes}), class_count)
    else:
        # A node's score is not its most probable class, so the class needs separate columns.
        name = add_tree({node: probabilities[node] + ballots[node] for node in final_nodes})
        columns = make_column_refs(name, 2 * class_count)
    classifier = ClassifierOutputs("decision tree", Largest(columns[-class_count:]), columns[:class_count])
    return attach_class_order(classifier, _find_class_order(final_nodes, context))


def _find_argmax(values: Outputs) -> int:
    return values.index(max(values))


def may_abstain(model: Element) -> bool:
    """Return False only if `model` certainly gives a prediction for every row."""
    if model.tag == "RuleSetModel":
        return "defaultScore" not in get_required_child(model, "RuleSet").attrib
    if model.tag != "TreeModel" or model.find("Node/True") is None:
        return True
    strategy = model.get("missingValueStrategy", "none")
    returns_last = model.get("noTrueChildStrategy") == "returnLastPrediction"
    for node in model.iter("Node"):
        child_nodes = node.findall("Node")
        has_score = "score" in node.attrib
        if not child_nodes:
            is_total = has_score
        else:
            has_fallback = (returns_last and has_score) or child_nodes[-1].find("True") is not None
            has_fallback |= strategy != "none" and _are_complementary(child_nodes)
            has_default_child = any(child.get("id") == node.get("defaultChild", "") for child in child_nodes)
            handles_missing = {"none": True, "lastPrediction": has_score, "defaultChild": has_default_child}
            is_total = has_fallback and handles_missing.get(strategy, False)
        if not is_total:
            return True
    return False


def _are_complementary(nodes: list[Element]) -> bool:
    """Return whether `nodes` are two siblings of which exactly one matches each value that is not missing."""
    predicates = [node.find("SimplePredicate") for node in nodes]
    if len(predicates) != 2 or predicates[0] is None or predicates[1] is None:
        return False
    first = predicates[0].attrib
    second = predicates[1].attrib
    has_same_operands = all(first.get(name) == second.get(name) for name in ("field", "value"))
    return has_same_operands and {first.get("operator"), second.get("operator")} in _COMPLEMENTARY_OPERATORS


def _get_predicted_class(node: Element) -> str:
    """Return the score of `node` or, without one, the first ScoreDistribution with the largest recordCount."""
    if "score" in node.attrib:
        return node.attrib["score"]
    mode = max(node.findall("ScoreDistribution"), key=lambda entry: get_number_attribute(entry, "recordCount"))
    return mode.attrib["value"]


def _find_class_order(nodes: list[Element], context: Context) -> list[int] | None:
    """Return the class indices in the order of the ScoreDistribution elements, if all `nodes` list all in one order."""
    orders = {tuple(entry.attrib["value"] for entry in node.findall("ScoreDistribution")) for node in nodes}
    if len(orders) != 1:
        return None
    order = list(map(context.get_class_index, orders.pop()))
    return order if sorted(order) == list(range(len(context.classes))) else None


def _read_node(element: Element, context: Context) -> _Node:
    predicate = context.predicates.read_predicate(element, context.scope)
    return _Node(element, predicate, [_read_node(child, context) for child in element.findall("Node")])


def _read_probabilities(node: Element, context: Context) -> Outputs | None:
    """Return the class probabilities in the ScoreDistribution elements of `node`, or None if all are 0."""
    entries = node.findall("ScoreDistribution")
    has_probabilities = all("probability" in entry.attrib for entry in entries)
    attribute = "probability" if has_probabilities else "recordCount"
    weights = [0.0] * len(context.classes)
    for entry in entries:
        weights[context.get_class_index(entry.attrib["value"])] = get_number_attribute(entry, attribute)
    if not any(weights):
        return None
    total = 1.0 if has_probabilities else sum(weights)
    return tuple(weight / total for weight in weights)


@dataclass(frozen=True)
class _TreeConverter:
    """Converts PMML's multiway nodes with three-valued predicates to a binary tree."""

    node_outputs: dict[Element, Outputs]
    missing_strategy: str
    returns_last: bool
    """Whether a row that matches no child gets the prediction of the node, instead of none."""
    undefined_leaf: Outputs | None
    """The outputs for a row without a prediction."""

    def build_tree(self, root: _Node, folding: Folding) -> Tree:
        conditions: list[Condition] = []
        true_children: list[int] = []
        false_children: list[int] = []
        leaves: list[Outputs | None] = []

        def add_branches(branches: list[Branch]) -> int:
            """Add a chain of splits, and return its node id. The last of `branches` receives all remaining rows."""
            first_split = len(conditions)
            split_count = len(branches) - 1
            conditions.extend(condition for condition, _ in branches[:split_count])
            true_children.extend([0] * split_count)
            false_children.extend([0] * split_count)
            target_ids = []
            for _, target in branches:
                if isinstance(target, _Node):
                    target_ids.append(add_branches(self._list_branches(target, folding)))
                else:
                    target_ids.append(~len(leaves))
                    leaves.append(self.undefined_leaf if target is None else target)
            node_id = target_ids.pop()
            for split in reversed(range(first_split, first_split + split_count)):
                true_children[split] = target_ids.pop()
                false_children[split] = node_id
                node_id = split
            return node_id

        add_branches(_prune_branches([(root.predicate(folding).true, root), (ALWAYS, None)], folding))
        return Tree(tuple(conditions), tuple(true_children), tuple(false_children), tuple(leaves))

    def _list_branches(self, node: _Node, folding: Folding) -> list[Branch]:
        outputs = self.node_outputs.get(node.element)
        if not node.children:
            return [(ALWAYS, outputs)]
        conditions = [child.predicate(folding) for child in node.children]
        branches: list[Branch]
        if self.missing_strategy == "none":
            branches = [(condition.true, child) for condition, child in zip(conditions, node.children, strict=True)]
        else:
            branches = list(_iter_ternary_branches(conditions, node.children, self._find_fallback(node), folding))
        branches.append((ALWAYS, outputs if self.returns_last else None))
        return _prune_branches(branches, folding)

    def _find_fallback(self, node: _Node) -> _Node | Outputs | None:
        """Return where a row goes from `node` if a child's predicate is unknown."""
        if self.missing_strategy == "lastPrediction":
            return self.node_outputs.get(node.element)
        if self.missing_strategy == "defaultChild":
            default_id = node.element.get("defaultChild", "")
            return next((child for child in node.children if child.element.get("id") == default_id), None)
        return None


def _iter_ternary_branches(
    conditions: list[TernaryCondition], nodes: list[_Node], fallback: _Node | Outputs | None, folding: Folding
) -> Iterator[Branch]:
    """Yield branches: the first of `conditions` that is not false selects its node or, if unknown, `fallback`."""
    is_binary_split = len(conditions) == 2 and conditions[1] in (~conditions[0], TernaryCondition(ALWAYS, NEVER))
    if is_binary_split and any(fallback is node for node in nodes):
        selects_first = ~conditions[0].false if fallback is nodes[0] else conditions[0].true
        yield selects_first, nodes[0]
        yield ALWAYS, nodes[1]
        return
    uses_fallback = NEVER
    for condition in reversed(conditions):
        later_is_unknown = build_conjunction([condition.false, uses_fallback])
        uses_fallback = folding.simplify_condition(build_disjunction([condition.unknown, later_is_unknown]))
    if not isinstance(fallback, _Node):
        yield uses_fallback, fallback
    for condition, node in zip(conditions, nodes, strict=True):
        if node is fallback:
            yield build_disjunction([condition.true, uses_fallback]), node
        elif isinstance(fallback, _Node):
            yield build_conjunction([condition.true, ~uses_fallback]), node
        else:
            yield condition.true, node


def _prune_branches(branches: list[Branch], folding: Folding) -> list[Branch]:
    """Return `branches` with simplified conditions, without those that simplification shows to be unreachable."""
    simplified = [(folding.simplify_condition(condition), target) for condition, target in branches]
    satisfiable = [(condition, target) for condition, target in simplified if condition != NEVER]

    def is_exhaustive(last_index: int) -> bool:
        matches_none = build_conjunction(~condition for condition, _ in satisfiable[: last_index + 1])
        return folding.simplify_condition(matches_none) == NEVER

    last_index = bisect_left(range(len(satisfiable)), True, key=is_exhaustive)
    return satisfiable[: last_index + 1]
