"""The `apex` command, with a module for each subcommand.

A module's docstring is its help text, `configure` adds its arguments, and `run` does the work and may return an exit
status. Heavy parts are imported only in `run`, so that `--help` answers at once.
"""
