"""Static analysis of models: feature domains, dependencies, linear forms, paths and merging."""
