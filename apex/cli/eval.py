"""Evaluate a trained run on any data.

  apex eval run=DIR data.eval=FILE out=DIR
  apex eval run=DIR method=single_shot       on the run's own eval set

Methods: planner, single_shot, gold_plan, closed_book. The file's passages join the run's pooled corpus.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_overrides


def configure(parser: ArgumentParser) -> None:
    add_overrides(parser)


def run(options: Namespace) -> None:
    from apex.core.errors import require

    runs = [text.removeprefix("run=").strip("'\"") for text in options.overrides if text.startswith("run=")]
    require(len(runs) == 1, "give one trained run, as run=DIR")

    from apex.cli.output import print_results
    from apex.runs.trained import evaluate

    overrides = [text for text in options.overrides if not text.startswith("run=")]
    print_results(evaluate(Path(runs[0]), overrides, options.config_dir).results)
