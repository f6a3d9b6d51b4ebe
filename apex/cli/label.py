"""Give model-labelled plans to questions that have none, and write them to OUT/labelled.jsonl.

  apex label train.json run=runs/musique out=runs/labels
  apex label train.json run=runs/musique teacher=torch teacher.model=MODEL label.samples=3

The run's planner, or a teacher, proposes plans. One is kept if the run's executor reaches the gold answer with it.
"""

from argparse import ArgumentParser, Namespace

from apex.cli.options import add_encoding, add_overrides, encoding_override, trained_run


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex label`."""
    parser.add_argument("file", metavar="FILE", help="questions with answers")
    add_overrides(parser)
    add_encoding(parser)


def run(options: Namespace) -> None:
    """Label the file, and print how many questions got a plan."""
    trained, overrides = trained_run([*options.overrides, *encoding_override(options)])

    from apex.runs.trained import label

    folder = label(trained, options.file, overrides, options.config_dir)
    found = folder.manifest()["stages"]["label"]["summary"]
    print(f"{found['labelled']} of {found['questions']} questions have a model-labelled plan: {folder.labelled}")
