"""Write a run as one folder that answers anywhere, or write data and a reward for verl.

  apex export runs/mine --out agents/mine --dtype bfloat16
  apex export runs/mine --out models/early --role planner --step 40
  apex export runs/mine planner.model=NAME --for verl --out verl_data

Each model is a plain Hugging Face folder, with adapters merged in and shards put together.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_folder_and_overrides, folder_and_overrides


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex export`."""
    add_folder_and_overrides(parser, "the `out` of an `apex train`")
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--for", dest="trainer", choices=("verl",), help="write this trainer's data and reward, and no model")
    add(
        "--role",
        action="append",
        default=[],
        metavar="NAME",
        help="a folder of the run's models/ (default: all that answer questions)",
    )
    add("--dtype", choices=("float32", "bfloat16"), help="(default: float32)")
    add(
        "--step", type=int, metavar="N", help="the planner at this checkpoint of RL, also of a run that is not finished"
    )


def run(options: Namespace) -> None:
    """Export the models and print their folders, or export for verl and print the commands to run."""
    from apex.core.errors import require

    folder, overrides = folder_and_overrides(options)
    if options.trainer:
        from apex.runs.exporting.verl import export_for_verl

        of_models = options.role or options.dtype or options.step is not None
        require(not of_models, "--for verl writes no model; leave out --role, --dtype and --step")
        serve, train = export_for_verl(folder, overrides, options.config_dir, options.out)
        print(f"# Serve the reward:\n{serve}\n\n# Then, where verl is installed:\n{train}")
    else:
        from apex.runs.exporting.models import export

        require(not overrides, "overrides act only with --for verl; to export models, give a run alone")
        assert folder
        print(*export(folder, options.out, options.role, options.dtype or "float32", options.step), sep="\n")
