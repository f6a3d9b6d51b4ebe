"""Evaluate a trained run on any data.

  apex eval run=DIR data.eval=FILE out=DIR
  apex eval run=DIR method=single_shot       on the run's own eval set

The method may be planner, single_shot, gold_plan, closed_book, or any other whose models the run has.
The file's passages join the run's pooled corpus.
"""

from argparse import ArgumentParser, Namespace

from apex.cli.options import add_overrides, trained_run


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex eval`."""
    add_overrides(parser)


def run(options: Namespace) -> None:
    """Evaluate the run, and print its scores."""
    trained, overrides = trained_run(options.overrides)

    from apex.cli.output import print_results
    from apex.runs.trained import evaluate

    print_results(evaluate(trained, overrides, options.config_dir))
