"""Score damaged gold plans, to show what a reward really pays for.

  apex audit reward=globalrag                          on the built-in world
  apex audit reward=mine data.train=train.jsonl        on your data
  apex audit reward=default run=runs/mine              also the terms that run a plan, with that run's executor

Each damaged plan is set against the right plan in other words. A good reward lets it keep little, and lose always.
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_encoding, add_overrides, encoding_override, split_run


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex audit`."""
    add_overrides(parser)
    add_encoding(parser)
    add, wording = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    wording("--rewordings", type=Path, metavar="FILE", help="right plans in other words: lines of `id` and `plan`")
    wording("--templates", choices=("all", "design", "held_out"), default="all", help="or else these (default: all)")
    add("--limit", type=int, default=300, metavar="N", help="questions, drawn at random; 0 takes all (default: 300)")
    add("--json", action="store_true", help="print one JSON object")


def run(options: Namespace) -> None:
    """Audit the reward, and print the findings."""
    from apex.core.errors import require

    require(options.limit >= 0, "--limit must be 0 or more")
    trained, overrides = split_run([*options.overrides, *encoding_override(options)])

    from apex.analysis.audit.tables import audit_tables
    from apex.cli.output import print_tables
    from apex.runs.commands.audit import audit_reward

    found = audit_reward(overrides, trained, options.rewordings or options.templates, options.limit, options.config_dir)
    if options.json:
        print(json.dumps(found))
    else:
        print_tables(audit_tables(found))
