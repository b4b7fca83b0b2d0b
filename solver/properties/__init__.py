"""Properties that relate two samples, and the search for violations."""
