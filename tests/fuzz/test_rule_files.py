import pytest

from tests.support.environment import ROUNDS
from tests.support.rule_file_fuzzing import SAMPLES, check_rule_file


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
def test_truncated_file_is_answered_or_rejected_with_location(sample):
    for end in range(0, len(sample), len(sample) // 8):
        check_rule_file(b"\0" + sample[:end].encode())


def test_mutated_file_is_answered_or_rejected_with_location():
    for seed in range(100 * ROUNDS):
        check_rule_file(b"\1" + str(seed).encode())
