"""Widening a witness to a region or a reason."""
