"""XGBoost's saved models. Reading one does not need XGBoost."""
