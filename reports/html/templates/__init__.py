"""The pages' templates, style and script."""
