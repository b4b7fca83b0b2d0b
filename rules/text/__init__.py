"""Formatting of numbers, conditions, rules and models."""
