"""Evaluate a trained run, or any models, on any data.

  apex eval run=DIR data.eval=FILE out=DIR
  apex eval run=DIR method=single_shot                  on the run's own eval set
  apex eval run=DIR executor.model=M                    its planner, with another executor
  apex eval planner.model=M executor.model=M data.eval=FILE    with no run

The method may be planner, single_shot, gold_plan, closed_book, a prompted baseline, or any other whose models the run
has. The file's passages join the run's pooled corpus.
"""

from argparse import ArgumentParser, Namespace

from apex.cli.options import add_overrides, split_run


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex eval`."""
    add_overrides(parser)


def run(options: Namespace) -> None:
    """Evaluate the models, and print their scores."""
    folder, overrides = split_run(options.overrides)

    from apex.cli.output import print_results
    from apex.runs import trained, untrained
    from apex.runs.record import command

    if folder:
        print_results(trained.evaluate(folder, overrides, options.config_dir))
    else:
        values = untrained.config(overrides, options.config_dir)
        print_results(untrained.evaluate(values, command("eval", overrides, options.config_dir)))
