"""One module for each command. Each defines the function `run_command` or, for a group, a `typer.Typer` `app`."""
