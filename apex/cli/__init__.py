"""The `apex` command. Each module imports its heavy parts only when it runs, so `--help` answers at once."""
