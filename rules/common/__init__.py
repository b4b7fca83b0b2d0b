"""Utilities with no knowledge of models."""
