"""The linear parts of a problem, and the LP checker that decides them."""
