"""The command line. Heavy libraries are imported lazily, so that `--help` starts quickly."""
