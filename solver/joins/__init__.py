"""Joining models of different targets into one."""
