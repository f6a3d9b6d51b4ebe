"""Index, warm-start the planner, fine-tune the executor, run planner RL, evaluate and report.

  apex train                                 the built-in world; the same command resumes
  apex train experiment=smoke out=runs/try   every stage, in a minute or two
  apex train data=files data.train=[A,B] data.eval=C reward=globalrag

Groups: data, retriever, planner, executor, reward, credit, method, engine, runtime, experiment.
"""

from argparse import ArgumentParser, Namespace

from apex.cli.options import add_overrides


def configure(parser: ArgumentParser) -> None:
    add_overrides(parser)
    parser.add_argument("--cfg", action="store_true", help="print the config and stop")


def run(options: Namespace) -> None:
    import yaml

    from apex.runs.compose import compose

    values = compose(options.overrides, options.config_dir)
    if options.cfg:
        print(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), end="")
        return

    from apex.cli.output import print_results
    from apex.runs.pipeline import train

    print_results(train(values).results)
