"""Draw the report of a run or a comparison, with a paper's main table and figures, from the files in its folder.

  apex report runs/mine
  apex report runs/rewards --name default "Plan-level reward" --name single_shot "One search"

A run may still be training. Its report then has the curves and the rollouts so far.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_names


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex report`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the `out` of an `apex train`, `eval` or `compare`")
    add_names(parser)


def run(options: Namespace) -> None:
    """Draw the report, and print its path."""
    from apex.core.errors import require
    from apex.runs.finished import is_finished, write_report
    from apex.runs.folder import RunFolder
    from apex.runs.paper import write_run_paper
    from apex.runs.sweeps.comparison import ComparisonFolder

    comparison, folder, names = ComparisonFolder(options.folder), RunFolder(options.folder), dict(options.name)
    if comparison.exists:
        comparison.redraw(names)
    else:
        require(is_finished(folder) or not names, f"--name: {folder.path} has no table yet; wait for the run to end")
        write_report(folder)
        if is_finished(folder):
            write_run_paper(folder, names)
    print(comparison.path / "report.html")
