"""Score a predictions file, by the official rule of the gold file's data set.

A prediction needs `answer` or `prediction`; with --reward, also `plan`. Beside a `prediction`, `answer` is not scored.
It is paired with its question by `id`, else by `question`, else by row. A missing one scores 0 and stays in the count.
"""

import json
import logging
from argparse import ArgumentParser, Namespace

from apex.cli.options import add_data, add_predictions, encoding_override

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex score`."""
    parser.add_argument("gold", metavar="GOLD", help="a file, or a folder or glob of files")
    add_predictions(parser)
    parser.add_argument("--reward", metavar="NAME", help="also score the plans, by this scheme's plan terms")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with a row per question")
    add_data(parser)


def run(options: Namespace) -> None:
    """Score the predictions, and print the result."""
    from apex.analysis.prediction_files import read_predictions
    from apex.analysis.scoring import score_predictions
    from apex.config.compose import compose
    from apex.config.targets import factory
    from apex.core.errors import require
    from apex.rl.environment import PlanEnvironment
    from apex.runs.data import file_reader

    scheme = [f"reward={options.reward}"] if options.reward else []
    values = compose([f"data={options.data}", *encoding_override(options), *scheme], options.config_dir)
    file = file_reader(values).read(options.gold)
    require(examples := file.examples, f"{options.gold}:1: holds passages, not questions; give the gold file")
    require(examples[0].answers, f"{options.gold}:1: `answer` is missing; give a file with answers")
    predictions = read_predictions(
        options.predictions,
        examples,
        column=options.column,
        encoding=values["data"].get("encoding"),
        with_plans=bool(options.reward),
    )
    environment = PlanEnvironment(factory("reward", values["reward"])()) if options.reward else None
    scores = score_predictions(examples, predictions, environment)
    if scores["missing"]:
        log.warning("%d of %d questions have no prediction, and score 0", scores["missing"], scores["n"])
    if scores["unknown"]:
        log.warning("%d predictions have an id that %s lacks, and are not scored", scores["unknown"], options.gold)
    if scores.get("without_gold_plan"):
        log.warning("%d questions have no gold plan; terms that need one are left out", scores["without_gold_plan"])
    if options.json:
        print(json.dumps(scores))
        return
    extra = f"  plan reward {scores['plan_reward']:.3f}" if environment else ""
    print(f"{scores['n']} questions  EM {100 * scores['em']:.1f}  F1 {100 * scores['f1']:.1f}{extra}")
