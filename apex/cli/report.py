"""Draw the report of a run or a comparison again, from the files in its folder.

apex report runs/mine

A run may still be training. Its report then has the curves and the rollouts so far.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex report`."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the `out` of an `apex train`, `eval` or `compare`")


def run(options: Namespace) -> None:
    """Draw the report, and print its path."""
    from apex.runs.finished import write_report
    from apex.runs.folder import RunFolder
    from apex.runs.sweeps.comparison import ComparisonFolder

    comparison = ComparisonFolder(options.folder)
    if comparison.exists:
        comparison.redraw()
    else:
        write_report(RunFolder(options.folder))
    print(comparison.path / "report.html")
