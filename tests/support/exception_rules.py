"""A small rule set with nested exceptions."""

from conjoin.rules import Clause, Decision, Feature, Largest, Member, Model, RuleSet, Threshold
from conjoin.rules.builder import make_column_refs

ILL = (0.0, 1.0)
WELL = (1.0, 0.0)
FEATURES = Feature("age", "integer"), Feature("chol"), Feature("sex", "category", ("f", "m"))
EXCEPTIONS = (
    Clause((Threshold("chol", "<", 150.0),), WELL),
    Clause((Member("sex", ("f",)),), WELL, (Clause((Threshold("age", ">", 80.0),), ILL),)),
)
SCORES = make_column_refs("rules", 2)
MODEL = Model(
    FEATURES,
    {"rules": RuleSet((Clause((Threshold("age", ">", 60.0),), ILL, EXCEPTIONS), Clause((), WELL)))},
    (Decision(Feature("state", "category", ("well", "ill")), Largest(SCORES), SCORES),),
)
