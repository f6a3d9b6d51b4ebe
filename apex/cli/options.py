"""Options that several commands take."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_config_dir(parser: ArgumentParser) -> None:
    """Add `--config-dir`."""
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="your own config groups (default: ./conf)")


def add_names(parser: ArgumentParser) -> None:
    """Add `--name`."""
    about = 'what the table and figures in paper/ call an arm or a baseline; "" leaves it out'
    parser.add_argument("--name", action="append", nargs=2, default=[], metavar=("ROW", "NAME"), help=about)


def add_encoding(parser: ArgumentParser) -> None:
    """Add `--encoding`."""
    parser.add_argument("--encoding", metavar="NAME", help="of CSV and text files, such as cp1252 (default: UTF-8)")


def encoding_override(options: Namespace) -> list[str]:
    """Return the override that `--encoding` stands for, if it was given."""
    return [f"data.encoding='{options.encoding}'"] if options.encoding else []


def add_predictions(parser: ArgumentParser) -> None:
    """Add the predictions file, and `--column`."""
    parser.add_argument("predictions", type=Path, metavar="PREDICTIONS")
    parser.add_argument("--column", metavar="NAME", help="the field that holds the predictions (default: by its name)")


def add_data(parser: ArgumentParser) -> None:
    """Add the options that say how a data file is read."""
    parser.add_argument("--data", default="files", metavar="NAME", help="a data config, for its mapping of fields")
    add_encoding(parser)
    add_config_dir(parser)


def add_overrides(parser: ArgumentParser) -> None:
    """Add Hydra overrides, and `--config-dir`."""
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    add_config_dir(parser)


def add_folder_and_overrides(parser: ArgumentParser, folder_help: str) -> None:
    """Add a folder, which may be left out, and the overrides."""
    parser.add_argument("folder", nargs="?", metavar="DIR", help=folder_help)
    add_overrides(parser)


def folder_and_overrides(options: Namespace) -> tuple[Path | None, list[str]]:
    """Return the folder, if one was given, and the overrides."""
    from apex.config.overrides import split_folder
    from apex.core.errors import require

    require(options.folder, "give a folder, or overrides such as reward=NAME data.train=FILE")
    return split_folder([options.folder, *options.overrides])


def split_run(overrides: list[str]) -> tuple[Path | None, list[str]]:
    """Return the folder given as run=DIR, if any, and the other overrides."""
    from apex.core.errors import require

    runs = [Path(text.removeprefix("run=").strip("'\"")) for text in overrides if text.startswith("run=")]
    require(len(runs) < 2, "give one trained run, as run=DIR")
    return runs[0] if runs else None, [text for text in overrides if not text.startswith("run=")]


def trained_run(overrides: list[str]) -> tuple[Path, list[str]]:
    """Return the folder given as run=DIR, which must be there, and the other overrides."""
    from apex.core.errors import InputError

    trained, rest = split_run(overrides)
    if trained is None:
        raise InputError("give one trained run, as run=DIR")
    return trained, rest
