"""MiningModel: sums, averages, votes and chains of other models."""

from collections.abc import Callable
from dataclasses import replace
from xml.etree.ElementTree import Element

from ....rules import Largest, Ref, Sum
from ..core.builder import ClassifierOutputs
from .context import Context, is_classifier, list_members, uses_float32
from .elements import get_enum_attribute, get_number_attribute, get_required_child, make_unsupported_pmml_error
from .outputs import define_outputs
from .ties import OrderedOutputs, attach_class_order, choose_largest
from .trees import may_abstain
from .votes import count_votes, make_ballot

type ModelReader = Callable[[Element, Context], ClassifierOutputs | Ref]


def read_ensemble(model: Element, context: Context, read_model: ModelReader) -> ClassifierOutputs | Ref:
    """Read the MiningModel `model`, calling `read_model` for each of its members."""
    segmentation = get_required_child(model, "Segmentation")
    typed_methods = ("majorityVote", "weightedMajorityVote") if is_classifier(model) else ("sum", "weightedSum")
    if "multipleModelMethod" not in segmentation.attrib:
        raise KeyError("multipleModelMethod")
    method = get_enum_attribute(
        segmentation, "multipleModelMethod", *typed_methods, "average", "weightedAverage", "modelChain"
    )
    members = list_members(model)
    weights = None
    if method.startswith("weighted"):
        weights = tuple(get_number_attribute(segment, "weight", 1.0) for segment in segmentation)
        if method != "weightedSum" and (min(weights) < 0 or not any(weights)):
            raise make_unsupported_pmml_error(
                f'a negative or all-zero weight in <Segment> under multipleModelMethod="{method}"'
            )
    if method.endswith("Vote"):
        return _read_vote(model, members, weights, context, read_model)
    treatment = get_enum_attribute(segmentation, "missingPredictionTreatment", "continue", "returnMissing")
    if method == "modelChain":
        return _read_chain(members, treatment == "returnMissing", context, read_model)

    results = [
        read_model(
            member,
            replace(
                context, name_suffix=f"{context.name_suffix} {number}", is_voter=False, has_abstention_column=False
            ),
        )
        for number, member in enumerate(members, 1)
    ]
    total_weight = float(sum(weights) if weights else len(members))
    divisor = 1.0 if method in ("sum", "weightedSum") else total_weight
    sum_options = {"weights": weights, "divisor": divisor, "float32": uses_float32(model)}
    if not is_classifier(model):
        terms = tuple(result for result in results if isinstance(result, Ref))
        if len(terms) < len(results):
            raise make_unsupported_pmml_error("a sum of classes")
        return context.builder.add_value(f"score{context.name_suffix}", Sum(terms, **sum_options))
    classifiers = list(map(require_classifier, results))
    probabilities = [classifier.probabilities for classifier in classifiers if classifier.probabilities]
    if len(probabilities) < len(classifiers):
        raise make_unsupported_pmml_error("an average of models that give no probabilities")
    class_order = classifiers[0].class_order if isinstance(classifiers[0], OrderedOutputs) else None
    if class_order is None:
        raise make_unsupported_pmml_error(
            "an average whose first <Segment> does not list every class in one fixed order"
        )
    means = context.builder.add_class_sums("probability of", context.classes, probabilities, **sum_options)
    choice = choose_largest(means, class_order, context.builder)
    return attach_class_order(ClassifierOutputs("average of classifiers", choice, means), class_order)


def require_classifier(result: ClassifierOutputs | Ref) -> ClassifierOutputs:
    if isinstance(result, Ref):
        raise make_unsupported_pmml_error("a regression where a class is needed")
    return result


def _read_vote(
    model: Element, members: list[Element], weights: tuple[float, ...] | None, context: Context, read_model: ModelReader
) -> ClassifierOutputs:
    segmentation = get_required_child(model, "Segmentation")
    treatment = get_enum_attribute(
        segmentation, "missingPredictionTreatment", "continue", "returnMissing", "skipSegment"
    )
    has_abstention_column = treatment != "returnMissing" and any(map(may_abstain, members))
    missing_threshold = get_number_attribute(segmentation, "missingThreshold", 1.0)
    has_unequal_weights = len({get_number_attribute(segment, "weight", 1.0) for segment in segmentation}) > 1
    if has_abstention_column and missing_threshold < 1 and weights is None and has_unequal_weights:
        raise make_unsupported_pmml_error(
            'missingThreshold with unequal <Segment> weights under multipleModelMethod="majorityVote"'
        )
    ballots = []
    for number, member in enumerate(members, 1):
        member_context = replace(
            context,
            name_suffix=f"{context.name_suffix} {number}",
            is_voter=True,
            has_abstention_column=has_abstention_column,
        )
        classifier = require_classifier(read_model(member, member_context))
        if member.tag in ("TreeModel", "RuleSetModel") and isinstance(classifier.choice, Largest):
            ballots.append(classifier.choice.scores)  # Their leaves are ballots already.
        else:
            ballots.append(make_ballot(classifier, has_abstention_column, context))
    return count_votes(
        ballots,
        weights,
        context,
        abstention_wins=treatment == "continue",
        missing_threshold=missing_threshold,
        float32=uses_float32(model),
    )


def _read_chain(
    members: list[Element], requires_all: bool, context: Context, read_model: ModelReader
) -> ClassifierOutputs | Ref:
    """Return the result of the last of `members`. Each member's outputs are fields for the later ones.

    If `requires_all`, a member without a prediction leaves the chain without one. That follows for each member whose
    result is used, because an undefined term makes a sum undefined.
    """
    context = replace(context, is_voter=False, has_abstention_column=False)
    used_members: set[Element] = set()
    for number, member in enumerate(members[:-1], 1):
        suffix = f"{context.name_suffix} {number}" if len(members) > 2 else context.name_suffix
        read_model(member, replace(context, name_suffix=suffix))
        context = replace(context, scope=define_outputs(member, context, used_members))
    result = read_model(members[-1], context)
    if requires_all and any(member not in used_members and may_abstain(member) for member in members[:-1]):
        raise make_unsupported_pmml_error(
            'missingPredictionTreatment="returnMissing" in a chain with an unused <Segment>'
        )
    return result if isinstance(result, Ref) or len(members) == 1 else replace(result, method="chain of models")
