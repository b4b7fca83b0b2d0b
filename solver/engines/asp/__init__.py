"""The general engine: clingo over a problem's facts, with the LP checker as a propagator."""
