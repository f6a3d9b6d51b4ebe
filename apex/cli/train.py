"""Index, warm-start the planner, fine-tune the executor, run planner RL, evaluate and report.

  apex train                                 the built-in world; the same command resumes
  apex train experiment=smoke out=runs/try   every stage, in a minute or two
  apex train data=files data.train=[A,B] data.eval=C reward=globalrag
  apex train -m reward=default,apex seed=0,1   several runs, compared

Groups: data, retriever, planner, executor, reward, schedule, algorithm, credit, method, engine, planner_engine,
teacher, controller, stepwise, prm, prm_judge, decider, cache, runtime, experiment.
"""

import logging
from argparse import ArgumentParser, Namespace

from apex.cli import compare
from apex.cli.options import add_overrides

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    add_overrides(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--cfg", action="store_true", help="print the config and stop")
    mode.add_argument("-m", "--multirun", action="store_true", help="run a sweep, as `apex compare` does")
    parser.set_defaults(arm=[], baseline=None, jobs=None, shared=None)


def run(options: Namespace) -> int:
    if options.multirun:
        return compare.run(options)

    import yaml

    from apex.runs.compose import compose
    from apex.runs.overrides import implying_files
    from apex.runs.redaction import redacted

    values = compose(implying_files(options.overrides), options.config_dir)
    if options.cfg:
        print(yaml.safe_dump(redacted(values), sort_keys=False, allow_unicode=True), end="")
        return 0

    from apex.cli.output import print_results
    from apex.runs.idle import idle_warnings
    from apex.runs.pipeline import train
    from apex.runs.schema import validate

    for warning in idle_warnings(options.overrides, validate(values)):
        log.warning(warning)
    print_results(train(values))
    return 0
