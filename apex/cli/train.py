"""Index, warm-start the planner, fine-tune the executor, run planner RL, evaluate and report.

  apex train                                 the built-in world; the same command resumes
  apex train experiment=smoke out=runs/try   every stage, in about a minute
  apex train data=files data.train=[A,B] data.eval=C reward=globalrag
  apex train -m reward=default,apex seed=0,1   several runs, compared

The main groups are experiment, data, retriever, planner, executor, reward, algorithm, credit, method, engine and
runtime. Give a group an option that it lacks, such as reward=list, to see those that it has.
"""

from argparse import ArgumentParser, Namespace

from apex.cli import compare
from apex.cli.options import add_overrides


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex train`."""
    add_overrides(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--cfg", action="store_true", help="print the settings that this run uses, and stop")
    mode.add_argument("-m", "--multirun", action="store_true", help="run a sweep, as `apex compare` does")
    parser.set_defaults(arm=[], name=[], baseline=None, jobs=None, shared=None)


def run(options: Namespace) -> int:
    """Train, sweep or print the config, and return the exit status."""
    if options.multirun:
        return compare.run(options)
    if options.cfg:
        _print_config(options)
        return 0

    import apex
    from apex.cli.output import print_results, print_takeaway
    from apex.core.process import freeze_imports
    from apex.runs.folder import RunFolder

    freeze_imports()
    folder = RunFolder(apex.train(*options.overrides, config_dir=options.config_dir).path)
    print_results(folder)
    print_takeaway(folder)
    return 0


def _print_config(options: Namespace) -> None:
    import yaml

    from apex.config.redaction import redacted
    from apex.config.schema import validate
    from apex.runs.implied import configure as configure_run
    from apex.runs.recipe import used_values

    values = configure_run(options.overrides, options.config_dir)
    print(yaml.safe_dump(redacted(used_values(values, validate(values))), sort_keys=False, allow_unicode=True), end="")
