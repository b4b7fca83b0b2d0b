"""Optimization of an objective over the samples that satisfy a goal."""
