"""Write predictions in the form that the official script of MuSiQue, HotpotQA or 2Wiki reads.

  apex submission dev.json runs/mine/predictions/eval/planner.jsonl --out submission.json

QUESTIONS may be a test file with no answers. Nothing is sent anywhere.
"""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_data, add_predictions, encoding_override

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex submission`."""
    parser.add_argument("questions", metavar="QUESTIONS", help="the file that was evaluated")
    add_predictions(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="(default: standard output)")
    parser.add_argument("--format", choices=("musique", "hotpotqa", "2wiki"), help="(default: that of QUESTIONS)")
    add_data(parser)


def run(options: Namespace) -> None:
    """Write the submission to a file or to standard output."""
    from apex.analysis.prediction_files import read_predictions
    from apex.config.compose import compose
    from apex.core.errors import InputError, require
    from apex.io.storage import write_text
    from apex.runs.data import file_reader

    values = compose([f"data={options.data}", *encoding_override(options)], options.config_dir)
    reader, encoding = file_reader(values), values["data"].get("encoding")
    file = reader.read(options.questions)
    episodes = read_predictions(
        options.predictions, file.examples, column=options.column, encoding=encoding, with_steps=True
    )
    missing = sum(example.id not in episodes for example in file.examples)
    require(
        missing < len(file.examples), f"{options.predictions}: has no id of {file.path}; give that file's predictions"
    )
    if missing:
        log.warning("%d of %d questions have no prediction, and get an empty answer", missing, len(file.examples))
    text = reader.submission(file.path, episodes, options.format or file.layout)
    if options.out is None:
        print(text, end="")
        return
    require(not options.out.exists(), f"--out {options.out} exists; remove it, or give another file")
    try:
        write_text(options.out, text)
    except OSError as error:
        raise InputError(f"--out {options.out}: cannot be written ({error.strerror}); give another file") from error
