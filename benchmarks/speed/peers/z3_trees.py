"""The rule-file queries about the trees of `BenchmarkContext.fit_tree_pair`, encoded directly in z3."""

from fractions import Fraction

import z3

from conjoin.rules import Model, Threshold, Tree


def compute_z3_verdicts(models: list[Model], query_name: str) -> list[str]:
    """Return the verdict of each atom of the query `query_name` about the income and sex `models`."""
    income_model, sex_model = models
    variables = {
        feature.name: z3.ToReal(z3.Int(feature.name)) if feature.whole else z3.Real(feature.name)
        for feature in income_model.features
    }
    is_rich = z3.Bool("rich")
    is_male = z3.Bool("male")
    solver = z3.SimpleSolver()
    solver.add(is_rich == _encode_tree(income_model, variables))
    solver.add(is_male == _encode_tree(sex_model, variables))
    if query_name == "examples":
        atoms = [z3.And(income, sex) for income in (~is_rich, is_rich) for sex in (~is_male, is_male)]
    else:
        upper_bounds = {"age": 21, "capital_gain": 100, "capital_loss": 100, "education_num": 6}
        constraints = [variables[name] < bound for name, bound in upper_bounds.items()]
        atoms = [z3.And(is_rich, ~is_male, *constraints)]
    return [_compute_verdict(solver, atom) for atom in atoms]


def _compute_verdict(solver: z3.Solver, atom: z3.BoolRef) -> str:
    can_be_true = solver.check(atom) == z3.sat
    can_be_false = solver.check(~atom) == z3.sat
    if not can_be_true:
        return "never"
    return "sometimes" if can_be_false else "always"


def _encode_tree(model: Model, variables: dict[str, z3.ArithRef]) -> z3.BoolRef:
    """Return a formula over `variables` that is true where the single tree of `model` predicts its second class."""
    (tree,) = model.values.values()
    assert isinstance(tree, Tree)

    def encode_node(node_index: int) -> z3.BoolRef | bool:
        if node_index < 0:
            scores = tree.leaves[~node_index]
            return scores is not None and scores[1] > scores[0]
        split = tree.tests[node_index]
        assert isinstance(split, Threshold) and split.op in ("<", "<=")
        variable = variables[split.feature]
        bound = z3.RealVal(Fraction(split.bound))
        predicate = variable < bound if split.op == "<" else variable <= bound
        return z3.If(predicate, encode_node(tree.yes[node_index]), encode_node(tree.no[node_index]))

    return encode_node(0)
