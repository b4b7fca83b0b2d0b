"""Importers for other libraries' models. Each model is imported exactly or rejected with the unsupported part named."""
