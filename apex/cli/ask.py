"""Answer one question with a trained run, showing the plan and each step's evidence.

apex ask DIR "Where was the director of Solaris born?"
"""

import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path

from apex.cli.options import add_overrides


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex ask`."""
    parser.add_argument("run", type=Path, metavar="DIR", help="the `out` of an `apex train`")
    parser.add_argument("question")
    add_overrides(parser)


def run(options: Namespace) -> None:
    """Answer the question, and print how."""
    import apex

    with apex.load(options.run, *options.overrides, config_dir=options.config_dir) as trained:
        (episode,) = trained.ask([options.question])
    print("Plan:" if episode.plan else f"Plan: none. The planner wrote no valid plan: {episode.text!r}")
    for number, text in enumerate(episode.plan.steps if episode.plan else (), 1):
        print(f"  {number}. {text}")
    for step in episode.steps:
        print(f"\nStep {step.number}: {step.text}")
        for round_ in step.rounds:
            print(f"  search: {round_.query}" + ("" if round_.passages else " (nothing found)"))
            for passage in round_.passages:
                print(f"    [{passage.title}] {textwrap.shorten(passage.text, 300)}")
        note = f" (from the cache, for: {step.reused})" if step.reused else "" if step.rounds else " (without a search)"
        print("  no answer" if step.failed else f"  answer: {step.answer}{note}")
    print(f"\nAnswer: {episode.answer}")
