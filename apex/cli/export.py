"""Write a run's models as plain Hugging Face folders, with adapters merged in and shards put together.

apex export runs/mine --out models/mine --dtype bfloat16
apex export runs/mine --out models/early --role planner --step 40
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex export`."""
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the `out` of an `apex train`")
    add("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each model")
    add(
        "--role",
        action="append",
        default=[],
        metavar="NAME",
        help="a folder of the run's models/ (default: all that answer questions)",
    )
    add("--dtype", default="float32", choices=("float32", "bfloat16"), help="(default: float32)")
    add(
        "--step", type=int, metavar="N", help="the planner at this checkpoint of RL, also of a run that is not finished"
    )


def run(options: Namespace) -> None:
    """Export the models, and print their folders."""
    from apex.runs.commands.export import export

    print(*export(options.folder, options.out, options.role, options.dtype, options.step), sep="\n")
