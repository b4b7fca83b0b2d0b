"""Risk scores: integer points for a few conditions, and a risk for each total."""
