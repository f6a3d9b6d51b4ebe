"""Train a grid of runs, or take finished ones, and say which arms differ.

  apex compare reward=default,globalrag seed=0,1,2 out=runs/rewards
  apex compare seed=0,1,2 --arm plain --arm "isolated credit=isolated" out=runs/credit
  apex compare runs/a runs/b out=runs/a_or_b

The folder gets a report, and in paper/ the main table and the figures.
Stages that runs share are computed once, and the same command resumes. The exit status is 1 if a run failed.
"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_config_dir, add_names


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex compare`."""
    parser.add_argument("overrides", nargs="*", metavar="KEY=A,B | DIR", help="overrides and sweeps, or run folders")
    add = parser.add_argument
    add("--arm", action="append", default=[], metavar='"NAME KEY=VALUE ..."', help="an arm with overrides of its own")
    add("--baseline", metavar="ARM", help="compare each arm with this one, and not every pair")
    add("--jobs", type=int, metavar="N", help="runs at once (default: 1, or as many as a cluster has room for)")
    add(
        "--shared", type=Path, metavar="DIR", help="where shared stages are kept, to serve other grids too (OUT/shared)"
    )
    add("-m", "--multirun", action="store_true", help="Hydra's flag for a sweep; here it is implied")
    add_names(parser)
    add_config_dir(parser)


def run(options: Namespace) -> int:
    """Train or read the runs, print their comparison, and return the exit status."""
    from apex.core.errors import require

    folders = [Path(text) for text in options.overrides if Path(text).is_dir() or not set(text) & set("=~")]
    outs = [text[4:].strip("'\"") for text in options.overrides if text.startswith("out=")]
    overrides = [text for text in options.overrides if Path(text) not in folders and not text.startswith("out=")]
    require(folders or overrides or options.arm, "give a grid such as reward=default,apex seed=0,1,2, or run folders")
    require(options.jobs is None or options.jobs > 0, "--jobs must be above 0")
    out = Path(outs[-1]) if outs else None

    from apex.cli.output import print_comparison
    from apex.runs.sweeps.comparison import Request, compare_folders

    arms = _arms(options.arm)
    request = Request(options.baseline, dict(options.name), _command(options, folders, overrides, arms))
    if folders:
        require(
            not overrides and not options.arm,
            f"{folders[0]}: give run folders or a grid, not both; an override is KEY=VALUE",
        )
        done = compare_folders(folders, out, request)
    else:
        from apex.runs.sweeps.grid import grid
        from apex.runs.sweeps.sweep import compare_grid

        cells = grid(overrides, arms, options.config_dir)
        done = compare_grid(cells, out, request, options.jobs, options.shared)
    return print_comparison(done)


def _command(options: Namespace, folders: list[Path], overrides: list[str], arms: dict[str, list[str]]) -> list[str]:
    """Return the arguments that make this comparison again, with their secrets hidden."""
    from apex.runs.record import command

    arguments = [*command("compare", overrides, options.config_dir), *map(str, folders)]
    for name, arm_overrides in arms.items():
        arguments += ["--arm", shlex.join(command(name, arm_overrides))]
    return arguments + (["--baseline", options.baseline] if options.baseline else [])


def _arms(texts: list[str]) -> dict[str, list[str]]:
    from apex.core.errors import InputError, require

    arms: dict[str, list[str]] = {}
    for text in texts:
        try:
            name, *overrides = shlex.split(text)
        except ValueError as error:
            raise InputError(f'--arm {text!r}: write --arm "NAME KEY=VALUE ...", with its quotes closed') from error
        require("=" not in name, f'--arm {text!r}: a name comes first, as in --arm "NAME {text}"')
        require(name not in arms, f"--arm {name} is given twice; rename one")
        arms[name] = overrides
    return arms
