"""Counting the votes of an ensemble's members, or of the machines in a one-against-one SVM.

A ballot is a one-hot vector over the classes. If members may abstain, it has one more column for "no prediction".
"""

from collections.abc import Sequence

from ....rules import Clause, Decision, Feature, Function, Largest, Ref, RuleSet, Score, Sum
from ....rules.builder import make_column_refs
from ..core.builder import ClassifierOutputs, ModelBuilder, Refs
from .context import Context
from .ties import make_one_hot, require_maximum

type Ballot = Sequence[Ref | None]
"""None stands for a class that the member never votes for."""

_MAX_ADDITIVE_TIE_BREAK = 24
"""This many members break ties in an exact sum, which the solver searches faster than a rule list."""


def count_votes(
    ballots: Sequence[Ballot],
    weights: tuple[float, ...] | None,
    context: Context,
    *,
    abstention_wins: bool = False,
    missing_threshold: float = 1.0,
    float32: bool = False,
) -> ClassifierOutputs:
    """Return the class with the largest total of `weights`. A tie goes to the class that received its first vote first.

    Args:
        abstention_wins: Predict nothing if abstentions outweigh every class.
        missing_threshold: Predict nothing if the abstentions' fraction of the total weight exceeds this.
        float32: Add the weights in float32.
    """
    builder = context.builder
    classes = context.classes
    class_count = len(classes)
    may_abstain = len(ballots[0]) > class_count
    total_weight = float(len(ballots) if weights is None else sum(weights))
    totals = builder.add_class_sums("votes for", classes, ballots, weights=weights, float32=float32)
    scores = _break_ties(totals, ballots, weights, context)
    if not may_abstain:
        probabilities = tuple(
            builder.add_value(f"share of votes for {label}", Sum((total,), divisor=total_weight, float32=float32))
            for label, total in zip(classes, totals, strict=True)
        )
        return ClassifierOutputs("vote", Largest(scores), probabilities)

    last_columns = [ballot[class_count:] for ballot in ballots]
    (abstentions,) = builder.add_class_sums("votes for", ["no class"], last_columns, weights=weights, float32=float32)
    abstention_fraction = builder.add_value("share of abstentions", Sum((abstentions,), divisor=total_weight))
    votes_cast = builder.add_value("votes cast", Sum(totals, float32=float32))
    if abstention_wins:
        clauses = [Clause(tuple(Score(abstentions, ">", minus=total) for total in totals), None)]
    else:
        clauses = [Clause((Score(votes_cast, "<="),), None)]
    if missing_threshold < 1:
        clauses.append(Clause((Score(abstention_fraction, ">", missing_threshold),), None))
    # Zero or undefined, so adding it makes a value undefined exactly where there is no prediction.
    quorum = builder.add_value("quorum", RuleSet((*clauses, Clause((), (0.0,)))))
    denominator = builder.add_value("valid votes", Sum((votes_cast, quorum)))
    probabilities = tuple(
        builder.add_value(f"share of votes for {label}", Function("quotient", (total, denominator)))
        for label, total in zip(classes, totals, strict=True)
    )
    scores = builder.add_class_sums("valid score for", classes, [scores, (quorum,) * class_count])
    return ClassifierOutputs("vote", Largest(scores), probabilities)


def _break_ties(totals: Refs, ballots: Sequence[Ballot], weights: tuple[float, ...] | None, context: Context) -> Refs:
    """Return scores whose maximum is at the class that, of those with the largest of `totals`, was voted for first."""
    builder = context.builder
    class_count = len(totals)
    has_integer_weights = weights is None or all(weight.is_integer() for weight in weights)
    total_weight = len(ballots) if weights is None else sum(weights)
    # The total and the lowest bit of the bonus must fit in one float.
    has_exact_sum = has_integer_weights and total_weight * len(ballots) < 2**26
    if len(ballots[0]) == class_count == 2:
        if has_integer_weights and total_weight % 2 == 1:
            return totals
        ballots = ballots[:1]  # The first member votes for one of the two tied classes.
    elif class_count == 1:
        return totals

    scores = []
    for class_index, label in enumerate(context.classes):
        # The bonus is below 1, so the term that it is added to must be an integer.
        integer_score = totals[class_index]
        if not has_exact_sum:
            clauses = (
                Clause(require_maximum(totals, class_index), (1.0,)),
                Clause((Score(integer_score, ">="),), (0.0,)),
            )
            integer_score = builder.add_value(f"most votes for {label}", RuleSet(clauses))
        votes = [(index, vote) for index, ballot in enumerate(ballots) if (vote := ballot[class_index]) is not None]
        bonus = _add_tie_bonus(f"tie-break for {label}", votes, len(ballots), builder)
        scores.append(builder.add_value(f"score for {label}", Sum((integer_score, bonus))))
    return tuple(scores)


def _add_tie_bonus(name: str, votes: list[tuple[int, Ref]], member_count: int, builder: ModelBuilder) -> Ref:
    """Add a number below 1 that is larger the earlier a class got its first of `votes`, given by member index."""
    terms = []
    weights = []
    late_clauses = []
    # Each early weight exceeds the sum of all later ones and the bonus of any late vote.
    late_unit = 0.5 ** (_MAX_ADDITIVE_TIE_BREAK + 2 + member_count.bit_length())
    for index, vote in votes:
        if index < _MAX_ADDITIVE_TIE_BREAK:
            terms.append(vote)
            weights.append(0.5 ** (index + 1))
        else:
            late_clauses.append(Clause((Score(vote, ">"),), ((member_count - index) * late_unit,)))
    if late_clauses:
        terms.append(builder.add_value(f"late {name}", RuleSet((*late_clauses, Clause((), (0.0,))))))
        weights.append(1.0)
    return builder.add_value(name, Sum(tuple(terms), tuple(weights)))


def make_ballot(classifier: ClassifierOutputs, may_abstain: bool, context: Context) -> Refs:
    """Return the ballot for the class that `classifier` chooses. If `may_abstain`, it is defined for every row."""
    class_count = len(context.classes)
    decision = Decision(Feature(""), classifier.choice)
    width = class_count + int(may_abstain)
    clauses = [Clause(decision.get_class_conditions(index), make_one_hot(index, width)) for index in range(class_count)]
    if may_abstain:
        clauses.append(Clause((), make_one_hot(class_count, width)))
    vote = context.builder.add_value("vote", RuleSet(tuple(clauses), ordered=may_abstain))
    return make_column_refs(vote.value, width)
