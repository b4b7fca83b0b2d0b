"""The model builder and the analyses that all importers share."""
