"""The compiled branch and bound for sums of trees."""
