"""Answer questions with a trained run, showing the plan and each step's evidence.

  apex ask DIR "Where was the director of Solaris born?"
  apex ask DIR     keeps asking, with the models loaded once; Ctrl-D ends it

With no question, it reads one question from each line of its input.
"""

import re
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from apex.cli.options import add_overrides

if TYPE_CHECKING:
    from apex import TrainedRun
    from apex.core import Episode, Passage

_OVERRIDE = re.compile(r"[+~]*[\w.]+=")


def configure(parser: ArgumentParser) -> None:
    """Add the arguments of `apex ask`."""
    parser.add_argument("run", type=Path, metavar="DIR", help="a run, an export, or an export's name on the hub")
    parser.add_argument("question", nargs="?", help="without one, it keeps asking")
    add_overrides(parser)


def run(options: Namespace) -> int:
    """Answer the question, or each one that is typed, and return the exit status."""
    import apex

    question, overrides = options.question, options.overrides
    if question is not None and _OVERRIDE.match(question) and not question.endswith("?"):
        question, overrides = None, [question, *overrides]
    with apex.load(options.run, *overrides, config_dir=options.config_dir) as trained:
        own_corpus = not any(text.startswith("data.corpus=") for text in overrides)
        if question is None:
            trained.ask([])  # A run that cannot answer is refused before anything is typed.
        else:
            _print_answer(trained.ask([question])[0])
        if own_corpus:
            _print_offers(trained.path, question or "")
        return _keep_asking(trained) if question is None else 0


def _keep_asking(trained: "TrainedRun") -> int:
    """Answer each line of the input. A question that is refused ends nothing, but makes the exit status 2."""
    from apex.core import InputError
    from apex.core.terminal import printable

    status = 0
    for question in filter(None, map(str.strip, _typed_lines())):
        try:
            _print_answer(trained.ask([question])[0])
        except InputError as error:
            status = 2
            print(printable(f"apex ask: {error}"), file=sys.stderr)
    return status


def _typed_lines() -> Iterator[str]:
    with suppress(EOFError):
        while True:
            line = input("\nQuestion (Ctrl-D ends): " if sys.stdin.isatty() else "")
            if line.strip() and not sys.stdin.isatty():
                _say("", f"Question: {line}")
            yield line


def _print_answer(episode: "Episode") -> None:
    _print_steps(episode)
    if episode.doubt:
        _say("", f"Answer: unknown. No evidence supports an answer: {episode.doubt}.")
        if episode.answer.strip():
            _say(f"The executor's guess: {episode.answer}")
    else:
        _say("", f"Answer: {episode.answer}")
    sys.stdout.flush()


def _print_offers(path: Path, asked: str) -> None:
    """If the run is of the generated world, say so, and offer some questions about it."""
    from apex.cli.output import sample_predictions
    from apex.config.compose import WORLD
    from apex.runs.folder import RunFolder

    folder = RunFolder(path)
    if folder.exists and folder.config()["data"]["_target_"] == WORLD:
        others = [line["question"] for line in sample_predictions(folder, 4) if line["question"] != asked]
        print("\nThis run's corpus is fictional, and says nothing of the real world." + " Try:" * bool(others))
        for question in others[:3]:
            _say(f"  {question}")


def _print_steps(episode: "Episode") -> None:
    if episode.plan:
        _say("Plan:", *(f"  {number}. {text}" for number, text in enumerate(episode.plan.steps, 1)))
    else:
        print(f"Plan: none. The planner wrote no valid plan: {episode.text!r}")
    for step in episode.steps:
        _say("", f"Step {step.number}: {step.text}")
        for round_ in step.rounds:
            _print_search(round_.query, round_.passages)
        note = f" (from the cache, for: {step.reused})" if step.reused else "" if step.rounds else " (without a search)"
        _say("  no answer" if step.failed else f"  answer: {step.answer}{note}")
    if episode.own_passages:
        print("\nThe question itself:")
        _print_search(episode.question, episode.own_passages)


def _print_search(query: str, passages: Sequence["Passage"]) -> None:
    _say(f"  search: {query}" + ("" if passages else " (nothing found)"))
    for passage in passages:
        _say(f"    [{passage.title}] {textwrap.shorten(passage.text, 300)}")


def _say(*lines: str) -> None:
    """Print each text as one line with its indent, so that a passage or a reply cannot pass for a line of ours."""
    from apex.core.terminal import one_line

    for line in lines:
        print(line.removesuffix(line.lstrip(" ")) + one_line(line))
