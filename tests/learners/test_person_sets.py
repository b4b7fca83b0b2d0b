"""The split searches' bounded sets of people, compared with counting people in full."""

import numpy as np
import pytest
from scipy.special import entr

from conjoin.learners.exceptions.scanning import NET_GAIN, scan_columns
from conjoin.learners.tree.splitting import split_node

BIN_COUNT = 7
"""The last bin holds missing values. For categories, the one before it holds the unlisted ones."""
STARTS = np.array([0, BIN_COUNT])


def generate_visits(seed):
    """Return each row's bin, label and person. Most of a person's rows share a bin."""
    generator = np.random.default_rng(seed)
    groups = np.arange(28).repeat(6)
    bins = generator.choice(BIN_COUNT, 28, p=generator.dirichlet(np.full(BIN_COUNT, 2.0)))[groups]
    bins = np.where(generator.random(len(groups)) < 0.02, generator.integers(0, BIN_COUNT, len(groups)), bins)
    labels = (generator.random(len(groups)) < generator.random(BIN_COUNT)[bins]).astype(np.intp)
    return bins, labels, groups


def assert_enough_people(passing, bins, groups, unordered):
    recorded = bins < BIN_COUNT - 1
    sides = [recorded & passing[bins], recorded & ~passing[bins]]
    if not all(side.any() for side in sides):
        sides = [recorded, ~recorded]
    assert min(len(set(groups[side])) for side in sides) >= 5
    if unordered:
        rare_bins = [index for index in range(BIN_COUNT - 2) if 0 < len(set(groups[bins == index])) < 5]
        assert (passing[rare_bins] == passing[BIN_COUNT - 2]).all()


@pytest.mark.parametrize("unordered", [False, True])
@pytest.mark.parametrize("mode", ["run_interpreted", "compiled"])
def test_split_kernels_leave_five_people_on_each_side(unordered, mode):
    found_count = 0
    for seed in range(60):
        bins, labels, groups = generate_visits(seed)
        matrix = bins[:, None].astype(np.uint16)
        flags = np.array([unordered])
        rows = np.arange(len(bins))
        feature, _, _, passing, _ = getattr(split_node, mode)(
            rows.copy(), matrix, labels, np.ones(len(bins)), STARTS, flags, 2, groups
        )
        if feature >= 0:
            assert_enough_people(passing, bins, groups, unordered)
            found_count += 1
        prices = np.append(np.inf, np.zeros(BIN_COUNT - 1))
        merits, passing, _ = getattr(scan_columns, mode)(
            matrix, STARTS, flags, prices, rows, labels - 0.5, NET_GAIN, groups
        )
        if merits[0] > -np.inf:
            assert_enough_people(passing, bins, groups, unordered)
            found_count += 1
    assert found_count > 100


@pytest.mark.parametrize("seed", range(20))
def test_split_node_with_groups_matches_brute_force(seed):
    bins, labels, groups = generate_visits(seed)
    bins = bins.clip(max=BIN_COUNT - 2)

    def compute_entropy(mask):
        counts = [np.bincount(labels[side], minlength=2) for side in (mask, ~mask)]
        return sum(entr(side / side.sum()).sum() * side.sum() for side in counts)

    masks = [bins <= bound for bound in range(BIN_COUNT)]
    allowed = [mask for mask in masks if min(len(set(groups[mask])), len(set(groups[~mask]))) >= 5]
    arguments = (bins[:, None].astype(np.uint16), labels, np.ones(len(bins)), STARTS, np.array([False]), 2, groups)
    passing = split_node.run_interpreted(np.arange(len(bins)), *arguments)[3]
    assert compute_entropy(passing[bins]) == pytest.approx(min(map(compute_entropy, allowed)))
