"""LightGBM's saved models. Reading one does not need LightGBM."""
