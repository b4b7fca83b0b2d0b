"""The disclosure-control functions, compared with plain Python oracles."""

import numpy as np
import pytest

from conjoin.rules.disclosure import (
    compute_winsor_bounds,
    count_people,
    count_people_by_code,
    find_dominant_value,
    limit_rows_per_person,
    round_count,
    round_to_error,
    winsorize,
)


@pytest.mark.parametrize("row_count", [200, 3000, 20_000])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("decimals", [0, 6])
def test_winsor_bounds_match_a_full_sort(row_count, grouped, decimals):
    generator = np.random.default_rng(row_count)
    values = generator.lognormal(size=row_count).round(decimals)
    people = 2 * generator.integers(0, 80, row_count) if grouped else np.arange(row_count)
    values_by_person = {}
    for person, value in zip(people, values, strict=True):
        values_by_person.setdefault(person, []).append(value)
    low = sorted(map(min, values_by_person.values()))[4]
    high = sorted(map(max, values_by_person.values()))[-5]
    margin = max((high - low) / 2, 3 if decimals == 0 else 0)
    expected = (low - margin, high + margin)
    assert compute_winsor_bounds(values, people if grouped else None) == pytest.approx(expected)


@pytest.mark.parametrize("person_count", [5, 8, 30, 500])
def test_winsorized_values_do_not_depend_on_how_extreme_one_person_is(person_count):
    groups = np.arange(person_count).repeat(7)
    values = np.random.default_rng(0).normal(size=len(groups))
    values[-1] = np.nan
    results = [winsorize(np.where(groups == 0, extreme, values), groups) for extreme in (50, 1e12, np.inf)]
    assert np.nanmax(results) < 8 and np.isnan(results[0][-1])
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_winsorize_keeps_a_flag_that_five_people_have():
    flags = np.repeat([0.0, 1.0], [9995, 5])
    np.testing.assert_array_equal(winsorize(flags), flags)


def test_count_people_counts_each_person_once():
    groups = np.array([0, 0, 0, 4, 4, 7])
    codes = np.array([0, 0, 1, 1, 1, 1])
    assert count_people(groups, codes == 1) == 3
    assert count_people(None, codes == 1) == 4
    assert count_people(groups, np.array([0, 1])) == 1
    assert count_people_by_code(codes, 3, groups).tolist() == [1, 3, 0]
    assert count_people_by_code(codes, 3, None).tolist() == [2, 4, 0]


def test_one_persons_rows_do_not_hide_a_dominant_value():
    groups = np.append(np.zeros(30, np.intp), np.arange(1, 13))
    values = np.where(groups == 0, 9.0, 1.0)
    assert find_dominant_value(values, groups) == 1.0
    assert find_dominant_value(values) is None


def test_limit_rows_per_person_drops_only_extreme_row_counts():
    groups = np.arange(30).repeat([200, 4] + [2] * 28)
    assert np.bincount(groups[limit_rows_per_person(groups)]).tolist() == [4, 4] + [2] * 28


@pytest.mark.parametrize("code_count", [3, 500])
def test_people_by_code_match_a_set_of_pairs(code_count):
    generator = np.random.default_rng(0)
    codes = generator.integers(0, code_count, 900)
    groups = generator.integers(0, 300, 900)
    expected = np.bincount([code for code, _ in set(zip(codes, groups, strict=True))], minlength=code_count)
    np.testing.assert_array_equal(count_people_by_code(codes, code_count, groups), expected)


def test_rounding_functions_use_expected_steps():
    assert [round_count(count, 14) for count in (2, 3, 7, 8, 14)] == [0, 5, 5, 10, 10]
    assert [round_count(count, 140, 7) for count in (7, 14, 21, 49, 56)] == [0, 0, 35, 35, 70]
    assert [round_to_error(123.456, error) for error in (0.011, 0.19, 4, 80)] == [123.46, 123.4, 125, 100]
