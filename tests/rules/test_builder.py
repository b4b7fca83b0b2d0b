from conjoin.rules import Ref, Sum
from conjoin.rules.builder import ValueBuilder, add_link

ZERO = Sum(())


def test_add_value_skips_used_and_reserved_names():
    values = {"score (3)": ZERO}
    builder = ValueBuilder(values, reserved_names={"score (4)"})
    names = [builder.add_value("score", ZERO).value for _ in range(3)]
    assert names == ["score", "score (2)", "score (5)"]
    assert list(values) == ["score (3)", *names]


def test_add_link_keeps_an_existing_value_of_the_same_name():
    values = {"probability": ZERO}
    assert add_link(values, [Ref("probability")]) == (Ref("1 - probability (2)"), Ref("probability (2)"))
    assert values["probability"] == ZERO
