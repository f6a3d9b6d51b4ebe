"""The work behind the commands that do not train. `apex.cli` parses their arguments and prints their results."""
