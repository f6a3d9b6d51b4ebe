"""Answer one question with a trained run, showing the plan and each step's evidence.

apex ask DIR "Where was the director of Solaris born?"
"""

import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from apex.cli.options import add_overrides

if TYPE_CHECKING:
    from apex.core import Episode, Passage


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex ask`."""
    parser.add_argument("run", type=Path, metavar="DIR", help="the `out` of an `apex train`")
    parser.add_argument("question")
    add_overrides(parser)


def run(options: Namespace) -> None:
    """Answer the question, and print how."""
    import apex
    from apex.analysis.support import missing_support
    from apex.cli.output import sample_predictions
    from apex.config.compose import WORLD
    from apex.runs.folder import RunFolder

    with apex.load(options.run, *options.overrides, config_dir=options.config_dir) as trained:
        (episode,) = trained.ask([options.question])
    _print_steps(episode)
    if reason := missing_support(episode):
        print(f"\nAnswer: unknown. No evidence supports an answer: {reason}.")
        if episode.answer.strip():
            print(f"The executor's guess: {episode.answer}")
    else:
        print(f"\nAnswer: {episode.answer}")
    folder = RunFolder(trained.path)
    if folder.config()["data"]["_target_"] == WORLD:
        others = [line["question"] for line in sample_predictions(folder, 4) if line["question"] != options.question]
        print("\nThis run's corpus is fictional, and says nothing of the real world." + " Try:" * bool(others))
        for question in others[:3]:
            print(f"  {question}")


def _print_steps(episode: "Episode") -> None:
    if episode.plan:
        print("Plan:", *(f"  {number}. {text}" for number, text in enumerate(episode.plan.steps, 1)), sep="\n")
    else:
        print(f"Plan: none. The planner wrote no valid plan: {episode.text!r}")
    for step in episode.steps:
        print(f"\nStep {step.number}: {step.text}")
        for round_ in step.rounds:
            _print_search(round_.query, round_.passages)
        note = f" (from the cache, for: {step.reused})" if step.reused else "" if step.rounds else " (without a search)"
        print("  no answer" if step.failed else f"  answer: {step.answer}{note}")
    if episode.own_passages:
        print("\nThe question itself:")
        _print_search(episode.question, episode.own_passages)


def _print_search(query: str, passages: Sequence["Passage"]) -> None:
    print(f"  search: {query}" + ("" if passages else " (nothing found)"))
    for passage in passages:
        print(f"    [{passage.title}] {textwrap.shorten(passage.text, 300)}")
