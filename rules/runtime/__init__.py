"""Encoding of rows, the scoring kernels, and evaluation of predicates."""
