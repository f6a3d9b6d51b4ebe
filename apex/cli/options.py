"""Options that several commands take."""

from argparse import ArgumentParser
from pathlib import Path


def add_config_dir(parser: ArgumentParser) -> None:
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config groups (default: ./conf)")


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    add_config_dir(parser)


def add_sweep_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--arm", action="append", default=[], metavar='"NAME KEY=VALUE ..."', help="an arm with overrides of its own")
    add("--baseline", metavar="ARM", help="compare each arm with this one, and not every pair")
    add("--jobs", type=int, default=1, metavar="N", help="runs at once; they split the cores (default: 1)")
