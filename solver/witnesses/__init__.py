"""Making a witness plausible, and rechecking it."""
